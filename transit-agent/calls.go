package transitagent

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	"github.com/mustermm/muster/internal/agent"
	"github.com/mustermm/muster/internal/agent/link"
	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// How each of the game's calls is checked, and what it does once the mutex is held.

func checkMatchID(id string) error { return wire.CheckID("matchId", id) }

func checkMatch[Request interface{ GetMatchId() string }](req Request) error {
	return checkMatchID(req.GetMatchId())
}

func checkAbort(req *musterv1.AbortMatchRequest) error {
	return cmp.Or(checkMatch(req), wire.CheckText("detail", req.GetDetail(), wire.MaxDetailBytes))
}

func checkEnd(req *musterv1.EndMatchRequest) error {
	if result := req.GetResult(); result != nil && proto.Size(result) > wire.MaxResultBytes {
		return wire.Invalid("result", "is %d bytes; the limit is %d", proto.Size(result), wire.MaxResultBytes)
	}
	return checkMatch(req)
}

func noMatches[Request any](Request) error {
	return wire.Errorf(wirev1.Fault_FAULT_WRONG_STATE, "this server is a transit hall, and has no matches")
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

func (a *arena) get(id string, reply *agent.Reply[*musterv1.Match]) {
	look := &wirev1.LookMatch{MatchId: id, Roster: true}
	a.match(id).ask(link.ForCaller, reply.Caller(), &wirev1.Op{Kind: &wirev1.Op_LookMatch{LookMatch: look}},
		func(answer link.Answer) { reply.Set(answer.Result.GetMatch().GetRoster(), answer.Err) })
}

func (a *arena) start(req *musterv1.StartMatchRequest, reply *agent.Reply[none]) {
	a.match(req.MatchId).ask(link.ForCaller, reply.Caller(), &wirev1.Op{Kind: &wirev1.Op_StartMatch{StartMatch: req}},
		func(answer link.Answer) { reply.Set(none{}, answer.Err) })
}

func (a *arena) abort(req *musterv1.AbortMatchRequest, reply *agent.Reply[none]) {
	a.match(req.MatchId).close(&wirev1.Op{Kind: &wirev1.Op_AbortMatch{AbortMatch: req}}, false, reply)
}

func (a *arena) end(req *musterv1.EndMatchRequest, reply *agent.Reply[none]) {
	a.match(req.MatchId).close(&wirev1.Op{Kind: &wirev1.Op_EndMatch{EndMatch: req}}, req.SendHome, reply)
}

func (a *arena) release(req *musterv1.ReleaseMatchRequest, reply *agent.Reply[none]) {
	m := a.match(req.MatchId)
	m.ask(link.OwedOnceSent, reply.Caller(), &wirev1.Op{Kind: &wirev1.Op_ReleaseMatch{ReleaseMatch: req}}, func(answer link.Answer) {
		if wire.FaultOf(answer.Err) != wirev1.Fault_FAULT_WRONG_STATE || m.view.GetState() != aborted {
			m.closed(answer, reply)
			return
		}
		// Muster gave the match up, and a registration then took its slot again as running. Only an end frees that.
		m.close(&wirev1.Op{Kind: &wirev1.Op_EndMatch{EndMatch: &musterv1.EndMatchRequest{MatchId: m.id, Release: true}}}, false, reply)
	})
}

// close sends an op that winds a match up. It is seen through even if the game gives up, so that a
// match that did end sends its players home.
func (m *match) close(request *wirev1.Op, sendHome bool, reply *agent.Reply[none]) {
	m.ask(link.OwedOnceSent, reply.Caller(), request, func(answer link.Answer) {
		m.sendHome = m.sendHome || sendHome && answer.Err == nil
		m.closed(answer, reply)
	})
}

func (m *match) closed(answer link.Answer, reply *agent.Reply[none]) {
	if wire.FaultOf(answer.Err) == wirev1.Fault_FAULT_NOT_FOUND && m.roster != nil {
		m.vanish(ended)
	}
	// An end may write only the server, and so be shown beside a copy of the match that is older than the one here.
	if view := answer.Result.GetMatch(); view != nil && view.Version < m.view.GetVersion() && (!view.SlotHeld || !m.over()) {
		view.Version = m.view.Version + 1
		m.apply(view)
	}
	reply.Set(none{}, answer.Err)
}
