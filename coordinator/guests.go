package coordinator

import (
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/tidwall/btree"

	"github.com/mustermm/muster/coordinator/lifecycle"
	"github.com/mustermm/muster/coordinator/match"
	"github.com/mustermm/muster/coordinator/record"
	"github.com/mustermm/muster/coordinator/shard"
	"github.com/mustermm/muster/internal/wire"
	peerv1 "github.com/mustermm/muster/proto/muster/peer/v1"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
)

// A shard's border must not keep players apart. A ticket that could meet someone in another
// coordinator's shards is offered there as a guest, and the claim settles any race for it.
const (
	// firstOffer spares the tickets that find a match at home straight away.
	firstOffer = 10 * time.Millisecond
	// maxOffers bounds the tickets that are looked at in one round.
	maxOffers = 1000
)

// foreignShard is a shard of a mode that another coordinator holds.
type foreignShard struct {
	shard.Shard
	holder string
}

// offerTimers are the waiters, by when their reach is next looked at.
type offerTimers struct {
	tree   *btree.BTreeG[*waiter]
	serial uint64
}

func newOfferTimers() offerTimers {
	sooner := func(a, b *waiter) bool { return a.offerAt < b.offerAt || a.offerAt == b.offerAt && a.serial < b.serial }
	return offerTimers{tree: btree.NewBTreeGOptions(sooner, btree.Options{NoLocks: true})}
}

func (o *offerTimers) set(w *waiter, at time.Time) {
	o.stop(w)
	o.serial++
	w.offerAt, w.serial = at.UnixMilli()+1, o.serial
	o.tree.Set(w)
}

func (o *offerTimers) stop(w *waiter) {
	if w.offerAt != 0 {
		o.tree.Delete(w)
		w.offerAt = 0
	}
}

func (o *offerTimers) next() (time.Time, bool) {
	if w, ok := o.tree.Min(); ok {
		return time.UnixMilli(w.offerAt), true
	}
	return time.Time{}, false
}

// scheduleOffer has a waiter's reach looked at soon, if any other coordinator could be in it.
func (l *loop) scheduleOffer(w *waiter, now time.Time) {
	if len(w.shard.queue.foreign) > 0 && !w.guest() {
		l.offers.set(w, now.Add(firstOffer))
	}
}

// makeOffers offers the tickets that are due. Offers can be lost, so each is repeated as its wait doubles.
func (l *loop) makeOffers(now time.Time) {
	for range maxOffers {
		w, ok := l.offers.tree.Min()
		if !ok || w.offerAt > now.UnixMilli() {
			return
		}
		if w.place != inPool {
			l.offers.set(w, now.Add(time.Second))
			continue
		}
		q := w.shard.queue
		reach := q.pool.Reach(w.ticket, now)
		low, high := shard.CellIndex(reach.Low), shard.CellIndex(reach.High)
		var holders []string
		for _, s := range q.foreign {
			if s.From <= high && low < s.To && slices.Contains(reach.Regions, s.Region) && !slices.Contains(holders, s.holder) {
				holders = append(holders, s.holder)
			}
		}
		next := now.Add(max(now.Sub(w.ticket.Since()), time.Second))
		if !reach.Until.IsZero() && reach.Until.Before(next) {
			next = reach.Until
		}
		if l.offers.set(w, next); holders != nil {
			l.offer(w, holders)
		}
	}
}

func (l *loop) offer(w *waiter, holders []string) {
	j := l.newJob(upkeep, costOfRead, []record.Key{w.key}, func(*lifecycle.Step) error { return nil })
	j.Relaxed = true
	j.done = func(r record.Reader, err error) {
		t := record.Get[*storev1.Ticket](r, w.key)
		if err != nil || w.place != inPool || t.GetPhase() != storev1.TicketPhase_TICKET_PHASE_QUEUED {
			return
		}
		w.offered = true
		for _, holder := range holders {
			l.out.offers[holder] = append(l.out.offers[holder], &peerv1.Offer{Lobby: w.key.Lobby, Ticket: t})
		}
	}
	l.inbox.submit(j)
}

// agree has each pool take up the patience of the others of its mode.
func (l *loop) agree() {
	for name, q := range l.queues {
		var others []match.Temper
		for _, member := range l.cluster.Members {
			if t := member.Backlog[name].GetTemper(); t != nil && member.Id != l.opts.ID && member.Config == l.rules.version {
				others = append(others, match.Temper{Level: t.Level, Debt: t.Debt, Memory: t.Memory, Usual: t.Usual, Seen: t.Seen})
			}
		}
		q.pool.Agree(others)
	}
}

func (c *Coordinator) sendOffers(holder string, offers []*peerv1.Offer) {
	if half := len(offers) / 2; half > 0 && (&peerv1.Offers{Offers: offers}).SizeVT() > wire.MaxCallBytes {
		c.sendOffers(holder, offers[:half])
		c.sendOffers(holder, offers[half:])
		return
	}
	c.publish(offerPrefix+wire.Token(holder), &peerv1.Offers{Offers: offers})
}

func (c *Coordinator) onOffers(msg *nats.Msg) {
	offers := new(peerv1.Offers)
	if offers.UnmarshalVT(msg.Data) != nil {
		return
	}
	c.inbox.post(func() {
		for _, offer := range offers.Offers {
			c.loop.host(offer.Lobby, offer.Ticket)
		}
	})
}

func (l *loop) host(lobby string, t *storev1.Ticket) {
	key := record.TicketKey(lobby, t.GetRequest().GetTicketId())
	if w := l.waiting[key]; w != nil && w.guest() && w.attempt < t.Attempt {
		l.unpool(w)
	} else if w != nil || t.GetRequest() == nil {
		return
	}
	if ticket := l.matchable(t, nil); ticket != nil {
		l.pool(key, t, ticket, l.queues[t.Request.Mode].guests).committed = true
	}
}
