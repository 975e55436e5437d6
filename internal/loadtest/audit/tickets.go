package audit

import (
	"math"
	"slices"
	"time"

	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

type ticket struct {
	number  uint64
	first   uint64 // the number in its players' ids, if that is another
	lobby   string
	former  []string // the servers that it has been carried from
	due     time.Time
	players []player
	matches []*match // that it was ordered to

	calls        int // under way; their answers may still change the verdict
	acknowledged bool
	final        musterv1.TicketState
	wait         float64
	requeues     int32 // the highest count that any event gave
	queuedAgain  int32 // the highest count that came with the state QUEUED
	rosters      int

	unwanted  bool  // Cancel was called
	cancelled bool  // Cancel said so
	tooLate   bool  // Cancel said so
	lateAt    int32 // requeues, at that answer
}

type player struct {
	order    string // under way
	lapses   time.Time
	setOff   bool
	admitted *match
}

// ending is all that is kept of a settled ticket.
type ending struct {
	state uint8
	// spare is how many more rosters could honestly name the ticket: an arena may hear of a match late.
	spare uint8
}

// Sent notes that a lobby is about to enqueue a ticket. Numbers rise from 1. A ticket that is meant to wait
// has no due time.
func (a *Audit) Sent(lobby string, number uint64, players int, due time.Time) {
	t := &ticket{number: number, lobby: lobby, due: due, players: make([]player, players), calls: 1}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.tickets[number] = t
	a.endings[number%endingsKept] = ending{}
	a.newest = max(a.newest, number)
	a.tally.Tickets++
	a.tally.Unanswered++
}

// Returns notes that a ticket which was just Sent has the players of ticket first, none of whose tickets is Open.
func (a *Audit) Returns(number, first uint64) {
	a.with(number, func(t *ticket) {
		t.first, a.returned[first] = first, number
		a.tally.Returning++
	})
}

// Open says that a ticket has yet to be seen to its end.
func (a *Audit) Open(number uint64) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.tickets[number] != nil
}

// EnqueuedAgain notes the answer to a second ticket for a player of one that is live.
func (a *Audit) EnqueuedAgain(number uint64, acknowledged bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if acknowledged {
		a.breach(TwoTickets, "a player of ticket %d was given a second one while it waited", number)
	} else {
		a.tally.SecondEnqueues++
	}
}

// Enqueued notes Enqueue's last answer.
func (a *Audit) Enqueued(number uint64, acknowledged bool) {
	a.with(number, func(t *ticket) {
		t.calls--
		a.tally.Unanswered--
		t.acknowledged = acknowledged
		if !acknowledged && t.final == unspecified {
			a.forget(t)
			a.tally.Refused++
			a.hooks.Progress()
		}
	})
}

// Cancelling notes that a lobby is about to call Cancel.
func (a *Audit) Cancelling(number uint64) {
	a.with(number, func(t *ticket) {
		t.calls++
		t.unwanted = true
	})
}

// CancelAnswered notes the ticket that Cancel gave, or nil for an error.
func (a *Audit) CancelAnswered(number uint64, answer *musterv1.Ticket) {
	a.with(number, func(t *ticket) {
		t.calls--
		switch state := answer.GetState(); {
		case state == cancelled:
			t.cancelled = true
		case answer == nil, state == expired, state == failed:
		case answer.MatchId == "":
			a.breach(CancelBroken, "Cancel left ticket %d %s, with no match id", number, state)
		default:
			t.tooLate, t.lateAt = true, answer.Requeues
			a.tally.CancelsTooLate++
		}
	})
}

// Waited notes a ticket's waiting time, read while it still had its seats.
func (a *Audit) Waited(number uint64, seconds float64) {
	a.with(number, func(t *ticket) { t.wait = max(t.wait, seconds) })
}

// Heard notes a lobby's ticket event.
func (a *Audit) Heard(lobby string, event *musterv1.Ticket) {
	number := a.run.ParseTicket(event.Id)
	a.mu.Lock()
	defer a.mu.Unlock()
	t := a.tickets[number]
	was := a.finalState(number)
	switch {
	case t != nil && t.lobby != lobby && !slices.Contains(t.former, lobby):
		a.breach(WrongLobby, "%s heard of ticket %d, which is on %s", lobby, number, t.lobby)
	case event.MovedTo != "", t != nil && t.lobby != lobby && !Final(event.State):
		// The server that has the ticket now may have said more already.
	case was != unspecified && was != event.State:
		a.breach(WrongEnding, "ticket %d was %s and then %s", number, was, event.State)
	case t != nil && was == unspecified:
		a.advance(t, event)
		a.trySettle(t)
	}
}

