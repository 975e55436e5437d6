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
	"github.com/mustermm/muster/internal/wire"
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
			t.hold(view.Ticket.PlayerIds, here)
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

// hold replaces the players whom the ticket holds. It takes those to be present for whom here says so.
func (t *ticket) hold(players []string, here func(string) bool) {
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

// travel sends the players who are still expected on their way.
func (t *ticket) travel(route *wirev1.Route) {
	l := t.lobby
	if route.GetId() == t.route {
		if t.moving {
			l.Tracker.Arrived(t.trip, route.GetPlayers())
		}
		return
	}
	if t.cancels > 0 { // If the seats are lost meanwhile, the cancel will succeed.
		return
	}
	t.callOff()
	t.route, t.ordered = route.GetId(), l.Presence.Now()
	var absent []string
	present := route.GetPlayers()
	if !t.everyoneHere() {
		present = slices.DeleteFunc(slices.Clone(present), func(player *musterv1.Traveller) bool {
			if !l.Presence.Here(player.Id) {
				absent = append(absent, player.Id)
			}
			return !l.Presence.Here(player.Id)
		})
	}
	if len(absent) > 0 {
		report := &wirev1.Travel{RouteId: t.route, PlayerIds: absent}
		if !t.inherited { // Otherwise they may have left under an earlier run's order.
			report.Failure = musterv1.Reason_REASON_PLAYER_LEFT
		}
		t.Travel(report)
	}
	t.trip, t.moving = &teleport.Trip{Owner: t, ToMatch: true, Rank: t.number, Inherited: t.inherited}, len(present) > 0
	t.inherited = false
	l.Tracker.Send(l.Now, t.trip, route, present)
}

func (t *ticket) callOff() {
	if t.moving {
		t.lobby.Tracker.Withdraw(t.lobby.Now, t.trip, t.view.Ticket.Reason)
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

func (t *ticket) enqueue(req *musterv1.EnqueueRequest, reply *ticketReply) {
	if t.view == nil && !t.unsure() { // A repeated request says nothing new about who is here.
		players := make([]string, len(req.Players))
		for i, player := range req.Players {
			players[i] = player.Id
		}
		t.hold(players, func(string) bool { return true })
	}
	t.owned = true
	t.enqueues++
	request := &wirev1.Op{Kind: &wirev1.Op_Enqueue{Enqueue: req}, Trace: t.trace}
	t.ask(link.OwedOnceSent, reply.Caller(), request, func(answer link.Answer) {
		t.enqueues--
		t.posted(answer)
		if wire.FaultOf(answer.Err) == wirev1.Fault_FAULT_BUSY && (answer.Repeated || t.view != nil || t.unsure()) {
			// The refusal says nothing of an earlier try. Looks will.
			if answer.Err = link.ErrUnavailable; answer.Repeated {
				t.doubtUntil = t.lobby.Now.Add(wire.MaxCallLife)
				t.watch.Suspect(t.lobby.Core)
			}
		}
		t.reply(reply, answer)
	})
}

func (t *ticket) cancel(reason musterv1.Reason, policy link.Policy, caller *link.Caller, then func(link.Answer)) {
	t.cancels++
	t.ask(policy, caller, &wirev1.Op{Kind: &wirev1.Op_Cancel{Cancel: &wirev1.Cancel{TicketId: t.id, Reason: reason}}},
		func(answer link.Answer) {
			t.cancels--
			if then != nil {
				then(answer)
			}
		})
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

// PlayerLeft implements presence.Holder.
func (t *ticket) PlayerLeft() { t.reconcile() }

// Travel implements agent.TripOwner, as do Departed, Failed and Finished.
func (t *ticket) Travel(report *wirev1.Travel) {
	if !t.ended {
		report.TicketId = t.id
		t.ask(link.Owed, nil, &wirev1.Op{Kind: &wirev1.Op_Travel{Travel: report}}, nil)
	}
}

func (t *ticket) Departed(player string) { t.lobby.Presence.Departed(player, t, t.ordered) }

func (t *ticket) Failed(players []string, _ musterv1.Reason) {
	t.log().Info("a teleport to a match failed for good", "players", len(players))
}

func (t *ticket) Finished(trip *teleport.Trip) {
	if trip == t.trip {
		t.moving = false
		t.reconcile()
	}
}
