package coordinator

import (
	"cmp"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/mustermm/muster/coordinator/record"
	"github.com/mustermm/muster/internal/wire"
	peerv1 "github.com/mustermm/muster/proto/muster/peer/v1"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// Subjects that only coordinators use.
const (
	newsSubject   = "muster.peer.news"
	offerPrefix   = "muster.peer.offer."
	explainPrefix = "muster.peer.explain."
)

// explainTimeout bounds the wait for another coordinator's explanation. GetTicket then answers without one.
const explainTimeout = 500 * time.Millisecond

func (c *Coordinator) broadcast(news *peerv1.News) {
	if len(news.Servers)+len(news.Dequeued) == 0 && !news.ClusterChanged {
		return
	}
	if half := len(news.Servers) / 2; half > 0 && news.SizeVT() > wire.MaxCallBytes {
		c.broadcast(&peerv1.News{Servers: news.Servers[half:]})
		c.broadcast(&peerv1.News{Servers: news.Servers[:half], Dequeued: news.Dequeued})
		return
	}
	c.publish(newsSubject+"."+wire.Token(c.opts.ID), news)
}

func (c *Coordinator) onNews(msg *nats.Msg) {
	news := new(peerv1.News)
	if strings.TrimPrefix(msg.Subject, newsSubject+".") == wire.Token(c.opts.ID) || news.UnmarshalVT(msg.Data) != nil {
		return
	}
	if news.ClusterChanged {
		signal(c.renewNow)
	}
	c.inbox.post(func() {
		for _, change := range news.Servers {
			c.committer.Learn(change.Id, change.Server, change.Revision)
		}
		for _, ticket := range news.Dequeued {
			key := record.TicketKey(ticket.Lobby, ticket.Ticket)
			c.loop.retire(key, ticket.Attempt)
			c.committer.Doubt(key)
		}
	})
}

// question is a queued ticket that another coordinator holds, and the op that wants to know why it waits.
type question struct {
	key  record.Key
	view *musterv1.Ticket
	call *call
}

// explain adds to a waiting ticket's view why it waits, or returns the coordinator that knows.
func (l *loop) explain(key record.Key, view *musterv1.Ticket, r record.Reader) (holder string) {
	if record.Get[*storev1.Ticket](r, key).Phase != storev1.TicketPhase_TICKET_PHASE_QUEUED {
		return ""
	}
	if view.Waiting = l.whyWaiting(key); view.Waiting != nil {
		return ""
	}
	return l.otherHolder(key, r)
}

// otherHolder is the coordinator whose shard a ticket waits in, unless that is this one.
func (l *loop) otherHolder(key record.Key, r record.Reader) string {
	t := record.Get[*storev1.Ticket](r, key)
	if t.GetPhase() != storev1.TicketPhase_TICKET_PHASE_QUEUED {
		return ""
	}
	if ticket := l.matchable(t, nil); ticket != nil && l.holders[cellOf(t, ticket)] != l.opts.ID {
		return l.holders[cellOf(t, ticket)]
	}
	return ""
}

func (l *loop) whyWaiting(key record.Key) *musterv1.Waiting {
	w := l.waiting[key]
	if w == nil || w.place != inPool || w.guest() {
		return nil
	}
	if w.shard.queue.paused {
		return &musterv1.Waiting{Cause: musterv1.WaitingFor_WAITING_FOR_OPERATOR, Detail: "an operator has paused the mode"}
	}
	now, _ := l.clock.read()
	return w.shard.queue.pool.Explain(w.ticket, now)
}

func (c *Coordinator) ask(holder string, questions []question) {
	request, reply := &peerv1.ExplainRequest{}, &peerv1.ExplainReply{}
	for _, q := range questions {
		request.Tickets = append(request.Tickets, &storev1.Queued{Lobby: q.key.Lobby, Ticket: q.key.ID})
	}
	if data, err := request.MarshalVT(); err == nil {
		if msg, err := c.nc.Request(explainPrefix+wire.Token(holder), data, explainTimeout); err == nil {
			_ = reply.UnmarshalVT(msg.Data) // a bad reply explains nothing
		}
	}
	for i, q := range questions {
		if i < len(reply.Waiting) && reply.Waiting[i].Cause != 0 {
			q.view.Waiting = reply.Waiting[i]
		}
	}
}

func (c *Coordinator) onExplain(msg *nats.Msg) {
	request := new(peerv1.ExplainRequest)
	if request.UnmarshalVT(msg.Data) != nil {
		return
	}
	c.inbox.post(func() {
		reply := &peerv1.ExplainReply{}
		for _, ticket := range request.Tickets {
			why := c.loop.whyWaiting(record.TicketKey(ticket.Lobby, ticket.Ticket))
			reply.Waiting = append(reply.Waiting, cmp.Or(why, &musterv1.Waiting{}))
		}
		c.publish(msg.Reply, reply)
	})
}
