package simulate

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/mustermm/muster/internal/config"
	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// Limits on a simulation, which is held in memory.
const (
	MaxTickets   = 2_000_000
	maxLineBytes = 1 << 20
	maxSeconds   = 4e9 // leaves room for Unix times
)

// Arrival is a ticket and when it is queued.
type Arrival struct {
	At      time.Duration
	Request *musterv1.EnqueueRequest
	// Line is where a trace has it, or zero.
	Line int
}

type traceLine struct {
	At      *float64 `json:"at"`
	ID      string   `json:"id"`
	Mode    string   `json:"mode"`
	Players []struct {
		ID         string           `json:"id"`
		Rating     float64          `json:"rating"`
		Attributes *structpb.Struct `json:"attributes"`
	} `json:"players"`
	Region     string             `json:"region"`
	Latency    map[string]float64 `json:"latency"`
	Build      string             `json:"build"`
	Attributes *structpb.Struct   `json:"attributes"`
	Priority   int32              `json:"priority"`
}

// ReadTrace reads tickets from JSON Lines, and puts them in order of time.
func ReadTrace(r io.Reader, c *config.Config) ([]Arrival, error) {
	lines := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxLineBytes)
	var arrivals []Arrival
	seen, line := map[string]int{}, 1
	for ; lines.Scan(); line++ {
		text := bytes.TrimSpace(lines.Bytes())
		if len(text) == 0 {
			continue
		}
		a, err := readArrival(text, c)
		switch {
		case err != nil:
			return nil, fmt.Errorf("line %d: %w", line, err)
		case seen[a.Request.TicketId] != 0:
			return nil, fmt.Errorf("line %d: id: %q is also on line %d", line, a.Request.TicketId, seen[a.Request.TicketId])
		case len(arrivals) == MaxTickets:
			return nil, fmt.Errorf("line %d: a trace holds at most %d tickets", line, MaxTickets)
		}
		a.Line, seen[a.Request.TicketId] = line, line
		arrivals = append(arrivals, a)
	}
	if err := lines.Err(); err != nil {
		return nil, fmt.Errorf("line %d: %w", line, err)
	}
	if len(arrivals) == 0 {
		return nil, errors.New("there are no tickets in it")
	}
	slices.SortStableFunc(arrivals, func(a, b Arrival) int { return cmp.Compare(a.At, b.At) })
	return arrivals, nil
}

func readArrival(text []byte, c *config.Config) (Arrival, error) {
	var in traceLine
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&in)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return Arrival{}, fmt.Errorf("%s: cannot be a JSON %s", wrong.Field, wrong.Value)
	}
	switch {
	case err != nil:
		return Arrival{}, fmt.Errorf("each line must be one ticket as a JSON object: %w", err)
	case decoder.InputOffset() < int64(len(text)):
		return Arrival{}, errors.New("there is more on the line after the ticket")
	case in.At == nil || *in.At < 0 || *in.At > maxSeconds:
		return Arrival{}, fmt.Errorf("at: must be a time in seconds, from 0 to %g", maxSeconds)
	case c.Modes[in.Mode] == nil:
		return Arrival{}, UnknownMode(c, in.Mode)
	}
	req := &musterv1.EnqueueRequest{
		TicketId: in.ID, Mode: in.Mode, Region: in.Region, Latency: in.Latency, Build: in.Build,
		Attributes: in.Attributes.GetFields(), Priority: in.Priority,
	}
	for _, p := range in.Players {
		req.Players = append(req.Players, &musterv1.Player{Id: p.ID, Rating: p.Rating, Attributes: p.Attributes.GetFields()})
	}
	at := time.Duration(math.Round(*in.At*1e6)) * time.Microsecond
	return Arrival{At: at, Request: req}, cmp.Or(wire.CheckID("id", in.ID), wire.CheckEnqueue(req))
}

// UnknownMode is the error for a mode that c lacks.
func UnknownMode(c *config.Config, name string) error {
	return fmt.Errorf("mode: %q is not in the configuration, which has %s", name, strings.Join(c.ModeNames(), ", "))
}

type matchLine struct {
	At         float64                    `json:"at"`
	Mode       string                     `json:"mode"`
	Region     string                     `json:"region"`
	Teams      [][]string                 `json:"teams"`
	Roles      map[string]string          `json:"roles,omitempty"`
	Attributes map[string]*structpb.Value `json:"attributes,omitempty"`
}

// WriteMatches writes the matches of all runs as JSON Lines, in order of time.
func WriteMatches(w io.Writer, runs []*Run) error {
	var lines []matchLine
	for _, run := range runs {
		for _, m := range run.Matches {
			lines = append(lines, m.line(run.Mode.Name))
		}
	}
	slices.SortStableFunc(lines, func(a, b matchLine) int { return cmp.Compare(a.At, b.At) })
	encoder := json.NewEncoder(w)
	for _, line := range lines {
		if err := encoder.Encode(line); err != nil {
			return err
		}
	}
	return nil
}

func (m *Match) line(mode string) matchLine {
	line := matchLine{At: m.At.Seconds(), Mode: mode, Region: m.Region, Attributes: m.Attributes, Roles: map[string]string{}}
	for i, e := range m.Entries {
		if i == 0 || e.Team != m.Entries[i-1].Team {
			line.Teams = append(line.Teams, nil)
		}
		team := &line.Teams[len(line.Teams)-1]
		*team = append(*team, e.Ticket.ID)
		for p, role := range e.Roles {
			if role != "" {
				line.Roles[arrivalOf(e.Ticket).Request.Players[p].Id] = role
			}
		}
	}
	return line
}
