// Package coordinator is Muster's worker. It answers agents, holds its share of the queues, forms
// matches, reserves servers and keeps every timer. Any number of coordinators can share a NATS cluster.
//
// One goroutine, the loop, owns the pools and the picture of the fleet. It works in rounds: it takes
// the jobs that are waiting, adds the matches that they make possible, and commits them as one batch.
// A ticket's way through the files is calls.go, ops.go, round.go, waiting.go, matching.go, outbox.go.
package coordinator

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/mustermm/muster/coordinator/fleet"
	"github.com/mustermm/muster/coordinator/fleet/remote"
	"github.com/mustermm/muster/coordinator/match"
	"github.com/mustermm/muster/coordinator/store"
	"github.com/mustermm/muster/coordinator/tally"
	"github.com/mustermm/muster/internal/config"
	"github.com/mustermm/muster/internal/ctxtime"
	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// Options configure a Coordinator. Every field is optional.
type Options struct {
	// ID must differ between live coordinators. A restart under the same ID takes its shards back at
	// once. The default is random.
	ID string
	// Config is the YAML to store if the cluster has none. The default is the built-in modes.
	Config []byte
	// ReplaceConfig stores Config even if the cluster has another, unless the last such start had the same Config.
	ReplaceConfig bool
	// Rules are the plug-ins that modes name under `custom`.
	Rules map[string]match.Rule
	// Providers and Allocators are a studio's own sources of servers, by the name that modes give under
	// `allocator`. A Provider may block, and is the simpler of the two to write.
	Providers  map[string]remote.Provider
	Allocators map[string]fleet.Allocator
	// SecretsDir holds the keys and certificates that the configuration's allocators name.
	SecretsDir string

	// Replicas is the number of copies of a new store. Zero accepts an existing store's, or means three on a
	// cluster and one on a single server.
	Replicas int
	// StoreLimit is the size in bytes of a new store. Zero accepts an existing store's, or means 8 GiB.
	StoreLimit int64
	// HistoryRetention is how long events are kept. Zero accepts an existing store's, or means a week.
	HistoryRetention time.Duration
	// AckWait is how long a queued ticket stays invisible to others after its holder falls silent. The default is 30 s.
	AckWait time.Duration
	// ServerTimeout is the silence after which a server is given up. The default is 15 s.
	ServerTimeout time.Duration
	// MinTravelTimeout lengthens any shorter arrival or start timeout, for people who type the calls by hand.
	MinTravelTimeout time.Duration

	// Observe is given the events of each commit, for metrics and traces. It must be quick, and must not change them.
	Observe func([]*musterv1.HistoryEvent)
	// Logger is slog.Default() if nil.
	Logger *slog.Logger
}

// Stats count what a Coordinator has asked of JetStream.
type Stats struct {
	// Commits is the number of batches, and Writes the records in them.
	Commits, Writes uint64
	// Conflicts is the number of batches that lost a race and were tried again.
	Conflicts uint64
	// QueueWrites is the number of work-queue messages, and Redeliveries of their deliveries after the first.
	QueueWrites, Redeliveries uint64
}

// Coordinator is one worker.
type Coordinator struct {
	nc      *nats.Conn
	opts    Options
	log     *slog.Logger
	sources sources

	ready   chan struct{}
	serving atomic.Bool
	clock   clock
	rules   atomic.Pointer[rules]
	inbox   *inbox
	pending pendingOps
	// report is what the loop last said of itself, for the goroutines beside it.
	report atomic.Pointer[report]
	// lag is how long the oldest op of the latest round had waited for it.
	lag                       atomic.Int64
	storeFull                 atomic.Bool
	streams                   atomic.Pointer[[]*musterv1.StreamStatus]
	counter                   tally.Counter
	queueWrites, redeliveries atomic.Uint64
	renewNow                  chan struct{}
	// background counts the goroutines that the loop and the handlers start.
	background sync.WaitGroup

	// Set before ready is closed.
	store     *store.Store
	committer *store.Committer
	fleet     *fleet.Registry
	loop      *loop
	members   *membership
}

