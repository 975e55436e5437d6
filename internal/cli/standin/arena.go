// Package standin plays the games that `muster dev` has no real ones for: an arena, and bots.
package standin

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/mustermm/muster/internal/ctxtime"
	"github.com/mustermm/muster/internal/loadtest/game"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	"github.com/mustermm/muster/proto/muster/v1/musterv1connect"
)

const (
	// personPlay leaves a person time to try a reconnect, GetMatch or EndMatch.
	personPlay = 3 * time.Minute
	tendEvery  = 250 * time.Millisecond
)

// Arena is a match server that is always ready. It starts a match once it is assembled, and ends it later.
// It admits nobody: that is left to the user, or to the bots. All that it knows comes from Poll, so it
// carries on after a restart.
type Arena struct {
	API   musterv1connect.TransitServiceClient
	Slots int
	// Bots may be nil.
	Bots *Bots
	Log  *slog.Logger

	mu      sync.Mutex
	matches []*match // oldest first
}

type match struct {
	id   string
	bots bool
	// ends is zero until the match runs.
	ends time.Time
}

// Run plays until ctx ends.
func (a *Arena) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	var tending sync.WaitGroup
	defer tending.Wait()
	defer cancel()
	tending.Go(func() {
		for ctxtime.Sleep(ctx, tendEvery) {
			for _, m := range a.takeDue(time.Now()) {
				_, err := game.Call(ctx, a.API.EndMatch, &musterv1.EndMatchRequest{MatchId: m.id, SendHome: m.bots, Release: true})
				a.note("EndMatch", err)
			}
		}
	})
	return game.Follow(ctx, a.API, func(reply *musterv1.PollResponse) {
		for _, event := range reply.Events {
			a.handle(ctx, event)
		}
	})
}

func (a *Arena) handle(ctx context.Context, event *musterv1.Event) {
	switch kind := event.Kind.(type) {
	case *musterv1.Event_Match:
		a.placed(kind.Match)
	case *musterv1.Event_Assembled:
		_, err := game.Call(ctx, a.API.StartMatch, &musterv1.StartMatchRequest{MatchId: kind.Assembled.MatchId})
		a.note("StartMatch", err)
		a.started(kind.Assembled.MatchId)
	case *musterv1.Event_MatchOver:
		a.started(kind.MatchOver.MatchId) // so that it is forgotten in its turn
		if kind.MatchOver.SlotHeld {
			_, err := game.Call(ctx, a.API.ReleaseMatch, &musterv1.ReleaseMatchRequest{MatchId: kind.MatchOver.MatchId})
			a.note("ReleaseMatch", err)
		}
	default:
		a.Bots.hear(a.API, event)
	}
}

// note logs an error and no more: the user can call the same sidecar, and may have ended the match already.
func (a *Arena) note(call string, err error) {
	if err != nil {
		a.Log.Debug("the stand-in arena's call failed", "call", call, "error", err)
	}
}

func (a *Arena) placed(roster *musterv1.Match) {
	a.mu.Lock()
	if a.find(roster.Id) == nil {
		bots := len(roster.Seats) > 0 && a.Bots.party(roster.Seats[0].Player.GetId()) != nil
		a.matches = append(a.matches, &match{id: roster.Id, bots: bots})
	}
	a.mu.Unlock()
	if roster.State >= musterv1.MatchState_MATCH_STATE_RUNNING {
		a.started(roster.Id)
	}
}

func (a *Arena) started(id string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if m := a.find(id); m != nil && m.ends.IsZero() {
		m.ends = time.Now().Add(personPlay)
		if m.bots {
			m.ends = time.Now().Add(a.Bots.pace())
		}
	}
}

func (a *Arena) find(id string) *match {
	if i := slices.IndexFunc(a.matches, func(m *match) bool { return m.id == id }); i >= 0 {
		return a.matches[i]
	}
	return nil
}

// takeDue removes the running matches whose time is up, and the oldest others while over three quarters of
// the slots are held.
func (a *Arena) takeDue(now time.Time) (due []*match) {
	a.mu.Lock()
	defer a.mu.Unlock()
	surplus := len(a.matches) - a.Slots*3/4
	a.matches = slices.DeleteFunc(a.matches, func(m *match) bool {
		if m.ends.IsZero() || now.Before(m.ends) && len(due) >= surplus {
			return false
		}
		due = append(due, m)
		return true
	})
	return due
}
