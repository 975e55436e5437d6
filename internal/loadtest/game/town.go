package game

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/sync/errgroup"

	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

const (
	// One party in patientOneIn waits in the queue through the whole rollout, so that tickets are moved too.
	patientOneIn = 20
	// dealTries is how many parties are asked before a turn to queue is passed up.
	dealTries = 20
)

// Town is a world whose players stay. They queue, play and go home, and are moved when their server closes.
// A Lobby's players, by contrast, exist for one ticket, which is what makes those cheap.
type Town struct {
	*World
	// patientBuild is what the patient parties ask for. Only an arena that is started at the end has it.
	patientBuild string
	windingUp    chan struct{}
	profiles     profiles

	// These two are filled by Settle, before any order.
	households []*household
	residents  map[string]*resident

	mu      sync.Mutex // guards the changing fields of the town, its venues, households and residents
	venues  map[string]*Venue
	random  *rand.Rand
	tickets uint64 // the last number used
}

// household is a party that stays together.
type household struct {
	number  uint64 // in its players' ids
	req     *musterv1.EnqueueRequest
	members []*resident

	ticket                  uint64 // its latest
	acknowledged, cancelled bool
	prompted                string // the last match that it accepted
}

type resident struct {
	id        string
	household *household
	// travel is held from leaving one server to being loaded on the next, whose order may come before that.
	travel chan struct{}

	at      *Venue // nil on the way, and once dropped
	order   string // the last one obeyed
	dropped bool
	// evicted is set when the player's match ends on an arena that is closing.
	evicted bool
}

func (r *resident) hold() (release func()) {
	r.travel <- struct{}{}
	return func() { <-r.travel }
}

// NewTown makes a town with no servers and no players.
func NewTown(w *World, patientBuild string) *Town {
	return &Town{
		World: w, patientBuild: patientBuild, windingUp: make(chan struct{}), profiles: profiles{highest: map[string]int64{}},
		residents: map[string]*resident{}, venues: map[string]*Venue{}, random: rand.New(rand.NewPCG(w.Seed, 3)),
	}
}

// Settle spreads parties evenly over lobbies, and returns once each player's profile is loaded. Call it once.
func (t *Town) Settle(parties []Ticket, lobbies []*Venue) error {
	joins := map[*Venue]*musterv1.ReportPresenceRequest{}
	t.mu.Lock()
	for _, party := range parties {
		v := slices.MinFunc(lobbies, func(a, b *Venue) int { return a.population - b.population })
		h, declared := &household{number: party.Number, req: party.Request}, &musterv1.Party{}
		for _, player := range party.Request.Players {
			r := &resident{id: player.Id, household: h, travel: make(chan struct{}, 1), at: v}
			h.members, t.residents[r.id], declared.PlayerIds = append(h.members, r), r, append(declared.PlayerIds, r.id)
			v.population++
		}
		join := cmp.Or(joins[v], &musterv1.ReportPresenceRequest{})
		join.Joined, join.Parties, joins[v] = append(join.Joined, declared.PlayerIds...), append(join.Parties, declared), join
		t.households, t.tickets = append(t.households, h), max(t.tickets, h.number)
	}
	t.mu.Unlock()

	var loading errgroup.Group
	loading.SetLimit(pumpItems)
	for v, join := range joins {
		if _, err := Call(v.ctx, v.api.ReportPresence, join); err != nil {
			return errors.Join(err, loading.Wait())
		}
		for _, player := range join.Joined {
			loading.Go(func() error { return v.load(player) })
		}
	}
	return loading.Wait()
}

// QueuePatient queues the parties that wait through the whole rollout.
func (t *Town) QueuePatient() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := 0; i < len(t.households); i += patientOneIn {
		t.enqueue(t.households[i], t.patientBuild, time.Time{})
	}
}

// Deal has up to n idle parties queue.
func (t *Town) Deal(n int, due time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for tries := n * dealTries; n > 0 && tries > 0; tries-- {
		if t.enqueue(t.households[t.random.IntN(len(t.households))], "", due) {
			n--
		}
	}
}

