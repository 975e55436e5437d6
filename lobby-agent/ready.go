package lobbyagent

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/mustermm/muster/internal/agent"
	"github.com/mustermm/muster/internal/agent/link"
	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// prompt tells the game of a ready check that is new, or that more players have accepted.
func (t *ticket) prompt(before *musterv1.Ticket) {
	now := t.view.Ticket
	if now.ReadyCheck == nil {
		return
	}
	if old := before.GetReadyCheck(); old == nil || before.MatchId != now.MatchId || old.Accepted != now.ReadyCheck.Accepted {
		t.lobby.Emit(t.readyEvent())
	}
}

func (t *ticket) readyEvent() *musterv1.Event {
	check := t.view.Ticket.ReadyCheck
	deadline := t.viewAt.Add(time.Duration(check.RemainingSeconds * float64(time.Second)))
	return &musterv1.Event{Kind: &musterv1.Event_ReadyCheck{ReadyCheck: &musterv1.ReadyPrompt{
		TicketId: t.id, MatchId: t.view.Ticket.MatchId, Accepted: check.Accepted, Players: check.Players,
		RemainingSeconds: t.lobby.SecondsUntil(deadline), Unanswered: check.Unanswered,
	}}}
}

// AnswerReadyCheck accepts or declines the match of a ready_check event.
func (a *Agent) AnswerReadyCheck(ctx context.Context, req *musterv1.AnswerReadyCheckRequest) (*musterv1.AnswerReadyCheckResponse, error) {
	answer := agent.Method[*musterv1.AnswerReadyCheckRequest, *musterv1.Ticket]{Check: checkAnswer, Start: a.lobby.answer}
	ticket, err := answer.One(ctx, a.core, req)
	if err != nil {
		return nil, err
	}
	return &musterv1.AnswerReadyCheckResponse{Ticket: ticket}, nil
}

func checkAnswer(req *musterv1.AnswerReadyCheckRequest) error {
	err := cmp.Or(
		checkTicketID(req.GetTicketId()),
		wire.CheckID("matchId", req.GetMatchId()),
		wire.CheckIDs("playerIds", req.GetPlayerIds(), wire.MaxMatchPlayers),
	)
	if err == nil && req.Accept == nil {
		return wire.Invalid("accept", "must be true or false")
	}
	return err
}

func (l *lobby) answer(req *musterv1.AnswerReadyCheckRequest, reply *ticketReply) {
	t := l.ticket(req.TicketId)
	for _, player := range req.PlayerIds {
		if t.view != nil && !slices.Contains(t.view.Ticket.PlayerIds, player) {
			reply.Fail(wire.Invalid("playerIds", "%q is not a player of ticket %q", player, req.TicketId))
			return
		}
	}
	request := &wirev1.Answer{TicketId: req.TicketId, MatchId: req.MatchId, PlayerIds: req.PlayerIds, Accept: *req.Accept}
	t.ask(link.ForCaller, reply.Caller(), &wirev1.Op{Kind: &wirev1.Op_Answer{Answer: request}}, func(answer link.Answer) {
		t.reply(reply, answer)
	})
}
