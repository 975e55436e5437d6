package coordinator

import (
	"slices"

	"github.com/mustermm/muster/coordinator/lifecycle"
	"github.com/mustermm/muster/coordinator/record"
	"github.com/mustermm/muster/coordinator/store"
	"github.com/mustermm/muster/internal/wire"
	peerv1 "github.com/mustermm/muster/proto/muster/peer/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// outbox gathers what a round has to send, so that each agent gets one hint a commit.
type outbox struct {
	answered []*call // once for each finished op
	hints    map[string]*wirev1.Hint
	// shown are the tickets whose next hint a reply of this round makes needless.
	shown map[record.Key]struct{}

	postings []store.Posting
	posters  []*job // the job behind each posting
	retired  []store.Receipt

	news      *peerv1.News
	offers    map[string][]*peerv1.Offer // by the coordinator that is to host them
	questions map[string][]question      // by the coordinator that can answer
}

func newOutbox() *outbox {
	return &outbox{
		hints: map[string]*wirev1.Hint{}, shown: map[record.Key]struct{}{},
		news: &peerv1.News{}, questions: map[string][]question{}, offers: map[string][]*peerv1.Offer{},
	}
}

func (o *outbox) hint(effect lifecycle.Effect) {
	if effect.Kind == lifecycle.HintTicket {
		key := record.TicketKey(effect.Server, effect.ID)
		if _, shown := o.shown[key]; shown {
			delete(o.shown, key)
			return
		}
	}
	hint := o.hints[effect.Server]
	if hint == nil {
		hint = &wirev1.Hint{}
		o.hints[effect.Server] = hint
	}
	if effect.Kind == lifecycle.HintServer {
		hint.Server = true
		return
	}
	ids := &hint.TicketIds
	if effect.Kind == lifecycle.HintMatch {
		ids = &hint.MatchIds
	}
	// One step often names the same thing twice in a row.
	if n := len(*ids); n == 0 || (*ids)[n-1] != effect.ID {
		*ids = append(*ids, effect.ID)
	}
}

func (o *outbox) retire(receipt store.Receipt) {
	if receipt != "" {
		o.retired = append(o.retired, receipt)
	}
}

// flush sends the round's messages while the next round begins.
func (l *loop) flush() {
	o := l.out
	if len(o.answered)+len(o.hints)+len(o.postings)+len(o.retired)+len(o.news.Servers)+len(o.news.Dequeued)+len(o.offers) == 0 {
		return
	}
	l.out = newOutbox()
	// A coordinator that joins learns the servers by its own scan, and has them again after the next.
	alone := len(l.cluster.GetMembers()) == 1
	l.background.Go(func() {
		if !alone {
			l.broadcast(o.news)
		}
		l.send(o)
	})
}

func (c *Coordinator) send(o *outbox) {
	for server, hint := range o.hints {
		hint.Coordinator = c.opts.ID
		c.addViews(server, hint)
		c.publish(wire.HintSubject(server), hint)
	}
	for holder, offers := range o.offers {
		c.sendOffers(holder, offers)
	}
	for _, call := range o.answered {
		c.opDone(call)
	}
	for _, receipt := range o.retired {
		c.store.Queue.Retire(receipt)
	}
	c.queueWrites.Add(uint64(len(o.postings)))
	for i, err := range c.store.Queue.Post(o.postings) {
		if j := o.posters[i]; j.call != nil {
			if err != nil {
				j.call.fail(j.index, err)
			}
			c.opDone(j.call)
		}
	}
	for holder, questions := range o.questions {
		for batch := range slices.Chunk(questions, wire.MaxCallOps) {
			c.ask(holder, batch)
			for _, q := range batch {
				c.opDone(q.call)
			}
		}
	}
}

// publish sends a message whose loss costs only time, which is why it reports no error.
func (c *Coordinator) publish(subject string, message interface{ MarshalVT() ([]byte, error) }) {
	data, err := message.MarshalVT()
	if err == nil {
		err = c.nc.Publish(subject, data)
	}
	if err != nil {
		c.log.Debug("a message was not sent", "error", err)
	}
}
