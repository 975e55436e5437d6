package transitagent

import (
	"cmp"
	"context"

	"github.com/mustermm/muster/internal/agent"
	"github.com/mustermm/muster/internal/agent/link"
	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// The calls about a match's life.

type none = struct{}

// onArena makes a call that a hall refuses.
func onArena[Request, Response any](
	a *Agent, check func(Request) error, start func(*arena, Request, *agent.Reply[Response]),
) agent.Method[Request, Response] {
	if a.arena == nil {
		check = func(Request) error {
			return wire.Errorf(wirev1.Fault_FAULT_WRONG_STATE, "this server is a transit hall, and has no matches")
		}
	}
	return agent.Method[Request, Response]{Check: check, Start: func(req Request, reply *agent.Reply[Response]) { start(a.arena, req, reply) }}
}

func checkMatchID(id string) error { return wire.CheckID("matchId", id) }

func checkMatch[Request interface{ GetMatchId() string }](req Request) error {
	return checkMatchID(req.GetMatchId())
}

func matchResult(_ none, err *musterv1.Error) *musterv1.MatchResult {
	return &musterv1.MatchResult{Error: err}
}

// GetMatch returns a match and its roster as they are now.
func (a *Agent) GetMatch(ctx context.Context, req *musterv1.GetMatchRequest) (*musterv1.GetMatchResponse, error) {
	get := onArena(a, checkMatchID, (*arena).get)
	get.ReadOnly = true
	match, err := get.One(ctx, a.core, req.GetMatchId())
	if err != nil {
		return nil, err
	}
	return &musterv1.GetMatchResponse{Match: match}, nil
}

func (a *arena) get(id string, reply *agent.Reply[*musterv1.Match]) {
	look := &wirev1.LookMatch{MatchId: id, Roster: true}
	a.match(id).ask(link.ForCaller, reply.Caller(), &wirev1.Op{Kind: &wirev1.Op_LookMatch{LookMatch: look}},
		func(answer link.Answer) { reply.Set(answer.Result.GetMatch().GetRoster(), answer.Err) })
}

// StartMatch marks a match as running. Players who are still on their way keep their seats until the deadline.
func (a *Agent) StartMatch(ctx context.Context, req *musterv1.StartMatchRequest) (*musterv1.StartMatchResponse, error) {
	return agent.Acknowledge[musterv1.StartMatchResponse](onArena(a, checkMatch, (*arena).start).One(ctx, a.core, req))
}

// StartMatchBatch is StartMatch for many matches.
func (a *Agent) StartMatchBatch(
	ctx context.Context, req *musterv1.StartMatchBatchRequest,
) (*musterv1.StartMatchBatchResponse, error) {
	results, err := agent.Batch(ctx, a.core, onArena(a, checkMatch, (*arena).start), "requests", req.GetRequests(), matchResult)
	if err != nil {
		return nil, err
	}
	return &musterv1.StartMatchBatchResponse{Results: results}, nil
}

func (a *arena) start(req *musterv1.StartMatchRequest, reply *agent.Reply[none]) {
	a.match(req.MatchId).ask(link.ForCaller, reply.Caller(), &wirev1.Op{Kind: &wirev1.Op_StartMatch{StartMatch: req}},
		func(answer link.Answer) { reply.Set(none{}, answer.Err) })
}

// AbortMatch gives a match up, and sends the players who arrived to a lobby. Before the start, everyone gets
// their place in the queue back.
func (a *Agent) AbortMatch(ctx context.Context, req *musterv1.AbortMatchRequest) (*musterv1.AbortMatchResponse, error) {
	return agent.Acknowledge[musterv1.AbortMatchResponse](onArena(a, checkAbort, (*arena).abort).One(ctx, a.core, req))
}

func checkAbort(req *musterv1.AbortMatchRequest) error {
	return cmp.Or(checkMatch(req), wire.CheckText("detail", req.GetDetail(), wire.MaxDetailBytes))
}

func (a *arena) abort(req *musterv1.AbortMatchRequest, reply *agent.Reply[none]) {
	a.match(req.MatchId).close(&wirev1.Op{Kind: &wirev1.Op_AbortMatch{AbortMatch: req}}, false, reply)
}

// EndMatch finishes a match, and if asked sends its players to a lobby.
func (a *Agent) EndMatch(ctx context.Context, req *musterv1.EndMatchRequest) (*musterv1.EndMatchResponse, error) {
	return agent.Acknowledge[musterv1.EndMatchResponse](onArena(a, checkEnd, (*arena).end).One(ctx, a.core, req))
}

// EndMatchBatch is EndMatch for many matches.
func (a *Agent) EndMatchBatch(ctx context.Context, req *musterv1.EndMatchBatchRequest) (*musterv1.EndMatchBatchResponse, error) {
	results, err := agent.Batch(ctx, a.core, onArena(a, checkEnd, (*arena).end), "requests", req.GetRequests(), matchResult)
	if err != nil {
		return nil, err
	}
	return &musterv1.EndMatchBatchResponse{Results: results}, nil
}

func checkEnd(req *musterv1.EndMatchRequest) error {
	return cmp.Or(wire.CheckResult(req.GetResult()), checkMatch(req))
}

func (a *arena) end(req *musterv1.EndMatchRequest, reply *agent.Reply[none]) {
	a.match(req.MatchId).close(&wirev1.Op{Kind: &wirev1.Op_EndMatch{EndMatch: req}}, req.SendHome, reply)
}

// ReleaseMatch frees the slot of a match that is over.
func (a *Agent) ReleaseMatch(ctx context.Context, req *musterv1.ReleaseMatchRequest) (*musterv1.ReleaseMatchResponse, error) {
	return agent.Acknowledge[musterv1.ReleaseMatchResponse](onArena(a, checkMatch, (*arena).release).One(ctx, a.core, req))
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