func (a *Audit) advance(t *ticket, event *musterv1.Ticket) {
	if event.WaitSeconds < t.wait-a.hooks.WaitSlack.Seconds() {
		a.breach(WaitLost, "ticket %d had waited %.3f s, and then %.3f s", t.number, t.wait, event.WaitSeconds)
	}
	t.wait, t.requeues = event.WaitSeconds, max(t.requeues, event.Requeues)
	switch event.State {
	case queued:
		t.queuedAgain = max(t.queuedAgain, event.Requeues)
	case arrived:
		a.tally.Arrived++
	case cancelled:
		a.tally.Cancelled++
	case expired:
		a.tally.Expired++
	case failed:
		a.tally.Failed++
	}
	if !Final(event.State) {
		return
	}
	t.final = event.State
	a.tally.Requeues += int(t.requeues)
	if event.State != arrived {
		a.findings.Reasons[event.Reason.String()]++
		if t.former != nil && !t.unwanted && event.State != expired {
			a.breach(Lost, "ticket %d did not outlast its players' move: %s", t.number, event.Reason)
		}
		if event.Reason == musterv1.Reason_REASON_UNSPECIFIED {
			a.breach(WrongEnding, "ticket %d is %s with no reason", t.number, event.State)
		}
	}
	a.hooks.Progress()
}

// Ordered notes a lobby's teleport order to a match. An order may be heard again.
func (a *Audit) Ordered(lobby string, order *musterv1.Teleport, now time.Time) {
	// The game hears a deadline late, by an unknown amount, so only its first half is certain.
	lapses := now.Add(time.Duration(order.DeadlineSeconds / 2 * float64(time.Second)))
	a.mu.Lock()
	defer a.mu.Unlock()
	m := a.match(order.MatchId, order.Address)
	defer a.forgetIfDone(m)
	for _, traveller := range order.Players {
		number, member := a.ticketOf(traveller.Id)
		t := a.tickets[number]
		if m.crew.hasLeft(traveller.Id) {
			a.orderedBack(m.id, traveller.Id)
		}
		switch state := a.finalState(number); {
		case state == cancelled, t != nil && t.cancelled:
			a.breach(CancelBroken, "%s was ordered to move after the ticket was cancelled", traveller.Id)
		case state != unspecified:
			a.breach(DoubleMatched, "%s was ordered to match %s after the ticket was %s", traveller.Id, m.id, state)
		case t == nil || t.lobby != lobby || member >= len(t.players):
			a.breach(WrongLobby, "%s was ordered to move %s, who is not there", lobby, traveller.Id)
		default:
			p := &t.players[member]
			if p.order != "" && p.order != order.OrderId && now.Before(p.lapses) {
				a.breach(TwoOrders, "%s got order %s with %s under way", traveller.Id, order.OrderId, p.order)
			}
			p.order, p.lapses = order.OrderId, lapses
			if len(t.matches) == 0 && !t.due.IsZero() {
				a.hooks.Assigned(now.Sub(t.due))
			}
			if t.match(m.id) == nil {
				t.matches = append(t.matches, m)
				m.tickets++
			}
		}
	}
}

// OrderOver notes that an order was withdrawn, or that the lobby is about to report its failure.
func (a *Audit) OrderOver(orderID, playerID string) {
	a.withPlayer(playerID, func(_ *ticket, p *player) {
		if p.order == orderID {
			p.order = ""
		}
	})
}

// SetOff notes that a player is about to present a code to an arena.
func (a *Audit) SetOff(playerID string) {
	a.withPlayer(playerID, func(t *ticket, p *player) {
		t.calls++
		p.setOff = true
	})
}

