package coordinator

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/mustermm/muster/coordinator/fleet"
	"github.com/mustermm/muster/coordinator/shard"
	"github.com/mustermm/muster/coordinator/store"
	"github.com/mustermm/muster/internal/ctxtime"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// heldShard is a shard whose lease this coordinator has.
type heldShard struct {
	shard.Shard
	queue *queue
	stop  context.CancelFunc
	// settled is closed once its queue has begun to deliver, or it is dropped.
	settled  <-chan struct{}
	dropped  bool
	arrivals uint64
	depth    *musterv1.Depth // as last measured
}

// follow takes up the leases and the configuration of a renewed cluster record.
func (l *loop) follow(cluster *storev1.Cluster, rules *rules) {
	moved := l.cluster == nil || !shard.SameHolders(l.cluster.Leases, cluster.Leases)
	l.cluster = cluster
	members := make([]string, len(cluster.Members))
	for i, member := range cluster.Members {
		members[i] = member.Id
	}
	l.fleet.SetMembers(members)

	if rules != l.rules {
		// Every ticket is delivered again, and so meets the new rules.
		for _, q := range l.queues {
			q.guests.dropped = true
		}
		l.dropShards(func(string) bool { return true })
		l.allocators.configure(rules.Allocators)
		l.rules, l.queues, moved = rules, l.newQueues(rules), true
	}
	l.agree()
	l.fleet.SetTarget(cluster.TargetBuild)
	for name, q := range l.queues {
		q.paused = slices.Contains(cluster.PausedModes, name)
	}
	if !moved {
		return
	}
	holderOf := make(map[string]string, len(cluster.Leases))
	for _, lease := range cluster.Leases {
		holderOf[lease.Shard] = lease.Holder
	}
	l.dropShards(func(name string) bool { return holderOf[name] != l.opts.ID })
	l.holders, l.cells = map[shard.Cell]string{}, map[shard.Cell]*heldShard{}
	for _, q := range l.queues {
		q.foreign = nil
	}
	for _, s := range rules.shards {
		name := s.Name()
		if holderOf[name] == l.opts.ID && l.shards[name] == nil {
			l.shards[name] = l.takeShard(s)
		} else if q, holder := l.queues[s.Mode], holderOf[name]; holder != l.opts.ID && holder != "" {
			q.foreign = append(q.foreign, foreignShard{s, holder})
		}
		for index := s.From; index < s.To; index++ {
			cell := shard.Cell{Mode: s.Mode, Region: s.Region, Index: index}
			l.holders[cell], l.cells[cell] = holderOf[name], l.shards[name]
		}
	}
	now, _ := l.clock.read()
	for _, w := range l.waiting {
		l.scheduleOffer(w, now)
	}
	l.fleet.RepeatOpenings()
	l.log.Debug("leases changed", "held", len(l.shards), "shards", len(rules.shards), "members", len(members))
}

func (l *loop) takeShard(s shard.Shard) *heldShard {
	ctx, stop := context.WithCancel(l.ctx)
	starting, started := context.WithCancel(ctx)
	held := &heldShard{Shard: s, queue: l.queues[s.Mode], stop: stop, settled: starting.Done()}
	intake := store.Intake{
		Shard: s, AckWait: l.opts.AckWait, Redelivered: &l.redeliveries, Started: started,
		// Tickets that are queued again, or whose message lingers, come on top of the mode's limit.
		Most: 2*held.queue.mode.MaxTickets + 1000,
		Deliver: func(ticket *storev1.Queued, receipt store.Receipt) {
			l.inbox.post(func() { l.deliver(held, ticket, receipt) })
		},
	}
	l.background.Go(func() {
		defer l.giveBack(s)
		for try := 1; ; try++ {
			err := l.store.Queue.Consume(ctx, intake)
			if !ctxtime.Sleep(ctx, min(time.Duration(try)*100*time.Millisecond, time.Second)) {
				return
			}
			if try%20 == 0 {
				l.log.Warn("cannot consume a work queue", "shard", s.Name(), "error", err)
			}
		}
	})
	return held
}

// awaitShards returns once the shards that are held now deliver their tickets. On a new cluster each
// consumer must first elect a leader, which can take seconds.
func (c *Coordinator) awaitShards(ctx context.Context) {
	snapshot := make(chan []*heldShard, 1)
	c.inbox.post(func() { snapshot <- slices.Collect(maps.Values(c.loop.shards)) })
	select {
	case shards := <-snapshot:
		for _, held := range shards {
			<-held.settled
		}
	case <-ctx.Done():
	}
}

// giveBack has a shard's tickets delivered again once this coordinator has stopped consuming it. The next
// holder may have begun already, and what came here meanwhile would be invisible for a whole ack wait.
func (l *loop) giveBack(s shard.Shard) {
	// A coordinator that is stopping keeps its leases until it has stopped.
	for try := 0; try < 10 && l.ctx.Err() == nil && l.store.Queue.Reset(l.ctx, s) != nil; try++ {
		ctxtime.Sleep(l.ctx, 500*time.Millisecond)
	}
}

// dropShards lets go of shards and their tickets, which stay in the queue for the next holder.
func (l *loop) dropShards(chosen func(name string) bool) {
	for name, held := range l.shards {
		if chosen(name) {
			held.stop()
			held.dropped = true
			delete(l.shards, name)
		}
	}
	for _, w := range l.waiting {
		if w.shard.dropped {
			l.unpool(w)
		}
	}
}

// measureShards counts what waits in each held shard.
func (l *loop) measureShards(now time.Time) map[string]*musterv1.Depth {
	depths := make(map[string]*musterv1.Depth, len(l.shards))
	for name, held := range l.shards {
		held.depth = &musterv1.Depth{NoCapacity: !held.queue.allocator.HasRoom(fleet.Need{Mode: held.Mode, Region: held.Region})}
		depths[name] = held.depth
	}
	for _, w := range l.waiting {
		if depth := w.shard.depth; w.place == inPool && !w.guest() {
			depth.Tickets++
			depth.Players += int32(w.ticket.Players())
			depth.OldestSeconds = max(depth.OldestSeconds, now.Sub(w.ticket.Since()).Seconds())
		}
	}
	for _, c := range l.claims {
		if !c.roomless() {
			continue
		}
		// Demand is by region, so any of its shards will do.
		for _, held := range l.shards {
			if held.Mode == c.need.Mode && held.Region == c.need.Region {
				held.depth.Players += int32(c.players)
				break
			}
		}
	}
	return depths
}

func (l *loop) arrivals() map[string]uint64 {
	arrivals := make(map[string]uint64, len(l.shards))
	for name, held := range l.shards {
		arrivals[name] = held.arrivals
	}
	return arrivals
}