// lobby is where a whole party stands, or nil.
func (h *household) lobby() *Venue {
	v := h.members[0].at
	if v == nil || v.Lobby == nil || slices.ContainsFunc(h.members, func(r *resident) bool { return r.at != v }) {
		return nil
	}
	return v
}

// enqueue is false if the party is not idle in an open lobby.
func (t *Town) enqueue(h *household, build string, due time.Time) bool {
	v := h.lobby()
	if v == nil || v.isClosing() || t.Audit.Open(h.ticket) {
		return false
	}
	t.tickets++
	number := t.tickets
	h.ticket, h.acknowledged, h.cancelled = number, false, false
	req := h.req.CloneVT()
	req.TicketId, req.Build = t.Run.Ticket(number), build
	t.Audit.Sent(v.ID, number, len(h.members), due)
	t.Audit.Returns(number, h.number)
	t.errand(func() {
		_, err := Call(v.ctx, v.Lobby.Enqueue, req)
		t.mu.Lock()
		h.acknowledged = err == nil
		t.mu.Unlock()
		t.Audit.Enqueued(number, err == nil)
		if connect.CodeOf(err) != connect.CodeFailedPrecondition { // The lobby has just begun to close.
			v.check("Enqueue", err)
		}
	})
	return true
}

// WindUp ends the matches that were being held open for a close.
func (t *Town) WindUp() { close(t.windingUp) }

// CancelWaiting cancels the tickets of the parties that stand in a lobby.
func (t *Town) CancelWaiting() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, h := range t.households {
		v, number := h.lobby(), h.ticket
		if v == nil || !h.acknowledged || h.cancelled || !t.Audit.Open(number) {
			continue
		}
		h.cancelled = true
		t.Audit.Cancelling(number)
		t.errand(func() {
			// An error leaves the ticket open, for the audit to report as lost.
			resp, _ := Call(v.ctx, v.Lobby.Cancel, &musterv1.CancelRequest{TicketId: t.Run.Ticket(number)})
			t.Audit.CancelAnswered(number, resp.GetTicket())
		})
	}
}

// Settled says that everyone who is still in the game is in a lobby.
func (t *Town) Settled() bool { return len(t.away()) == 0 }

// Inspect reports the players who never got back to a lobby. Call it once the games have stopped.
func (t *Town) Inspect(context.Context) error {
	for _, r := range t.away() {
		t.Audit.Disconnected(r.id, "never got back to a lobby")
	}
	return nil
}

func (t *Town) away() (away []*resident) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range t.residents {
		if !r.dropped && (r.at == nil || r.at.Lobby == nil) {
			away = append(away, r)
		}
	}
	return away
}

// obey carries out one player's part of an order. The save and the trip race, as they would in a game.
func (t *Town) obey(from *Venue, order *musterv1.Teleport, traveller *musterv1.Traveller) {
	r := t.residents[traveller.Id]
	defer r.hold()()
	t.mu.Lock()
	to, ticket, due := t.venues[order.Address], r.household.ticket, r.at == from && r.order != order.OrderId
	migration := order.MatchId == "" && (!from.isArena() || r.evicted)
	t.mu.Unlock()
	if !due {
		return
	}
	if to == nil {
		from.check("Teleport", fmt.Errorf("no server of this run is at %q", order.Address))
		return
	}
	if order.MatchId != "" {
		t.Audit.SetOff(r.id)
	} else if !from.isArena() {
		if from.Lobby != nil && r == r.household.members[0] && t.Audit.Open(ticket) {
			t.noteWait(from.ctx, from.Lobby, ticket, "")
		}
		t.Audit.Carrying(r.id, to.ID)
	}

	t.mu.Lock()
	r.order, r.evicted = order.OrderId, false
	from.remove(r)
	t.mu.Unlock()
	var saving sync.WaitGroup
	defer saving.Wait()
	saving.Go(func() { from.unload(r.id, 0) })
	from.reportLeft(r.id)
	to.admit(r, traveller.AccessCode, order.MatchId != "", migration)
}
