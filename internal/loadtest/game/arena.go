package game

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/mustermm/muster/internal/ctxtime"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	"github.com/mustermm/muster/proto/muster/v1/musterv1connect"
)

// shortHandedPlay is how long a match with missing players runs, so that those who come late find it running.
const shortHandedPlay = time.Second

// Arena is a match server. It admits whoever comes, starts a match once it is assembled, and ends it at once.
type Arena struct {
	world   *World
	address string
	api     musterv1connect.TransitServiceClient
	admits  pump[*trip, *musterv1.AdmitResponse]
	starts  pump[*musterv1.Assembled, struct{}]
	ends    pump[string, struct{}]
	leavers *leavers

	// With backfill, the rest is guarded by mu.
	mu      sync.Mutex
	random  *rand.Rand
	rosters map[string][]*musterv1.Seat // of those who have not left
}

// trip is a player on the way to an arena.
type trip struct {
	arena *Arena
	req   musterv1.AdmitRequest
	late  bool
	stays bool // for the match, since it has backfill
}

// travel brings each arena its players together.
func travel(trips []*trip) {
	slices.SortFunc(trips, func(a, b *trip) int { return cmp.Compare(a.to(), b.to()) })
	for len(trips) > 0 {
		arena, n := trips[0].arena, 1
		for n < len(trips) && trips[n].arena == arena {
			n++
		}
		arena.admits.push(trips[:n]...)
		trips = trips[n:]
	}
}

func (t *trip) to() string { return t.arena.address }

// AddArena starts an arena's game. The address must be the one that its agent registers.
func (w *World) AddArena(address string, slots int, api musterv1connect.TransitServiceClient) *Arena {
	a := &Arena{world: w, address: address, api: api, leavers: w.reportLeavers(address, api)}
	a.random, a.rosters = w.random(address), map[string][]*musterv1.Seat{}
	a.admits = pump[*trip, *musterv1.AdmitResponse]{
		world: w,
		one:   func(ctx context.Context, t *trip) (*musterv1.AdmitResponse, error) { return api.Admit(ctx, &t.req) },
		many:  a.admitBatch,
		done:  a.admitted,
	}
	a.starts = pump[*musterv1.Assembled, struct{}]{
		world: w,
		many: func(ctx context.Context, matches []*musterv1.Assembled) ([]outcome[struct{}], error) {
			resp, err := api.StartMatchBatch(ctx, &musterv1.StartMatchBatchRequest{Requests: convert(matches, startRequest)})
			return convert(resp.GetResults(), matchOutcome), err
		},
		done: a.started,
	}
	a.ends = pump[string, struct{}]{
		world: w,
		many: func(ctx context.Context, ids []string) ([]outcome[struct{}], error) {
			resp, err := api.EndMatchBatch(ctx, &musterv1.EndMatchBatchRequest{Requests: convert(ids, endRequest)})
			return convert(resp.GetResults(), matchOutcome), err
		},
		done: func(id string, _ struct{}, err error) { w.released(w.ctx, address, id, "EndMatch", err) },
	}
	w.Audit.Opened(address, slots)
	w.mu.Lock()
	w.arenas[address] = a
	w.mu.Unlock()
	w.Go(func() { w.check(address, "Poll", Follow(w.ctx, api, a.handle)) })
	return a
}

func startRequest(match *musterv1.Assembled) *musterv1.StartMatchRequest {
	return &musterv1.StartMatchRequest{MatchId: match.MatchId}
}

func endRequest(id string) *musterv1.EndMatchRequest {
	return &musterv1.EndMatchRequest{MatchId: id, Release: true}
}

func matchOutcome(result *musterv1.MatchResult) outcome[struct{}] {
	return outcome[struct{}]{err: itemError(result.Error)}
}

func (a *Arena) admitBatch(ctx context.Context, trips []*trip) ([]outcome[*musterv1.AdmitResponse], error) {
	reqs := convert(trips, func(t *trip) *musterv1.AdmitRequest { return &t.req })
	resp, err := a.api.AdmitBatch(ctx, &musterv1.AdmitBatchRequest{Requests: reqs})
	return convert(resp.GetResults(), func(result *musterv1.AdmitResult) outcome[*musterv1.AdmitResponse] {
		return outcome[*musterv1.AdmitResponse]{result.Admitted, itemError(result.Error)}
	}), err
}

func (a *Arena) admitted(t *trip, resp *musterv1.AdmitResponse, err error) {
	if t.late {
		a.world.Audit.PresentedLate(t.req.PlayerId, err == nil)
	} else {
		a.world.Audit.Presented(t.req.PlayerId, resp.GetMatchId())
	}
	switch {
	case err == nil && t.stays:
		a.world.Audit.Joined(resp.MatchId, resp.Team, t.req.PlayerId)
	case err == nil:
		a.leavers.add(t.req.PlayerId)
	case connect.CodeOf(err) != connect.CodePermissionDenied:
		a.world.check(a.address, "Admit", err)
	}
}

func (a *Arena) handle(reply *musterv1.PollResponse) {
	var assembled []*musterv1.Assembled
	for _, event := range reply.Events {
		switch kind := event.Kind.(type) {
		case *musterv1.Event_Match:
			a.world.Audit.Rostered(a.address, kind.Match)
			if a.world.fills(kind.Match.Mode) {
				a.remember(kind.Match)
			}
		case *musterv1.Event_Assembled:
			assembled = append(assembled, kind.Assembled)
		case *musterv1.Event_MatchOver:
			a.world.aborted(a.world.ctx, a.address, a.api, kind.MatchOver)
			a.clearOut(kind.MatchOver.MatchId)
		}
	}
	a.starts.push(assembled...)
}

func (a *Arena) started(match *musterv1.Assembled, _ struct{}, err error) {
	switch {
	case err != nil:
		if !overtaken(err) {
			a.world.check(a.address, "StartMatch", err)
		}
	case a.remembers(match.MatchId):
		a.world.errand(func() { a.playOpen(match) })
	case len(match.Missing) == 0:
		a.end(match.MatchId)
	default:
		a.world.errand(func() {
			if ctxtime.Sleep(a.world.ctx, shortHandedPlay) {
				a.end(match.MatchId)
			}
		})
	}
}

func (a *Arena) end(id string) {
	a.world.Audit.Releasing(id)
	a.ends.push(id)
}

// Inspect asks the agent what is outstanding, as a restarted game would. After a run there should be nothing.
func (a *Arena) Inspect(ctx context.Context) error {
	reply, err := Call(ctx, a.api.Poll, &musterv1.PollRequest{WaitSeconds: new(0.0)})
	for _, event := range reply.GetEvents() {
		if match := event.GetMatch(); match != nil {
			a.world.Audit.LeftOver(a.address, match.Id)
		} else if over := event.GetMatchOver(); over.GetSlotHeld() {
			a.world.Audit.LeftOver(a.address, over.MatchId)
		}
	}
	return err
}
