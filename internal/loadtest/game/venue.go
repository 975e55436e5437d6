package game

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/mustermm/muster/internal/ctxtime"
	"github.com/mustermm/muster/internal/loadtest/audit"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	"github.com/mustermm/muster/proto/muster/v1/musterv1connect"
)

// townPlay is how long a match of residents runs.
const townPlay = 2 * time.Second

// VenueSpec describes one of a town's servers. A lobby has Lobby; an arena or a hall has Transit.
type VenueSpec struct {
	// ID is also its address.
	ID, Build string
	// Capacity is in players, or for an arena in matches.
	Capacity int
	Hall     bool
	// Overtime makes an arena keep its first match running until a while after it begins to close.
	Overtime bool

	Lobby   musterv1connect.LobbyServiceClient
	Transit musterv1connect.TransitServiceClient
}

// closable is the calls that both agents have for a game with profiles to save.
type closable interface {
	Server
	Stopped(context.Context, *musterv1.StoppedRequest) (*musterv1.StoppedResponse, error)
	AcquireSession(context.Context, *musterv1.AcquireSessionRequest) (*musterv1.AcquireSessionResponse, error)
	ReleaseSession(context.Context, *musterv1.ReleaseSessionRequest) (*musterv1.ReleaseSessionResponse, error)
}

// Venue is the game on one of a town's servers. It obeys every event at once.
type Venue struct {
	VenueSpec
	town    *Town
	api     closable
	ctx     context.Context // ends when the game exits
	exit    context.CancelFunc
	closing chan struct{}

	population int
	sessions   map[string]int64
	rosters    map[string]*musterv1.Match
	// While a lobby that is closing has players: since when, and how many it had then.
	closingAt      time.Time
	closingPlayers int
}

// AddVenue starts a server's game.
func (t *Town) AddVenue(spec VenueSpec) *Venue {
	v := &Venue{
		VenueSpec: spec, town: t, api: spec.Transit, closing: make(chan struct{}),
		sessions: map[string]int64{}, rosters: map[string]*musterv1.Match{},
	}
	if spec.Lobby != nil {
		v.api = spec.Lobby
	}
	if v.ctx, v.exit = context.WithCancel(t.ctx); v.isArena() {
		t.Audit.Opened(v.ID, v.Capacity)
	}
	t.mu.Lock()
	t.venues[v.ID] = v
	t.mu.Unlock()
	t.Go(func() {
		v.check("Poll", Follow(v.ctx, v.api, func(reply *musterv1.PollResponse) {
			for _, event := range reply.Events {
				v.handle(event)
			}
		}))
	})
	return v
}

func (v *Venue) isArena() bool { return v.Transit != nil && !v.Hall }

func (v *Venue) isClosing() bool {
	select {
	case <-v.closing:
		return true
	default:
		return false
	}
}

// check ignores a call that the game's exit cut short.
func (v *Venue) check(call string, err error) {
	if v.ctx.Err() == nil {
		v.town.check(v.ID, call, err)
	}
}

func (v *Venue) handle(event *musterv1.Event) {
	t := v.town
	switch kind := event.Kind.(type) {
	case *musterv1.Event_Teleport:
		if kind.Teleport.MatchId != "" {
			t.Audit.Ordered(v.ID, kind.Teleport, time.Now())
		}
		for _, traveller := range kind.Teleport.Players {
			t.errand(func() { t.obey(v, kind.Teleport, traveller) })
		}
	case *musterv1.Event_Withdrawal:
		t.withdrawn(kind.Withdrawal)
	case *musterv1.Event_Ticket:
		t.Audit.Heard(v.ID, kind.Ticket)
	case *musterv1.Event_ReadyCheck:
		v.accept(kind.ReadyCheck)
	case *musterv1.Event_Match:
		t.Audit.Rostered(v.ID, kind.Match)
		t.mu.Lock()
		v.rosters[kind.Match.Id] = kind.Match
		t.mu.Unlock()
	case *musterv1.Event_Assembled:
		overtime := v.Overtime
		v.Overtime = false
		t.errand(func() { v.play(kind.Assembled.MatchId, overtime) })
	case *musterv1.Event_MatchOver:
		t.aborted(v.ctx, v.ID, v.Transit, kind.MatchOver)
	case *musterv1.Event_SessionWanted:
		t.errand(func() { v.unload(kind.SessionWanted.PlayerId, kind.SessionWanted.Fence) })
	case *musterv1.Event_MoveFailed:
		v.disconnect(kind.MoveFailed.PlayerIds, kind.MoveFailed.Reason)
	case *musterv1.Event_Kick:
		v.disconnect(kind.Kick.PlayerIds, kind.Kick.Reason)
	case *musterv1.Event_Closing:
		v.beginClose(kind.Closing)
	case *musterv1.Event_Closed:
		v.close()
	}
}

