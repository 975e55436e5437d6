package transitagent

import (
	"slices"

	"github.com/mustermm/muster/internal/agent"
	"github.com/mustermm/muster/internal/agent/link"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// An arena's part in a close or a migration.

func (a *arena) Playing() bool {
	for _, m := range a.matches {
		if !m.over() {
			return true
		}
	}
	return false
}

// StopPlay aborts every live match. A coordinator records that as SERVER_CLOSED, since the server is draining.
func (a *arena) StopPlay() {
	for id, m := range a.matches {
		if !m.over() {
			a.Log.Warn("aborting a match: the server cannot wait for its end", "match", id)
			abort := &musterv1.AbortMatchRequest{MatchId: id, Detail: "the server is closing", Release: true}
			m.ask(link.Owed, nil, &wirev1.Op{Kind: &wirev1.Op_AbortMatch{AbortMatch: abort}}, func(link.Answer) {})
		}
	}
}

// Evacuate moves the players of matches that are over. A coordinator lets an arena move nobody else.
func (a *arena) Evacuate() {
	byMatch := map[string][]string{}
	for player := range a.Presence.All() {
		if id := a.Presence.Match(player); id == "" {
			a.Strand(player)
		} else if m := a.matches[id]; m == nil || m.over() && m.roster != nil {
			byMatch[id] = append(byMatch[id], player)
		}
	}
	for id, players := range byMatch {
		move := agent.Move{MatchID: id, Parties: slices.Collect(slices.Chunk(players, 1))}
		if m := a.matches[id]; m != nil {
			move.Parties, _ = ticketParties(m.roster, players)
			move.Coordinator = m.watch.Coordinator
		}
		a.Resettle(move)
	}
}

func (m *match) holdsAnyone() bool {
	return slices.ContainsFunc(m.seated, func(s seat) bool { return m.arena.Presence.HeldLastBy(s.player, m) })
}
