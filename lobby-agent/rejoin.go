package lobbyagent

import (
	"cmp"
	"context"

	"github.com/mustermm/muster/internal/agent"
	"github.com/mustermm/muster/internal/agent/link"
	"github.com/mustermm/muster/internal/agent/presence"
	"github.com/mustermm/muster/internal/agent/teleport"
	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// maxProofBytes is well above the length of a signed token.
const maxProofBytes = 8 << 10

// Rejoin sends a player back to their running match. The teleport order comes from Poll.
func (a *Agent) Rejoin(ctx context.Context, req *musterv1.RejoinRequest) (*musterv1.RejoinResponse, error) {
	return agent.Method[*musterv1.RejoinRequest, *musterv1.RejoinResponse]{Check: checkRejoin, Start: a.lobby.rejoin}.One(ctx, a.core, req)
}

func checkRejoin(req *musterv1.RejoinRequest) error {
	err := cmp.Or(wire.CheckID("playerId", req.GetPlayerId()), wire.CheckText("proof", req.GetProof(), maxProofBytes))
	if err == nil && req.Proof == "" {
		return wire.Invalid("proof", "must not be empty")
	}
	return err
}

// wayBack is one player's return to their running match. It is a presence.Holder and an agent.TripOwner.
type wayBack struct {
	lobby  *lobby
	player string
	since  presence.Stamp
}

func (l *lobby) rejoin(req *musterv1.RejoinRequest, reply *agent.Reply[*musterv1.RejoinResponse]) {
	w := &wayBack{lobby: l, player: req.PlayerId, since: l.Presence.Now()}
	l.Presence.Hold(w.player, w, true)
	l.Link.Submit(&link.Op{Caller: reply.Caller(), Done: func(answer link.Answer) {
		route := answer.Result.GetRoute()
		if len(route.GetPlayers()) > 0 && !reply.Caller().GaveUp && l.Presence.Here(w.player) {
			l.Tracker.Send(l.Now, &teleport.Trip{Owner: w, ToMatch: true}, route, route.Players)
		} else {
			w.Finished(nil)
		}
		if answer.Err != nil {
			reply.Fail(answer.Err)
			return
		}
		reply.Set(&musterv1.RejoinResponse{MatchId: route.GetId()}, nil)
	}}, &wirev1.Op{Kind: &wirev1.Op_Rejoin{Rejoin: &wirev1.Rejoin{PlayerId: req.PlayerId, Proof: req.Proof}}})
}

func (*wayBack) PlayerLeft() {}

// Travel has nothing to report, since the seat stays the player's whatever happens.
func (*wayBack) Travel(*wirev1.Travel) {}

func (w *wayBack) Departed(player string) { w.lobby.Presence.Departed(player, w, w.since) }

func (w *wayBack) Failed(players []string, reason musterv1.Reason) {
	w.lobby.TellMoveFailed(players, reason)
}

func (w *wayBack) Finished(*teleport.Trip) { w.lobby.Presence.Release(w.player, w) }
