package coordinator

import (
	"context"
	"time"

	"github.com/mustermm/muster/internal/ctxtime"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
)

// No record has a time to live, since that would run on through an outage. Instead the bucket is cut
// off at an age in cluster time. Tickets end before they reach it; servers and their matches are
// written again before they do. Cutting costs a fraction of what deleting each record would.
const (
	// retentionMargin is how much longer records are kept than a ticket can go without a write.
	retentionMargin = 30 * time.Second
	// keepAhead is how long before its turn a record that is still needed is written again.
	keepAhead = 25 * time.Second
	// clockSlack covers the difference between two coordinators' cluster times.
	clockSlack = 5 * time.Second

	// However little a cut drops, the server then rewrites its index of every key, and writes wait meanwhile.
	// So the next cut waits cutSpacing times as long as the last took, up to longestUncut.
	cutSpacing, longestUncut = 200, 40 * time.Second
	// fullAt is the share of the store's limit at which new tickets are refused, so that old ones can finish.
	fullAt = 0.8
)

// forgetOldRecords runs on every coordinator. Only the first member cuts.
func (c *Coordinator) forgetOldRecords(ctx context.Context) {
	var cut, prunedFor uint64
	var nextCut time.Time
	for ctxtime.Sleep(ctx, time.Second) {
		if _, running := c.clock.read(); !running {
			continue
		}
		c.checkFullness(ctx)
		cluster, report := c.members.cluster(), c.report.Load()
		if !c.isFirst(cluster) {
			cut = 0
			continue
		}
		if rules := c.rules.Load(); rules.version != prunedFor && c.pruneQueues(ctx, cluster) == nil {
			prunedFor = rules.version
		}

		// A match placed since the last scan may be unknown here, but its tickets are not older than this.
		unknown := report.scanned - cluster.Retention + retentionMargin.Milliseconds()
		target := c.members.revisionAt(min(cluster.Now-cluster.Retention, min(report.oldest, unknown)-clockSlack.Milliseconds()))
		if cut = min(cut, target); target == cut || time.Now().Before(nextCut) {
			continue
		}
		target, err := c.store.History.CopiedBelow(ctx, target)
		if err != nil {
			continue
		}
		began := time.Now()
		if err := c.store.Records.Forget(ctx, target); err != nil {
			c.log.Debug("could not drop old records", "error", err)
		} else {
			cut = target
		}
		nextCut = time.Now().Add(min(cutSpacing*time.Since(began), longestUncut))
	}
}

// isFirst picks one coordinator for the chores that several would only repeat.
func (c *Coordinator) isFirst(cluster *storev1.Cluster) bool {
	return len(cluster.Members) > 0 && cluster.Members[0].Id == c.opts.ID
}

func (c *Coordinator) checkFullness(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	streams, share, err := c.store.Usage(ctx)
	if err != nil {
		return
	}
	c.streams.Store(&streams)
	if full := share >= fullAt; c.storeFull.Swap(full) != full {
		if full {
			c.log.Warn("the store is nearly full; new tickets are refused until old records have aged out")
		} else {
			c.log.Info("the store has room again")
		}
	}
}

// pruneQueues deletes the consumers that a change of configuration left without a lease.
func (c *Coordinator) pruneQueues(ctx context.Context, cluster *storev1.Cluster) error {
	exists := map[string]bool{}
	for _, lease := range cluster.Leases {
		exists[lease.Shard] = true
	}
	for _, s := range c.rules.Load().shards {
		exists[s.Name()] = true
	}
	return c.store.Queue.Prune(ctx, func(name string) bool { return exists[name] })
}
