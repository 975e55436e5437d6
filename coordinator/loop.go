package coordinator

import (
	"cmp"
	"context"
	"math"
	"slices"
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

// round commits the jobs that are waiting, together with the matches that are possible after them.
// A ticket that is matched on arrival is thus written once, already assigned, and needs no queue message.
func (l *loop) round(ctx context.Context) error {
	group := l.upcoming
	if l.upcoming = nil; group == nil {
		group = l.takeRound()
	}
	l.limitArrivals(group)
	rest, err := l.committer.Send(ctx, group, l)
	if rest != nil || err != nil {
		l.inbox.putBack(slices.Concat(rest, l.upcoming))
		l.upcoming = nil
	}
	// With a backlog the next round is prepared while this one's batch travels. Without one, waiting
	// lets more jobs join the next round.
	if l.flying = err == nil && (l.upcoming != nil || l.inbox.backlogged()); !l.flying {
		l.flush()
		err = cmp.Or(l.committer.Land(ctx), err)
	}
	l.flush()
	return err
}

// Follow implements store.Sequel: it adds the matches that the round's jobs have made possible.
func (l *loop) Follow(ran []*store.Txn, drafts record.Reader) []*store.Txn {
	for _, txn := range ran {
		if txn.Err == nil {
			l.holdTentatively(txn.Work.(*job), drafts)
		}
	}
	return l.propose()
}

// Upcoming implements store.Sequel: it takes the next round early, if there is a backlog.
func (l *loop) Upcoming() []*store.Txn {
	if l.inbox.backlogged() {
		l.upcoming = l.takeRound()
	}
	return l.upcoming
}

// takeRound returns the next jobs, less the ops that it can answer at once. Reading the records of those
// that have waited too long would make the rest late as well.
func (l *loop) takeRound() []*store.Txn {
	now, longest := time.Now(), time.Duration(0)
	group := slices.DeleteFunc(l.inbox.takeRound(l.store.Records.MaxBatch()), func(txn *store.Txn) bool {
		j := txn.Work.(*job)
		if j.call == nil {
			return false
		}
		waited := now.Sub(j.call.received)
		longest = max(longest, waited)
		switch {
		case j.needless != nil && j.needless():
			l.dismiss(j, nil)
		case waited > hopelessLag:
			l.dismiss(j, errStaleCall)
		default:
			return false
		}
		return true
	})
	l.lag.Store(int64(longest))
	return group
}

// dismiss answers an op that has not been carried out.
func (l *loop) dismiss(j *job, err error) {
	if l.dropTentative(j); err != nil {
		j.call.fail(j.index, err)
	}
	l.out.answered = append(l.out.answered, j.call)
}

// finish carries out the effects of a committed job, and completes it.
func (l *loop) finish(j *job, r record.Reader, err error) {
	if j.done != nil {
		j.done(r, err)
	}
	posted := false
	for _, effect := range j.step.Effects {
		if err != nil {
			break
		}
		key := record.TicketKey(effect.Server, effect.ID)
		switch effect.Kind {
		case lifecycle.Post:
			posted = l.post(key, j, r) || posted
		case lifecycle.Retire:
			if !l.retire(key, effect.Attempt) {
				l.out.news.Dequeued = append(l.out.news.Dequeued, &storev1.Queued{Lobby: key.Lobby, Ticket: key.ID, Attempt: effect.Attempt})
			}
		case lifecycle.Reserve:
			l.advanceClaim(effect.ID, record.Get[*storev1.Match](r, record.MatchKey(effect.ID)))
		case lifecycle.HintServer:
			l.out.hint(effect)
		case lifecycle.HintTicket, lifecycle.HintMatch:
			if j.call == nil || j.call.server != effect.Server || j.shows != effect.ID {
				l.out.hint(effect)
			}
		}
	}
	l.dropTentative(j)
	if j.call == nil {
		return
	}
	if err != nil {
		j.call.fail(j.index, err)
	}
	// An Enqueue is acknowledged only once its queue message is stored too.
	if !posted {
		l.out.answered = append(l.out.answered, j.call)
	}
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

// turnAway answers the calls that are still waiting, so that their agents try another coordinator at once.
func (l *loop) turnAway() {
	for _, txn := range l.inbox.takeRound(math.MaxInt32 / costOfWrite) {
		if j := txn.Work.(*job); j.call != nil {
			l.dismiss(j, errStopping)
		}
	}
	l.flush()
}
