package transitagent

import (
	"slices"

	"github.com/mustermm/muster/internal/agent"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// moveHome starts a move for the admitted players who are still here and have not had one: a move for
// each lobby that they came from, with parties whole.
func (m *match) moveHome() {
	a := m.arena
	var leaving []string
	for i := range m.seated {
		// A player who has since been admitted to another match here belongs to that one.
		if s := &m.seated[i]; !s.sent && a.Presence.HeldLastBy(s.player, m) {
			s.sent = true
			leaving = append(leaving, s.player)
		}
	}
	if len(leaving) == 0 {
		return
	}
	parties, lobbyOf := ticketParties(m.roster, leaving)
	if m.view.State != aborted { // After an abort, only a ticket's own party gets its place in the queue back.
		parties = a.Presence.Merge(parties)
	}
	byLobby := map[string][][]string{}
	for _, party := range parties {
		byLobby[lobbyOf[party[0]]] = append(byLobby[lobbyOf[party[0]]], party)
	}
	since := a.Presence.Now()
	for lobby, parties := range byLobby {
		m.moves++
		a.StartMove(agent.Move{
			Parties: parties, MatchID: m.id, Prefer: lobby, Coordinator: m.watch.Coordinator,
			OnDeparted: func(player string) { a.Presence.Departed(player, m, since) },
			OnFinished: func() {
				m.moves--
				m.reconcile()
			},
		})
	}
}

// ticketParties groups some of a roster's players by the ticket that brought them.
func ticketParties(roster *musterv1.Match, players []string) (parties [][]string, lobbyOf map[string]string) {
	lobbyOf = map[string]string{}
	index := map[int32]int{}
	for _, s := range roster.Seats {
		player := s.GetPlayer().GetId()
		if !slices.Contains(players, player) {
			continue
		}
		i, seen := index[s.Party]
		if !seen {
			i, index[s.Party] = len(parties), len(parties)
			parties = append(parties, nil)
		}
		parties[i], lobbyOf[player] = append(parties[i], player), s.Lobby
	}
	return parties, lobbyOf
}
