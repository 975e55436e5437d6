package load

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mustermm/muster/internal/ctxtime"
	"github.com/mustermm/muster/internal/faults/rig"
	"github.com/mustermm/muster/internal/loadtest/game"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// probeEvery is the grain of the times that probes measure.
const probeEvery = 200 * time.Millisecond

// probes time the outages. Each shard gets one full match of equal ratings after another, from a lobby
// that no fault touches.
type probes struct {
	mu      sync.Mutex
	waiting map[uint64]chan<- bool // by ticket
	matched map[string][]span      // by shard, oldest first
}

// span runs from a probe's Enqueue to its teleport order.
type span struct{ sent, ordered time.Time }

// report says that a ticket, which may be a probe's, got its order or ended without one.
func (p *probes) report(number uint64, ordered bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if outcome := p.waiting[number]; outcome != nil {
		delete(p.waiting, number)
		outcome <- ordered
	}
}

func (l *Load) probe(ctx context.Context, shard *musterv1.ShardStatus) {
	p := &l.probes
	// A probe that ends without an order, as one in 25 is cancelled, is replaced at once.
	for ctx.Err() == nil {
		outcome, sent := make(chan bool, 2), time.Now()
		pair := make([]game.Ticket, 2)
		p.mu.Lock()
		for i := range pair {
			pair[i] = l.ticket(l.probeLobby, newParty(teamSizes[shard.Mode]), shard.Mode, float64(shard.From+shard.To)/2)
			p.waiting[pair[i].Number] = outcome
		}
		p.mu.Unlock()
		l.probeLobby.enqueue(pair)
		select {
		case ordered := <-outcome:
			if ordered {
				p.mu.Lock()
				p.matched[shard.Name] = append(p.matched[shard.Name], span{sent, time.Now()})
				p.mu.Unlock()
				// All shards keep the same beat, so that their probes share commits.
				ctxtime.Sleep(ctx, time.Until(time.Now().Truncate(probeEvery).Add(probeEvery)))
			}
		case <-ctx.Done():
		}
	}
}

// AwaitMatches waits until every shard has matched tickets that were queued from now on.
func (l *Load) AwaitMatches(ctx context.Context) error {
	p, since := &l.probes, time.Now()
	return rig.Retry(ctx, func(context.Context) error {
		p.mu.Lock()
		defer p.mu.Unlock()
		for shard, spans := range p.matched {
			if len(spans) == 0 || spans[len(spans)-1].sent.Before(since) {
				return fmt.Errorf("shard %s has made no match for %s", shard, time.Since(since).Round(time.Second))
			}
		}
		return nil
	})
}

// LongestStall is the longest that any shard went without a match, from the given time until its latest.
// It leaves out the casual shards, where a silent player holds a probe up with no fault at all.
func (l *Load) LongestStall(since time.Time) (longest time.Duration) {
	p := &l.probes
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, shard := range l.opts.Shards {
		if shard.Mode == casual {
			continue
		}
		spans := p.matched[shard.Name]
		first, _ := slices.BinarySearchFunc(spans, since, func(s span, t time.Time) int { return s.ordered.Compare(t) })
		last := since
		for _, s := range spans[first:] {
			longest, last = max(longest, s.ordered.Sub(last)), s.ordered
		}
	}
	return longest
}
