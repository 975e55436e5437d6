// Package agent is the core that the lobby-agent and the transit-agent share: the server's registration,
// its game's heartbeat, presence, the event feed, the teleport tracker, session locks and soft shutdown.
//
// One mutex guards an agent. Whoever holds it changes state and submits ops; on release the tracker
// steps, and what is ready goes out to NATS. Every callback and every Role method runs with it held.
package agent

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/trace"

	"github.com/mustermm/muster/internal/agent/feed"
	"github.com/mustermm/muster/internal/agent/link"
	"github.com/mustermm/muster/internal/agent/presence"
	"github.com/mustermm/muster/internal/agent/teleport"
	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// Role is what makes an agent a lobby's, an arena's or a hall's.
type Role interface {
	// Recover takes up the work of an earlier run, after the first registration. It calls done at the end.
	Recover(server *wirev1.ServerView, done func())
	// Running names the matches that the game is playing.
	Running() []string
	// GameLost says that the game has fallen silent.
	GameLost()
	// Rejoined says that the server is registered again after a gap, in which hints may have been lost.
	Rejoined()
	// Hint takes a coordinator's notification.
	Hint(hint *wirev1.Hint)
	// Server takes a routine view of the server, and ServerInterval is how often one is wanted.
	Server(server *wirev1.ServerView, coordinator string)
	ServerInterval() time.Duration
	// Sweep makes the routine looks that are due. Core.SweepBy asks for it.
	Sweep()
	// Outstanding lists the events, orders aside, that a game which knows nothing must act on.
	Outstanding() []*musterv1.Event
	// Evacuate calls Core.Resettle for those who can leave now, and Core.Strand for those who never can.
	Evacuate()
	// Playing reports whether a match is live, and StopPlay aborts all that are.
	Playing() bool
	StopPlay()
	// Live counts tickets and matches.
	Live() (tickets, matches int)
}

// NoMatches is the part of a Role that has nothing to do on a server that hosts no matches.
type NoMatches struct{}

// Running implements Role.
func (NoMatches) Running() []string { return nil }

// GameLost implements Role.
func (NoMatches) GameLost() {}

// Server implements Role.
func (NoMatches) Server(*wirev1.ServerView, string) {}

// ServerInterval implements Role.
func (NoMatches) ServerInterval() time.Duration { return 2 * wire.BeatInterval }

// Playing implements Role.
func (NoMatches) Playing() bool { return false }

// StopPlay implements Role.
func (NoMatches) StopPlay() {}

// Core is one agent. Its fields and methods need the mutex, unless they say otherwise.
type Core struct {
	// Now is the time at which the mutex was taken.
	Now        time.Time
	Log        *slog.Logger
	Link       *link.Link
	Tracker    *teleport.Tracker
	Presence   presence.Roster
	Admissions presence.Admissions

	mu       sync.Mutex
	nc       *nats.Conn
	config   Config
	role     Role
	instance uint64
	prefix   string // starts the ids that this run makes up
	lastMove uint64
	session  session
	tracer   trace.Tracer

	exodus  exodus
	closing closing
	restart restart
	locks   locks

	feed    *feed.Feed
	changed chan struct{} // closed by the next event; nil while no Poll waits

	timer   *time.Timer
	armed   time.Time // when timer fires; zero if it is not set
	sweepAt time.Time
	outbox  []link.Packet

	halted   chan struct{}
	haltOnce sync.Once
	started  bool
	ready    chan struct{}
	stopped  chan struct{}
	stopErr  error // set before stopped is closed
}

// New makes an agent's core. It needs no mutex.
func New(nc *nats.Conn, config Config, role Role) (*Core, error) {
	if nc == nil {
		return nil, errors.New("an agent needs a NATS connection")
	}
	config = config.withDefaults()
	if err := config.check(); err != nil {
		return nil, err
	}
	var random [8]byte
	_, _ = rand.Read(random[:]) // It never fails.
	c := &Core{
		Log: config.Logger.With("server", config.ID), nc: nc, config: config, role: role,
		instance: binary.LittleEndian.Uint64(random[:]) | 1,
		timer:    time.NewTimer(0),
		ready:    make(chan struct{}), stopped: make(chan struct{}), halted: make(chan struct{}),
	}
	c.tracer = otel.Tracer("github.com/mustermm/muster/agent")
	c.exodus = exodus{trips: map[string]int{}, stranded: map[string]musterv1.Reason{}, awaited: map[string]time.Time{}}
	c.closing = closing{finished: make(chan struct{}), flushed: make(chan struct{}), heard: make(chan struct{})}
	c.locks.byPlayer = map[string]*lock{}
	c.prefix = strconv.FormatUint(c.instance, 36) + "-"
	c.Link = link.New(time.Now(), config.ID, c.instance)
	c.Link.Held, c.Link.Fenced = true, c.fenced
	c.Tracker = teleport.New(teleport.Config{
		Attempts: config.TeleportAttempts, Timeout: config.TeleportTimeout, OrderTimeout: config.OrderTimeout,
		OrderPrefix: c.prefix,
	})
	c.feed = feed.New(c.instance, feedSource{c})
	c.session.accepted = config.registration().CloneVT()
	return c, nil
}

