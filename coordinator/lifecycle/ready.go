package lifecycle

import (
	"slices"

	"github.com/mustermm/muster/coordinator/record"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// Answer takes players' replies to a ready check. Once all have accepted, the match asks for a server.
func (s *Step) Answer(key record.Key, answer *wirev1.Answer) {
	id := answer.MatchId
	m := s.match(id)
	if m.GetPhase() != claimed || !m.Accepting {
		return
	}
	// A player who has accepted may still decline, until everyone has accepted.
	concerns := func(party *storev1.Party, seat *storev1.Seat) bool {
		return ticketKey(party) == key && (!answer.Accept || !seat.Accepted) &&
			(len(answer.PlayerIds) == 0 || slices.Contains(answer.PlayerIds, seat.Player.Id))
	}
	if !anySeat(m, concerns) {
		return
	}
	if !answer.Accept {
		s.failReadyCheck(id, musterv1.Reason_REASON_DECLINED, concerns)
		return
	}

	m = s.editMatch(id)
	m.Accepting = false
	for _, party := range m.Parties {
		for _, seat := range party.Seats {
			seat.Accepted = seat.Accepted || concerns(party, seat)
			m.Accepting = m.Accepting || !seat.Accepted
		}
		s.emit(HintTicket, ticketKey(party), 0)
	}
	if !m.Accepting {
		m.Deadline, m.Reserver = s.after(s.Env.Policy(m.Mode).ReserveTimeout), s.Self
		s.Effects = append(s.Effects, Effect{Kind: Reserve, ID: id})
	}
}

// failReadyCheck ends the tickets of the players at fault, and gives the others back.
func (s *Step) failReadyCheck(id string, reason musterv1.Reason, atFault seatTest) {
	m := s.match(id)
	cooldown := s.Env.Policy(m.Mode).Cooldown
	for _, party := range m.Parties {
		var players []string
		for _, seat := range party.Seats {
			if atFault(party, seat) {
				players = append(players, seat.Player.Id)
			}
		}
		key := ticketKey(party)
		if players == nil {
			continue
		}
		if s.ticket(key).GetMatch() != id {
			s.Tx.Confirm(key)
			continue
		}
		s.end(key, &ending{failed, reason, ""})
		if cooldown > 0 {
			t := s.editTicket(key)
			t.Cooling, t.CoolingUntil = players, s.after(cooldown)
			s.writePlayers(key, t)
		}
	}
	s.abort(id, musterv1.Reason_REASON_MATCH_DISSOLVED, "another player did not accept")
}

func readyCheck(m *storev1.Match, own *storev1.Party, now int64) *musterv1.ReadyCheck {
	if !m.Accepting {
		return nil
	}
	check := &musterv1.ReadyCheck{RemainingSeconds: float64(max(0, m.Deadline-now)) / 1000}
	for _, party := range m.Parties {
		for _, seat := range party.Seats {
			if check.Players++; seat.Accepted {
				check.Accepted++
			} else if party == own {
				check.Unanswered = append(check.Unanswered, seat.Player.Id)
			}
		}
	}
	return check
}
