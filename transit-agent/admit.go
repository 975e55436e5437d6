package transitagent

import (
	"cmp"
	"context"

	"github.com/mustermm/muster/internal/agent"
	"github.com/mustermm/muster/internal/agent/link"
	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// Admit checks the code of a player whom Muster sent here, and takes them to be present.
func (a *Agent) Admit(ctx context.Context, req *musterv1.AdmitRequest) (*musterv1.AdmitResponse, error) {
	return agent.Admit(ctx, a.core, a.startAdmit, req)
}

// AdmitBatch is Admit for many players.
func (a *Agent) AdmitBatch(ctx context.Context, req *musterv1.AdmitBatchRequest) (*musterv1.AdmitBatchResponse, error) {
	return agent.AdmitBatch(ctx, a.core, a.startAdmit, req)
}

func (a *arena) admit(req *musterv1.AdmitRequest, reply *agent.Reply[*musterv1.AdmitResponse]) {
	player, code, coordinator, leaves := req.PlayerId, req.AccessCode, a.placer, 0
	again := func() { a.admit(&musterv1.AdmitRequest{PlayerId: player, AccessCode: code}, reply) }
	// The client chose this id, so it only picks a coordinator and a moment.
	if id, _ := wire.SplitAccessCode(req.AccessCode); a.matches[id] != nil {
		m := a.matches[id]
		s := m.seatOf(player)
		if s != nil && s.vacating { // Or the Vacate could overtake this, and free a taken seat.
			m.onVacated = append(m.onVacated, again)
			return
		}
		coordinator, leaves = cmp.Or(m.watch.Coordinator, coordinator), s.timesLeft()
	}
	a.AskAdmit(req, reply, coordinator, func(answer link.Answer) {
		admitted := answer.Result.Admission.Response
		m := a.match(admitted.MatchId)
		if m.seatOf(player).timesLeft() > leaves { // The old connection's leave came meanwhile, and frees the seat.
			again()
			return
		}
		// A coordinator also counts an admission whose answer was lost, which the game never saw.
		admitted.Reconnected = m.seatOf(player) != nil || (m.inherited || m.forgotten) && admitted.Reconnected
		// A game that was told "unavailable" has not let the player in.
		if !reply.Caller().GaveUp && !m.forgotten {
			m.seat(player, true)
		}
		m.watch.Answered(answer)
		m.apply(answer.Result.Match)
		if m.rosterIsCurrent() || m.forgotten {
			reply.Set(admitted, nil)
		} else { // The game hears of a seat before it lets anyone in for it.
			m.onRoster = append(m.onRoster, func() { reply.Set(admitted, nil) })
		}
		m.reconcile()
	})
}
