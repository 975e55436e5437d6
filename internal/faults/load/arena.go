package load

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/mustermm/muster/internal/loadtest/game"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	"github.com/mustermm/muster/proto/muster/v1/musterv1connect"
)

// arena stands between a simulated arena and its sidecar, as lobby does. The game ends each match within seconds,
// so this also keeps one from it, the marathon, which runs through every fault.
type arena struct {
	musterv1connect.TransitServiceClient
	load *Load
	name string
	game *game.Arena
	mail mailbox

	mu       sync.Mutex
	heard    map[string]bool         // every match
	open     map[string]bool         // those whose slot is not known to be free
	casual   map[string]*casualMatch // those of them that have backfill
	seated   map[string][]*sitter    // by match, until its slot is free
	random   *rand.Rand
	marathon string
	running  bool // the marathon has started
}

type casualMatch struct {
	names     map[string]string // the game's, by Muster's
	assembled bool
	mode      string
	seats     int // in the longest roster
	// played is set once the game has come to ask for backfill, and asked if the call was let through.
	played, asked bool
}

func (a *arena) AdmitBatch(ctx context.Context, batch *musterv1.AdmitBatchRequest) (*musterv1.AdmitBatchResponse, error) {
	renamed := &musterv1.AdmitBatchRequest{Requests: make([]*musterv1.AdmitRequest, len(batch.Requests))}
	for i, req := range batch.Requests {
		renamed.Requests[i] = &musterv1.AdmitRequest{PlayerId: a.load.cast.realName(req.PlayerId), AccessCode: req.AccessCode}
	}
	began := time.Now()
	resp, err := a.TransitServiceClient.AdmitBatch(ctx, renamed)
	for i, req := range batch.Requests {
		code := itemCode(resp.GetResults(), i, err)
		// The sidecar repeats a try whose answer was lost. That try may have seated the player, and the match
		// have been played or the seat left and filled, before the next is turned away.
		if err == nil && overtaken(resp.Results[i].Error.GetMessage()) {
			code = connect.CodeUnknown.String()
		}
		if a.load.recordAdmit(began, req, code); code == "" {
			a.sat(req, resp.Results[i].Admitted)
		}
	}
	return resp, err
}

func overtaken(denial string) bool {
	return strings.Contains(denial, "the match is over") || strings.Contains(denial, "another has the seat")
}

func (a *arena) ReportPresence(ctx context.Context, req *musterv1.ReportPresenceRequest) (*musterv1.ReportPresenceResponse, error) {
	return a.TransitServiceClient.ReportPresence(ctx, &musterv1.ReportPresenceRequest{Left: a.load.cast.realNames(req.Left)})
}

func (a *arena) EndMatchBatch(ctx context.Context, batch *musterv1.EndMatchBatchRequest) (*musterv1.EndMatchBatchResponse, error) {
	resp, err := a.TransitServiceClient.EndMatchBatch(ctx, batch)
	for i, req := range batch.Requests {
		a.released(req.MatchId, itemCode(resp.GetResults(), i, err))
	}
	return resp, err
}

func (a *arena) ReleaseMatch(ctx context.Context, req *musterv1.ReleaseMatchRequest) (*musterv1.ReleaseMatchResponse, error) {
	resp, err := a.TransitServiceClient.ReleaseMatch(ctx, req)
	a.released(req.MatchId, codeOf(err))
	return resp, err
}

func (a *arena) released(id, code string) {
	if code == "" || code == connect.CodeNotFound.String() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.forget(id)
	}
}

// forget takes a match whose slot is free. The caller holds mu.
func (a *arena) forget(id string) {
	delete(a.open, id)
	delete(a.casual, id)
	delete(a.seated, id)
}

func (a *arena) Poll(ctx context.Context, req *musterv1.PollRequest) (*musterv1.PollResponse, error) {
	// The inspection after the run, which alone does not wait, must see the sidecar's own answer.
	if req.WaitSeconds != nil {
		return a.TransitServiceClient.Poll(ctx, req)
	}
	reply, err := a.TransitServiceClient.Poll(ctx, briefly(req))
	if err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	// The game's matches last under two seconds, so there is no roster worth sending.
	if reply.Resumed {
		for id := range a.open {
			a.load.errand(func(ctx context.Context) { a.askAfter(ctx, id) })
		}
	}
	reply.Events = slices.DeleteFunc(append(reply.Events, a.mail.take()...), a.withhold)
	return reply, nil
}

