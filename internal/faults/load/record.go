package load

import (
	"time"

	"connectrpc.com/connect"

	"github.com/mustermm/muster/internal/faults/history"
	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

var endings = map[musterv1.TicketState]history.Outcome{
	musterv1.TicketState_TICKET_STATE_ARRIVED:   history.Arrived,
	musterv1.TicketState_TICKET_STATE_CANCELLED: history.Cancelled,
	musterv1.TicketState_TICKET_STATE_EXPIRED:   history.Lapsed,
	musterv1.TicketState_TICKET_STATE_FAILED:    history.Lapsed,
}

// outcome reads an error code. Any but the refusal says nothing of whether an earlier try took effect.
func outcome(code string, refusal connect.Code) history.Answer {
	switch code {
	case "":
		return history.Answer{Outcome: history.Accepted}
	case refusal.String():
		return history.Answer{Outcome: history.Refused}
	default:
		return history.Answer{Outcome: history.Unknown}
	}
}

func (l *Load) recordEnqueue(began time.Time, ticket history.Ticket, code string) {
	l.history.Add(began, history.Call{Kind: history.Enqueue, Ticket: ticket}, outcome(code, connect.CodeAlreadyExists))
}

// recordCancel takes nil for a call that failed.
func (l *Load) recordCancel(began time.Time, ticket history.Ticket, got *musterv1.Ticket) {
	answer := history.Answer{Outcome: endings[got.GetState()]}
	if got != nil && answer.Outcome != history.Cancelled && answer.Outcome != history.Lapsed {
		answer = history.Answer{Outcome: history.TooLate, Match: history.MatchOf(got.MatchId)}
	}
	l.history.Add(began, history.Call{Kind: history.Cancel, Ticket: ticket}, answer)
}

func (l *Load) recordAdmit(began time.Time, req *musterv1.AdmitRequest, code string) {
	number, member := run.ParsePlayer(req.PlayerId)
	match, _ := wire.SplitAccessCode(req.AccessCode)
	call := history.Call{Kind: history.Admit, Ticket: l.cast.ticket(number), Member: uint8(member), To: history.MatchOf(match)}
	l.history.Add(began, call, outcome(code, connect.CodePermissionDenied))
}
