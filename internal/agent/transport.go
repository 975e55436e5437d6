package agent

import (
	"github.com/nats-io/nats.go"

	"github.com/mustermm/muster/internal/agent/link"
	"github.com/mustermm/muster/internal/wire"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// Nothing in this file needs the mutex.

func (c *Core) subscribe() (unsubscribe func(), err error) {
	replies, err := c.nc.Subscribe(c.Link.Inbox(), c.onReply)
	if err != nil {
		return nil, err
	}
	hints, err := c.nc.Subscribe(wire.HintSubject(c.config.ID), c.onHint)
	if err != nil {
		return nil, err // The connection has closed, and taken the first subscription with it.
	}
	return func() {
		_, _ = replies.Unsubscribe(), hints.Unsubscribe() // They fail only on a closed connection.
	}, nil
}

func (c *Core) publish(packet link.Packet) {
	// A connection that is down may buffer a message, and deliver it long after it was given up.
	if c.nc.IsConnected() && c.nc.PublishMsg(&nats.Msg{Subject: packet.Subject, Reply: packet.Reply, Data: packet.Data}) == nil {
		return
	}
	if packet.Reply != "" {
		c.undelivered(packet.Reply)
	}
}

func (c *Core) undelivered(replySubject string) {
	c.lock()
	defer c.unlock()
	c.Link.Undelivered(c.Now, replySubject)
}

// noResponders is the status with which NATS answers a request that has no subscriber.
const noResponders = "503"

func (c *Core) onReply(msg *nats.Msg) {
	if len(msg.Data) == 0 && msg.Header.Get("Status") == noResponders {
		c.undelivered(msg.Subject)
		return
	}
	var reply wirev1.Reply
	if err := reply.UnmarshalVT(msg.Data); err != nil {
		c.Log.Warn("dropped a malformed reply", "error", err)
		return
	}
	c.lock()
	defer c.unlock()
	c.Link.Receive(c.Now, msg.Subject, &reply)
}

func (c *Core) onHint(msg *nats.Msg) {
	var hint wirev1.Hint
	if err := hint.UnmarshalVT(msg.Data); err != nil {
		c.Log.Warn("dropped a malformed hint", "error", err)
		return
	}
	c.lock()
	defer c.unlock()
	if hint.Instance != c.instance || c.Link.Held || !c.Link.Recent(c.Now, hint.Now) {
		keepOnlyIDs(&hint)
	}
	c.role.Hint(&hint)
	if hint.Server {
		c.lookAtServer(hint.Coordinator)
		c.retryLocks()
	}
}

// keepOnlyIDs has the agent look for itself. A view that is late, or meant for another run, could move a player for nothing.
func keepOnlyIDs(hint *wirev1.Hint) {
	for _, view := range hint.Tickets {
		hint.TicketIds = append(hint.TicketIds, view.GetTicket().GetId())
	}
	for _, view := range hint.Matches {
		hint.MatchIds = append(hint.MatchIds, view.GetId())
	}
	hint.Tickets, hint.Matches = nil, nil
}