// askAfter finds out whether a match was given up while no sidecar ran. If it still holds its slot, the sidecar says so.
func (a *arena) askAfter(ctx context.Context, id string) {
	resp, err := game.Call(ctx, a.GetMatch, &musterv1.GetMatchRequest{MatchId: id})
	if match := resp.GetMatch(); match.GetState() == musterv1.MatchState_MATCH_STATE_ABORTED || connect.CodeOf(err) == connect.CodeNotFound {
		a.mail.put(&musterv1.Event{Kind: &musterv1.Event_MatchOver{MatchOver: &musterv1.MatchOver{MatchId: id, Reason: match.GetReason()}}})
	}
}

// withhold follows an event, puts it in the game's names, and reports whether the game must not get it.
func (a *arena) withhold(event *musterv1.Event) bool {
	switch kind := event.Kind.(type) {
	case *musterv1.Event_Match:
		return !a.rostered(kind.Match)
	case *musterv1.Event_Assembled:
		id := kind.Assembled.MatchId
		if m := a.casual[id]; m != nil {
			for i, player := range kind.Assembled.Missing {
				kind.Assembled.Missing[i] = m.names[player]
			}
			again := m.assembled // The game would play it twice.
			m.assembled = true
			return again
		}
		if a.marathon == "" && len(kind.Assembled.Missing) == 0 {
			a.marathon = id
			a.load.errand(func(ctx context.Context) { a.startMarathon(ctx, id) })
		}
		return id == a.marathon
	case *musterv1.Event_MatchOver:
		if !kind.MatchOver.SlotHeld {
			a.forget(kind.MatchOver.MatchId)
		}
	}
	return false
}

// rostered follows a roster, and reports whether it is the match's first. The game gets no other, so it draws
// its leavers from players who have arrived.
func (a *arena) rostered(roster *musterv1.Match) (first bool) {
	id, names := roster.Id, map[string]string{}
	for _, seat := range roster.Seats {
		_, member := run.ParsePlayer(seat.Player.Id)
		name := run.Player(run.ParseTicket(seat.TicketId), member)
		names[seat.Player.Id], seat.Player.Id = name, name
	}
	if first = !a.heard[id]; first {
		a.heard[id], a.open[id] = true, true
		if isCasual(roster.Mode) {
			a.casual[id] = &casualMatch{names: names, mode: roster.Mode, seats: len(roster.Seats)}
		}
	}
	// Told under mu, the audit cannot hear of a fill after the match's end, and take it for a new match.
	if m := a.casual[id]; m != nil {
		a.load.audit.Rostered(a.name, roster)
		a.noteFills(m, roster)
	}
	return first
}

func (a *arena) startMarathon(ctx context.Context, id string) {
	_, err := game.Call(ctx, a.StartMatch, &musterv1.StartMatchRequest{MatchId: id})
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.running = err == nil; !a.running {
		a.marathon = "" // It was aborted first, which the game hears.
	}
}

// runningMarathon is empty until one has started.
func (a *arena) runningMarathon() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.running {
		return ""
	}
	return a.marathon
}

// endMarathon ends it, and returns an error if it had not lasted until now.
func (a *arena) endMarathon(ctx context.Context, id string) error {
	resp, err := game.Call(ctx, a.GetMatch, &musterv1.GetMatchRequest{MatchId: id})
	if match := resp.GetMatch(); err == nil && match.State != musterv1.MatchState_MATCH_STATE_RUNNING {
		err = fmt.Errorf("it is %s, with %s", match.State, match.Reason)
	}
	if err == nil {
		a.load.audit.Releasing(id)
		_, err = game.Call(ctx, a.EndMatch, &musterv1.EndMatchRequest{MatchId: id, Release: true})
	}
	if err != nil {
		return fmt.Errorf("running match %s on %s did not survive: %w", id, a.name, err)
	}
	a.load.audit.Released(id)
	a.released(id, "")
	return nil
}

// idle says that no match but a running marathon holds a slot, as far as the game knows.
func (a *arena) idle() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.open) == 0 || len(a.open) == 1 && a.running && a.open[a.marathon]
}
