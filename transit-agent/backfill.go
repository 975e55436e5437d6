package transitagent

import (
	"context"
	"slices"

	"github.com/mustermm/muster/internal/agent"
	"github.com/mustermm/muster/internal/agent/link"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// Backfill starts or stops filling a running match's empty seats. Each fill brings the match event again.
func (a *Agent) Backfill(ctx context.Context, req *musterv1.BackfillRequest) (*musterv1.BackfillResponse, error) {
	return agent.Acknowledge[musterv1.BackfillResponse](onArena(a, checkMatch, (*arena).backfill).One(ctx, a.core, req))
}

func (a *arena) backfill(req *musterv1.BackfillRequest, reply *agent.Reply[none]) {
	request := &wirev1.Op{Kind: &wirev1.Op_Backfill{Backfill: &wirev1.Backfill{MatchId: req.MatchId, Stop: req.Stop}}}
	m := a.match(req.MatchId)
	// A game reports a leave and then asks to fill the seat. The other way round, the match would be full.
	if slices.ContainsFunc(m.seated, func(s seat) bool { return s.vacating }) {
		again := req.CloneVT()
		m.onVacated = append(m.onVacated, func() { a.backfill(again, reply) })
		return
	}
	m.ask(link.ForCaller, reply.Caller(), request, func(answer link.Answer) { reply.Set(none{}, answer.Err) })
}

// followRoster reads a roster that backfill has added to, and frees the seats of players who have left.
func (m *match) followRoster() {
	if !m.roster.Backfill {
		return
	}
	if !m.rosterIsCurrent() && !m.watch.Looking() && m.sought < m.view.Fills {
		m.sought = m.view.Fills // If this look fails, the routine ones take over.
		m.look(agent.Fresh, nil)
	}
	if m.over() || slices.ContainsFunc(m.seated, func(s seat) bool { return s.vacating }) {
		return
	}
	var leavers []string
	for i := range m.seated {
		if s := &m.seated[i]; !s.vacated && !m.arena.Presence.Here(s.player) {
			s.vacating, leavers = true, append(leavers, s.player)
			s.leaves++
		}
	}
	if leavers == nil {
		return
	}
	vacate := &wirev1.Vacate{MatchId: m.id, PlayerIds: leavers, Revision: m.view.Revision}
	m.ask(link.Owed, nil, &wirev1.Op{Kind: &wirev1.Op_Vacate{Vacate: vacate}}, func(link.Answer) {
		for i := range m.seated {
			if s := &m.seated[i]; s.vacating {
				s.vacating, s.vacated = false, true
			}
		}
		m.followRoster()
		waiting := m.onVacated
		m.onVacated = nil
		for _, resume := range waiting {
			resume()
		}
	})
}

// refill tells the game of a roster with new seats, and forgets the former players whom it no longer names.
func (m *match) refill(view *wirev1.MatchView) {
	m.roster, m.fills = view.Roster, view.Fills
	gone := func(player string) bool {
		return !slices.ContainsFunc(m.roster.Seats, func(s *musterv1.Seat) bool { return s.GetPlayer().GetId() == player })
	}
	m.revoked = slices.DeleteFunc(m.revoked, gone)
	m.seated = slices.DeleteFunc(m.seated, func(s seat) bool {
		if !s.vacated || !gone(s.player) {
			return false
		}
		m.arena.Presence.Release(s.player, m)
		return true
	})
	m.arena.Emit(m.rosterEvent(m.roster))
	if m.rosterIsCurrent() {
		m.releaseWaiters()
	}
}
