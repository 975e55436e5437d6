package coordinator

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/mustermm/muster/coordinator/shard"
	"github.com/mustermm/muster/coordinator/store"
	"github.com/mustermm/muster/coordinator/tally"
	"github.com/mustermm/muster/internal/ctxtime"
	peerv1 "github.com/mustermm/muster/proto/muster/peer/v1"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// membership keeps this coordinator in the cluster record, which holds the time, the members and their leases.
type membership struct {
	*Coordinator

	// renewing is held for a whole renewal, and guards the next four.
	renewing *semaphore.Weighted
	arrivals map[string]uint64 // as of the last renewal
	renewed  time.Time
	// counts have yet to be added to the cluster's tallies, under the name in countsID.
	counts   *storev1.Tallies
	countsID uint64

	mu     sync.Mutex
	latest *storev1.Cluster
	marks  []mark
	series tally.Series
}

// mark ties a revision of the bucket to the cluster time at which it was written.
type mark struct {
	at       int64
	revision uint64
}

func (m *membership) run(ctx context.Context) error {
	pause, failing := shard.RenewEvery, false
	for {
		select {
		case <-time.After(pause):
		case <-m.renewNow:
		case <-ctx.Done():
			return nil
		}
		err := m.renew(ctx, false, nil)
		switch {
		case ctx.Err() != nil:
			return nil //nolint:nilerr // the error is only that of being stopped
		case errors.Is(err, store.ErrUnusable):
			return err
		case err != nil && !failing:
			m.log.Warn("cannot reach the store; timers stand still until it is back", "error", err)
		case err == nil && failing:
			m.log.Info("the store is back")
		}
		// Some jitter keeps members from writing in step.
		if pause, failing = shard.RenewEvery-rand.N(shard.RenewEvery/5), err != nil; failing {
			pause /= 4
		}
	}
}

// leave hands this coordinator's shards to the others. If it cannot, their leases lapse.
func (m *membership) leave() {
	ctx, cancel := context.WithTimeout(context.Background(), stopPatience)
	defer cancel()
	if err := m.renew(ctx, true, nil); err != nil {
		m.log.Warn("could not hand the shards over; they move when their leases lapse", "error", err)
	}
}

// amend changes the cluster record, and tells the other coordinators.
func (m *membership) amend(ctx context.Context, change func(*storev1.Cluster)) error {
	return m.renew(ctx, false, change)
}

func (m *membership) renew(ctx context.Context, leaving bool, change func(*storev1.Cluster)) error {
	if err := m.renewing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer m.renewing.Release(1)
	// A request to a leader that has just died is never answered.
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	rules, err := m.refreshRules(ctx)
	if err != nil {
		return err
	}
	if m.counts == nil {
		m.counts, m.countsID = m.counter.Take(), rand.Uint64()
	}
	report := m.report.Load()
	renewal := shard.Renewal{
		Member:  &storev1.Member{Id: m.opts.ID, Config: rules.version, Backlog: report.backlog, Tallied: m.countsID},
		Leaving: leaving, Shards: rules.shards, Load: m.load(report), Depth: report.depths,
	}
	var floor uint64
	for {
		if err := m.tryRenew(ctx, rules, renewal, change, floor); !errors.Is(err, store.ErrConflict) {
			return err
		}
		if !ctxtime.Sleep(ctx, rand.N(5*time.Millisecond)) {
			return ctx.Err()
		}
		if floor, err = m.store.Records.Fence(ctx); err != nil {
			return err
		}
	}
}

func (m *membership) tryRenew(ctx context.Context, rules *rules, renewal shard.Renewal, change func(*storev1.Cluster), floor uint64) error {
	found, err := m.store.Records.Read(ctx, []string{store.ClusterSubject}, floor)
	if err != nil {
		return err
	}
	local := time.Now()
	now, running := m.clock.read()
	cluster, write := &storev1.Cluster{}, store.Write{Subject: store.ClusterSubject}
	if len(found) == 0 {
		cluster.Now, cluster.Wall = local.UnixMilli(), local.UnixMilli()
	} else if write.Base = found[0].Revision; cluster.UnmarshalVT(found[0].Data) != nil {
		return fmt.Errorf("%w: its cluster record is damaged", store.ErrUnusable)
	}
	stored := time.UnixMilli(cluster.Now)
	if !running {
		// Other clocks coasted on from this record, and time must not fall back behind what they said.
		// A wrong wall clock can cost no more than that coasting.
		stored = stored.Add(min(max(local.Sub(time.UnixMilli(cluster.Wall)), 0), coast))
	}
	if stored.After(now) {
		now = stored
	}
	cluster.Now, cluster.Wall = now.UnixMilli(), local.UnixMilli()
	if !slices.ContainsFunc(cluster.Members, func(member *storev1.Member) bool { return member.Tallied == m.countsID }) {
		cluster.Tallies = tally.Add(cluster.Tallies, m.counts)
	}
	if change != nil {
		change(cluster)
	}
	changed := shard.Renew(cluster, renewal) || change != nil
	// Tickets made under an older, more patient configuration must have ended before records are kept for less.
	if retention := (rules.longest + retentionMargin).Milliseconds(); retention >= cluster.Retention || cluster.Now > cluster.RetentionUntil {
		cluster.Retention, cluster.RetentionUntil = retention, cluster.Now+retention
	}

	if write.Data, err = cluster.MarshalVT(); err != nil {
		return err
	}
	revision, err := m.store.Records.Write(ctx, []store.Write{write})
	if err != nil {
		return err
	}
	m.clock.set(now, local)
	m.counts = nil
	m.note(cluster, revision)
	m.inbox.post(func() { m.loop.follow(cluster, rules) })
	if changed {
		m.broadcast(&peerv1.News{ClusterChanged: true})
	}
	return nil
}

// load is the tickets a second in each held shard since the last time it was asked.
func (m *membership) load(report *report) map[string]float32 {
	elapsed := report.at.Sub(m.renewed)
	if elapsed < shard.RenewEvery/2 {
		return nil
	}
	load := make(map[string]float32, len(report.arrivals))
	for name, total := range report.arrivals {
		if before, ok := m.arrivals[name]; ok && total >= before {
			load[name] = float32(total-before) / float32(elapsed.Seconds())
		}
	}
	m.arrivals, m.renewed = report.arrivals, report.at
	return load
}

func (m *membership) note(cluster *storev1.Cluster, revision uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.latest = cluster
	m.series.Note(time.Now(), cluster)
	// After a power loss revisions are used again, and the marks beyond that point would take live records.
	m.marks = slices.DeleteFunc(m.marks, func(old mark) bool {
		return old.revision >= revision || old.at < cluster.Now-2*cluster.Retention
	})
	m.marks = append(m.marks, mark{cluster.Now, revision})
}

// revisionAt returns a revision below which everything was written before the given time, or zero.
func (m *membership) revisionAt(at int64) (revision uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, mark := range m.marks {
		if mark.at <= at {
			revision = mark.revision
		}
	}
	return revision
}

func (m *membership) samples() []*musterv1.Sample {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.series.Samples()
}

func (m *membership) cluster() *storev1.Cluster {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.latest
}
