package lobbyagent

import (
	"github.com/mustermm/muster/internal/agent"
	"github.com/mustermm/muster/internal/agent/link"
	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// How a lobby hears of changes that it did not ask for.

func (l *lobby) Hint(hint *wirev1.Hint) {
	for _, view := range hint.Tickets {
		id := view.GetTicket().GetId()
		if t := l.tickets[id]; t != nil && t.expected() {
			t.watch.Coordinator = hint.Coordinator
			t.apply(view)
			t.reconcile()
		} else {
			hint.TicketIds = append(hint.TicketIds, id)
		}
	}
	for _, id := range hint.TicketIds {
		if t := l.ticket(id); t.watch.Hinted(hint.Coordinator) {
			t.look(agent.Hinted, nil)
		}
	}
}

func (l *lobby) Sweep() {
	for _, t := range l.tickets {
		if (t.view != nil || !t.doubtUntil.IsZero()) && t.watch.Due(l.Core) {
			t.look(agent.Routine, nil)
		}
	}
}

// look reads the ticket again, and calls then, if it is set.
func (t *ticket) look(freshness wirev1.Freshness, then func()) {
	l, known := t.lobby, t.view != nil
	if !t.expected() {
		freshness = agent.Fresh
	}
	look := &wirev1.LookTicket{TicketId: t.id, Freshness: freshness}
	look.Repost = freshness != agent.Hinted && !l.Now.Before(t.repostAt) && (!known || t.state() == queued)
	if freshness == agent.Routine && !look.Repost && t.state() == queued && !t.view.Returned && !t.view.Moving {
		look.WaitingIn = &t.view.Attempt
	}
	t.watch.Begin()
	t.ask(link.Owed, nil, &wirev1.Op{Kind: &wirev1.Op_LookTicket{LookTicket: look}}, func(answer link.Answer) {
		if answer.Err == nil && answer.Result.Ticket == nil {
			t.watch.Heard(l.Core, false, agent.LookInterval)
		}
		if look.Repost && !t.view.GetReturned() {
			t.posted(answer)
		}
		again := t.watch.End(l.Core, answer)
		switch missing := known && wire.FaultOf(answer.Err) == wirev1.Fault_FAULT_NOT_FOUND; {
		case t.ended:
		case missing && freshness == agent.Fresh:
			t.vanish()
		case missing:
			t.look(agent.Fresh, nil)
		case again:
			t.look(agent.Hinted, nil)
		}
		if then != nil {
			then()
		}
	})
}

// vanish ends a live ticket whose record has gone, which takes a long absence or a loss of data.
func (t *ticket) vanish() {
	last := t.view.Ticket.CloneVT()
	last.State, last.MatchId, last.Waiting = musterv1.TicketState_TICKET_STATE_EXPIRED, "", nil
	last.Reason, last.Detail = musterv1.Reason_REASON_NO_MATCH, "Muster no longer has a record of this ticket"
	t.apply(&wirev1.TicketView{Ticket: last, Version: t.view.Version})
}
