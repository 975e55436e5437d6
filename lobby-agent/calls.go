package lobbyagent

import (
	"cmp"

	"github.com/mustermm/muster/internal/agent"
	"github.com/mustermm/muster/internal/agent/link"
	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// What each of the game's calls does, once its request is checked and the mutex is held.

type (
	ticketReply = agent.Reply[*musterv1.Ticket]
	queuesReply = agent.Reply[*musterv1.GetQueuesResponse]
)

func (l *lobby) enqueue(req *musterv1.EnqueueRequest, reply *ticketReply) {
	if l.Draining() && l.tickets[req.TicketId] == nil {
		reply.Fail(wire.Errorf(wirev1.Fault_FAULT_WRONG_STATE, "this server is closing and takes no new ticket; queue again after the move"))
		return
	}
	t := l.ticket(req.TicketId)
	t.trace = cmp.Or(t.trace, reply.TraceTicket(req.TicketId, req.Mode))
	t.enqueue(req, reply)
}

func (l *lobby) cancel(id string, reply *ticketReply) {
	t := l.ticket(id)
	t.cancel(musterv1.Reason_REASON_CANCELLED, link.OwedOnceSent, reply.Caller(), func(answer link.Answer) {
		t.reply(reply, answer)
	})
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

func getQueues(c *agent.Core, reply *queuesReply) {
	c.Link.Submit(&link.Op{Caller: reply.Caller(), Done: func(answer link.Answer) {
		if answer.Err != nil {
			reply.Fail(answer.Err)
			return
		}
		reply.Set(cmp.Or(answer.Result.Queues, &musterv1.GetQueuesResponse{}), nil)
	}}, &wirev1.Op{Kind: &wirev1.Op_GetQueues{GetQueues: &musterv1.GetQueuesRequest{}}})
}

func (l *lobby) admit(req *musterv1.AdmitRequest, reply *agent.Reply[*musterv1.AdmitResponse]) {
	l.Welcome(req, reply, l.admitted)
}

func (l *lobby) admitted(admission *wirev1.Admission) {
	if view := admission.Ticket; view.GetTicket() != nil {
		t := l.ticket(view.Ticket.Id)
		t.trace = admission.Trace
		t.apply(view)
		t.reconcile()
	}
}
