package coordinator

import (
	"cmp"
	"context"
	"slices"

	"github.com/mustermm/muster/coordinator/lifecycle"
	"github.com/mustermm/muster/coordinator/record"
	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

func (p planner) enqueue(req *musterv1.EnqueueRequest, trace string) (*job, error) {
	if err := cmp.Or(wire.CheckEnqueue(req), wire.CheckText("trace", trace, wire.MaxIDBytes)); err != nil {
		return nil, err
	}
	rules := p.rules.Load()
	arrival := &arrival{mode: req.Mode, rules: rules}
	arrival.ticket, arrival.refusal = rules.ticket(req, p.now, p.now.Add(rules.Policy(req.Mode).TicketTTL))

	keys := append(make([]record.Key, 0, 1+len(req.Players)), record.TicketKey(p.call.server, req.TicketId))
	for _, player := range req.Players {
		keys = append(keys, record.PlayerKey(player.Id))
	}
	// It also pays for its share of the match that it may complete.
	j := p.ticketJobFor(lifecycle.Lobby, len(keys)*costOfWrite+costOfWrite/2, keys, func(s *lifecycle.Step) error {
		return s.Enqueue(p.call.server, req, trace, arrival.refusal)
	})
	j.lane, j.arrival = admitting, arrival
	return j, nil
}

func (p planner) cancel(cancel *wirev1.Cancel) (*job, error) {
	key, err := p.ticketKey(cancel.TicketId)
	if err != nil {
		return nil, err
	}
	reason := musterv1.Reason_REASON_CANCELLED
	if cancel.Reason == musterv1.Reason_REASON_PLAYER_LEFT {
		reason = cancel.Reason
	}
	return p.ticketJob(costOfWrite, []record.Key{key}, func(s *lifecycle.Step) error {
		if p.storeFull.Load() && s.Tx.Get(key) == nil {
			return errStoreFull
		}
		return s.Cancel(key, reason)
	}), nil
}

func (p planner) resume(resume *wirev1.Resume) (*job, error) {
	key, err := p.ticketKey(resume.TicketId)
	if err != nil {
		return nil, err
	}
	return p.ticketJob(3*costOfWrite, []record.Key{key}, func(s *lifecycle.Step) error {
		s.Resume(key, resume.Attempt, resume.Held)
		return nil
	}), nil
}

func (p planner) lookTicket(look *wirev1.LookTicket) (*job, error) {
	key, err := p.ticketKey(look.TicketId)
	if err != nil {
		return nil, err
	}
	if look.Freshness == wirev1.Freshness_FRESHNESS_HINTED && !look.Explain && !look.Repost && p.inOrder(ticketOwners) {
		if p.result().Ticket = p.peekTicket(key, p.now.UnixMilli()); p.result().Ticket != nil {
			return nil, nil
		}
	}
	j := p.ticketJob(costOfRead, []record.Key{key}, func(s *lifecycle.Step) error {
		s.Look(key, look.Repost)
		return nil
	})
	j.Relaxed = look.Freshness != wirev1.Freshness_FRESHNESS_UNSPECIFIED
	show := j.done
	switch {
	case look.Explain:
		j.done = func(r record.Reader, err error) {
			show(r, err)
			view := p.result().Ticket.GetTicket()
			if err != nil || view == nil {
				return
			}
			if holder := p.loop.explain(key, view, r); holder != "" {
				p.call.open.Add(1)
				p.loop.out.questions[holder] = append(p.loop.out.questions[holder], question{key, view, p.call})
			}
		}
	case look.WaitingIn != nil:
		j.needless = func() bool { return p.loop.surelyWaits(key, *look.WaitingIn) }
		j.done = func(r record.Reader, err error) {
			if show(r, err); err == nil {
				p.result().Holder = p.loop.otherHolder(key, r)
			}
		}
	}
	return j, nil
}

func (p planner) answer(answer *wirev1.Answer) (*job, error) {
	key, err := p.ticketKey(answer.TicketId)
	if err = cmp.Or(err, wire.CheckID("matchId", answer.MatchId), wire.CheckIDs("playerIds", answer.PlayerIds, wire.MaxMatchPlayers)); err != nil {
		return nil, err
	}
	return p.ticketJob(costOfWrite, []record.Key{key, record.MatchKey(answer.MatchId)}, func(s *lifecycle.Step) error {
		s.Answer(key, answer)
		return nil
	}), nil
}

func (p planner) travel(report *wirev1.Travel) (*job, error) {
	if err := cmp.Or(wire.CheckID("routeId", report.RouteId), wire.CheckText("ticketId", report.TicketId, wire.MaxIDBytes),
		wire.CheckIDs("playerIds", report.PlayerIds, wire.MaxMatchPlayers)); err != nil {
		return nil, err
	}
	if report.Failure != 0 && report.Failure != musterv1.Reason_REASON_PLAYER_LEFT {
		report.Failure = musterv1.Reason_REASON_TELEPORT_FAILED
	}
	run := func(s *lifecycle.Step) error {
		s.Travel(p.call.server, report)
		return nil
	}
	route := record.MatchKey(report.RouteId)
	if report.TicketId == "" {
		return p.job(lifecycle.Any, costOfWrite, []record.Key{route}, run), nil
	}
	return p.ticketJob(3*costOfWrite, []record.Key{record.TicketKey(p.call.server, report.TicketId), route}, run), nil
}

func (p planner) ticketKey(id string) (record.Key, error) {
	return record.TicketKey(p.call.server, id), wire.CheckID("ticketId", id)
}

// ticketJob makes a job that is answered with the ticket that keys[0] names.
func (p planner) ticketJob(cost int, keys []record.Key, run func(*lifecycle.Step) error) *job {
	return p.ticketJobFor(ticketOwners, cost, keys, run)
}

func (p planner) ticketJobFor(roles lifecycle.Roles, cost int, keys []record.Key, run func(*lifecycle.Step) error) *job {
	key := keys[0]
	j := p.job(roles, cost, keys, func(s *lifecycle.Step) error {
		if err := run(s); err != nil {
			return err
		}
		return s.Show(key)
	})
	j.shows = key.ID
	j.done = func(r record.Reader, err error) {
		if err != nil {
			return
		}
		view := lifecycle.TicketView(r, key, p.clock.millis())
		if view == nil {
			p.call.fail(p.index, errChanging)
			return
		}
		if p.result().Ticket = view; j.arrival != nil && view.Route != nil && len(j.step.Effects) > 0 {
			p.loop.out.shown[key] = struct{}{}
		}
	}
	return j
}

func (p planner) getQueues() (*job, error) {
	j := p.job(lifecycle.Any, costOfRead, nil, func(*lifecycle.Step) error { return nil })
	j.Relaxed = true
	j.done = func(record.Reader, error) { p.result().Queues = p.loop.queueSizes() }
	return j, nil
}

// listTickets is how a restarted lobby-agent finds the tickets of its last run.
func (p planner) listTickets(list *wirev1.ListTickets) (*job, error) {
	j := p.job(ticketOwners, costOfRead, nil, func(*lifecycle.Step) error { return nil })
	j.Relaxed = true
	j.done = func(_ record.Reader, err error) {
		if err != nil {
			return
		}
		p.call.open.Add(1)
		p.background.Go(func() {
			defer p.opDone(p.call)
			ctx, cancel := context.WithTimeout(p.loop.ctx, maxCallWait)
			defer cancel()
			ids, err := p.store.Records.List(ctx, record.Ticket, p.call.server)
			if err != nil {
				p.call.fail(p.index, err)
				return
			}
			start, found := slices.BinarySearch(ids, list.After)
			if found {
				start++
			}
			page, size := ids[start:], 0
			if end := slices.IndexFunc(page, func(id string) bool { size += len(id) + 3; return size > wire.MaxCallBytes/2 }); end >= 0 {
				page = page[:end]
			}
			p.result().TicketIds = page
		})
	}
	return j, nil
}
