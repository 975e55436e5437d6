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

func (a asker) enqueue(req *musterv1.EnqueueRequest, trace string) (*job, error) {
	if err := cmp.Or(wire.CheckEnqueue(req), wire.CheckText("trace", trace, wire.MaxIDBytes)); err != nil {
		return nil, err
	}
	rules := a.rules.Load()
	arrival := &arrival{mode: req.Mode, rules: rules}
	arrival.ticket, arrival.refusal = rules.ticket(req, a.now, a.now.Add(rules.Policy(req.Mode).TicketTTL))

	keys := append(make([]record.Key, 0, 1+len(req.Players)), record.TicketKey(a.call.server, req.TicketId))
	for _, player := range req.Players {
		keys = append(keys, record.PlayerKey(player.Id))
	}
	// It also pays for its share of the match that it may complete.
	j := a.ticketJobFor(lifecycle.Lobby, len(keys)*costOfWrite+costOfWrite/2, keys, func(s *lifecycle.Step) error {
		return s.Enqueue(a.call.server, req, trace, arrival.refusal)
	})
	j.lane, j.arrival = admitting, arrival
	return j, nil
}

func (a asker) cancel(cancel *wirev1.Cancel) (*job, error) {
	key, err := a.ticketKey(cancel.TicketId)
	if err != nil {
		return nil, err
	}
	reason := musterv1.Reason_REASON_CANCELLED
	if cancel.Reason == musterv1.Reason_REASON_PLAYER_LEFT {
		reason = cancel.Reason
	}
	return a.ticketJob(costOfWrite, []record.Key{key}, func(s *lifecycle.Step) error {
		if a.storeFull.Load() && s.Tx.Get(key) == nil {
			return errStoreFull
		}
		return s.Cancel(key, reason)
	}), nil
}

func (a asker) resume(resume *wirev1.Resume) (*job, error) {
	key, err := a.ticketKey(resume.TicketId)
	if err != nil {
		return nil, err
	}
	return a.ticketJob(3*costOfWrite, []record.Key{key}, func(s *lifecycle.Step) error {
		s.Resume(key, resume.Attempt, resume.Held)
		return nil
	}), nil
}

func (a asker) lookTicket(look *wirev1.LookTicket) (*job, error) {
	key, err := a.ticketKey(look.TicketId)
	if err != nil {
		return nil, err
	}
	if look.Freshness == wirev1.Freshness_FRESHNESS_HINTED && !look.Explain && !look.Repost && a.inOrder(ticketOwners) {
		if a.result().Ticket = a.peekTicket(key, a.now.UnixMilli()); a.result().Ticket != nil {
			return nil, nil
		}
	}
	j := a.ticketJob(costOfRead, []record.Key{key}, func(s *lifecycle.Step) error {
		s.Look(key, look.Repost)
		return nil
	})
	j.Relaxed = look.Freshness != wirev1.Freshness_FRESHNESS_UNSPECIFIED
	show := j.done
	switch {
	case look.Explain:
		j.done = func(r record.Reader, err error) {
			show(r, err)
			view := a.result().Ticket.GetTicket()
			if err != nil || view == nil {
				return
			}
			if holder := a.loop.explain(key, view, r); holder != "" {
				a.call.open.Add(1)
				a.loop.out.questions[holder] = append(a.loop.out.questions[holder], question{key, view, a.call})
			}
		}
	case look.WaitingIn != nil:
		j.needless = func() bool { return a.loop.surelyWaits(key, *look.WaitingIn) }
		j.done = func(r record.Reader, err error) {
			if show(r, err); err == nil {
				a.result().Holder = a.loop.otherHolder(key, r)
			}
		}
	}
	return j, nil
}

func (a asker) answer(answer *wirev1.Answer) (*job, error) {
	key, err := a.ticketKey(answer.TicketId)
	if err = cmp.Or(err, wire.CheckID("matchId", answer.MatchId), wire.CheckIDs("playerIds", answer.PlayerIds, wire.MaxMatchPlayers)); err != nil {
		return nil, err
	}
	return a.ticketJob(costOfWrite, []record.Key{key, record.MatchKey(answer.MatchId)}, func(s *lifecycle.Step) error {
		s.Answer(key, answer)
		return nil
	}), nil
}

func (a asker) travel(report *wirev1.Travel) (*job, error) {
	if err := cmp.Or(wire.CheckID("routeId", report.RouteId), wire.CheckText("ticketId", report.TicketId, wire.MaxIDBytes),
		wire.CheckIDs("playerIds", report.PlayerIds, wire.MaxMatchPlayers)); err != nil {
		return nil, err
	}
	if report.Failure != 0 && report.Failure != musterv1.Reason_REASON_PLAYER_LEFT {
		report.Failure = musterv1.Reason_REASON_TELEPORT_FAILED
	}
	run := func(s *lifecycle.Step) error {
		s.Travel(a.call.server, report)
		return nil
	}
	route := record.MatchKey(report.RouteId)
	if report.TicketId == "" {
		return a.job(lifecycle.Any, costOfWrite, []record.Key{route}, run), nil
	}
	return a.ticketJob(3*costOfWrite, []record.Key{record.TicketKey(a.call.server, report.TicketId), route}, run), nil
}

func (a asker) ticketKey(id string) (record.Key, error) {
	return record.TicketKey(a.call.server, id), wire.CheckID("ticketId", id)
}

// ticketJob makes a job that is answered with the ticket that keys[0] names.
func (a asker) ticketJob(cost int, keys []record.Key, run func(*lifecycle.Step) error) *job {
	return a.ticketJobFor(ticketOwners, cost, keys, run)
}

func (a asker) ticketJobFor(roles lifecycle.Roles, cost int, keys []record.Key, run func(*lifecycle.Step) error) *job {
	key := keys[0]
	j := a.job(roles, cost, keys, func(s *lifecycle.Step) error {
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
		view := lifecycle.TicketView(r, key, a.clock.millis())
		if view == nil {
			a.call.fail(a.index, errChanging)
			return
		}
		if a.result().Ticket = view; j.arrival != nil && view.Route != nil && len(j.step.Effects) > 0 {
			a.loop.out.shown[key] = struct{}{}
		}
	}
	return j
}

func (a asker) getQueues() (*job, error) {
	j := a.job(lifecycle.Any, costOfRead, nil, func(*lifecycle.Step) error { return nil })
	j.Relaxed = true
	j.done = func(record.Reader, error) { a.result().Queues = a.loop.queueSizes() }
	return j, nil
}

// listTickets is how a restarted lobby-agent finds the tickets of its last run.
func (a asker) listTickets(list *wirev1.ListTickets) (*job, error) {
	j := a.job(ticketOwners, costOfRead, nil, func(*lifecycle.Step) error { return nil })
	j.Relaxed = true
	j.done = func(_ record.Reader, err error) {
		if err != nil {
			return
		}
		a.call.open.Add(1)
		a.background.Go(func() {
			defer a.opDone(a.call)
			ctx, cancel := context.WithTimeout(a.loop.ctx, maxCallWait)
			defer cancel()
			ids, err := a.store.Records.List(ctx, record.Ticket, a.call.server)
			if err != nil {
				a.call.fail(a.index, err)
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
			a.result().TicketIds = page
		})
	}
	return j, nil
}
