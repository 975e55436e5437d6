package loadtest

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/mustermm/muster/coordinator"
	"github.com/mustermm/muster/internal/loadtest/audit"
	"github.com/mustermm/muster/internal/natsx"
	"github.com/mustermm/muster/internal/wire"
	lobbyagent "github.com/mustermm/muster/lobby-agent"
	"github.com/mustermm/muster/proto/muster/v1/musterv1connect"
	transitagent "github.com/mustermm/muster/transit-agent"
)

const startTimeout = time.Minute

// rig is the system under test.
type rig struct {
	opts *Options
	run  audit.Run
	// life ends when the rig closes, or when fail is called because a part of it has stopped.
	life context.Context
	fail context.CancelCauseFunc

	cluster      *natsx.Cluster // nil when NATS is someone else's
	js           jetstream.JetStream
	coordinators []*coordinator.Coordinator
	lobbies      []server[musterv1connect.LobbyServiceClient]
	arenas       []server[musterv1connect.TransitServiceClient]
	droppedHints *nats.Subscription
	kvWrite      time.Duration // of CPU, if it was measured

	closers []func()
}

// server is an agent, as its game reaches it. The id is also its address.
type server[API any] struct {
	id  string
	api API
}

// service is a coordinator or an agent.
type service interface {
	Run(context.Context) error
	Ready() <-chan struct{}
	Check() error
}

func newRig(ctx context.Context, opts *Options) *rig {
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	r := &rig{opts: opts, run: audit.Run("lt" + strings.ToLower(rand.Text()[:8]))}
	r.life, r.fail = context.WithCancelCause(context.WithoutCancel(ctx))
	return r
}

func (r *rig) start() (err error) {
	if err := r.startNATS(r.life); err != nil {
		return err
	}
	if r.opts.Baseline {
		if r.kvWrite, err = measureKVWrite(r.life, r.js, r.opts.Replicas); err != nil {
			return fmt.Errorf("baseline: %w", err)
		}
	}
	if err := r.startCoordinators(r.life); err != nil {
		return err
	}
	return r.startAgents(r.life)
}

func (r *rig) close() {
	defer r.fail(nil)
	for _, closer := range slices.Backward(r.closers) {
		closer()
	}
}

func (r *rig) startNATS(ctx context.Context) error {
	if r.opts.NATS == "" {
		dir, err := os.MkdirTemp("", "muster-loadtest-")
		if err != nil {
			return err
		}
		r.closers = append(r.closers, func() {
			if err := os.RemoveAll(dir); err != nil {
				r.opts.Logger.Warn("could not remove the run's data", "error", err)
			}
		})
		r.cluster, err = natsx.EmbedCluster(r.opts.Replicas, natsx.EmbedOptions{Dir: dir, SyncAlways: r.opts.SyncAlways, Logger: r.opts.Logger})
		if err != nil {
			return err
		}
		r.closers = append(r.closers, r.cluster.Close)
	}
	nc, err := r.connect(ctx)
	if err != nil {
		return err
	}
	if r.js, err = jetstream.New(nc, jetstream.WithPublishAsyncTimeout(startTimeout)); err != nil {
		return err
	}
	if !r.opts.DropHints {
		return nil
	}
	// The server itself sends each hint astray, so neither end knows.
	if r.droppedHints, err = nc.Subscribe("dropped.*", func(*nats.Msg) {}); err != nil {
		return err
	}
	return r.cluster.Divert(wire.HintSubject("")+"*", "dropped.$1")
}

func (r *rig) connect(ctx context.Context) (nc *nats.Conn, err error) {
	if r.cluster != nil {
		nc, err = r.cluster.Connect()
	} else {
		nc, err = natsx.Connect(r.opts.NATS, r.opts.Connect)
	}
	if err != nil {
		return nil, err
	}
	r.closers = append(r.closers, nc.Close)
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	return nc, natsx.AwaitConnection(ctx, nc)
}

func (r *rig) startCoordinators(ctx context.Context) error {
	var services []service
	for range r.opts.Coordinators {
		nc, err := r.connect(ctx)
		if err != nil {
			return err
		}
		opts := coordinator.Options{Config: r.opts.Config.Text, Logger: r.opts.Logger}
		if r.cluster != nil || r.opts.Replicas > 1 {
			opts.Replicas = r.opts.Replicas
		}
		c, err := coordinator.New(nc, opts)
		if err != nil {
			return err
		}
		r.coordinators, services = append(r.coordinators, c), append(services, c)
	}
	return r.launch(ctx, "a coordinator", services)
}

func (r *rig) startAgents(ctx context.Context) error {
	conns := make([]*nats.Conn, r.opts.Connections)
	for i := range conns {
		var err error
		if conns[i], err = r.connect(ctx); err != nil {
			return err
		}
	}
	var sidecars *sidecars
	if r.opts.ViaHTTP {
		var err error
		if sidecars, err = serveSidecars(r.fail); err != nil {
			return err
		}
		r.closers = append(r.closers, sidecars.close)
	}

	var services []service
	region, build := region(r.opts.Config.Modes[r.opts.Mode]), string(r.run)
	for i := range r.opts.Lobbies {
		id := build + "-lobby-" + strconv.Itoa(i+1)
		agent, err := lobbyagent.New(conns[i%len(conns)], lobbyagent.Options{
			ID: id, Address: id, Region: region, Build: build, Logger: r.opts.Logger,
		})
		if err != nil {
			return err
		}
		lobby := server[musterv1connect.LobbyServiceClient]{id, agent}
		if sidecars != nil {
			lobby.api = musterv1connect.NewLobbyServiceClient(sidecars.client, sidecars.mount(id, agent), plainJSON)
		}
		r.lobbies, services = append(r.lobbies, lobby), append(services, agent)
	}
	for i := range r.opts.Arenas {
		id := build + "-arena-" + strconv.Itoa(i+1)
		agent, err := transitagent.New(conns[i%len(conns)], transitagent.Options{
			ID: id, Address: id, Region: region, Build: build, Slots: r.opts.Slots, Modes: []string{r.opts.Mode}, Logger: r.opts.Logger,
		})
		if err != nil {
			return err
		}
		arena := server[musterv1connect.TransitServiceClient]{id, agent}
		if sidecars != nil {
			arena.api = musterv1connect.NewTransitServiceClient(sidecars.client, sidecars.mount(id, agent), plainJSON)
		}
		r.arenas, services = append(r.arenas, arena), append(services, agent)
	}
	return r.launch(ctx, "an agent", services)
}

// launch runs services until the rig closes, and returns once all are ready.
func (r *rig) launch(ctx context.Context, what string, services []service) error {
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	r.closers = append(r.closers, running.Wait, stop)
	for _, s := range services {
		running.Go(func() {
			if err := s.Run(life); life.Err() == nil {
				r.fail(fmt.Errorf("%s stopped: %w", what, err))
			}
		})
	}
	timeout := time.After(startTimeout)
	for _, s := range services {
		select {
		case <-s.Ready():
		case <-timeout:
			return fmt.Errorf("%s was not ready within %s: %w", what, startTimeout, s.Check())
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// stats adds up the counters of this process's coordinators. They go in the report, never in the audit.
func (r *rig) stats() (sum coordinator.Stats) {
	for _, c := range r.coordinators {
		s := c.Stats()
		sum.Commits += s.Commits
		sum.Writes += s.Writes
		sum.Conflicts += s.Conflicts
		sum.QueueWrites += s.QueueWrites
	}
	return sum
}
