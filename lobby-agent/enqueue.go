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

// Enqueue asks for a match, and takes the players to be present. Sending the same request again is safe.
func (a *Agent) Enqueue(ctx context.Context, req *musterv1.EnqueueRequest) (*musterv1.EnqueueResponse, error) {
	ticket, err := a.enqueue().One(ctx, a.core, req)
	if err != nil {
		return nil, err
	}
	return &musterv1.EnqueueResponse{Ticket: ticket}, nil
}

// EnqueueBatch is Enqueue for many tickets.
func (a *Agent) EnqueueBatch(ctx context.Context, req *musterv1.EnqueueBatchRequest) (*musterv1.EnqueueBatchResponse, error) {
	results, err := agent.Batch(ctx, a.core, a.enqueue(), "requests", req.GetRequests(), ticketResult)
	if err != nil {
		return nil, err
	}
	return &musterv1.EnqueueBatchResponse{Results: results}, nil
}

func (a *Agent) enqueue() agent.Method[*musterv1.EnqueueRequest, *musterv1.Ticket] {
	return agent.Method[*musterv1.EnqueueRequest, *musterv1.Ticket]{Check: wire.CheckEnqueue, Start: a.lobby.enqueue, Span: "muster.enqueue"}
}

func (l *lobby) enqueue(req *musterv1.EnqueueRequest, reply *ticketReply) {
	if l.Draining() && l.tickets[req.TicketId] == nil {
		reply.Fail(wire.Errorf(wirev1.Fault_FAULT_WRONG_STATE, "this server is closing and takes no new ticket; queue again after the move"))
		return
	}
	t := l.ticket(req.TicketId)
	t.trace = cmp.Or(t.trace, reply.TraceTicket(req.TicketId, req.Mode))
	if t.view == nil && !t.unsure() { // A repeated request says nothing new about who is here.
		players := make([]string, len(req.Players))
		for i, player := range req.Players {
			players[i] = player.Id
		}
		t.setPlayers(players, func(string) bool { return true })
	}
	t.owned = true
	t.enqueues++
	request := &wirev1.Op{Kind: &wirev1.Op_Enqueue{Enqueue: req}, Trace: t.trace}
	t.ask(link.OwedOnceSent, reply.Caller(), request, func(answer link.Answer) {
		t.enqueues--
		t.posted(answer)
		if wire.FaultOf(answer.Err) == wirev1.Fault_FAULT_BUSY && (answer.Repeated || t.view != nil || t.unsure()) {
			// The refusal says nothing of an earlier try. Looks will.
			if answer.Err = link.ErrUnavailable; answer.Repeated {
				t.doubtUntil = l.Now.Add(wire.MaxCallLife)
				t.watch.Suspect(l.Core)
			}
		}
		t.reply(reply, answer)
	})
}