func (c *Core) lock() {
	c.mu.Lock()
	c.Now = time.Now()
}

// unlock carries out the consequences of whatever changed. It publishes outside the mutex, so that a
// stalled connection holds up no call but its own.
func (c *Core) unlock() {
	if !c.started || c.stopErr != nil {
		c.mu.Unlock()
		return
	}
	c.syncSession()
	c.Tracker.SetOutage(c.Now, c.Link.Down())
	for c.stepTracker(); c.stepClose() || c.evacuate(); {
		c.stepTracker()
	}
	packets := c.Link.Flush(c.Now, c.outbox)
	c.outbox = nil
	c.wakeBy(c.Link.Next())
	c.wakeBy(c.Tracker.Next())
	c.mu.Unlock()
	for _, packet := range packets {
		c.publish(packet)
	}
}

func (c *Core) stepTracker() {
	for effects := c.Tracker.Step(c.Now); len(effects) > 0; effects = c.Tracker.Step(c.Now) {
		for _, effect := range effects {
			c.carryOut(effect)
		}
	}
}

// wakeBy makes sure of a tick no later than at. A zero time asks for none.
func (c *Core) wakeBy(at time.Time) {
	if !at.IsZero() && (c.armed.IsZero() || at.Before(c.armed)) {
		c.armed = at
		c.timer.Reset(at.Sub(c.Now))
	}
}

// reached reports whether a time has come, and if not, asks for a tick then. A zero time never comes.
func (c *Core) reached(at time.Time) bool {
	if !at.IsZero() && !c.Now.Before(at) {
		return true
	}
	c.wakeBy(at)
	return false
}

// sweepSpacing bounds how often a role walks over everything that it watches.
const sweepSpacing = 200 * time.Millisecond

// SweepBy asks for a Role.Sweep at about this time.
func (c *Core) SweepBy(at time.Time) {
	if c.sweepAt.IsZero() || at.Before(c.sweepAt) {
		c.sweepAt = c.Now.Add(max(at.Sub(c.Now), sweepSpacing))
		c.wakeBy(c.sweepAt)
	}
}

func (c *Core) tick() {
	c.lock()
	defer c.unlock()
	c.armed = time.Time{}
	c.Link.Tick(c.Now)
	c.tickSession()
	c.tickLocks()
	c.tickRestart()
	c.tickExodus()
	if !c.sweepAt.IsZero() && !c.Now.Before(c.sweepAt) {
		c.sweepAt = time.Time{}
		c.role.Sweep()
	}
	c.wakeBy(c.sweepAt)
}

var errStopped = wire.Errorf(wirev1.Fault_FAULT_UNAVAILABLE, "the agent has stopped")

// stop ends the agent for good. Every call from then on gets err.
func (c *Core) stop(err error) {
	if c.stopErr == nil {
		c.stopErr = err
		close(c.stopped)
	}
}

// run needs no mutex.
func (c *Core) run(ctx context.Context) error {
	unsubscribe, err := c.subscribe()
	if err != nil {
		return fmt.Errorf("server %q: subscribe: %w", c.config.ID, err)
	}
	defer unsubscribe()
	if err := c.start(); err != nil {
		return err
	}
	defer c.timer.Stop()
	if c.await(c.closing.finished, ctx.Done(), 0); ctx.Err() != nil && c.terminate() {
		c.await(c.closing.finished, nil, 0)
	}
	return c.depart()
}

// await keeps the agent ticking until either channel is closed, any limit has passed, or the agent is stopped.
// It needs no mutex.
func (c *Core) await(first, second <-chan struct{}, limit time.Duration) {
	var timeout <-chan time.Time
	if limit > 0 {
		timeout = time.After(limit)
	}
	for {
		select {
		case <-c.timer.C:
			c.tick()
			continue
		case <-first:
		case <-second:
		case <-timeout:
		case <-c.halted:
		case <-c.stopped:
		}
		return
	}
}

func (c *Core) start() error {
	c.lock()
	defer c.unlock()
	if c.started {
		return errors.New("an agent runs only once; make another with New")
	}
	c.started, c.session.signAt = true, c.Now
	return nil
}
