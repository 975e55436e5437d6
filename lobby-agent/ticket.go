package lobbyagent

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/mustermm/muster/internal/agent"
	"github.com/mustermm/muster/internal/agent/link"
	"github.com/mustermm/muster/internal/agent/presence"
	"github.com/mustermm/muster/internal/agent/teleport"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

const (
	queued   = musterv1.TicketState_TICKET_STATE_QUEUED
	assigned = musterv1.TicketState_TICKET_STATE_ASSIGNED
	arrived  = musterv1.TicketState_TICKET_STATE_ARRIVED

	// repostInterval is how often a queued ticket's queue message is published again, in case it was lost.
	repostInterval = 30 * time.Second
	// handOverWait is how long a ticket that has been handed to this lobby waits for the answers to its
	// players' Admits, which its hint can overtake.
	handOverWait = 2 * agent.Patience
)

// ticket is the lobby's side of one ticket. Each answer goes through apply, and each change of the
// ticket or its players through reconcile, so the order in which news comes does not matter.
type ticket struct {
	lobby   *lobby
	id      string
	number  uint64             // rises with each ticket that the lobby hears of
	view    *wirev1.TicketView // the newest; nil until a coordinator has shown that the ticket exists
	players []string           // those whom it holds in the roster
	watch   agent.Watch
	trace   string    // its traceparent, if it is sampled
	viewAt  time.Time // when view came
	firstAt time.Time // and when the first did

	asked, enqueues, cancels int // ops under way: all of them, and those of two kinds

	owned     bool // the game is owed news of its end
	incoming  bool // it has come with its players, and has not been resumed
	inherited bool // it was already assigned when this run first saw it
	deserted  bool // it has been cancelled for a player who left
	ended     bool
	resumed   uint32    // one more than the last attempt that was answered with Resume
	repostAt  time.Time // zero unless a coordinator has confirmed the queue message
	// Until this time an Enqueue that got no answer may yet make the ticket.
	doubtUntil time.Time

	migration migration

	route   string // the last that players were sent on
	trip    *teleport.Trip
	moving  bool           // an order of the trip may still be given or carried out
	ordered presence.Stamp // when the trip began
}

func (t *ticket) state() musterv1.TicketState { return t.view.GetTicket().GetState() }

// ask sends an op about the ticket, applies the view in its answer, and calls then.
func (t *ticket) ask(policy link.Policy, caller *link.Caller, request *wirev1.Op, then func(link.Answer)) {
	t.asked++
	t.lobby.Link.Submit(&link.Op{Policy: policy, Caller: caller, Target: t.watch.Coordinator, Done: func(answer link.Answer) {
		t.watch.Answered(answer)
		t.apply(answer.Result.GetTicket())
		if then != nil {
			then(answer)
		}
		t.asked--
		t.reconcile()
	}}, request)
}

// apply takes a view, unless a newer one has overtaken it.
func (t *ticket) apply(view *wirev1.TicketView) {
	if view.GetTicket() == nil || t.ended || t.view != nil && view.Version < t.view.Version {
		return
	}
	before, changed := t.view.GetTicket(), view.Version != t.view.GetVersion()
	t.view, t.viewAt = view, t.lobby.Now
	if t.state() >= arrived || view.Ticket.MovedTo != "" {
		t.end()
		return
	}
	here := t.lobby.Presence.MayBeHere
	if !t.owned && t.handedOver() {
		t.incoming, here = true, t.lobby.Presence.Here // Their Admits will say so.
	}
	t.owned = true
	t.watch.Heard(t.lobby.Core, changed, agent.LookInterval)
	if before == nil {
		t.firstAt = t.viewAt
		t.inherited = t.players == nil && t.state() == assigned
		if !slices.Equal(t.players, view.Ticket.PlayerIds) {
			t.setPlayers(view.Ticket.PlayerIds, here)
		}
	}
	t.prompt(before)
}

// handedOver reports whether a ticket that is new to this lobby came from another server, or from an aborted match.
func (t *ticket) handedOver() bool {
	reason := t.view.Ticket.Reason
	return t.view.Returned && (reason == musterv1.Reason_REASON_MOVED || reason == musterv1.Reason_REASON_MATCH_ABORTED)
}

