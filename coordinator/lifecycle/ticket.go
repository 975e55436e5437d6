package lifecycle

import (
	"math"

	"github.com/mustermm/muster/coordinator/record"
	"github.com/mustermm/muster/internal/wire"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// Enqueue makes a ticket, or finds the one that the same request made.
// A refusal, such as a full queue, applies only to a new ticket.
func (s *Step) Enqueue(lobby string, req *musterv1.EnqueueRequest, refusal error) error {
	key := record.TicketKey(lobby, req.TicketId)
	if t := s.ticket(key); t != nil {
		if t.Request != nil && !t.Request.EqualVT(req) {
			return wire.Errorf(wirev1.Fault_FAULT_TAKEN, "ticketId: %q was used for a different ticket", req.TicketId)
		}
		s.Look(key, true)
		return nil
	}
	if refusal != nil {
		return refusal
	}

	var lapsed []record.Key
	waited := int64(math.MaxInt64)
	for i, player := range req.Players {
		earlierKey, earlier := s.latestTicket(player.Id)
		switch {
		case !s.live(earlierKey, earlier):
		case s.lapse(earlierKey, earlier) != nil:
			lapsed = append(lapsed, earlierKey)
		case earlierKey.Lobby == lobby:
			return wire.Errorf(wirev1.Fault_FAULT_TAKEN, "players[%d].id: %q already has the live ticket %q", i, player.Id, earlierKey.ID)
		default:
			return wire.Errorf(wirev1.Fault_FAULT_TAKEN, "players[%d].id: %q already has a live ticket in another lobby", i, player.Id)
		}
		waited = min(waited, s.waitOwed(earlier, req.Mode))
	}
	for _, earlierKey := range lapsed {
		s.Look(earlierKey, false)
	}

	t := s.editTicket(key)
	t.Request, t.Phase, t.Config = req, queued, s.Env.Version()
	t.Since, t.Deadline = s.Now-waited, s.after(s.Env.Policy(req.Mode).TicketTTL)
	s.writePlayers(key, t)
	s.emit(Post, key, t.Attempt)
	return nil
}

// Cancel ends a ticket that has no server yet, and otherwise remembers that it is not to be queued again.
// An unknown id is recorded too, because its Enqueue may still be on the way.
func (s *Step) Cancel(key record.Key, reason musterv1.Reason) {
	t := s.ticket(key)
	switch t.GetPhase() {
	case cancelled, expired, failed:
	case matched:
		switch m := s.matchOf(t); {
		case m.GetPhase() == claimed:
			id := t.Match
			s.end(key, &ending{cancelled, reason, ""})
			s.abort(id, musterv1.Reason_REASON_MATCH_DISSOLVED, "")
		case m != nil && !t.Unwanted:
			s.editTicket(key).Unwanted = true
		}
	default:
		s.end(key, &ending{cancelled, reason, ""})
	}
}

// Expire ends a ticket whose time in the queue has run out.
func (s *Step) Expire(key record.Key, attempt uint32, why *musterv1.Waiting) {
	if t := s.ticket(key); t.GetPhase() != queued || t.Attempt != attempt {
		return
	}
	reason := musterv1.Reason_REASON_NO_MATCH
	if why.GetCause() == musterv1.WaitingFor_WAITING_FOR_CAPACITY {
		reason = musterv1.Reason_REASON_NO_CAPACITY
	}
	s.end(key, &ending{expired, reason, why.GetDetail()})
}

// Resume queues a returned ticket again if its lobby still holds the players, and ends it otherwise.
func (s *Step) Resume(key record.Key, attempt uint32, held bool) {
	t := s.ticket(key)
	switch {
	case t.GetPhase() != returned || t.Attempt != attempt || s.lapse(key, t) != nil:
		s.Look(key, true)
	case !held:
		s.end(key, &ending{failed, t.Reason, "not queued again, because a player is no longer in the lobby"})
	default:
		t = s.editTicket(key)
		ttl := s.Env.Policy(t.Request.Mode).TicketTTL
		t.Phase, t.Deadline = queued, s.Now+min(max(t.Unspent, leastRetry.Milliseconds()), ttl.Milliseconds())
		s.writePlayers(key, t)
		s.emit(Post, key, t.Attempt)
	}
}

// Look settles whatever is overdue about a ticket, so that a lost timer delays it and no more.
func (s *Step) Look(key record.Key, repost bool) {
	t := s.ticket(key)
	if how := s.lapse(key, t); how != nil {
		s.end(key, how)
		return
	}
	switch t.GetPhase() {
	case queued:
		if repost {
			s.emit(Post, key, t.Attempt)
		}
	case matched:
		switch m := s.matchOf(t); {
		case m.GetPhase() == claimed && s.overdue(m.Deadline):
			s.Dissolve(t.Match)
		case m.GetPhase() == gathering && s.overdue(nextSeatDeadline(m)):
			s.Tend(m.Server, t.Match)
		}
	default:
	}
}

// Show reads what TicketView will need.
func (s *Step) Show(key record.Key) error {
	t := s.ticket(key)
	if t == nil {
		return wire.Errorf(wirev1.Fault_FAULT_NOT_FOUND, "ticketId: this lobby has no ticket %q; one that has ended is kept for a few minutes", key.ID)
	}
	if t.Phase == matched {
		// The step that takes a party's seats rewrites its ticket, so this copy would be old.
		if m := s.matchOf(t); m != nil && fateOf(partyOf(m, key)) == lostSeats {
			s.Tx.Confirm(key)
		}
	}
	return nil
}

// ending is a final phase and its cause.
type ending struct {
	phase  storev1.TicketPhase
	reason musterv1.Reason
	detail string
}

// lapse says how a ticket that is outside any match must end, or nil if it can go on.
func (s *Step) lapse(key record.Key, t *storev1.Ticket) *ending {
	if phase := t.GetPhase(); phase != queued && phase != returned {
		return nil
	}
	if s.gone(key.Lobby) {
		return &ending{failed, musterv1.Reason_REASON_LOBBY_LOST, ""}
	}
	if s.overdue(t.Deadline) {
		if t.Phase == queued {
			return &ending{expired, musterv1.Reason_REASON_NO_MATCH, ""}
		}
		return &ending{failed, t.Reason, "not queued again, because its lobby did not answer"}
	}
	// A coordinator that is behind the ticket's configuration has no say.
	if t.Config < s.Env.Version() {
		if err := s.Env.Refuses(t); err != nil {
			return &ending{failed, musterv1.Reason_REASON_RULES_CHANGED, err.Error()}
		}
	}
	return nil
}

func (s *Step) end(key record.Key, how *ending) {
	t := s.editTicket(key)
	if t.Phase == queued {
		t.LeftAt = s.Now
	}
	if t.Phase == queued || t.Phase == matched {
		s.emit(Retire, key, t.Attempt)
	}
	t.Phase, t.Reason, t.Detail = how.phase, how.reason, how.detail
	if how.phase == cancelled {
		t.Match = ""
	}
	s.emit(HintTicket, key, t.Attempt)
}

// giveBack takes a ticket out of its match and hands it to its lobby, which alone knows whether the
// players are still there. Only a match that had a server counts against the limit.
func (s *Step) giveBack(key record.Key, reason musterv1.Reason, detail string, hadServer bool) {
	t := s.ticket(key)
	policy := s.Env.Policy(t.Request.Mode)
	switch {
	case t.Unwanted:
		s.end(key, &ending{failed, reason, "not queued again, because it was cancelled"})
	case s.gone(key.Lobby):
		s.end(key, &ending{failed, musterv1.Reason_REASON_LOBBY_LOST, ""})
	case hadServer && int(t.Requeues) >= policy.MaxRequeues:
		s.end(key, &ending{failed, reason, "not queued again, because it has used all its tries"})
	default:
		t = s.editTicket(key)
		if hadServer {
			t.Requeues++
		} else {
			s.emit(Retire, key, t.Attempt)
		}
		t.Attempt++
		t.Phase, t.Match, t.Reason, t.Detail = returned, "", reason, detail
		t.Deadline = s.after(policy.ArrivalTimeout + resumeMargin)
		s.writePlayers(key, t)
		s.emit(HintTicket, key, t.Attempt)
	}
}

// writePlayers points the players of a live ticket at it. Writing them again keeps them in the store.
func (s *Step) writePlayers(key record.Key, t *storev1.Ticket) {
	t.Written = s.Now
	for _, player := range t.Request.Players {
		pointer := s.Tx.Edit(record.PlayerKey(player.Id)).(*storev1.Player)
		pointer.Lobby, pointer.Ticket = key.Lobby, key.ID
	}
}

func (s *Step) latestTicket(player string) (record.Key, *storev1.Ticket) {
	pointer := record.Get[*storev1.Player](s.Tx, record.PlayerKey(player))
	if pointer == nil {
		return record.Key{}, nil
	}
	key := record.TicketKey(pointer.Lobby, pointer.Ticket)
	t := s.ticket(key)
	if t == nil {
		s.Tx.Confirm(key)
	}
	return key, t
}

// live errs only towards true: an end is permanent, so an old copy cannot show a false one.
func (s *Step) live(key record.Key, t *storev1.Ticket) bool {
	switch t.GetPhase() {
	case queued, returned:
		return true
	case matched:
		m := s.matchOf(t)
		return m != nil && fateOf(partyOf(m, key)) != allArrived
	default:
		return false
	}
}

// waitOwed is the wait that a player's next ticket starts with, because the last one's match fell
// through before it started and by no fault of theirs.
func (s *Step) waitOwed(t *storev1.Ticket, mode string) int64 {
	if t.GetRequest().GetMode() != mode || t.Unwanted {
		return 0
	}
	reason := t.Reason
	if t.Phase == matched {
		m := s.match(t.Match)
		if m.GetPhase() != aborted || m.Started {
			return 0
		}
		reason = m.Reason
	} else if t.Phase != failed {
		return 0
	}
	switch reason {
	case musterv1.Reason_REASON_DESTINATION_LOST, musterv1.Reason_REASON_MATCH_ABORTED, musterv1.Reason_REASON_NOT_STARTED:
		return t.LeftAt - t.Since
	default:
		return 0
	}
}
