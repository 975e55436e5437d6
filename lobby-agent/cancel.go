package lobbyagent

import (
	"context"

	"github.com/mustermm/muster/internal/agent"
	"github.com/mustermm/muster/internal/agent/link"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// Cancel returns the ticket CANCELLED or, if it is too late, as it is, with its match id.
func (a *Agent) Cancel(ctx context.Context, req *musterv1.CancelRequest) (*musterv1.CancelResponse, error) {
	ticket, err := a.cancel().One(ctx, a.core, req.GetTicketId())
	if err != nil {
		return nil, err
	}
	return &musterv1.CancelResponse{Ticket: ticket}, nil
}

// CancelBatch is Cancel for many tickets.
func (a *Agent) CancelBatch(ctx context.Context, req *musterv1.CancelBatchRequest) (*musterv1.CancelBatchResponse, error) {
	results, err := agent.Batch(ctx, a.core, a.cancel(), "ticketIds", req.GetTicketIds(), ticketResult)
	if err != nil {
		return nil, err
	}
	return &musterv1.CancelBatchResponse{Results: results}, nil
}

func (a *Agent) cancel() agent.Method[string, *musterv1.Ticket] {
	return agent.Method[string, *musterv1.Ticket]{Check: checkTicketID, Start: a.lobby.cancel}
}

func (l *lobby) cancel(id string, reply *ticketReply) {
	t := l.ticket(id)
	t.cancel(musterv1.Reason_REASON_CANCELLED, link.OwedOnceSent, reply.Caller(), func(answer link.Answer) {
		t.reply(reply, answer)
	})
}

func (t *ticket) cancel(reason musterv1.Reason, policy link.Policy, caller *link.Caller, then func(link.Answer)) {
	t.cancels++
	t.ask(policy, caller, &wirev1.Op{Kind: &wirev1.Op_Cancel{Cancel: &wirev1.Cancel{TicketId: t.id, Reason: reason}}},
		func(answer link.Answer) {
			t.cancels--
			if then != nil {
				then(answer)
			}
		})
}
