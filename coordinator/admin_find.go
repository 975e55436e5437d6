package coordinator

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mustermm/muster/coordinator/lifecycle"
	"github.com/mustermm/muster/coordinator/record"
	"github.com/mustermm/muster/coordinator/store"
	"github.com/mustermm/muster/internal/ctxtime"
	"github.com/mustermm/muster/internal/httpapi"
	"github.com/mustermm/muster/internal/wire"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

const (
	maxFoundTickets = 100
	maxHistoryWait  = time.Minute
	// historyPoll is how often a waiting reader looks. A consumer for each would count against the stream's limit.
	historyPoll = 200 * time.Millisecond
)

// FindTickets reports on the tickets with an id, or on a player's latest.
func (a Admin) FindTickets(ctx context.Context, req *musterv1.FindTicketsRequest) (*musterv1.FindTicketsResponse, error) {
	return serve(ctx, a, func(ctx context.Context, out *musterv1.FindTicketsResponse) error {
		keys, err := a.c.findTickets(ctx, req)
		for _, key := range keys[:min(len(keys), maxFoundTickets)] {
			report, err := a.c.reportOn(ctx, key)
			if wire.FaultOf(err) == wirev1.Fault_FAULT_NOT_FOUND {
				continue
			} else if err != nil {
				return err
			}
			out.Tickets = append(out.Tickets, report)
		}
		return err
	})
}

func (c *Coordinator) findTickets(ctx context.Context, req *musterv1.FindTicketsRequest) ([]record.Key, error) {
	if req.PlayerId != "" {
		if err := wire.CheckID("playerId", req.PlayerId); err != nil {
			return nil, err
		}
		var pointer *storev1.Player
		if err := c.step(ctx, nil, func(s *lifecycle.Step) error {
			pointer = record.Get[*storev1.Player](s.Tx, record.PlayerKey(req.PlayerId))
			return nil
		}, nil); err != nil || pointer == nil {
			return nil, err
		}
		return []record.Key{record.TicketKey(pointer.Lobby, pointer.Ticket)}, nil
	}
	if err := cmp.Or(wire.CheckID("ticketId", req.TicketId), wire.CheckText("lobby", req.Lobby, wire.MaxIDBytes)); err != nil {
		return nil, err
	}
	if req.Lobby != "" {
		return []record.Key{record.TicketKey(req.Lobby, req.TicketId)}, nil
	}
	lobbies, err := c.store.Records.LobbiesOf(ctx, req.TicketId)
	keys := make([]record.Key, len(lobbies))
	for i, lobby := range lobbies {
		keys[i] = record.TicketKey(lobby, req.TicketId)
	}
	return keys, err
}

func (c *Coordinator) reportOn(ctx context.Context, key record.Key) (*musterv1.TicketReport, error) {
	var report *musterv1.TicketReport
	var holder string
	if err := c.step(ctx, []record.Key{key}, func(s *lifecycle.Step) error { return s.Show(key) }, func(r record.Reader) {
		if report = lifecycle.Report(r, key, c.clock.millis()); report != nil {
			holder = c.loop.explain(key, report.Ticket, r)
		}
	}); err != nil {
		return nil, err
	}
	if report == nil {
		return nil, errChanging
	}
	if holder != "" {
		c.ask(holder, []question{{key: key, view: report.Ticket}})
	}
	return report, nil
}

// CancelTicket cancels as the ticket's own lobby would, which is told.
func (a Admin) CancelTicket(ctx context.Context, req *musterv1.CancelTicketRequest) (*musterv1.CancelTicketResponse, error) {
	return serve(ctx, a, func(ctx context.Context, out *musterv1.CancelTicketResponse) error {
		if err := cmp.Or(wire.CheckID("ticketId", req.TicketId), wire.CheckID("lobby", req.Lobby)); err != nil {
			return err
		}
		key := record.TicketKey(req.Lobby, req.TicketId)
		return a.c.step(ctx, []record.Key{key}, func(s *lifecycle.Step) error {
			if err := s.Show(key); err != nil {
				return err
			}
			return s.Cancel(key, musterv1.Reason_REASON_OPERATOR)
		}, func(r record.Reader) { out.Ticket = lifecycle.TicketView(r, key, a.c.clock.millis()).GetTicket() })
	})
}

// FindMatch reports on a match that is running or has lately ended.
func (a Admin) FindMatch(ctx context.Context, req *musterv1.FindMatchRequest) (*musterv1.FindMatchResponse, error) {
	return serve(ctx, a, func(ctx context.Context, out *musterv1.FindMatchResponse) error {
		if err := wire.CheckID("matchId", req.MatchId); err != nil {
			return err
		}
		key := record.MatchKey(req.MatchId)
		return a.c.step(ctx, []record.Key{key}, func(s *lifecycle.Step) error {
			m := record.Get[*storev1.Match](s.Tx, key)
			if m.GetMode() == "" {
				return wire.Errorf(wirev1.Fault_FAULT_NOT_FOUND, "matchId: there is no match %q; after a few minutes one that has ended is only in the history", req.MatchId)
			}
			out.Match, out.Server, out.Address = lifecycle.Roster(s.Tx, req.MatchId), m.Server, m.Address
			return nil
		}, nil)
	})
}

// ReadHistory returns the next page of events, and can wait for one.
func (a Admin) ReadHistory(ctx context.Context, req *musterv1.ReadHistoryRequest) (*musterv1.ReadHistoryResponse, error) {
	after, ok := store.ParsePosition(req.After)
	if !ok && req.After != "" {
		return nil, httpapi.Error(wire.Invalid("after", "%q is not an event's id or a cursor", req.After))
	}
	if !(req.WaitSeconds >= 0 && req.WaitSeconds <= maxHistoryWait.Seconds()) {
		return nil, httpapi.Error(wire.Invalid("waitSeconds", "must be between 0 and %.0f", maxHistoryWait.Seconds()))
	}
	var since time.Time
	if req.Since != nil {
		since = req.Since.AsTime()
	}
	for until := time.Now().Add(time.Duration(req.WaitSeconds * float64(time.Second))); ; {
		out, err := serve(ctx, a, func(ctx context.Context, out *musterv1.ReadHistoryResponse) error {
			page, err := a.c.store.History.Read(ctx, after, since)
			if errors.Is(err, store.ErrBeyondHistory) {
				return wire.Invalid("after", "%q is beyond the end of this cluster's history", req.After)
			}
			out.Events = slices.DeleteFunc(page.Events, func(event *musterv1.HistoryEvent) bool {
				return len(req.Kinds) > 0 && !slices.Contains(req.Kinds, event.Kind)
			})
			if after, out.More, out.Gap = page.Last, page.More, page.Gap; after.Message != 0 {
				out.Cursor = after.String()
			}
			return err
		})
		if err != nil || len(out.Events) > 0 || out.More || out.Gap || time.Until(until) <= 0 || !ctxtime.Sleep(ctx, min(historyPoll, time.Until(until))) {
			return out, err
		}
	}
}
