package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/mustermm/muster/coordinator/fleet"
	"github.com/mustermm/muster/internal/wire"
)

// firstRetry is the longest pause before a request's second attempt. It doubles for each further one.
const firstRetry = 200 * time.Millisecond

// Options configure an Allocator. Ready and Timeout are required.
type Options struct {
	// Spec gives the regions and the limits. With no regions, the Provider is asked in all.
	Spec Spec
	// Ready returns once the server's agent has registered and can take the request, or has taken it.
	Ready func(ctx context.Context, req Request, server string) error
	// Timeout is how long a match of a mode may wait for its server. Reserve calls it.
	Timeout func(mode string) time.Duration
	// Logger is slog.Default() if nil.
	Logger *slog.Logger
}

// Allocator is a fleet.Allocator that gets its servers from a Provider. Every answer must be settled,
// a failure too: nothing is released until the match's record shows that nobody will be sent there.
type Allocator struct {
	ctx      context.Context
	provider Provider
	opts     Options
	running  sync.WaitGroup

	mu       sync.Mutex
	flights  map[string]*flight // the latest of each match
	inFlight int
	rests    rests
}

// flight is one match's request, from Reserve until its server is taken or released.
type flight struct {
	Request
	// waiting are the callers not yet answered, and unsettled counts those that have not settled.
	waiting   []func(string, error)
	unsettled int

	answered bool
	server   string
	err      error
	taken    bool

	settled, ended chan struct{}
}

// NewAllocator makes an Allocator. Once the context ends it abandons its requests and releases
// nothing, since another coordinator carries on with the same matches.
func NewAllocator(ctx context.Context, provider Provider, opts Options) *Allocator {
	opts.Spec.RequestTimeout = cmp.Or(opts.Spec.RequestTimeout, 5*time.Second)
	opts.Spec.Attempts = cmp.Or(opts.Spec.Attempts, 3)
	opts.Spec.Concurrency = cmp.Or(opts.Spec.Concurrency, 256)
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	return &Allocator{ctx: ctx, provider: provider, opts: opts, flights: map[string]*flight{}, rests: rests{}}
}

// HasRoom implements fleet.Allocator.
func (a *Allocator) HasRoom(need fleet.Need) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.accepts(need) && a.rests.allow(need, time.Now())
}

func (a *Allocator) accepts(need fleet.Need) bool {
	_, served := a.opts.Spec.Regions[need.Region]
	return (served || len(a.opts.Spec.Regions) == 0) && a.inFlight < a.opts.Spec.Concurrency
}

// Reserve implements fleet.Allocator. Every failure is a fleet.ErrNoServer. It asks even a region
// that is resting, where a coordinator that has died may have got the match a server.
func (a *Allocator) Reserve(match string, need fleet.Need, done func(server string, err error)) {
	if answered, server, err := a.join(Request{match, need}, done); answered {
		done(server, err)
	}
}

// join adds a caller to the match's flight, which it starts if there is none. It returns any answer that there is already.
func (a *Allocator) join(req Request, done func(string, error)) (answered bool, server string, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	f := a.flights[req.Match]
	if f == nil || f.unsettled == 0 {
		if !a.accepts(req.Need) {
			return true, "", fleet.ErrNoServer
		}
		previous, next := f, &flight{Request: req, settled: make(chan struct{}), ended: make(chan struct{})}
		f, a.flights[req.Match] = next, next
		a.inFlight++
		a.rests.asking(req.Need, req.Match)
		timeout := a.opts.Timeout(req.Mode)
		a.running.Go(func() { a.fly(next, previous, timeout) })
	}
	if f.unsettled++; !f.answered {
		f.waiting = append(f.waiting, done)
	}
	return f.answered, f.server, f.err
}

// Settle implements fleet.Allocator.
func (a *Allocator) Settle(match, _ string, taken bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if f := a.flights[match]; f != nil && f.answered && f.unsettled > 0 {
		f.taken = f.taken || taken
		if f.unsettled--; f.unsettled == 0 {
			close(f.settled)
		}
	}
}

// Wait returns once no request is left. Do not call Reserve meanwhile.
func (a *Allocator) Wait() { a.running.Wait() }

func (a *Allocator) fly(f, previous *flight, timeout time.Duration) {
	defer a.end(f)
	ctx, cancel := context.WithTimeout(a.ctx, timeout)
	defer cancel()
	if previous != nil {
		<-previous.ended // or its release could undo this allocation
	}
	server, mayHold, err := a.allocate(ctx, f.Request)
	if err == nil {
		if err = a.opts.Ready(ctx, f.Request, server); err != nil {
			err = fmt.Errorf("server %q did not become ready: %w", server, err)
			a.rest(f.Request, err)
		}
	}
	a.answer(f, server, err)
	select {
	case <-f.settled:
	case <-a.ctx.Done():
		return
	}
	if f.taken || !mayHold {
		return
	}
	err = a.retry(a.ctx, func(ctx context.Context) error { return a.provider.Release(ctx, f.Request, server) })
	if err != nil && a.ctx.Err() == nil {
		a.opts.Logger.Warn("could not release a server; it must end by itself", "match", f.Match, "server", server, "error", err)
	}
}

// allocate asks the provider. Anything but a plain "full" may have left a server allocated.
func (a *Allocator) allocate(ctx context.Context, req Request) (server string, mayHold bool, err error) {
	err = a.retry(ctx, func(ctx context.Context) (err error) {
		if server, err = a.provider.Allocate(ctx, req); err == nil {
			err = wire.CheckID("the allocated server's id", server)
		}
		mayHold = mayHold || !errors.Is(err, fleet.ErrNoServer)
		if err != nil {
			server = ""
			a.rest(req, err)
		}
		return err
	})
	a.mu.Lock()
	defer a.mu.Unlock()
	a.rests.asked(req.Need, req.Match, err == nil)
	return server, mayHold, err
}

func (a *Allocator) retry(ctx context.Context, call func(context.Context) error) error {
	for attempt, pause := 1, firstRetry; ; attempt, pause = attempt+1, 2*pause {
		limited, cancel := context.WithTimeout(ctx, a.opts.Spec.RequestTimeout)
		err := call(limited)
		cancel()
		if err == nil || errors.Is(err, fleet.ErrNoServer) || attempt == a.opts.Spec.Attempts {
			return err
		}
		select {
		case <-time.After(pause/2 + rand.N(pause/2)):
		case <-ctx.Done():
			return err
		}
	}
}

// rest closes a region for a while, and says why once for each rest.
func (a *Allocator) rest(req Request, cause error) {
	a.mu.Lock()
	began := a.rests.fail(req.Need, time.Now())
	a.mu.Unlock()
	if !began || a.ctx.Err() != nil {
		return
	}
	level := slog.LevelWarn
	if errors.Is(cause, fleet.ErrNoServer) {
		level = slog.LevelInfo
	}
	a.opts.Logger.Log(a.ctx, level, "the allocator gave no server", "mode", req.Mode, "region", req.Region, "build", req.Build, "error", cause)
}

func (a *Allocator) answer(f *flight, server string, err error) {
	if err != nil {
		server, err = "", errors.Join(fleet.ErrNoServer, err)
	}
	a.mu.Lock()
	f.answered, f.server, f.err = true, server, err
	a.mu.Unlock()
	for _, done := range f.waiting {
		done(server, err)
	}
}

func (a *Allocator) end(f *flight) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.inFlight--; a.flights[f.Match] == f {
		delete(a.flights, f.Match)
	}
	close(f.ended)
}
