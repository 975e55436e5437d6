package game

import (
	"context"

	"connectrpc.com/connect"

	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	"github.com/mustermm/muster/proto/muster/v1/musterv1connect"
)

// The steps that a town's servers share with a Lobby or an Arena. Each ctx ends when its server's game exits.

// overtaken says that a call came after Muster had given its match up, which an event then deals with.
func overtaken(err error) bool {
	code := connect.CodeOf(err)
	return code == connect.CodeFailedPrecondition || code == connect.CodeNotFound
}

func (w *World) withdrawn(event *musterv1.Withdrawal) {
	for _, id := range event.PlayerIds {
		w.Audit.OrderOver(event.OrderId, id)
	}
}

// noteWait reads the time that a ticket has waited, which it must keep. With a match, only while it is in that.
func (w *World) noteWait(ctx context.Context, api musterv1connect.LobbyServiceClient, number uint64, matchID string) {
	resp, err := Call(ctx, api.GetTicket, &musterv1.GetTicketRequest{TicketId: w.Run.Ticket(number)})
	if err == nil && (matchID == "" || resp.Ticket.GetMatchId() == matchID) {
		w.Audit.Waited(number, resp.Ticket.GetWaitSeconds())
	}
}

// answer replies to a ready check for a whole party, and does not wait.
func (w *World) answer(ctx context.Context, lobby string, api musterv1connect.LobbyServiceClient, prompt *musterv1.ReadyPrompt, accept bool) {
	if accept {
		w.Audit.Accepting(prompt.MatchId, len(prompt.Unanswered))
	}
	w.errand(func() {
		_, err := Call(ctx, api.AnswerReadyCheck, &musterv1.AnswerReadyCheckRequest{TicketId: prompt.TicketId, MatchId: prompt.MatchId, Accept: &accept})
		if ctx.Err() == nil && !overtaken(err) {
			w.check(lobby, "AnswerReadyCheck", err)
		}
	})
}

func (w *World) aborted(ctx context.Context, arena string, api musterv1connect.TransitServiceClient, event *musterv1.MatchOver) {
	if w.Audit.Aborted(event); !event.SlotHeld {
		return
	}
	w.Audit.Releasing(event.MatchId)
	w.errand(func() {
		_, err := Call(ctx, api.ReleaseMatch, &musterv1.ReleaseMatchRequest{MatchId: event.MatchId})
		w.released(ctx, arena, event.MatchId, "ReleaseMatch", err)
	})
}

// released takes the answer to a call that frees a slot. An arena that has closed meanwhile has no slots.
func (w *World) released(ctx context.Context, arena, matchID, call string, err error) {
	closed := ctx.Err() != nil && w.ctx.Err() == nil
	if err == nil || closed || connect.CodeOf(err) == connect.CodeNotFound {
		w.Audit.Released(matchID)
	} else {
		w.check(arena, call, err)
	}
}
