package lifecycle

import (
	"maps"
	"slices"

	"github.com/mustermm/muster/coordinator/record"
	"github.com/mustermm/muster/internal/wire"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// maxFormerSeats bounds the seats that a long match remembers of players who were replaced or never came.
const maxFormerSeats = 256

// Backfill starts or stops filling a running match's empty seats.
func (s *Step) Backfill(server string, req *wirev1.Backfill) error {
	id := req.MatchId
	switch m, hold, err := s.own(server, id); {
	case err != nil:
		return err
	case req.Stop && !hold.GetFilling():
	case !m.GetBackfill():
		return wrongState(id, "is of a mode that has no backfill")
	case hold.GetState() != running:
		return wrongState(id, "is not running")
	default:
		s.setFilling(server, id, !req.Stop)
	}
	return nil
}

// Vacate frees the seats of players who have left. Each may come back until backfill takes the seat.
func (s *Step) Vacate(server string, req *wirev1.Vacate) error {
	id := req.MatchId
	leaves := func(_ *storev1.Party, seat *storev1.Seat) bool {
		return seat.State == arrived && seat.Returned <= req.Revision && slices.Contains(req.PlayerIds, seat.Player.Id)
	}
	m, hold, err := s.own(server, id)
	if err != nil || !playable(hold) || !m.GetBackfill() || !anySeat(m, leaves) {
		return err
	}
	m = s.editMatch(id)
	for _, party := range m.Parties {
		for _, seat := range party.Seats {
			if leaves(party, seat) {
				seat.State, seat.Settled = left, s.Now
				s.logSeat(musterv1.HistoryKind_HISTORY_KIND_PLAYER_LEFT, id, m, party, seat)
			}
		}
	}
	s.rosterChanged(id, m)
	return nil
}

// fill seats waiting tickets in a running match, if its roster is still the one that they were chosen for.
func (s *Step) fill(p *Proposal) error {
	m := s.match(p.ID)
	server := s.server(m.GetServer())
	if m == nil || m.Revision != p.Revision || holdOf(server, p.ID).GetOpening() == nil || !Fillable(server) {
		return ErrNoRoom
	}
	free := s.freeSeats(m)
	for _, entry := range p.Entries {
		for _, player := range s.ticket(entry.Ticket).Request.Players {
			free[entry.Team]--
			if _, seat := seatOf(m, player.Id); seat != nil || free[entry.Team] < 0 {
				return ErrNoRoom
			}
		}
	}

	m = s.editMatch(p.ID)
	m.Fills++
	giveAway(m, free)
	parties, hold := s.seatTickets(p.ID, m, p.Entries), holdOf(s.editServer(m.Server), p.ID)
	s.openSeats(p.ID, m, parties, hold)
	s.rosterChanged(p.ID, m)
	s.reschedule(m.Server, p.ID)
	s.logRoster(musterv1.HistoryKind_HISTORY_KIND_MATCH_FILLED, p.ID, m, parties, hold)
	return nil
}

// giveAway replaces the leavers for whom their team will have no free seat, and forgets the oldest former seats.
func giveAway(m *storev1.Match, free map[string]int) {
	former := 0
	for i, party := range slices.Backward(m.Parties) {
		done := true
		for _, seat := range party.Seats {
			if seat.State == left && !seat.Replaced {
				free[party.Team]--
				seat.Replaced = free[party.Team] < 0
			}
			if seat.Replaced || seat.State == revoked {
				seat.Player = &musterv1.Player{Id: seat.Player.Id, Rating: seat.Player.Rating}
				former++
			} else {
				done = false
			}
		}
		if done && former > maxFormerSeats {
			m.Parties[i] = nil
		}
	}
	m.Parties = slices.DeleteFunc(m.Parties, func(party *storev1.Party) bool { return party == nil })
}

// freeSeats counts, by team, the seats that nobody has or is on the way to.
func (s *Step) freeSeats(m *storev1.Match) map[string]int {
	free := map[string]int{}
	maps.Copy(free, s.Env.Policy(m.Mode).Seats)
	for _, party := range m.Parties {
		for _, seat := range party.Seats {
			if seat.State == expected || seat.State == arrived {
				free[party.Team]--
			}
		}
	}
	return free
}

// rosterChanged must follow every change to who has a seat in a match that is being edited.
func (s *Step) rosterChanged(id string, m *storev1.Match) {
	if m.Revision++; m.Backfill && m.Server != "" {
		s.Tx.Confirm(record.ServerKey(m.Server))
		if holdOf(s.server(m.Server), id).GetFilling() {
			s.setFilling(m.Server, id, true)
		}
	}
}

// setFilling publishes a match's opening, or withdraws it. Filling on request stops once the match is full.
func (s *Step) setFilling(server, id string, on bool) {
	s.Tx.Confirm(record.MatchKey(id))
	m, hold := s.match(id), holdOf(s.editServer(server), id)
	if m == nil || hold == nil {
		return
	}
	hold.Opening = nil
	for _, n := range s.freeSeats(m) {
		if on && n > 0 {
			hold.Opening = &storev1.Opening{Mode: m.Mode, Revision: m.Revision, Rating: meanRating(m, s.Env.Policy(m.Mode).RatingAttribute)}
		}
	}
	hold.Filling = hold.Opening != nil || on && s.Env.Policy(m.Mode).AutoBackfill
}

func meanRating(m *storev1.Match, attribute string) float64 {
	sum, players := 0.0, 0.0
	for _, party := range m.Parties {
		for _, seat := range party.Seats {
			if seat.State == revoked || seat.Replaced {
				continue
			}
			if attribute == "" {
				sum, players = sum+seat.Player.Rating, players+1
			} else if value := seat.Player.Attributes[attribute]; value != nil {
				sum, players = sum+value.GetNumberValue(), players+1
			}
		}
	}
	return sum / max(players, 1)
}

// Fillable reports whether a server's running matches may take more players.
func Fillable(server *storev1.Server) bool {
	return server != nil && server.GoneAt == 0 && !server.Draining
}

// Rejoin finds the running match that a player has a seat in. The caller must have checked the player's proof.
// Only a proof that outlasts the earlier ones gives the seat a new code, or a delayed try would spoil a later one's.
func (s *Step) Rejoin(player string, proofExpiry int64) (*wirev1.Route, error) {
	// Only the match is written, and by an old copy of the player it can be one that they have left for another.
	s.Tx.Confirm(record.PlayerKey(player))
	key, t := s.latestTicket(player)
	var m *storev1.Match
	if t.GetMatch() != "" {
		m = s.matchOf(t)
	}
	_, seat := seatOf(m, player)
	if seat == nil || isMove(m) || !hasArrived(nil, seat) || s.live(key, t) || !playable(holdOf(s.server(m.Server), t.Match)) {
		return nil, wire.Errorf(wirev1.Fault_FAULT_NOT_FOUND, "playerId: %q has no seat in a running match", player)
	}
	if seat.Replaced {
		return nil, wire.Errorf(wirev1.Fault_FAULT_NOT_FOUND, "playerId: %q left their match, and another has the seat", player)
	}
	if proofExpiry > seat.ProofExpiry {
		_, seat = seatOf(s.editMatch(t.Match), player)
		seat.Secret, seat.ProofExpiry = s.Env.Secret(), proofExpiry
	}
	return &wirev1.Route{
		Id: t.Match, Server: m.Server, Address: m.Address, RemainingMs: s.Env.Policy(m.Mode).ArrivalTimeout.Milliseconds(),
		Players: []*musterv1.Traveller{{Id: player, AccessCode: wire.AccessCode(t.Match, seat.Secret)}},
	}, nil
}
