package coordinator

import (
	"time"

	"github.com/mustermm/muster/coordinator/fleet"
	"github.com/mustermm/muster/coordinator/match"
	"github.com/mustermm/muster/coordinator/store"
	"github.com/mustermm/muster/internal/config"
	"github.com/mustermm/muster/internal/wire"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// crowdedAt is the share of a mode's limit beyond which a lobby that has most of its tickets gets no more.
const crowdedAt = 0.8

var errStoreFull = wire.Busy(5*time.Second, "the store is nearly full")

// queue is what this coordinator holds of one mode. It matches across all its shards.
type queue struct {
	mode      *config.Mode
	pool      *match.Pool
	allocator fleet.Allocator
	// guests stands in for the shard of the tickets that other coordinators offer. Foreign are their shards.
	guests  *heldShard
	foreign []foreignShard
	byLobby map[string]int32
	paused  bool
	// arriving counts the new tickets of the round that is being put together.
	arriving int
}

func (l *loop) newQueues(rules *rules) map[string]*queue {
	queues := make(map[string]*queue, len(rules.Modes))
	for name, mode := range rules.Modes {
		q := &queue{mode: mode, allocator: l.allocators.named(mode.Allocator), byLobby: map[string]int32{}}
		q.pool = match.NewPool(mode.Rules, func(region, build string) bool {
			return l.allocatorFor(q, build).HasRoom(fleet.Need{Mode: name, Region: region, Build: build})
		})
		q.guests, queues[name] = &heldShard{queue: q}, q
	}
	return queues
}

// allocatorFor gives the registered servers to a mode that has been removed, and to simulated players, who must
// cost no host a server.
func (l *loop) allocatorFor(q *queue, build string) fleet.Allocator {
	if q == nil || wire.Simulated(build) {
		return l.fleet
	}
	return q.allocator
}

// limitArrivals refuses the new tickets that the store or their mode has no room for. Nothing that waits is evicted.
func (l *loop) limitArrivals(group []*store.Txn) {
	for _, q := range l.queues {
		q.arriving = 0
	}
	for _, txn := range group {
		j := txn.Work.(*job)
		if j.arrival == nil || j.arrival.refusal != nil {
			continue
		}
		if q := l.queues[j.arrival.mode]; q != nil {
			j.arrival.refusal = l.refusal(q, j.call.server)
		}
	}
}

func (l *loop) refusal(q *queue, lobby string) error {
	if l.storeFull.Load() {
		return errStoreFull
	}
	tickets, _ := q.pool.Size()
	tickets += q.arriving
	own := int(q.byLobby[lobby])
	for _, member := range l.cluster.Members {
		if backlog := member.Backlog[q.mode.Name]; backlog != nil && member.Id != l.opts.ID {
			if tickets += int(backlog.Tickets); backlog.TopLobby == lobby {
				own += int(backlog.TopTickets)
			}
		}
	}
	switch limit := q.mode.MaxTickets; {
	case tickets >= limit:
		return wire.Busy(time.Second, "mode: the queue for %q is full, at %d tickets", q.mode.Name, limit)
	case float64(tickets) >= crowdedAt*float64(limit) && own > limit/2 && l.fleet.Lobbies() > 1:
		return wire.Busy(time.Second, "mode: the queue for %q is nearly full, and most of it is this lobby's", q.mode.Name)
	}
	q.arriving++
	return nil
}

// backlog is what waits here, by mode.
func (l *loop) backlog() map[string]*storev1.Backlog {
	backlogs := map[string]*storev1.Backlog{}
	for name, q := range l.queues {
		tickets, players := q.pool.Size()
		backlog := &storev1.Backlog{Tickets: int32(tickets), Players: int32(players)}
		if t := q.pool.Temper(); t.Seen > 0 && len(q.foreign) > 0 {
			backlog.Temper = &storev1.Temper{Level: t.Level, Debt: t.Debt, Memory: t.Memory, Usual: t.Usual, Seen: t.Seen}
		} else if tickets == 0 {
			continue
		}
		for lobby, n := range q.byLobby {
			if n > backlog.TopTickets {
				backlog.TopLobby, backlog.TopTickets = lobby, n
			}
		}
		backlogs[name] = backlog
	}
	return backlogs
}

// queueSizes is what waits in the whole cluster. The others' part is up to two seconds old.
func (l *loop) queueSizes() *musterv1.GetQueuesResponse {
	sizes := &musterv1.GetQueuesResponse{}
	for _, name := range l.rules.names {
		tickets, players := l.queues[name].pool.Size()
		size := &musterv1.QueueSize{Mode: name, Tickets: int32(tickets), Players: int32(players)}
		for _, member := range l.cluster.Members {
			if member.Id != l.opts.ID {
				size.Tickets += member.Backlog[name].GetTickets()
				size.Players += member.Backlog[name].GetPlayers()
			}
		}
		sizes.Queues = append(sizes.Queues, size)
	}
	return sizes
}
