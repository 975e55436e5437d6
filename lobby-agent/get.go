package lobbyagent

import (
	"cmp"
	"context"

	"github.com/mustermm/muster/internal/agent"
	"github.com/mustermm/muster/internal/agent/link"
	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// GetTicket returns a ticket as it is now. A queued one says why it waits.
func (a *Agent) GetTicket(ctx context.Context, req *musterv1.GetTicketRequest) (*musterv1.GetTicketResponse, error) {
	ticket, err := a.get().One(ctx, a.core, req.GetTicketId())
	if err != nil {
		return nil, err
	}
	return &musterv1.GetTicketResponse{Ticket: ticket}, nil
}

// GetTicketBatch is GetTicket for many tickets.
func (a *Agent) GetTicketBatch(
	ctx context.Context, req *musterv1.GetTicketBatchRequest,
) (*musterv1.GetTicketBatchResponse, error) {
	results, err := agent.Batch(ctx, a.core, a.get(), "ticketIds", req.GetTicketIds(), ticketResult)
	if err != nil {
		return nil, err
	}
	return &musterv1.GetTicketBatchResponse{Results: results}, nil
}

func (a *Agent) get() agent.Method[string, *musterv1.Ticket] {
	return agent.Method[string, *musterv1.Ticket]{Check: checkTicketID, Start: a.lobby.get, ReadOnly: true}
}

func (l *lobby) get(id string, reply *ticketReply) {
	t := l.ticket(id)
	early := t.unsure()
	look := &wirev1.LookTicket{TicketId: id, Explain: true}
	t.ask(link.ForCaller, reply.Caller(), &wirev1.Op{Kind: &wirev1.Op_LookTicket{LookTicket: look}}, func(answer link.Answer) {
		if early && wire.FaultOf(answer.Err) == wirev1.Fault_FAULT_NOT_FOUND {
			answer.Err = wire.Errorf(wirev1.Fault_FAULT_UNAVAILABLE, "ticket %q is still being queued", id)
		}
		t.reply(reply, answer)
	})
}

// GetQueues says how many wait in each mode.
func (a *Agent) GetQueues(ctx context.Context, req *musterv1.GetQueuesRequest) (*musterv1.GetQueuesResponse, error) {
	return agent.Method[*musterv1.GetQueuesRequest, *musterv1.GetQueuesResponse]{
		Check: func(*musterv1.GetQueuesRequest) error { return nil }, Start: a.lobby.getQueues, ReadOnly: true,
	}.One(ctx, a.core, req)
}

func (l *lobby) getQueues(_ *musterv1.GetQueuesRequest, reply *agent.Reply[*musterv1.GetQueuesResponse]) {
	l.Link.Submit(&link.Op{Caller: reply.Caller(), Done: func(answer link.Answer) {
		if answer.Err != nil {
			reply.Fail(answer.Err)
			return
		}
		reply.Set(cmp.Or(answer.Result.Queues, &musterv1.GetQueuesResponse{}), nil)
	}}, &wirev1.Op{Kind: &wirev1.Op_GetQueues{GetQueues: &musterv1.GetQueuesRequest{}}})
}
