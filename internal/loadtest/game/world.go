package game

import (
	"context"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mustermm/muster/internal/loadtest/audit"
)

// Faults says how often players misbehave. Each is a share from 0 to 1.
type Faults struct {
	// Cancels is the share of tickets that are cancelled as soon as they are acknowledged.
	Cancels float64
	// FailedTeleports is the share of players in an order whose teleport the lobby reports as failed.
	FailedTeleports float64
	// NoShows is the share of players in an order who do not reach the arena in time.
	NoShows float64
	// Declines and Silent are the shares of a party's ready checks that it declines, or does not answer.
	Declines, Silent float64
	// Leavers is the share of a match's parties that leave it as it starts, and queue again.
	Leavers float64
}

// Settings is what the games of one run share.
type Settings struct {
	Run   audit.Run
	Audit *audit.Audit
	// Batch is the most tickets or players in one call. At 1 each has a single call.
	Batch  int
	Seed   uint64
	Faults Faults
	// Returning is the share of tickets that are for players whose last ticket has ended.
	Returning float64
	// SecondEnqueues is the share of tickets with a player whom another lobby then tries to queue.
	SecondEnqueues float64
	// Backfill is whether the mode has it. Players then stay for their match, which lasts long enough to be filled.
	Backfill bool
	// BackfillModes names the modes that have it, in a run that has others too.
	BackfillModes []string
	// Left, if set, is given each party that has left a match, and the lobbies do not queue it again by themselves.
	Left func(matchID string, ticket uint64)
}

func (s *Settings) fills(mode string) bool {
	return s.Backfill && (s.BackfillModes == nil || slices.Contains(s.BackfillModes, mode))
}

// World is a set of games, and the network that carries players between them.
type World struct {
	Settings

	ctx     context.Context
	fail    context.CancelCauseFunc
	running sync.WaitGroup
	pending atomic.Int64 // requests that have not had their last answer

	mu      sync.RWMutex
	arenas  map[string]*Arena // by address
	lobbies []*Lobby

	leavers, finished veterans
}

// NewWorld makes an empty world, which runs until ctx ends, Stop is called or a game meets an error that it
// has no answer to.
func NewWorld(ctx context.Context, settings Settings) *World {
	w := &World{Settings: settings, arenas: map[string]*Arena{}}
	w.ctx, w.fail = context.WithCancelCause(ctx)
	return w
}

// Context ends when the world does. Its cause says why.
func (w *World) Context() context.Context { return w.ctx }

// Go runs a task that Stop waits for.
func (w *World) Go(task func()) { w.running.Go(task) }

// Idle says that no game is waiting for an answer, polls aside.
func (w *World) Idle() bool { return w.pending.Load() == 0 }

// Stop ends every game and waits for it.
func (w *World) Stop() {
	w.fail(nil)
	w.running.Wait()
}

// errand runs a call that is too rare to be worth a pump.
func (w *World) errand(task func()) {
	w.pending.Add(1)
	w.Go(func() {
		defer w.pending.Add(-1)
		task()
	})
}

// check stops the world on an error.
func (w *World) check(server, call string, err error) {
	if err != nil {
		w.fail(fmt.Errorf("%s: %s: %w", server, call, err))
	}
}

// otherLobby is the one that was added after l, or else the first.
func (w *World) otherLobby(l *Lobby) *Lobby {
	w.mu.RLock()
	defer w.mu.RUnlock()
	return w.lobbies[(slices.Index(w.lobbies, l)+1)%len(w.lobbies)]
}

// random gives each server a series of its own, the same in every run with this seed.
func (w *World) random(server string) *rand.Rand {
	stream := fnv.New64a()
	stream.Write([]byte(server[min(len(server), len(w.Run)):]))
	return rand.New(rand.NewPCG(w.Seed, stream.Sum64()))
}

func (w *World) arena(address string) *Arena {
	w.mu.RLock()
	defer w.mu.RUnlock()
	return w.arenas[address]
}
