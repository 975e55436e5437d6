package lifecycle

import (
	"github.com/mustermm/muster/coordinator/record"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
)

// The store forgets records by age alone, so what lives long is written again before its turn comes.

// KeepServer writes a server again if it was last written before the given time.
func (s *Step) KeepServer(id string, before int64) {
	if server := s.server(id); Needed(server) && server.Written < before {
		s.editServer(id)
	}
}

// KeepMatch writes again whatever a hold still needs, if any of it was written before the given time.
func (s *Step) KeepMatch(server, id string, before int64) {
	hold := holdOf(s.server(server), id)
	if hold == nil || hold.Written >= before {
		return
	}
	holdOf(s.editServer(server), id).Written = s.Now
	if m := s.placed(server, id); m == nil {
		s.Tx.Confirm(record.MatchKey(id))
	} else {
		s.rewriteTickets(id, s.editMatch(id), hold.State == reserved || hold.State == running && s.Env.Policy(m.Mode).Rejoin)
	}
}

// Needed reports whether a server's record must be kept.
func Needed(server *storev1.Server) bool {
	return server != nil && (server.GoneAt == 0 || len(server.Holds) > 0)
}

// rewriteTickets writes the tickets that are on their way to a match, with their players' keys.
func (s *Step) rewriteTickets(id string, m *storev1.Match, arrivedToo bool) {
	for _, party := range m.Parties {
		if fate := fateOf(party); party.Ticket == "" || fate != travelling && (!arrivedToo || isMove(m)) {
			continue
		}
		key := ticketKey(party)
		if s.ticket(key).GetMatch() != id {
			s.Tx.Confirm(key)
			continue
		}
		s.editTicket(key).Written = s.Now
		for _, seat := range party.Seats {
			// A player who has arrived is free to have a newer ticket, whose pointer is just as welcome to stay.
			if player := record.PlayerKey(seat.Player.Id); s.Tx.Get(player) != nil {
				s.Tx.Edit(player)
			} else {
				s.Tx.Confirm(player)
			}
		}
	}
}
