// Package load plays the load test's simulated games against sidecars that may be killed at any moment. It adds
// parties that return, players who rejoin, a history of the calls, matches that outlast the run, and probes that
// time each outage.
package load

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mustermm/muster/internal/ctxtime"
	"github.com/mustermm/muster/internal/faults/history"
	"github.com/mustermm/muster/internal/faults/rig"
	"github.com/mustermm/muster/internal/loadtest/audit"
	"github.com/mustermm/muster/internal/loadtest/game"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	"github.com/mustermm/muster/proto/muster/v1/musterv1connect"
)

//go:embed muster.yaml
var modes []byte

const (
	// Build is that of every server.
	Build = "game"
	// Slots is the room of each arena.
	Slots = 400
	// Lobbies is how many a party needs, so as never to come back to one.
	Lobbies = history.MaxTurns

	batchSize = 100
)

// Options describes the load.
type Options struct {
	Rig             *rig.Rig
	Lobbies, Arenas []*rig.Process
	ProbeLobby      *rig.Process
	Shards          []*musterv1.ShardStatus
	// Login must be the one whose Config the cluster has.
	Login Login
	// Rate is in tickets a second, without the probes'.
	Rate float64
	Seed uint64
}

// Load is the running games.
type Load struct {
	opts    Options
	audit   *audit.Audit
	history *history.History
	cast    cast

	world      *game.World
	lobbies    []*lobby
	probeLobby *lobby
	arenas     []*arena

	returners returners
	probes    probes
	seats     seatLog
	errands   atomic.Int64
	stopOffer context.CancelFunc
	offering  sync.WaitGroup
}

// Start makes tickets until Drain or Finish. It calls fail if a game gets an answer that it has no use for.
func Start(ctx context.Context, opts Options, fail context.CancelCauseFunc) *Load {
	l := &Load{
		opts: opts, audit: audit.New(run, audit.Hooks{}), history: history.New(),
		returners: returners{to: map[*lobby][]part{}},
		probes:    probes{waiting: map[uint64]chan<- bool{}, matched: map[string][]span{}},
	}
	l.audit.Expect(casualRules)
	l.world = game.NewWorld(ctx, game.Settings{
		Run: run, Audit: l.audit, Batch: batchSize, Seed: opts.Seed, Faults: misbehaviour,
		Backfill: true, BackfillModes: casualRules.SeatsModes, Left: l.left,
	})
	context.AfterFunc(l.world.Context(), func() {
		if err := context.Cause(l.world.Context()); !errors.Is(err, context.Canceled) {
			fail(err)
		}
	})
	for _, p := range opts.Arenas {
		l.arenas = append(l.arenas, l.newArena(p))
	}
	for _, p := range opts.Lobbies {
		l.lobbies = append(l.lobbies, l.newLobby(p))
	}
	l.probeLobby = l.newLobby(opts.ProbeLobby)

	ctx, l.stopOffer = context.WithCancel(ctx)
	for _, shard := range opts.Shards {
		l.probes.matched[shard.Name] = nil
	}
	for _, shard := range opts.Shards {
		l.offering.Go(func() { l.probe(ctx, shard) })
	}
	for _, a := range l.arenas {
		l.offering.Go(func() { a.keepRejoining(ctx) })
	}
	l.offering.Go(func() { l.deal(ctx) })
	return l
}

func (l *Load) newLobby(p *rig.Process) *lobby {
	lobby := &lobby{
		LobbyServiceClient: musterv1connect.NewLobbyServiceClient(l.opts.Rig.HTTP, p.URL(), outlivingTheSidecar),
		load:               l, held: map[uint64]*heldTicket{}, guests: map[uint64]uint64{}, asked: map[uint64]bool{},
		waysBack: map[string]chan *musterv1.Teleport{},
	}
	lobby.game = l.world.AddLobby(p.Name, lobby)
	return lobby
}

func (l *Load) newArena(p *rig.Process) *arena {
	a := &arena{
		TransitServiceClient: musterv1connect.NewTransitServiceClient(l.opts.Rig.HTTP, p.URL(), outlivingTheSidecar),
		load:                 l, name: p.Name, heard: map[string]bool{}, open: map[string]bool{},
		casual: map[string]*casualMatch{}, seated: map[string][]*sitter{}, random: rand.New(rand.NewPCG(l.opts.Seed, uint64(len(l.arenas)))),
	}
	a.game = l.world.AddArena(p.Name, Slots, a)
	return a
}

// errand runs calls that the run must not end without.
func (l *Load) errand(task func(context.Context)) {
	l.errands.Add(1)
	l.world.Go(func() {
		defer l.errands.Add(-1)
		task(l.world.Context())
	})
}

// Tally gives the counts so far.
func (l *Load) Tally() audit.Tally { return l.audit.Tally() }

// Marathons counts the arenas that have a match running until the end.
func (l *Load) Marathons() (n int) {
	for _, a := range l.arenas {
		if a.runningMarathon() != "" {
			n++
		}
	}
	return n
}

// BusyArenas are those with a match besides their marathon. Muster packs matches, so some have none.
func (l *Load) BusyArenas() (busy []*rig.Process) {
	for i, a := range l.arenas {
		if !a.idle() {
			busy = append(busy, l.opts.Arenas[i])
		}
	}
	return busy
}

// Drain stops making tickets, cancels those that find no match, and waits until all have ended. Then it ends the
// marathons. Whatever is still open when ctx ends is for the audit to report.
func (l *Load) Drain(ctx context.Context) (err error) {
	l.stopOffer()
	l.offering.Wait()
	for !l.idle() && ctxtime.Sleep(ctx, time.Second/2) {
		for _, lobby := range append(slices.Clip(l.lobbies), l.probeLobby) {
			lobby.game.CancelWaiting()
		}
	}
	if !l.idle() {
		return fmt.Errorf("the run did not drain: %d tickets are live", l.Tally().Live())
	}
	for _, a := range l.arenas {
		if id := a.runningMarathon(); id != "" {
			err = errors.Join(err, a.endMarathon(ctx, id))
		}
	}
	return err
}

func (l *Load) idle() bool {
	return l.Tally().Live() == 0 && l.world.Idle() && l.errands.Load() == 0 &&
		!slices.ContainsFunc(l.arenas, func(a *arena) bool { return !a.idle() })
}

// Stop ends the games.
func (l *Load) Stop() {
	l.stopOffer()
	l.offering.Wait()
	l.world.Stop()
}

// Inspect asks each arena's sidecar whether it still has a match. Call it after Stop.
func (l *Load) Inspect(ctx context.Context) (err error) {
	for _, a := range l.arenas {
		err = errors.Join(err, a.game.Inspect(ctx))
	}
	return err
}

// Judge gives the verdicts of the audit and on the history. Call it last.
func (l *Load) Judge() (audit.Findings, history.Verdict) { return l.audit.Finish(), l.history.Check() }
