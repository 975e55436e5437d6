package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os/signal"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/mustermm/muster/internal/ctxtime"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

const (
	followWait  = 30 * time.Second
	followRetry = time.Second
)

var errHistoryGap = errors.New("some events may have passed out of retention before they were read")

type historyCmd struct {
	adminFlags
	Follow bool     `env:"-" short:"f" xor:"end" help:"Keep printing new events, through any outage."`
	Since  instant  `env:"-" xor:"start" placeholder:"TIME" help:"Start at a time: 90m (ago), 2027-01-31 (UTC) or RFC 3339. The default is the oldest event."`
	After  string   `env:"-" xor:"start" placeholder:"ID" help:"Start after this event."`
	Until  instant  `env:"-" xor:"end" placeholder:"TIME" help:"Stop before a time."`
	Kind   []string `env:"-" xor:"kinds" help:"Only these kinds, such as match-made,match-ended."`
	Mode   string   `env:"-" help:"Only this mode."`
	Trace  bool     `env:"-" xor:"kinds" help:"Write the arrivals as a file for muster simulate --tickets."`
	JSON   bool     `env:"-" hidden:""` // The output is JSON anyway, and the other commands have this flag.
}

func (c *historyCmd) Run(out io.Writer, log *slog.Logger) error {
	req := &musterv1.ReadHistoryRequest{After: c.After}
	for _, name := range c.Kind {
		kind, err := fromWords[musterv1.HistoryKind]("--kind", name)
		if err != nil {
			return err
		}
		req.Kinds = append(req.Kinds, kind)
	}
	if !c.Since.at.IsZero() {
		req.Since = timestamppb.New(c.Since.at)
	}
	lines := bufio.NewWriter(out)
	write := func(event *musterv1.HistoryEvent) error { return writeMessage(lines, event) }
	if c.Trace {
		req.Kinds, write = []musterv1.HistoryKind{musterv1.HistoryKind_HISTORY_KIND_TICKET_QUEUED}, (&traceWriter{out: lines}).write
	}

	ctx := context.Background()
	if c.Follow { // A signal is its only way to end, whereas an export that is cut short has failed.
		var stop func()
		ctx, stop = signal.NotifyContext(ctx, stopSignals...)
		defer stop()
	}
	var incomplete error
	for {
		page, err := c.read(ctx, req, log)
		if errors.Is(ctx.Err(), context.Canceled) {
			return nil
		} else if err != nil {
			return err
		}
		if page.Gap {
			log.Warn("the history has a gap", "after", req.After)
			incomplete = errHistoryGap
		}
		last := !page.More && !c.Follow
		for _, event := range page.Events {
			if !c.Until.at.IsZero() && !event.Time.AsTime().Before(c.Until.at) {
				last = true
				break
			}
			if c.Mode == "" || c.Mode == event.Mode {
				if err := write(event); err != nil {
					return err
				}
			}
		}
		if err := lines.Flush(); err != nil {
			return err
		}
		if last {
			return incomplete
		}
		if req.After = page.Cursor; c.Follow {
			req.WaitSeconds = followWait.Seconds()
		}
	}
}

// read waits out an outage, but only for a follower that has had an answer, so that a wrong address fails at once.
func (c *historyCmd) read(ctx context.Context, req *musterv1.ReadHistoryRequest, log *slog.Logger) (*musterv1.ReadHistoryResponse, error) {
	for try := 0; ; try++ {
		page, err := c.client().ReadHistory(ctx, req)
		if code := connect.CodeOf(err); err == nil || req.WaitSeconds == 0 || code != connect.CodeUnavailable && code != connect.CodeDeadlineExceeded {
			return page, err
		}
		if try == 0 {
			log.Warn("waiting for the coordinator", "error", err)
		}
		if !ctxtime.Sleep(ctx, followRetry) {
			return nil, err
		}
	}
}

// instant is a flag that is a time, or a duration before now.
type instant struct{ at time.Time }

func (i *instant) UnmarshalText(text []byte) (err error) {
	if ago, err := time.ParseDuration(string(text)); err == nil && ago >= 0 {
		i.at = time.Now().Add(-ago)
		return nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if i.at, err = time.Parse(layout, string(text)); err == nil {
			return nil
		}
	}
	return fmt.Errorf("%q is not a time such as 90m, 2027-01-31 or 2027-01-31T18:00:00Z", text)
}

// traceWriter writes queued tickets as the simulator reads them, with times that start at zero.
type traceWriter struct {
	out   io.Writer
	began time.Time
}

func (w *traceWriter) write(event *musterv1.HistoryEvent) error {
	type attributes = map[string]*structpb.Value
	type player struct {
		ID         string     `json:"id"`
		Rating     float64    `json:"rating"`
		Attributes attributes `json:"attributes,omitempty"`
	}
	at, req := event.Time.AsTime(), event.Request
	if w.began.IsZero() {
		w.began = at
	}
	players := make([]player, len(req.Players))
	for i, p := range req.Players {
		players[i] = player{p.Id, p.Rating, p.Attributes}
	}
	return writeJSONLine(w.out, struct {
		At         float64            `json:"at"`
		ID         string             `json:"id"`
		Mode       string             `json:"mode"`
		Players    []player           `json:"players"`
		Region     string             `json:"region,omitempty"`
		Latency    map[string]float64 `json:"latency,omitempty"`
		Build      string             `json:"build,omitempty"`
		Attributes attributes         `json:"attributes,omitempty"`
		Priority   int32              `json:"priority,omitempty"`
	}{
		// A new NATS leader's clock can be behind. The id is the event's, because a ticket's is unique only in its lobby.
		float64(max(0, at.Sub(w.began).Milliseconds())) / 1000, event.Id,
		req.Mode, players, req.Region, req.Latency, req.Build, req.Attributes, req.Priority,
	})
}
