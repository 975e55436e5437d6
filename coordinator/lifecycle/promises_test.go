package lifecycle_test

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/mustermm/muster/coordinator/lifecycle"
	"github.com/mustermm/muster/coordinator/record"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

func isFinal(t *musterv1.Ticket) bool {
	return t.State >= musterv1.TicketState_TICKET_STATE_ARRIVED || t.MovedTo != ""
}

// check holds the store against the promises.
func (s *simulation) check() {
	liveTicket := map[string]string{}
	for _, key := range s.keys(record.Ticket) {
		view := s.view(key)
		if view == nil {
			s.fail("ticket %s lost its seats and still points at its match", key.ID)
		}
		ticket, last := view.Ticket, s.last[key]
		s.last[key] = view
		s.reached[ticket.State.String()], s.reached[ticket.Reason.String()] = true, true
		switch {
		case view.Version < last.GetVersion() || view.Version == last.GetVersion() && ticket.State != last.Ticket.State:
			s.fail("ticket %s went from %v to %v", key.ID, last, view)
		case s.final[key].GetMovedTo() != "" && ticket.MovedTo == "":
			delete(s.final, key) // it has moved back
		case s.final[key] != nil && !proto.Equal(s.final[key], ticket):
			s.fail("ticket %s changed after its end, from %v to %v", key.ID, s.final[key], ticket)
		case ticket.WaitSeconds < last.GetTicket().GetWaitSeconds():
			s.fail("ticket %s lost waiting time", key.ID)
		case s.tooLate[key] && ticket.State == musterv1.TicketState_TICKET_STATE_QUEUED:
			s.fail("ticket %s was queued again after a late cancel", key.ID)
		case s.admitted[key] != "" && (s.cancelled[key] || ticket.MatchId != s.admitted[key]):
			s.fail("ticket %s has a player seated in %s, and is %v", key.ID, s.admitted[key], ticket)
		case ticket.State == musterv1.TicketState_TICKET_STATE_ARRIVED && s.admitted[key] == "":
			s.fail("ticket %s arrived without Admit", key.ID)
		case ticket.State > musterv1.TicketState_TICKET_STATE_ARRIVED && ticket.Reason == 0:
			s.fail("ticket %s ended without a reason", key.ID)
		case ticket.Requeues > 2:
			s.fail("ticket %s was queued again %d times", key.ID, ticket.Requeues)
		case isFinal(ticket):
			s.final[key] = ticket
			continue
		}
		for _, player := range ticket.PlayerIds {
			if other := liveTicket[player]; other != "" {
				s.fail("%s has the live tickets %s and %s", player, other, key.ID)
			}
			liveTicket[player] = key.ID
		}
	}

	held := map[string]string{}
	for _, arena := range arenas {
		holds := lifecycle.ServerView(s.store, arena, s.now).MatchIds
		if len(holds) > 2 {
			s.fail("%s holds %v", arena, holds)
		}
		for _, id := range holds {
			if held[id] != "" || record.Get[*storev1.Match](s.store, record.MatchKey(id)).GetServer() != arena {
				s.fail("%s holds %s, which is elsewhere", arena, id)
			}
			held[id] = arena
		}
	}
	for _, key := range s.keys(record.Match) {
		m := s.store[key].(*storev1.Match)
		if was := s.serverOf[key.ID]; was != "" && was != m.Server {
			s.fail("match %s moved from %s to %q", key.ID, was, m.Server)
		}
		s.serverOf[key.ID] = m.Server
		s.checkSeats(key.ID, m)
		for _, party := range m.Parties {
			open := slices.ContainsFunc(party.Seats, func(seat *storev1.Seat) bool { return seat.State == musterv1.SeatState_SEAT_STATE_EXPECTED })
			if m.Mode == "" {
				continue
			}
			if ticket := s.view(record.TicketKey(party.Source, party.Ticket)).Ticket; open && (ticket.MatchId != key.ID || isFinal(ticket)) {
				s.fail("match %s expects %v", key.ID, ticket)
			}
			if open && m.Server != "" && held[key.ID] == "" {
				s.fail("match %s expects players and holds no slot", key.ID)
			}
		}
	}
}

func (s *simulation) checkSeats(id string, m *storev1.Match) {
	seated := map[string]bool{}
	for _, party := range m.Parties {
		for _, seat := range party.Seats {
			if seat.State == musterv1.SeatState_SEAT_STATE_EXPECTED || seat.State == musterv1.SeatState_SEAT_STATE_ARRIVED {
				if seated[seat.Player.Id] || len(seated) == seatsInMatch {
					s.fail("match %s is overfilled or has a player twice: %v", id, m)
				}
				seated[seat.Player.Id] = true
			}
			if s.env.readyCheck > 0 && m.Mode != "" && m.Server != "" && m.Fills == 0 && !seat.Accepted {
				s.fail("match %s has a server, and %s never accepted", id, seat.Player.Id)
			}
			s.reached["replaced"] = s.reached["replaced"] || seat.Replaced
		}
	}
	for _, hold := range record.Get[*storev1.Server](s.store, record.ServerKey(m.Server)).GetHolds() {
		wanted := hold.State == storev1.HoldState_HOLD_STATE_RUNNING && len(seated) < seatsInMatch
		if hold.Match == id && (wanted != (hold.Opening != nil) || wanted && hold.Opening.Revision != m.Revision) {
			s.fail("match %s has %d players at revision %d, and the hold %v", id, len(seated), m.Revision, hold)
		}
	}
}