// New checks the options. Run does the work.
func New(nc *nats.Conn, opts Options) (*Coordinator, error) {
	opts.ID = cmp.Or(opts.ID, strings.ToLower(rand.Text()[:8]))
	opts.AckWait = cmp.Or(opts.AckWait, 30*time.Second)
	opts.ServerTimeout = cmp.Or(opts.ServerTimeout, 15*time.Second)
	switch err := wire.CheckID("id", opts.ID); {
	case err != nil:
		return nil, err
	case opts.ID == wire.AnyCoordinator:
		return nil, fmt.Errorf("id: %q is reserved", opts.ID)
	case opts.AckWait < time.Second:
		return nil, fmt.Errorf("ack wait: must be at least 1s, not %s", opts.AckWait)
	case opts.ServerTimeout < 2*wire.BeatInterval:
		return nil, fmt.Errorf("server timeout: must be at least %s, not %s", 2*wire.BeatInterval, opts.ServerTimeout)
	case opts.HistoryRetention != 0 && opts.HistoryRetention < 10*time.Minute:
		return nil, fmt.Errorf("history retention: must be at least 10m, not %s", opts.HistoryRetention)
	case opts.Replicas < 0 || opts.Replicas > 5:
		return nil, fmt.Errorf("replicas: must be between 1 and 5, not %d", opts.Replicas)
	}
	c := &Coordinator{
		nc: nc, opts: opts, log: cmp.Or(opts.Logger, slog.Default()).With("coordinator", opts.ID),
		ready: make(chan struct{}), inbox: newInbox(), renewNow: make(chan struct{}, 1),
		sources: sources{remote.Secrets(opts.SecretsDir), opts.Allocators, opts.Providers},
		pending: pendingOps{byServer: map[string]int{}},
	}
	if err := c.checkConfig(c.initialConfig()); err != nil {
		return nil, err
	}
	c.report.Store(&report{})
	c.streams.Store(new([]*musterv1.StreamStatus))
	c.members = &membership{Coordinator: c, renewing: semaphore.NewWeighted(1)}
	return c, nil
}

func (c *Coordinator) initialConfig() []byte {
	if c.opts.Config == nil {
		return config.Builtin
	}
	return c.opts.Config
}

// Run works until the context ends, then hands its shards over and returns nil. It waits out any
// outage of NATS, and returns an error only for a store or a configuration that it cannot use.
func (c *Coordinator) Run(ctx context.Context) error {
	err := c.start(ctx)
	if c.store != nil {
		defer c.store.Close()
	}
	if err != nil {
		if ctx.Err() != nil {
			return nil // being stopped while waiting for NATS is no failure
		}
		return err
	}
	subscriptions, err := c.subscribe()
	if err != nil {
		return err
	}

	group, working := errgroup.WithContext(ctx)
	group.Go(func() error { return c.members.run(working) })
	group.Go(func() error { c.loop.run(working); return nil })
	group.Go(func() error { c.watchServers(working); return nil })
	group.Go(func() error { c.forgetOldRecords(working); return nil })
	if c.awaitShards(working); working.Err() == nil {
		c.serving.Store(true)
		close(c.ready)
		c.log.Info("coordinator ready", "config", c.rules.Load().version)
	}

	<-working.Done()
	c.serving.Store(false)
	err = group.Wait()
	c.members.leave()
	c.unsubscribe(subscriptions)
	c.loop.turnAway()
	c.background.Wait()
	_ = c.nc.FlushTimeout(stopPatience) // whatever is lost, agents ask for again
	return err
}

// start opens the store, joins the cluster and learns the fleet, trying until NATS answers.
func (c *Coordinator) start(ctx context.Context) error {
	for try := 0; ; try++ {
		err := c.join(ctx)
		if err == nil || errors.Is(err, store.ErrUnusable) {
			return err
		}
		if try%40 == 4 {
			c.log.Warn("waiting for JetStream", "error", err)
		}
		if !ctxtime.Sleep(ctx, 250*time.Millisecond) {
			return ctx.Err()
		}
	}
}

func (c *Coordinator) join(ctx context.Context) error {
	if c.store == nil {
		opened, err := store.Open(ctx, c.nc, store.Options{Replicas: c.opts.Replicas, Limit: c.opts.StoreLimit, HistoryAge: c.opts.HistoryRetention})
		if err != nil {
			return err
		}
		c.store, c.fleet, c.loop = opened, fleet.NewRegistry(c.opts.ID), newLoop(c)
		c.committer = store.NewCommitter(opened.Records, store.Hooks{Server: c.loop.onServer, History: c.onHistory})
	}
	if err := c.storeInitialConfig(ctx); err != nil {
		return err
	}
	if err := c.members.renew(ctx, false, nil); err != nil {
		return err
	}
	_, err := c.scanServers(ctx)
	return err
}

func (c *Coordinator) onHistory(events []*musterv1.HistoryEvent) {
	c.counter.Count(events)
	if c.opts.Observe != nil {
		c.opts.Observe(events)
	}
}

// Ready is closed once the coordinator answers agents and its queues deliver.
func (c *Coordinator) Ready() <-chan struct{} { return c.ready }

// Check says why the coordinator cannot work now, for a readiness probe.
func (c *Coordinator) Check() error {
	if !c.serving.Load() {
		return errors.New("not running")
	}
	if _, running := c.clock.read(); !running {
		return errOutage
	}
	return nil
}

// Stats are totals since Run began.
func (c *Coordinator) Stats() Stats {
	select {
	case <-c.ready:
	default:
		return Stats{}
	}
	counters := &c.committer.Counters
	return Stats{
		Commits: counters.Commits.Load(), Writes: counters.Writes.Load(),
		Conflicts: counters.Conflicts.Load(), QueueWrites: c.queueWrites.Load(), Redeliveries: c.redeliveries.Load(),
	}
}

// signal wakes whoever waits on a channel of capacity one.
func signal(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
