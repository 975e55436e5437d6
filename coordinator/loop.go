package coordinator

import (
	"context"
	"time"

	"github.com/mustermm/muster/coordinator/fleet"
	"github.com/mustermm/muster/coordinator/lifecycle"
	"github.com/mustermm/muster/coordinator/record"
	"github.com/mustermm/muster/coordinator/shard"
	"github.com/mustermm/muster/coordinator/store"
	"github.com/mustermm/muster/internal/ctxtime"
	peerv1 "github.com/mustermm/muster/proto/muster/peer/v1"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

const (
	// sweepEvery is the grain of the timers for seats and servers. Matching does not wait for it.
	sweepEvery = 250 * time.Millisecond
	// outagePause keeps the loop from spinning on a store that fails at once.
	outagePause = 100 * time.Millisecond
)

// loop is the state that one goroutine owns.
type loop struct {
	*Coordinator
	ctx context.Context // of the shards' consumers

	rules   *rules
	cluster *storev1.Cluster
	holders map[shard.Cell]string
	shards  map[string]*heldShard // by name
	cells   map[shard.Cell]*heldShard

	allocators *allocators
	queues     map[string]*queue // by mode
	waiting    map[record.Key]*waiter
	flying     bool         // a batch is in flight
	upcoming   []*store.Txn // the next round, if it has been taken from the inbox
	offers     offerTimers
	openings   map[string]*opening // by match
	claims     map[string]*claim   // by match
	out        *outbox
	pace       pace

	chores                            int // under way
	swept, extended, warned, measured time.Time
	depths                            map[string]*musterv1.Depth
	scanned                           int64
}

// report is a snapshot of the loop.
type report struct {
	at       time.Time
	backlog  map[string]*storev1.Backlog
	arrivals map[string]uint64          // by shard, since it was taken over
	depths   map[string]*musterv1.Depth // by shard
	// scanned is when the servers were last all read, and oldest the oldest write that any of them needs.
	scanned, oldest int64
}

func newLoop(c *Coordinator) *loop {
	return &loop{
		Coordinator: c, shards: map[string]*heldShard{}, waiting: map[record.Key]*waiter{},
		offers: newOfferTimers(), openings: map[string]*opening{}, claims: map[string]*claim{}, out: newOutbox(),
		pace: newPace(),
	}
}

func (l *loop) run(ctx context.Context) {
	l.ctx = ctx
	l.allocators = newAllocators(ctx, l.sources, allocatorHost{
		registered: l.fleet, live: l.fleet.Live, post: l.inbox.post, background: &l.background, log: l.log,
		reserveTimeout: func(mode string) time.Duration { return l.Coordinator.rules.Load().Policy(mode).ReserveTimeout },
	})
	defer l.allocators.close()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for ctx.Err() == nil {
		for _, event := range l.inbox.takeEvents() {
			event()
		}
		now, running := l.clock.read()
		if running && time.Since(l.swept) >= sweepEvery {
			l.sweep(now)
		}
		if running {
			l.makeOffers(now)
		}
		commits := l.committer.Counters.Commits.Load()
		// A round that has begun is finished, so that a clean stop leaves no outcome unknown.
		if err := l.round(context.WithoutCancel(ctx)); err != nil {
			if time.Since(l.warned) > 10*time.Second {
				l.log.Warn("a commit failed; its callers will try again", "error", err)
				l.warned = time.Now()
			}
			ctxtime.Sleep(ctx, outagePause)
		} else if !running && !l.inbox.idle() {
			ctxtime.Sleep(ctx, outagePause) // the jobs that must succeed are back already
		} else if !l.flying && l.committer.Counters.Commits.Load() > commits {
			l.pace.wait(ctx, len(l.cluster.Members), l.inbox.urgent)
		}
		if pause := l.pause(); pause > 0 {
			timer.Reset(pause)
			select {
			case <-l.inbox.wake:
			case <-timer.C:
			case <-ctx.Done():
			}
		}
	}
	_ = l.committer.Land(context.WithoutCancel(ctx)) // its callers hear of a failure
	l.inbox.putBack(l.upcoming)
}

// pause is how long the loop may sleep if nothing arrives.
func (l *loop) pause() time.Duration {
	if l.followOpenings(); l.flying || !l.inbox.idle() {
		return 0
	}
	now, running := l.clock.read()
	if !running {
		return sweepEvery
	}
	l.noteRoom()
	pause := sweepEvery - time.Since(l.swept)
	if at, ok := l.offers.next(); ok {
		pause = min(pause, at.Sub(now))
	}
	for _, q := range l.queues {
		if at, ok := q.pool.Wake(); ok && !q.paused {
			pause = min(pause, at.Sub(now))
		}
	}
	return pause
}

// onServer keeps the picture of the fleet in step with the records, and passes on what was written here.
func (l *loop) onServer(id string, value record.Value, revision uint64, own bool) {
	server, _ := value.(*storev1.Server)
	l.fleet.Observe(id, server, l.clock.millis())
	if own {
		l.out.news.Servers = append(l.out.news.Servers, &peerv1.ServerChange{Id: id, Revision: revision, Server: server})
	}
}

// sweep starts whatever has fallen due, and reports on the loop.
func (l *loop) sweep(now time.Time) {
	l.swept = time.Now()
	keepBefore := now.Add(keepAhead).UnixMilli() - l.cluster.Retention
	chores, oldest := l.fleet.Sweep(now.UnixMilli(), l.opts.ServerTimeout, keepBefore)
	if l.chores == 0 {
		for _, chore := range chores {
			l.startChore(chore, keepBefore)
		}
	}
	l.lapseTicketsOf(l.fleet.Departed())
	l.extendReceipts()
	l.tendClaims(now.UnixMilli())
	if time.Since(l.measured) >= time.Second {
		l.measured, l.depths = l.swept, l.measureShards(now)
	}
	l.report.Store(&report{at: l.swept, backlog: l.backlog(), arrivals: l.arrivals(), depths: l.depths, scanned: l.scanned, oldest: oldest})
}

func (l *loop) startChore(chore fleet.Chore, keepBefore int64) {
	keys := []record.Key{record.ServerKey(chore.Server)}
	if chore.Match != "" {
		keys = append(keys, record.MatchKey(chore.Match))
	}
	j := l.newJob(upkeep, 4*costOfWrite, keys, func(s *lifecycle.Step) error {
		switch chore.Kind {
		case fleet.Leave:
			s.Leave(chore.Server, chore.Instance, false)
		case fleet.Tend:
			s.Tend(chore.Server, chore.Match)
		case fleet.KeepServer:
			s.KeepServer(chore.Server, keepBefore)
		case fleet.KeepMatch:
			s.KeepMatch(chore.Server, chore.Match, keepBefore)
		}
		return nil
	})
	// One that fails is still due at the next sweep.
	j.done = func(_ record.Reader, err error) {
		if l.chores--; chore.Kind == fleet.Leave && err == nil {
			l.log.Warn("gave up a silent server", "server", chore.Server)
		}
	}
	l.chores++
	l.inbox.submit(j)
}
