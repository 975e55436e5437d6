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
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/mustermm/muster/coordinator"
	"github.com/mustermm/muster/internal/loadtest/audit"
	"github.com/mustermm/muster/internal/loadtest/game"
	"github.com/mustermm/muster/internal/natsx"
	"github.com/mustermm/muster/internal/telemetry"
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

	agents   *crew
	agentLog *slog.Logger
	conns    []*nats.Conn // that the agents share
	made     atomic.Int32 // agents
	sidecars *sidecars    // nil unless the games use HTTP

	// tamper, in tests, comes between a rollout's games and their agents.
	tamper func(*game.VenueSpec)

	closers []func()
}

// server is an agent, as its game reaches it. The id is also its address.
type server[API any] struct {
	id  string
	api API
}

func newRig(ctx context.Context, opts *Options) *rig {
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	r := &rig{opts: opts, run: audit.Run("lt" + strings.ToLower(rand.Text()[:8]))}
	r.agentLog = slog.New(warningsOnly{opts.Logger.Handler()})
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
		if !r.opts.NoMetrics {
			opts.Observe = telemetry.NewObserver(r.opts.Logger).Observe
		}
		if r.cluster != nil || r.opts.Replicas > 1 {
			opts.Replicas = r.opts.Replicas
		}
		c, err := coordinator.New(nc, opts)
		if err != nil {
			return err
		}
		r.coordinators, services = append(r.coordinators, c), append(services, c)
	}
	return r.newCrew("a coordinator").launch(ctx, nil, services...)
}

func (r *rig) startAgents(ctx context.Context) (err error) {
	r.conns = make([]*nats.Conn, r.opts.Connections)
	for i := range r.conns {
		if r.conns[i], err = r.connect(ctx); err != nil {
			return err
		}
	}
	if r.opts.Via == ViaJSON || r.opts.Via == ViaProtobuf {
		if r.sidecars, err = serveSidecars(r.opts.Via, r.fail); err != nil {
			return err
		}
		r.closers = append(r.closers, r.sidecars.close)
	}
	if r.agents = r.newCrew("an agent"); r.opts.Rollout {
		return nil // Its host starts them.
	}

	var services []service
	for i := range r.opts.Lobbies {
		spec := game.VenueSpec{ID: r.serverID("lobby", i+1), Build: r.run.Build()}
		agent, err := r.newLobby(&spec)
		if err != nil {
			return err
		}
		r.lobbies, services = append(r.lobbies, server[musterv1connect.LobbyServiceClient]{spec.ID, spec.Lobby}), append(services, agent)
	}
	for i := range r.opts.Arenas {
		spec := game.VenueSpec{ID: r.serverID("arena", i+1), Build: r.run.Build(), Capacity: r.opts.Slots}
		agent, err := r.newTransit(&spec)
		if err != nil {
			return err
		}
		r.arenas, services = append(r.arenas, server[musterv1connect.TransitServiceClient]{spec.ID, spec.Transit}), append(services, agent)
	}
	return r.agents.launch(ctx, nil, services...)
}

func (r *rig) serverID(role string, number int) string {
	return string(r.run) + "-" + role + "-" + strconv.Itoa(number)
}

func (r *rig) nextConn() *nats.Conn { return r.conns[int(r.made.Add(1))%len(r.conns)] }

// newLobby makes an agent, and puts the game's way to it in spec. So does newTransit.
func (r *rig) newLobby(spec *game.VenueSpec) (service, error) {
	agent, err := lobbyagent.New(r.nextConn(), lobbyagent.Options{
		ID: spec.ID, Address: spec.ID, Region: region(r.opts.mode()), Build: spec.Build, Capacity: spec.Capacity,
		Shutdown: lobbyagent.Shutdown{NoDirectHop: r.opts.NoDirectHop}, Logger: r.agentLog,
	})
	if err != nil {
		return nil, err
	}
	if spec.Lobby = agent; r.sidecars != nil {
		spec.Lobby = musterv1connect.NewLobbyServiceClient(r.sidecars.client, r.sidecars.mount(spec.ID, agent), r.sidecars.encoding)
	}
	return abrupt{agent}, nil
}

func (r *rig) newTransit(spec *game.VenueSpec) (service, error) {
	opts := transitagent.Options{
		ID: spec.ID, Address: spec.ID, Region: region(r.opts.mode()), Build: spec.Build, Hall: spec.Hall,
		Shutdown: transitagent.Shutdown{NoDirectHop: r.opts.NoDirectHop}, Logger: r.agentLog,
	}
	if spec.Hall {
		opts.Capacity = spec.Capacity
	} else {
		opts.Slots, opts.Modes = spec.Capacity, []string{r.opts.Mode}
	}
	agent, err := transitagent.New(r.nextConn(), opts)
	if err != nil {
		return nil, err
	}
	if spec.Transit = agent; r.sidecars != nil {
		spec.Transit = musterv1connect.NewTransitServiceClient(r.sidecars.client, r.sidecars.mount(spec.ID, agent), r.sidecars.encoding)
	}
	return abrupt{agent}, nil
}

// busiest is the most records that one coordinator has written, as a multiple of the mean.
func (r *rig) busiest() float64 {
	var most, all uint64
	for _, c := range r.coordinators {
		writes := c.Stats().Writes
		most, all = max(most, writes), all+writes
	}
	return float64(most) * float64(len(r.coordinators)) / float64(all)
}

// reading is what the process and its coordinators have spent so far. It goes in the report, never in the audit.
type reading struct {
	at                         time.Time
	cpu                        time.Duration
	writes, commits, conflicts uint64
}

func (r *rig) read() reading {
	sum := reading{at: time.Now(), cpu: cpuTime()}
	for _, c := range r.coordinators {
		s := c.Stats()
		sum.writes += s.Writes + s.QueueWrites
		sum.commits += s.Commits
		sum.conflicts += s.Conflicts
	}
	return sum
}
