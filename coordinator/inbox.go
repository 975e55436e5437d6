package coordinator

import (
	"slices"
	"sync"
	"time"

	"github.com/gammazero/deque"

	"github.com/mustermm/muster/coordinator/lifecycle"
	"github.com/mustermm/muster/coordinator/match"
	"github.com/mustermm/muster/coordinator/record"
	"github.com/mustermm/muster/coordinator/store"
)

// lane is a kind of job. Each gets a share of every round, and what is left goes to them in this order.
type lane uint8

const (
	finishing lane = iota // anything about a ticket that is already in
	admitting             // new tickets
	upkeep                // deliveries and timers
	lanes
)

// A job's cost estimates its writes, in quarters because changes to one record fold.
const (
	costOfRead  = 1
	costOfWrite = 4
	// worthwhile is the cost of the jobs that make a batch worth its fixed cost.
	worthwhile = 250 * costOfWrite
)

// job is one step of the state machine and what to do once it is committed.
type job struct {
	store.Txn
	loop *loop
	lane lane
	cost int
	keys []record.Key
	run  func(*lifecycle.Step) error
	done func(record.Reader, error) // may be nil
	step lifecycle.Step
	// tentative are the tickets that the job put in a pool before its commit.
	tentative []*waiter

	// For an agent's op: its call, and where its result goes.
	call  *call
	index int
	// shows is the ticket or match that the result shows, and that so needs no hint.
	shows string
	// patient ops may linger for a batch to share.
	patient bool
	// needless, if set, says when the op can get an empty result without being run.
	needless func() bool
	// arrival is set for an Enqueue.
	arrival *arrival
}

// arrival is a new ticket on its way into the store.
type arrival struct {
	mode    string
	rules   *rules
	ticket  *match.Ticket
	refusal error
}

func (l *loop) newJob(lane lane, cost int, keys []record.Key, run func(*lifecycle.Step) error) *job {
	j := &job{loop: l, lane: lane, cost: cost, keys: keys, run: run}
	j.Work = j
	return j
}

func (j *job) Keys(keys []record.Key) []record.Key { return append(keys, j.keys...) }

func (j *job) Run(tx record.Tx) error {
	j.step = lifecycle.Step{Tx: tx, Env: j.loop.rules, Self: j.loop.opts.ID, Effects: j.step.Effects[:0]}
	now, running := j.loop.clock.read()
	if !running {
		return errOutage
	}
	j.step.Now = now.UnixMilli()
	if j.call != nil && time.Since(j.call.received) > maxCallWait {
		return errStaleCall
	}
	return j.run(&j.step)
}

func (j *job) Done(r record.Reader, err error) { j.loop.finish(j, r, err) }

// inbox is how other goroutines reach the loop. The limits on calls and on held tickets bound it.
type inbox struct {
	wake chan struct{}
	// urgent holds a signal while a job that should not linger is waiting.
	urgent chan struct{}

	mu     sync.Mutex
	jobs   [lanes]deque.Deque[*job]
	cost   int // of the jobs
	events []func()
}

func newInbox() *inbox { return &inbox{wake: make(chan struct{}, 1), urgent: make(chan struct{}, 1)} }

func (in *inbox) submit(jobs ...*job) {
	in.mu.Lock()
	for _, j := range jobs {
		in.jobs[j.lane].PushBack(j)
		in.cost += j.cost
		if j.call != nil && !j.patient || in.cost >= worthwhile {
			signal(in.urgent)
		}
	}
	in.mu.Unlock()
	signal(in.wake)
}

// post has the loop run a function between two rounds.
func (in *inbox) post(event func()) {
	in.mu.Lock()
	in.events = append(in.events, event)
	in.mu.Unlock()
	signal(in.wake)
}

// putBack returns jobs that did not fit their round, ahead of all others.
func (in *inbox) putBack(txns []*store.Txn) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for i := len(txns) - 1; i >= 0; i-- {
		j := txns[i].Work.(*job)
		in.jobs[j.lane].PushFront(j)
		in.cost += j.cost
	}
}

func (in *inbox) takeEvents() []func() {
	in.mu.Lock()
	defer in.mu.Unlock()
	events := in.events
	in.events = nil
	return events
}

// takeRound returns at most about as many jobs as fill a batch of that many records. It leaves half of a large
// backlog, so that the loop has a round to prepare while the server stores this one.
func (in *inbox) takeRound(records int) (round []*store.Txn) {
	in.mu.Lock()
	defer in.mu.Unlock()
	select {
	case <-in.urgent:
	default:
	}
	budget, spent := min(records*costOfWrite, max(4*worthwhile, in.cost/2)), 0
	for _, share := range []int{budget / int(lanes), budget} {
		for lane := range lanes {
			queue := &in.jobs[lane]
			for limit := min(spent+share, budget); queue.Len() > 0 && spent < limit; {
				j := queue.PopFront()
				round, spent = append(round, &j.Txn), spent+j.cost
			}
		}
	}
	in.cost -= spent
	return round
}

func (in *inbox) takeAll() (jobs []*job) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for lane := range lanes {
		jobs = slices.AppendSeq(jobs, in.jobs[lane].IterPopFront())
	}
	in.cost = 0
	return jobs
}

// backlogged reports whether enough jobs are waiting to make a batch worth its fixed cost.
func (in *inbox) backlogged() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.cost >= worthwhile
}

func (in *inbox) idle() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return len(in.events) == 0 && in.cost == 0
}
