package lifecycle

import (
	"cmp"
	"crypto/subtle"
	"math"
	"slices"

	"github.com/mustermm/muster/coordinator/record"
	"github.com/mustermm/muster/internal/wire"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

const (
	expected = musterv1.SeatState_SEAT_STATE_EXPECTED
	arrived  = musterv1.SeatState_SEAT_STATE_ARRIVED
	revoked  = musterv1.SeatState_SEAT_STATE_REVOKED
	left     = musterv1.SeatState_SEAT_STATE_LEFT
)

// ErrWrongCode is all that the bearer of a wrong code learns.
var ErrWrongCode = wire.Errorf(wirev1.Fault_FAULT_DENIED, "accessCode: not this player's code for this server")

var errReplaced = wire.Errorf(wirev1.Fault_FAULT_DENIED, "accessCode: the player left, and another has the seat")

// Admit seats a player on the server that their code is for. A seated player may come again.
func (s *Step) Admit(serverID, player, code string) (*wirev1.Admission, error) {
	id, secret := wire.SplitAccessCode(code)
	m := s.match(id)
	if m.GetServer() != serverID {
		return nil, ErrWrongCode
	}
	party, seat := seatOf(m, player)
	if seat == nil || subtle.ConstantTimeCompare([]byte(seat.Secret), []byte(secret)) != 1 {
		return nil, ErrWrongCode
	}
	if seat.State == revoked {
		return nil, wire.Errorf(wirev1.Fault_FAULT_DENIED, "accessCode: the seat was revoked (%s)", seat.Reason)
	}
	if seat.Replaced {
		return nil, errReplaced
	}
	reconnected := seat.State != expected
	if reconnected && isMove(m) {
		if s.Now > seat.Deadline {
			return nil, wire.Errorf(wirev1.Fault_FAULT_DENIED, "accessCode: it has been used")
		}
	} else if !playable(holdOf(s.server(serverID), id)) {
		return nil, wire.Errorf(wirev1.Fault_FAULT_DENIED, "accessCode: the match is over")
	}

	if seat.State != arrived {
		m = s.editMatch(id)
		party, seat = seatOf(m, player)
		seat.State, seat.Settled = arrived, s.Now
		s.logArrival(id, m, party, seat, reconnected)
		if m.Hall {
			s.noteInTransit(id, m, party, player)
		}
		if reconnected {
			s.rosterChanged(id, m)
			seat.Returned = m.Revision
		} else {
			s.settleParty(id, m, party, "")
			s.settleMatch(id, m)
		}
	}
	if party.HandedOver != "" {
		_ = s.Show(record.TicketKey(serverID, party.HandedOver)) // one that has been forgotten is just not shown
	}
	return admission(id, m, party, seat, reconnected), nil
}

func admission(id string, m *storev1.Match, party *storev1.Party, seat *storev1.Seat, reconnected bool) *wirev1.Admission {
	a := &wirev1.Admission{RouteId: id, Trace: party.Trace, Response: &musterv1.AdmitResponse{Reconnected: reconnected}}
	if !isMove(m) {
		a.Response.MatchId, a.Response.Team, a.Response.TicketId, a.Response.Role = id, party.Team, party.Ticket, seat.Role
		return a
	}
	a.Response.TicketId = cmp.Or(party.HandedOver, party.Ticket, party.Requeue.GetTicketId())
	a.Response.InTransit, a.Build = m.Hall, m.Build
	for _, together := range m.Parties {
		for _, member := range together.Seats {
			if together.Number == party.Number {
				a.Party = append(a.Party, member.Player.Id)
			}
		}
	}
	return a
}

// Travel takes what a source knows about its own players: that they have set off, or will not come.
func (s *Step) Travel(source string, report *wirev1.Travel) {
	id, failure := report.RouteId, report.Failure
	concerns := func(party *storev1.Party, seat *storev1.Seat) bool {
		return party.Source == source && seat.State == expected &&
			(failure != 0 || !seat.Departed) && slices.Contains(report.PlayerIds, seat.Player.Id)
	}
	if m := s.match(id); m.GetPhase() != gathering || !anySeat(m, concerns) {
		return
	}
	m := s.editMatch(id)
	if failure != 0 {
		s.revoke(id, m, failure, "", concerns)
		s.settleMatch(id, m)
		return
	}
	loaded := s.after(s.Env.Policy(m.Mode).LoadTimeout)
	for _, party := range m.Parties {
		for _, seat := range party.Seats {
			if concerns(party, seat) {
				seat.Departed, seat.Deadline = true, max(seat.Deadline, loaded)
			}
		}
	}
}

type seatTest func(*storev1.Party, *storev1.Seat) bool

func isExpected(_ *storev1.Party, seat *storev1.Seat) bool { return seat.State == expected }
func hasArrived(_ *storev1.Party, seat *storev1.Seat) bool {
	return seat.State == arrived || seat.State == left
}

// revoke takes away the chosen seats, which must be expected ones, of a match that is being edited.
func (s *Step) revoke(id string, m *storev1.Match, reason musterv1.Reason, detail string, chosen seatTest) {
	for _, party := range m.Parties {
		changed := false
		for _, seat := range party.Seats {
			if chosen(party, seat) {
				seat.State, seat.Reason, seat.Settled, changed = revoked, reason, s.Now, true
				if isMove(m) {
					s.freeSeat(m.Server, id)
					s.logIfDropped(m, party, seat)
				} else if m.Server != "" {
					s.logSeat(musterv1.HistoryKind_HISTORY_KIND_PLAYER_MISSED, id, m, party, seat)
				}
			}
		}
		if changed {
			s.settleParty(id, m, party, detail)
		}
	}
	s.rosterChanged(id, m)
	s.hintMatch(id, m)
}

// settleParty decides a ticket once none of its seats is expected. Nobody who has arrived is pulled
// out of a match, so a party that arrives in part cannot be queued again.
func (s *Step) settleParty(id string, m *storev1.Match, party *storev1.Party, detail string) {
	if party.Ticket == "" {
		if party.Requeue != nil && fateOf(party) == allArrived {
			s.takeUpWait(m.Server, party)
		}
		return
	}
	key := ticketKey(party)
	lost := slices.IndexFunc(party.Seats, func(seat *storev1.Seat) bool { return seat.State == revoked })
	switch fate := fateOf(party); {
	case outgrown(m, key):
	case fate == allArrived || lost >= 0:
		s.emit(HintTicket, key, 0)
		return
	default:
		return
	}

	if t := s.ticket(key); t.GetPhase() != matched || t.Match != id {
		s.Tx.Confirm(key)
		return
	}
	if lost < 0 {
		s.handOver(id, m, party)
		return
	}
	reason := party.Seats[lost].Reason
	switch {
	case !slices.ContainsFunc(party.Seats, func(seat *storev1.Seat) bool { return hasArrived(party, seat) }):
		s.giveBack(key, reason, detail, m.Server != "" && !isMove(m))
	case m.Phase == aborted:
		s.end(key, &ending{failed, m.Reason, "part of the party had already left the lobby"})
	default:
		s.end(key, &ending{failed, musterv1.Reason_REASON_PARTY_SPLIT, "those who arrived keep their seats"})
	}
}

// settleMatch moves a match on once none of its seats is expected.
func (s *Step) settleMatch(id string, m *storev1.Match) {
	if m.Phase != gathering || anySeat(m, isExpected) {
		return
	}
	switch {
	case !anySeat(m, hasArrived):
		s.abort(id, musterv1.Reason_REASON_NO_SHOW, "")
	case isMove(m):
		m.Phase, m.Deadline = assembled, s.after(moveLinger)
		s.reschedule(m.Server, id)
	default:
		m.Phase, m.Deadline = assembled, s.after(s.Env.Policy(m.Mode).StartTimeout)
		// The hold is due no later than the seats were. Only an earlier deadline costs a write.
		if hold := holdOf(s.server(m.Server), id); hold.GetState() == reserved && m.Deadline < hold.Due {
			s.reschedule(m.Server, id)
		}
	}
}

// fate is what became of a party.
type fate uint8

const (
	travelling fate = iota
	allArrived
	lostSeats
)

func fateOf(party *storev1.Party) fate {
	outcome := allArrived
	for _, seat := range party.GetSeats() {
		switch seat.State {
		case expected:
			return travelling
		case revoked:
			outcome = lostSeats
		default:
		}
	}
	return outcome
}

// outgrown reports whether a ticket must have been rewritten since it followed this match: its party
// lost its seats, or reached the end of a move.
func outgrown(m *storev1.Match, ticket record.Key) bool {
	fate := fateOf(partyOf(m, ticket))
	return fate == lostSeats || fate == allArrived && isMove(m)
}

func anySeat(m *storev1.Match, test seatTest) bool {
	for _, party := range m.GetParties() {
		for _, seat := range party.Seats {
			if test(party, seat) {
				return true
			}
		}
	}
	return false
}

func seatOf(m *storev1.Match, player string) (*storev1.Party, *storev1.Seat) {
	for _, party := range m.GetParties() {
		for _, seat := range party.Seats {
			if seat.Player.Id == player {
				return party, seat
			}
		}
	}
	return nil, nil
}

func partyOf(m *storev1.Match, ticket record.Key) *storev1.Party {
	for _, party := range m.Parties {
		if party.Ticket == ticket.ID && party.Source == ticket.Lobby {
			return party
		}
	}
	return nil
}

func ticketKey(party *storev1.Party) record.Key { return record.TicketKey(party.Source, party.Ticket) }

func nextSeatDeadline(m *storev1.Match) int64 {
	next := int64(math.MaxInt64 / 2)
	for _, party := range m.Parties {
		for _, seat := range party.Seats {
			if seat.State == expected {
				next = min(next, seat.Deadline)
			}
		}
	}
	return next
}
