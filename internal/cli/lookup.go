package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

type ticketCmd struct {
	reportFlags
	ID    string `arg:"" help:"The ticket's id."`
	Lobby string `env:"-" placeholder:"ID" help:"Look only in this lobby."`
}

func (c *ticketCmd) Run(out io.Writer) error {
	return c.showTickets(out, &musterv1.FindTicketsRequest{TicketId: c.ID, Lobby: c.Lobby})
}

type playerCmd struct {
	reportFlags
	ID string `arg:"" help:"The player's id."`
}

func (c *playerCmd) Run(out io.Writer) error {
	return c.showTickets(out, &musterv1.FindTicketsRequest{PlayerId: c.ID})
}

// findTickets takes finding none for an error.
func (f reportFlags) findTickets(req *musterv1.FindTicketsRequest) (*musterv1.FindTicketsResponse, error) {
	const hint = "a few minutes after a ticket ends, it is only in muster history"
	found, err := f.client().FindTickets(context.Background(), req)
	switch {
	case err != nil || len(found.Tickets) > 0:
		return found, err
	case req.PlayerId != "":
		return nil, fmt.Errorf("player %q has no ticket; %s", req.PlayerId, hint)
	default:
		return nil, fmt.Errorf("there is no ticket %q; %s", req.TicketId, hint)
	}
}

func (f reportFlags) showTickets(out io.Writer, req *musterv1.FindTicketsRequest) error {
	found, err := f.findTickets(req)
	if err != nil {
		return err
	}
	return f.show(out, found, func(s *sheet) {
		for i, report := range found.Tickets {
			if i > 0 {
				s.line("")
			}
			describeTicket(s, report)
		}
	})
}

func describeTicket(s *sheet, report *musterv1.TicketReport) {
	t, req := report.Ticket, report.Request
	var players, pings []string
	for _, player := range req.GetPlayers() {
		players = append(players, fmt.Sprintf("%s (%.0f)", player.Id, player.Rating))
	}
	for _, region := range slices.Sorted(maps.Keys(req.GetLatency())) {
		pings = append(pings, fmt.Sprintf("%s %.0f ms", region, req.Latency[region]))
	}
	s.field("Ticket", t.Id)
	s.field("Lobby", report.Lobby)
	s.field("State", wire.Words(t.State))
	s.field("Reason", joinSet(": ", wire.Words(t.Reason), t.Detail))
	s.field("Waiting for", joinSet(": ", wire.Words(t.Waiting.GetCause()), t.Waiting.GetDetail()))
	if t.Waiting != nil && t.Waiting.EstimatedSeconds != nil {
		s.field("Estimate", timeSpan(*t.Waiting.EstimatedSeconds)+" more")
	}
	if check := t.ReadyCheck; check != nil {
		s.field("Ready check", fmt.Sprintf("%d of %d accepted, %s left", check.Accepted, check.Players, timeSpan(check.RemainingSeconds)))
	}
	s.field("Waited", timeSpan(t.WaitSeconds))
	s.field("Mode", t.Mode)
	s.field("Region", req.GetRegion())
	s.field("Pings", strings.Join(pings, ", "))
	s.field("Build", req.GetBuild())
	s.field("Players", strings.Join(players, ", "))
	s.field("Match", t.MatchId)
	s.field("Moved to", t.MovedTo)
	s.field("Trace", report.Trace)
	s.table("AGO", "MATCH", "WHAT")
	for _, moment := range report.Timeline {
		s.row(timeSpan(moment.SecondsAgo), moment.MatchId, moment.What)
	}
}

type matchCmd struct {
	reportFlags
	ID string `arg:"" help:"The match's id."`
}

func (c *matchCmd) Run(out io.Writer) error {
	found, err := c.client().FindMatch(context.Background(), &musterv1.FindMatchRequest{MatchId: c.ID})
	if err != nil {
		return err
	}
	return c.show(out, found, func(s *sheet) {
		m := found.Match
		s.field("Match", m.Id)
		s.field("State", joinSet(": ", wire.Words(m.State), wire.Words(m.Reason)))
		s.field("Mode", m.Mode)
		s.field("Region", m.Region)
		s.field("Server", joinSet(" at ", found.Server, found.Address))
		s.field("Spread", fmt.Sprintf("%.0f", m.Spread))
		s.field("Team gap", fmt.Sprintf("%.0f", m.TeamGap))
		s.table("TEAM", "PLAYER", "RATING", "ROLE", "TICKET", "LOBBY", "WAITED", "SEAT")
		for _, seat := range m.Seats {
			s.row(seat.Team, seat.Player.GetId(), fmt.Sprintf("%.0f", seat.Player.GetRating()), seat.Role, seat.TicketId, seat.Lobby,
				timeSpan(seat.WaitSeconds), joinSet(": ", wire.Words(seat.State), wire.Words(seat.Reason)))
		}
	})
}

type cancelCmd struct {
	reportFlags
	Ticket string `arg:"" optional:"" help:"The ticket's id."`
	Lobby  string `env:"-" xor:"whose" placeholder:"ID" help:"The ticket's lobby, if several have that id."`
	Player string `env:"-" xor:"whose" placeholder:"ID" help:"Cancel this player's ticket, for the whole party."`
}

func (c *cancelCmd) Validate() error {
	if (c.Ticket == "") == (c.Player == "") {
		return errors.New("give either a ticket's id or --player")
	}
	return nil
}

func (c *cancelCmd) Run(out io.Writer) error {
	found, err := c.findTickets(&musterv1.FindTicketsRequest{TicketId: c.Ticket, Lobby: c.Lobby, PlayerId: c.Player})
	if err != nil {
		return err
	}
	var lobbies []string
	for _, report := range found.Tickets {
		lobbies = append(lobbies, report.Lobby)
	}
	if len(lobbies) > 1 {
		return fmt.Errorf("the lobbies %q each have a ticket %q; give --lobby", lobbies, c.Ticket)
	}
	id := found.Tickets[0].Ticket.Id
	reply, err := c.client().CancelTicket(context.Background(), &musterv1.CancelTicketRequest{TicketId: id, Lobby: lobbies[0]})
	if err != nil {
		return err
	}
	t := reply.Ticket
	cancelled := t.GetState() == musterv1.TicketState_TICKET_STATE_CANCELLED
	if err := c.show(out, reply, func(s *sheet) {
		if cancelled {
			s.line("Ticket %s of lobby %s is cancelled.", id, lobbies[0])
		}
	}); err != nil || cancelled {
		return err
	}
	return errors.New(joinSet(", with match ", fmt.Sprintf("too late: ticket %q is %s", id, wire.Words(t.GetState())), t.GetMatchId()))
}