func (v *Venue) accept(prompt *musterv1.ReadyPrompt) {
	if len(prompt.Unanswered) == 0 {
		return
	}
	t := v.town
	t.mu.Lock()
	defer t.mu.Unlock()
	if h := t.residents[prompt.Unanswered[0]].household; h.prompted != prompt.MatchId {
		h.prompted = prompt.MatchId
		t.answer(v.ctx, v.ID, v.Lobby, prompt, true)
	}
}

func (v *Venue) play(id string, overtime bool) {
	t := v.town
	if _, err := Call(v.ctx, v.Transit.StartMatch, &musterv1.StartMatchRequest{MatchId: id}); err != nil {
		if !overtaken(err) {
			v.check("StartMatch", err)
		}
		return
	}
	if overtime {
		select {
		case <-v.closing:
		case <-t.windingUp:
		case <-v.ctx.Done():
		}
	}
	ctxtime.Sleep(v.ctx, townPlay)

	t.mu.Lock()
	for _, seat := range v.rosters[id].GetSeats() {
		if r := t.residents[seat.Player.GetId()]; r.at == v {
			r.evicted = v.isClosing()
		}
	}
	delete(v.rosters, id)
	t.mu.Unlock()
	t.Audit.Releasing(id)
	_, err := Call(v.ctx, v.Transit.EndMatch, &musterv1.EndMatchRequest{MatchId: id, SendHome: true, Release: true})
	t.released(v.ctx, v.ID, id, "EndMatch", err)
}

// admit lets in a player who has left their last server, and so has nowhere else to be.
func (v *Venue) admit(r *resident, code string, toMatch, migration bool) {
	t := v.town
	resp, err := Call(v.ctx, v.api.Admit, &musterv1.AdmitRequest{PlayerId: r.id, AccessCode: code})
	if toMatch {
		t.Audit.Presented(r.id, resp.GetMatchId())
	}
	t.mu.Lock()
	if err = cmp.Or(err, v.ctx.Err()); err != nil {
		t.drop(r, fmt.Sprintf("was not admitted to %s: %v", v.ID, err))
		t.mu.Unlock()
		return
	}
	r.at = v
	if v.population++; !v.isArena() {
		t.Audit.Landed(audit.Landing{
			Player: r.id, PartySize: len(r.household.members), Migration: migration,
			Server: v.ID, Build: v.Build, Hall: v.Hall, Population: v.population, Capacity: v.Capacity,
		})
	}
	t.mu.Unlock()
	if v.Hall {
		return
	}
	if err := v.load(r.id); err != nil {
		v.eject(r, fmt.Sprintf("got no session on %s: %v", v.ID, err))
	}
}

// remove needs the town's mutex.
func (v *Venue) remove(r *resident) {
	if r.at != v {
		return
	}
	r.at = nil
	if v.population--; v.population == 0 && !v.closingAt.IsZero() {
		v.town.Audit.Emptied(v.closingPlayers, time.Since(v.closingAt))
		v.closingAt = time.Time{}
	}
}

func (v *Venue) reportLeft(player string) {
	_, err := Call(v.ctx, v.api.ReportPresence, &musterv1.ReportPresenceRequest{Left: []string{player}})
	v.check("ReportPresence", err)
}

func (v *Venue) disconnect(players []string, reason musterv1.Reason) {
	for _, player := range players {
		r := v.town.residents[player]
		v.town.errand(func() {
			defer r.hold()()
			v.eject(r, fmt.Sprintf("could not be sent on from %s: %s", v.ID, reason))
		})
	}
}

func (v *Venue) eject(r *resident, why string) {
	t := v.town
	t.mu.Lock()
	here := r.at == v
	if here {
		v.remove(r)
		t.drop(r, why)
	}
	t.mu.Unlock()
	if here {
		v.reportLeft(r.id)
		v.unload(r.id, 0)
	}
}

// drop needs the town's mutex.
func (t *Town) drop(r *resident, why string) {
	if !r.dropped && t.ctx.Err() == nil {
		r.dropped = true
		t.Audit.Disconnected(r.id, why)
	}
}

func (v *Venue) beginClose(event *musterv1.Closing) {
	t := v.town
	t.mu.Lock()
	if !v.isClosing() {
		if close(v.closing); v.Lobby != nil && v.population > 0 {
			v.closingAt, v.closingPlayers = time.Now(), v.population
		}
	}
	t.mu.Unlock()
	// An arena is given a deadline once its matches are over.
	if event.DeadlineSeconds != nil {
		t.errand(func() {
			_, err := Call(v.ctx, v.api.Stopped, &musterv1.StoppedRequest{})
			v.check("Stopped", err)
		})
	}
}

func (v *Venue) close() {
	t := v.town
	t.mu.Lock()
	defer t.mu.Unlock()
	v.exit()
	if v.population > 0 {
		for _, r := range t.residents {
			if r.at == v {
				v.remove(r)
				t.drop(r, "was still on "+v.ID+" when it closed")
			}
		}
	}
	t.Audit.Closed(v.ID)
}
