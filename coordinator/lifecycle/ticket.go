package lifecycle

import (
	"math"
	"slices"
	"time"

	"github.com/mustermm/muster/coordinator/record"
	"github.com/mustermm/muster/internal/wire"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// Enqueue makes a ticket, or finds the one that the same request made.
// A refusal, such as a full queue, applies only to a new ticket.
func (s *Step) Enqueue(lobby string, req *musterv1.EnqueueRequest, trace string, refusal error) error {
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
		case s.Now < earlier.GetCoolingUntil() && slices.Contains(earlier.Cooling, player.Id):
			remaining := time.Duration(earlier.CoolingUntil-s.Now) * time.Millisecond
			return wire.Busy(remaining, "players[%d].id: %q failed a ready check and may queue again in %s", i, player.Id, remaining.Round(time.Second))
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
	t.Request, t.Phase, t.Config, t.Trace = req, queued, s.Env.Version(), trace
	t.Since, t.Deadline = s.Now-waited, s.after(s.Env.Policy(req.Mode).TicketTTL)
	s.writePlayers(key, t)
	s.emit(Post, key, t.Attempt)
	s.logTicket(musterv1.HistoryKind_HISTORY_KIND_TICKET_QUEUED, key, t).Request = req
	return nil
}

// Cancel ends a ticket that has no server yet, and otherwise remembers that it is not to be queued again.
// An unknown id is recorded too, because its Enqueue may still be on the way.
func (s *Step) Cancel(key record.Key, reason musterv1.Reason) error {
	t := s.ticket(key)
	switch t.GetPhase() {
	case cancelled, expired, failed:
	case moved:
		return wire.Errorf(wirev1.Fault_FAULT_WRONG_STATE, "ticketId: %q has moved with its players to server %q", key.ID, t.MovedTo)
	case matched:
		switch m := s.matchOf(t); {
		case m != nil && isMove(m):
			s.end(key, &ending{cancelled, reason, ""})
		case m.GetPhase() == claimed:
			id := t.Match
			s.end(key, &ending{cancelled, reason, ""})
			s.abort(id, musterv1.Reason_REASON_MATCH_DISSOLVED, "")
		case m != nil && !t.Unwanted:
			s.editTicket(key).Unwanted = true
		}
	default:
		if last := lastTrip(t); t.GetPhase() == returned && last != "" {
			// Its lobby has yet to say that nobody set off, so it is still too late to promise that.
			s.editTicket(key).Match = last
			s.end(key, &ending{failed, t.Reason, cancelledLate})
		} else {
			s.end(key, &ending{cancelled, reason, ""})
		}
	}
	return nil
}

const cancelledLate = "not queued again, because it was cancelled"

// lastTrip is the match that a ticket has just lost, if that had a server to send its players to.
func lastTrip(t *storev1.Ticket) string {
	if n := len(t.GetSetbacks()); n > 0 && t.Setbacks[n-1].HadServer {
		return t.Setbacks[n-1].Match
	}
	return ""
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
// A hall only keeps it for longer.
func (s *Step) Resume(key record.Key, attempt uint32, held bool) {
	t := s.ticket(key)
	switch {
	case t.GetPhase() != returned || t.Attempt != attempt || s.lapse(key, t) != nil:
		s.Look(key, true)
	case !held:
		s.end(key, &ending{failed, t.Reason, "not queued again, because a player is no longer in the lobby"})
	case s.server(key.Lobby).GetRole() == wirev1.Role_ROLE_HALL:
		s.awaitOwner(key, s.editTicket(key))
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
			s.Lapse(t.Match)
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
		if m := s.matchOf(t); m != nil && outgrown(m, key) {
			s.Tx.Confirm(key)
		}
	}
	return nil
}

// waitedUntil is now, unless a coordinator whose clock was ahead has written the ticket. One that joins can move
// cluster time on before the others hear of it, and a wait must not fall.
func waitedUntil(t *storev1.Ticket, now int64) int64 { return max(now, t.LeftAt, t.Written) }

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
	if t.Request == nil {
		t.Since = s.Now
	}
	// Only a match stops the wait.
	if t.Phase != matched || s.match(t.Match).GetMode() == "" {
		t.LeftAt = waitedUntil(t, s.Now)
	}
	if t.Phase == queued || t.Phase == matched {
		s.emit(Retire, key, t.Attempt)
	}
	t.Phase, t.Reason, t.Detail, t.Ended = how.phase, how.reason, how.detail, s.Now
	if how.phase == cancelled {
		t.Match = ""
	}
	s.emit(HintTicket, key, t.Attempt)
	s.logTicket(musterv1.HistoryKind_HISTORY_KIND_TICKET_ENDED, key, t).TicketState = stateOfPhase[t.Phase]
}

// giveBack takes a ticket out of its match and hands it to its lobby, which alone knows whether the
// players are still there. Only a match that had a server counts against the limit.
func (s *Step) giveBack(key record.Key, reason musterv1.Reason, detail string, hadServer bool) {
	t := s.ticket(key)
	policy := s.Env.Policy(t.Request.Mode)
	switch {
	case t.Unwanted:
		s.end(key, &ending{failed, reason, cancelledLate})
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
		t.Reason, t.Detail = reason, detail
		s.logTicket(musterv1.HistoryKind_HISTORY_KIND_TICKET_RETURNED, key, t)
		s.returnTo(key, t)
		t.Setbacks[len(t.Setbacks)-1].HadServer = hadServer
	}
}

// maxSetbacks bounds what a ticket remembers for an operator's benefit.
const maxSetbacks = 8

// returnTo begins a ticket's next attempt in the hands of the server that the key names.
func (s *Step) returnTo(key record.Key, t *storev1.Ticket) {
	t.Setbacks = append(t.Setbacks[max(0, len(t.Setbacks)-maxSetbacks+1):], &storev1.Setback{At: s.Now, Match: t.Match, Reason: t.Reason})
	t.Attempt++
	t.Phase, t.Match = returned, ""
	s.awaitOwner(key, t)
	s.emit(HintTicket, key, t.Attempt)
}

func (s *Step) awaitOwner(key record.Key, t *storev1.Ticket) {
	t.Deadline = s.after(s.Env.Policy(t.Request.Mode).ArrivalTimeout + resumeMargin)
	s.writePlayers(key, t)
}

// writePlayers points the players of a live ticket at it. Writing them again keeps them in the store.
func (s *Step) writePlayers(key record.Key, t *storev1.Ticket) {
	t.Written = waitedUntil(t, s.Now)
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
		return m != nil && (isMove(m) || m.Fills < t.Fills || fateOf(partyOf(m, key)) != allArrived)
	case moved:
		s.Tx.Confirm(key) // it can move back
		return false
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
	case musterv1.Reason_REASON_DESTINATION_LOST, musterv1.Reason_REASON_MATCH_ABORTED,
		musterv1.Reason_REASON_NOT_STARTED, musterv1.Reason_REASON_SERVER_CLOSED:
		return t.LeftAt - t.Since
	default:
		return 0
	}
}