// unsure reports whether an Enqueue may be making a ticket that has not been seen.
func (t *ticket) unsure() bool {
	return t.view == nil && (t.enqueues > 0 || t.lobby.Now.Before(t.doubtUntil))
}

// expected reports whether a view that may be a little old will do. Otherwise it could revive a ticket that has
// ended and been forgotten.
func (t *ticket) expected() bool { return t.view != nil || t.enqueues > 0 }

// setPlayers replaces the players whom the ticket holds. It takes those to be present for whom here says so.
func (t *ticket) setPlayers(players []string, here func(string) bool) {
	roster := &t.lobby.Presence
	for _, player := range t.players {
		if !slices.Contains(players, player) {
			roster.Release(player, t)
		}
	}
	t.players = players
	for _, player := range players {
		roster.Hold(player, t, here(player))
	}
}

func (t *ticket) everyoneHere() bool {
	return !slices.ContainsFunc(t.players, func(player string) bool { return !t.lobby.Presence.Here(player) })
}

// reconcile does whatever the ticket's state and its players' presence call for. It is harmless to repeat.
func (t *ticket) reconcile() {
	t.lobby.Unsettle()
	switch {
	case t.ended:
	case t.view == nil && t.asked == 0 && !t.unsure():
		t.forget()
	case t.state() == assigned:
		t.travel(t.view.Route)
	case t.view.GetReturned():
		t.callOff()
		if !t.moving {
			t.resume()
		}
	default:
		t.callOff()
		if !t.deserted && !t.everyoneHere() && !t.mayBeCarried() {
			t.deserted = true
			t.cancel(musterv1.Reason_REASON_PLAYER_LEFT, link.Owed, nil, nil)
		}
	}
}

// resume tells a coordinator, once for each return, whether the lobby still holds the party.
func (t *ticket) resume() {
	if t.resumed > t.view.Attempt || t.incoming && !t.everyoneHere() && t.lobby.Now.Sub(t.firstAt) < handOverWait {
		return
	}
	t.resumed, t.repostAt, t.incoming = t.view.Attempt+1, time.Time{}, false
	resume := &wirev1.Resume{TicketId: t.id, Attempt: t.view.Attempt, Held: t.everyoneHere()}
	if resume.Held {
		t.lobby.tell(t.view.Ticket)
	}
	t.ask(link.Owed, nil, &wirev1.Op{Kind: &wirev1.Op_Resume{Resume: resume}}, t.posted)
}

// posted notes an answer which shows that the ticket's queue message was published.
func (t *ticket) posted(answer link.Answer) {
	if answer.Err == nil {
		t.repostAt = t.lobby.Now.Add(repostInterval)
	}
}

func (t *ticket) end() {
	l := t.lobby
	t.ended = true
	switch {
	case t.view.Ticket.MovedTo != "":
		t.landed()
	case t.state() == arrived:
		if t.moving {
			l.Tracker.Arrived(t.trip, nil)
		}
		for _, player := range t.players {
			t.Departed(player)
		}
	default:
		t.callOff()
	}
	if t.owned {
		l.tell(t.view.Ticket)
		if l.Log.Enabled(context.Background(), slog.LevelDebug) {
			t.log().Debug("a ticket has ended or moved", "state", t.state(), "reason", t.view.Ticket.Reason)
		}
	}
	t.forget()
}

func (t *ticket) log() *slog.Logger {
	return t.lobby.Log.With("ticket", t.id, "match", t.view.GetTicket().GetMatchId()).With(agent.TraceAttrs(t.trace)...)
}

// forget leaves the ticket only to the ops that still point at it, whose late views it then ignores.
func (t *ticket) forget() {
	for _, player := range t.players {
		t.lobby.Presence.Release(player, t)
	}
	t.ended = true
	delete(t.lobby.tickets, t.id)
}

// PlayerLeft implements presence.Holder.
func (t *ticket) PlayerLeft() { t.reconcile() }
