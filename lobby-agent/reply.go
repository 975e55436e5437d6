package lobbyagent

import (
	"github.com/mustermm/muster/internal/agent"
	"github.com/mustermm/muster/internal/agent/link"
	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// What the calls about a ticket share.

type ticketReply = agent.Reply[*musterv1.Ticket]

func checkTicketID(id string) error { return wire.CheckID("ticketId", id) }

func ticketResult(ticket *musterv1.Ticket, err *musterv1.Error) *musterv1.TicketResult {
	return &musterv1.TicketResult{Ticket: ticket, Error: err}
}

// reply answers the game with the latest that is known, which may be newer than the answer.
func (t *ticket) reply(reply *ticketReply, answer link.Answer) {
	switch {
	case answer.Err != nil:
		reply.Fail(answer.Err)
	case t.view == nil:
		reply.Fail(link.ErrUnavailable)
	case t.state() == assigned && t.trip != nil && t.trip.Given():
		shown := t.view.Ticket.CloneVT()
		shown.State = musterv1.TicketState_TICKET_STATE_TELEPORTING
		reply.Set(shown, nil)
	default:
		reply.Set(t.view.Ticket, nil)
	}
}