// Presented notes Admit's last answer to a player who set off: the match, or empty for a refusal.
func (a *Audit) Presented(playerID, matchID string) {
	a.withPlayer(playerID, func(t *ticket, p *player) {
		t.calls--
		if matchID == "" {
			return
		}
		m := t.match(matchID)
		if m == nil {
			a.breach(DoubleMatched, "%s was admitted to match %s, with no order for it", playerID, matchID)
			return
		}
		if first := p.admitted; first != nil && first != m {
			a.suspect(first, playerID)
		}
		p.admitted, m.reached = m, true
	})
}

// PresentedLate notes Admit's answer to a player who set off after the lobby heard that the seat was lost.
func (a *Audit) PresentedLate(playerID string, admitted bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.tally.LateArrivals++
	if admitted {
		a.breach(RevokedSeatAdmitted, "%s was admitted to a seat that was lost", playerID)
	}
}

func (a *Audit) with(number uint64, change func(*ticket)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if t := a.tickets[number]; t != nil {
		change(t)
		a.trySettle(t)
	}
}

func (a *Audit) withPlayer(id string, change func(*ticket, *player)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	number, member := a.ticketOf(id)
	if t := a.tickets[number]; t != nil && member < len(t.players) {
		change(t, &t.players[member])
		a.trySettle(t)
	}
}

// ticketOf gives a player's live ticket, or else their first.
func (a *Audit) ticketOf(player string) (number uint64, member int) {
	number, member = a.run.ParsePlayer(player)
	if latest, ok := a.returned[number]; ok {
		return latest, member
	}
	return number, member
}

func (t *ticket) match(id string) *match {
	for _, m := range t.matches {
		if m.id == id {
			return m
		}
	}
	return nil
}

// ending is nil for a ticket that is not of this run, or too old to be remembered.
func (a *Audit) ending(number uint64) *ending {
	if number == 0 || number > a.newest || a.newest-number >= endingsKept {
		return nil
	}
	return &a.endings[number%endingsKept]
}

func (a *Audit) finalState(number uint64) musterv1.TicketState {
	if t := a.tickets[number]; t != nil {
		return t.final
	}
	if e := a.ending(number); e != nil {
		return musterv1.TicketState(e.state)
	}
	return unspecified
}

func (a *Audit) trySettle(t *ticket) {
	if t.final == unspecified && a.deploy.closed[t.lobby] {
		a.arriveUnheard(t)
	}
	if t.final != unspecified && t.calls == 0 {
		a.settle(t)
	}
}

// settle makes the checks that need a ticket's whole story, and drops its notes.
func (a *Audit) settle(t *ticket) {
	setOff, seated, moving := 0, 0, 0
	for _, p := range t.players {
		if p.setOff {
			setOff++
		}
		if p.admitted != nil && p.admitted == t.players[0].admitted {
			seated++
		}
		if p.admitted != nil || p.setOff && p.order != "" {
			moving++
		}
	}
	if t.final == arrived && setOff < len(t.players) || t.final != arrived && seated == len(t.players) {
		a.breach(WrongEnding, "ticket %d is %s; of %d players, %d set off and %d were admitted", t.number, t.final, len(t.players), setOff, seated)
	}
	if t.cancelled && (t.final != cancelled || moving > 0) {
		a.breach(CancelBroken, "Cancel said that ticket %d was cancelled; it is %s and %d players were moved", t.number, t.final, moving)
	}
	if t.tooLate && t.queuedAgain > t.lateAt {
		a.breach(LateCancelForgotten, "ticket %d was queued again after Cancel", t.number)
	}
	// A ticket gets one seat, and one more each time that it is queued again.
	spare := int(t.requeues) + 1 - max(t.rosters, len(t.matches))
	if spare < 0 {
		a.breach(DoubleMatched, "ticket %d was in %d matches and queued again %d times", t.number, max(t.rosters, len(t.matches)), t.requeues)
	}
	if e := a.ending(t.number); e != nil {
		*e = ending{state: uint8(t.final), spare: uint8(min(max(0, int(t.requeues)+1-t.rosters), math.MaxUint8))}
	}
	for _, m := range t.matches {
		m.tickets--
		a.forgetIfDone(m)
	}
	a.forget(t)
}

func (a *Audit) forget(t *ticket) {
	delete(a.tickets, t.number)
	delete(a.returned, t.first)
}
