package rollout_test

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/mustermm/muster/coordinator"
	"github.com/mustermm/muster/internal/clustertest"
	"github.com/mustermm/muster/internal/loadtest/audit"
	"github.com/mustermm/muster/internal/loadtest/game"
	"github.com/mustermm/muster/internal/rollout"
	lobbyagent "github.com/mustermm/muster/lobby-agent"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	transitagent "github.com/mustermm/muster/transit-agent"
)

const run = audit.Run("run")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// fleet is real agents with the load test's games, and an admin API that notes each drain.
type fleet struct {
	rollout.Admin
	t    *testing.T
	nc   *nats.Conn
	log  *slog.Logger
	town *game.Town

	mu      sync.Mutex
	drained []string
}

func withFleet(t *testing.T, test func(t *testing.T, f *fleet)) {
	t.Helper()
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		notes := audit.New(run, audit.Hooks{})
		notes.Expect(audit.Rules{Build: "2"})
		world := game.NewWorld(context.Background(), game.Settings{Run: run, Audit: notes})
		worker := c.Coordinator(coordinator.Options{})
		defer world.Stop()
		test(t, &fleet{Admin: worker.Admin(), t: t, nc: c.Connect(), log: c.Logger(), town: game.NewTown(world, "")})
		if err := context.Cause(world.Context()); err != nil {
			t.Error(err)
		}
	})
}

func (f *fleet) DrainServer(ctx context.Context, req *musterv1.DrainServerRequest) (*musterv1.DrainServerResponse, error) {
	f.mu.Lock()
	f.drained = append(f.drained, req.Server)
	f.mu.Unlock()
	return f.Admin.DrainServer(ctx, req)
}

func (f *fleet) drains() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.drained)
}

// machine describes a server. With no slots and not a hall, it is a lobby.
type machine struct {
	id, build, region string
	capacity, slots   int
	hall, private     bool
	onDemand          bool
	unlisted          bool // it has no address
	// tamper comes between the game and its agent, and then runs when the server has closed.
	tamper func(*game.VenueSpec)
	then   func()
}

func (f *fleet) start(m machine) *game.Venue {
	spec := game.VenueSpec{ID: m.id, Build: m.build, Hall: m.hall, Capacity: cmp.Or(m.slots, m.capacity, 100)}
	var agent interface {
		clustertest.Service
		Stop()
	}
	address := m.id
	if m.unlisted {
		address = ""
	}
	if m.slots > 0 || m.hall {
		transit := must(transitagent.New(f.nc, transitagent.Options{
			ID: m.id, Address: address, Build: m.build, Region: m.region, Slots: m.slots, Hall: m.hall, Capacity: m.capacity, Logger: f.log,
			OnDemand: m.onDemand,
		}))
		agent, spec.Transit = transit, transit
	} else {
		lobby := must(lobbyagent.New(f.nc, lobbyagent.Options{
			ID: m.id, Address: address, Build: m.build, Region: m.region, Capacity: m.capacity, Private: m.private, Logger: f.log,
		}))
		agent, spec.Lobby = lobby, lobby
	}
	life := f.town.Context()
	f.town.Go(func() {
		defer context.AfterFunc(life, agent.Stop)()
		if err := agent.Run(context.WithoutCancel(life)); err != nil {
			f.t.Error(err)
		} else if m.then != nil && life.Err() == nil {
			m.then()
		}
	})
	<-agent.Ready()
	if m.tamper != nil {
		m.tamper(&spec)
	}
	return f.town.AddVenue(spec)
}

// hosted starts a server of build 1 that its host replaces with one of build 2.
func (f *fleet) hosted(m machine) *game.Venue {
	next := machine{id: m.id + "+", build: "2", capacity: m.capacity, slots: m.slots, hall: m.hall}
	m.build, m.then = "1", func() { f.start(next) }
	return f.start(m)
}

// settle spreads solo duellists over lobbies.
func (f *fleet) settle(players int, lobbies ...*game.Venue) {
	parties := make([]game.Ticket, players)
	for i := range parties {
		number := uint64(i + 1)
		parties[i] = game.Ticket{Number: number, Request: &musterv1.EnqueueRequest{Mode: "duel", Players: []*musterv1.Player{{Id: run.Player(number, 0)}}}}
	}
	if err := f.town.Settle(parties, lobbies); err != nil {
		f.t.Fatal(err)
	}
	time.Sleep(3 * time.Second)
}

func (f *fleet) rollOut(opts rollout.Options) (*musterv1.Rollout, error) {
	opts.Build, opts.RoomWait, opts.Timeout = cmp.Or(opts.Build, "2"), cmp.Or(opts.RoomWait, time.Minute), cmp.Or(opts.Timeout, time.Hour)
	return rollout.Run(f.t.Context(), f, opts)
}

func (f *fleet) status() *musterv1.GetStatusResponse {
	return must(f.GetStatus(f.t.Context(), &musterv1.GetStatusRequest{}))
}

// completes runs a rollout that must end with one build, no target and nobody dropped.
func (f *fleet) completes(opts rollout.Options) *musterv1.Rollout {
	f.t.Helper()
	end, err := f.rollOut(opts)
	if err != nil {
		f.t.Fatal(err)
	}
	status := f.status()
	if status.TargetBuild != "" || status.Rollout.GetState() != musterv1.RolloutState_ROLLOUT_STATE_DONE || end.ServersDone != end.Servers ||
		slices.ContainsFunc(status.Fleet, func(group *musterv1.FleetStatus) bool { return group.Build != end.Build }) {
		f.t.Fatalf("%v; target %q, rollout %v, fleet %v", end, status.TargetBuild, status.Rollout, status.Fleet)
	}
	if moves := f.town.Audit.Moves(); moves.Dropped > 0 || end.Dropped > 0 {
		f.t.Fatalf("%v: %+v", end, moves)
	}
	return end
}
