package lifecycle_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mustermm/muster/coordinator/lifecycle"
	"github.com/mustermm/muster/coordinator/record"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

type env struct{ secrets *int }

func (env) Policy(string) lifecycle.Policy {
	return lifecycle.Policy{
		TicketTTL: 120 * time.Second, ReserveTimeout: 60 * time.Second, ArrivalTimeout: 45 * time.Second,
		LoadTimeout: 120 * time.Second, StartTimeout: 120 * time.Second, MaxRequeues: 2,
	}
}
func (env) Version() uint64               { return 1 }
func (env) Refuses(*storev1.Ticket) error { return nil }
func (e env) Secret() string              { *e.secrets++; return fmt.Sprint("secret", *e.secrets) }

type records map[record.Key]record.Value

func (r records) Get(key record.Key) record.Value { return r[key] }

// tx reads some records from an old snapshot, as a cache would, and notes what the store would check.
type tx struct {
	read    func(record.Key) record.Value
	seen    records
	drafts  records
	checked []record.Key
}

func (t *tx) Get(key record.Key) record.Value {
	if draft, ok := t.drafts[key]; ok {
		return draft
	}
	if _, ok := t.seen[key]; !ok {
		t.seen[key] = t.read(key)
	}
	return t.seen[key]
}

func (t *tx) Edit(key record.Key) record.Value {
	if _, ok := t.drafts[key]; !ok {
		t.Confirm(key)
		if old := t.seen[key]; old != nil {
			t.drafts[key] = old.CloneMessageVT().(record.Value)
		} else {
			t.drafts[key] = key.Kind.New()
		}
	}
	return t.drafts[key]
}

func (*tx) Log(*musterv1.HistoryEvent) {}

func (t *tx) Confirm(key record.Key) { t.Get(key); t.checked = append(t.checked, key) }

// event is something in flight. It may be delivered late, out of order and more than once.
type event struct {
	name  string
	apply func(*lifecycle.Step) error
	seen  func() // called after each delivery that succeeded
}

type simulation struct {
	t       *testing.T
	rand    *rand.Rand
	now     int64
	secrets int
	ids     int
	store   records
	past    []records
	flight  []event
	log     []string

	final     map[record.Key]*musterv1.Ticket
	tooLate   map[record.Key]bool
	last      map[record.Key]*wirev1.TicketView
	serverOf  map[string]string
	admitted  map[record.Key]string // the match, by ticket
	cancelled map[record.Key]bool
	reached   map[string]bool
}

var (
	lobbies = []string{"l1", "l2"}
	arenas  = []string{"a1", "a2"}
)

func pick[T any](s *simulation, from []T) T { return from[s.rand.IntN(len(from))] }

func (s *simulation) fail(format string, args ...any) {
	s.t.Helper()
	for _, line := range s.log[max(0, len(s.log)-40):] {
		s.t.Log(line)
	}
	s.t.Fatalf(format, args...)
}

// deliver applies an event as the store would: on old copies first, and again if one that matters was old.
func (s *simulation) deliver(e event) {
	old := pick(s, s.past)
	for _, read := range []func(record.Key) record.Value{
		func(key record.Key) record.Value { return pick(s, []records{old, s.store})[key] },
		s.store.Get,
	} {
		t := &tx{read: read, seen: records{}, drafts: records{}}
		err := e.apply(&lifecycle.Step{Tx: t, Env: env{&s.secrets}, Now: s.now})
		if len(t.drafts) == 0 {
			t.checked = slices.Collect(maps.Keys(t.seen))
		} else if err != nil {
			s.fail("%s wrote and then failed: %v", e.name, err)
		}
		if slices.ContainsFunc(t.checked, func(key record.Key) bool { return t.seen[key] != s.store[key] }) {
			continue
		}
		s.log = append(s.log, fmt.Sprint(s.now, " ", e.name, " wrote ", len(t.drafts), " ", err))
		s.past = append(s.past[max(0, len(s.past)-6):], s.store)
		s.store = maps.Clone(s.store)
		maps.Copy(s.store, t.drafts)
		if err == nil && e.seen != nil {
			e.seen()
		}
		s.check()
		return
	}
}

func (s *simulation) keys(kind record.Kind) (keys []record.Key) {
	for key := range s.store {
		if key.Kind == kind {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, func(a, b record.Key) int { return strings.Compare(a.ID, b.ID) })
	return keys
}

func (s *simulation) view(key record.Key) *wirev1.TicketView {
	return lifecycle.TicketView(s.store, key, s.now)
}

func (s *simulation) send(name string, apply func(*lifecycle.Step) error, seen func()) {
	s.flight = append(s.flight, event{name, apply, seen})
}

func (s *simulation) do(name string, apply func(*lifecycle.Step)) {
	s.send(name, func(step *lifecycle.Step) error { apply(step); return nil }, nil)
}

func (s *simulation) id(prefix string) string { s.ids++; return fmt.Sprint(prefix, s.ids) }

func (s *simulation) register(id string) {
	role := wirev1.Role_ROLE_LOBBY
	if slices.Contains(arenas, id) {
		role = wirev1.Role_ROLE_ARENA
	}
	s.send("register "+id, func(step *lifecycle.Step) error {
		return step.Register(id, 1, &wirev1.Register{Role: role, Address: id, Capacity: 2})
	}, nil)
}

func (s *simulation) enqueue() {
	lobby, req := pick(s, lobbies), &musterv1.EnqueueRequest{TicketId: s.id("t"), Mode: "duel"}
	for _, n := range s.rand.Perm(12)[:1+s.rand.IntN(2)] {
		req.Players = append(req.Players, &musterv1.Player{Id: fmt.Sprint("p", n)})
	}
	s.send("enqueue "+req.TicketId, func(step *lifecycle.Step) error { return step.Enqueue(lobby, req, "", nil) }, nil)
}

func (s *simulation) propose() {
	p := &lifecycle.Proposal{Mode: "duel", Server: pick(s, []string{"", "a1", "a2"})}
	for _, key := range s.keys(record.Ticket) {
		if view := s.view(key); view.Ticket.State == musterv1.TicketState_TICKET_STATE_QUEUED && len(p.Entries) < 2 && s.rand.IntN(4) > 0 {
			p.Entries = append(p.Entries, lifecycle.Entry{Ticket: key, Attempt: view.Attempt})
		}
	}
	if len(p.Entries) == 2 {
		p.ID = s.id("m")
		s.send("claim "+p.ID, func(step *lifecycle.Step) error { _, err := step.Claim(p); return err }, nil)
	}
}

// actOnTicket does what a lobby, a timer or a client might, from what the ticket looks like now.
func (s *simulation) actOnTicket(key record.Key) {
	view := s.view(key)
	switch roll := s.rand.IntN(20); {
	case roll == 0:
		s.send("cancel "+key.ID, func(step *lifecycle.Step) error { return step.Cancel(key, musterv1.Reason_REASON_CANCELLED) }, func() {
			after := s.view(key).Ticket
			s.cancelled[key] = after.State == musterv1.TicketState_TICKET_STATE_CANCELLED
			s.tooLate[key] = !s.cancelled[key]
			if s.tooLate[key] && after.MatchId == "" && !isFinal(after) {
				s.fail("a cancel of %v neither worked nor named a match", after)
			}
		})
	case roll == 1:
		s.do("expire "+key.ID, func(step *lifecycle.Step) { step.Expire(key, view.Attempt, nil) })
	case roll == 2:
		s.do("look "+key.ID, func(step *lifecycle.Step) { step.Look(key, true) })
	case view.Returned:
		s.do("resume "+key.ID, func(step *lifecycle.Step) { step.Resume(key, view.Attempt, roll > 4) })
	case view.Route != nil && roll < 8:
		report := &wirev1.Travel{RouteId: view.Route.Id, TicketId: key.ID, PlayerIds: []string{pick(s, view.Route.Players).Id}}
		report.Failure = pick(s, []musterv1.Reason{0, musterv1.Reason_REASON_TELEPORT_FAILED, musterv1.Reason_REASON_TELEPORT_FAILED})
		s.do("travel "+key.ID, func(step *lifecycle.Step) { step.Travel(key.Lobby, report) })
	case view.Route != nil:
		who := pick(s, view.Route.Players)
		s.send("admit "+who.Id, func(step *lifecycle.Step) error {
			_, err := step.Admit(view.Route.Server, who.Id, who.AccessCode)
			return err
		}, func() {
			if earlier := s.admitted[key]; earlier != "" && earlier != view.Route.Id {
				s.fail("ticket %s was seated in %s and in %s", key.ID, earlier, view.Route.Id)
			}
			s.admitted[key] = view.Route.Id
		})
	}
}

func (s *simulation) actOnMatch(id string) {
	arena, release := pick(s, arenas), s.rand.IntN(2) == 0
	pick(s, []func(){
		func() { s.send("assign "+id, func(step *lifecycle.Step) error { return step.Assign(id, arena) }, nil) },
		func() { s.send("assign "+id, func(step *lifecycle.Step) error { return step.Assign(id, arena) }, nil) },
		func() { s.do("dissolve "+id, func(step *lifecycle.Step) { step.Dissolve(id) }) },
		func() { s.send("start "+id, func(step *lifecycle.Step) error { return step.Start(arena, id) }, nil) },
		func() {
			s.send("release "+id, func(step *lifecycle.Step) error { return step.Release(arena, id) }, nil)
		},
		func() { s.do("tend "+id, func(step *lifecycle.Step) { step.Tend(arena, id) }) },
		func() { s.do("keep "+id, func(step *lifecycle.Step) { step.KeepMatch(arena, id, step.Now) }) },
		func() {
			s.send("end "+id, func(step *lifecycle.Step) error {
				return step.End(arena, &musterv1.EndMatchRequest{MatchId: id, Release: release})
			}, nil)
		},
		func() {
			s.send("abort "+id, func(step *lifecycle.Step) error {
				return step.Abort(arena, &musterv1.AbortMatchRequest{MatchId: id, Release: release})
			}, nil)
		},
	})()
}

func (s *simulation) step() {
	tickets := slices.DeleteFunc(s.keys(record.Ticket), func(key record.Key) bool { return s.final[key] != nil })
	matches := s.keys(record.Match)
	switch roll := s.rand.IntN(200); {
	case roll < 20:
		s.enqueue()
	case roll < 35:
		s.propose()
	case roll < 70 && len(tickets) > 0:
		s.actOnTicket(pick(s, tickets))
	case roll < 85 && len(matches) > 0:
		s.actOnMatch(pick(s, matches).ID)
	case roll == 85:
		id, lost := pick(s, slices.Concat(lobbies, arenas)), s.rand.IntN(2) == 0
		s.do("leave "+id, func(step *lifecycle.Step) { step.Leave(id, 1, lost) })
		s.register(id)
	case roll < 90:
		s.now += s.rand.Int64N(20_000)
	case len(s.flight) > 0:
		i := s.rand.IntN(len(s.flight))
		e := s.flight[i]
		if s.rand.IntN(6) > 0 {
			s.flight = slices.Delete(s.flight, i, i+1)
		}
		s.deliver(e)
	}
}

func isFinal(t *musterv1.Ticket) bool { return t.State >= musterv1.TicketState_TICKET_STATE_ARRIVED }

// check holds the store against the promises.
func (s *simulation) check() {
	liveTicket := map[string]string{}
	for _, key := range s.keys(record.Ticket) {
		view := s.view(key)
		if view == nil {
			s.fail("ticket %s lost its seats and still points at its match", key.ID)
		}
		ticket, last := view.Ticket, s.last[key]
		s.last[key] = view
		s.reached[ticket.State.String()], s.reached[ticket.Reason.String()] = true, true
		switch {
		case view.Version < last.GetVersion() || view.Version == last.GetVersion() && ticket.State != last.Ticket.State:
			s.fail("ticket %s went from %v to %v", key.ID, last, view)
		case s.final[key] != nil && !proto.Equal(s.final[key], ticket):
			s.fail("ticket %s changed after its end, from %v to %v", key.ID, s.final[key], ticket)
		case ticket.WaitSeconds < last.GetTicket().GetWaitSeconds() && !isFinal(ticket):
			s.fail("ticket %s lost waiting time", key.ID)
		case s.tooLate[key] && ticket.State == musterv1.TicketState_TICKET_STATE_QUEUED:
			s.fail("ticket %s was queued again after a late cancel", key.ID)
		case s.admitted[key] != "" && (s.cancelled[key] || ticket.MatchId != s.admitted[key]):
			s.fail("ticket %s has a player seated in %s, and is %v", key.ID, s.admitted[key], ticket)
		case ticket.State == musterv1.TicketState_TICKET_STATE_ARRIVED && s.admitted[key] == "":
			s.fail("ticket %s arrived without Admit", key.ID)
		case ticket.State > musterv1.TicketState_TICKET_STATE_ARRIVED && ticket.Reason == 0:
			s.fail("ticket %s ended without a reason", key.ID)
		case ticket.Requeues > 2:
			s.fail("ticket %s was queued again %d times", key.ID, ticket.Requeues)
		case isFinal(ticket):
			s.final[key] = ticket
			continue
		}
		for _, player := range ticket.PlayerIds {
			if other := liveTicket[player]; other != "" {
				s.fail("%s has the live tickets %s and %s", player, other, key.ID)
			}
			liveTicket[player] = key.ID
		}
	}

	held := map[string]string{}
	for _, arena := range arenas {
		holds := lifecycle.ServerView(s.store, arena, s.now).MatchIds
		if len(holds) > 2 {
			s.fail("%s holds %v", arena, holds)
		}
		for _, id := range holds {
			if held[id] != "" || record.Get[*storev1.Match](s.store, record.MatchKey(id)).GetServer() != arena {
				s.fail("%s holds %s, which is elsewhere", arena, id)
			}
			held[id] = arena
		}
	}
	for _, key := range s.keys(record.Match) {
		m := s.store[key].(*storev1.Match)
		if was := s.serverOf[key.ID]; was != "" && was != m.Server {
			s.fail("match %s moved from %s to %q", key.ID, was, m.Server)
		}
		s.serverOf[key.ID] = m.Server
		for _, party := range m.Parties {
			open := slices.ContainsFunc(party.Seats, func(seat *storev1.Seat) bool { return seat.State == musterv1.SeatState_SEAT_STATE_EXPECTED })
			if ticket := s.view(record.TicketKey(party.Source, party.Ticket)).Ticket; open && (ticket.MatchId != key.ID || isFinal(ticket)) {
				s.fail("match %s expects %v", key.ID, ticket)
			}
			if open && m.Server != "" && held[key.ID] == "" {
				s.fail("match %s expects players and holds no slot", key.ID)
			}
		}
	}
}

// runOut lets only the timers act. They alone must end every ticket and free every slot that nobody reached.
func (s *simulation) runOut() {
	for range 12 {
		s.now += 60_000
		for _, arena := range arenas {
			for _, hold := range record.Get[*storev1.Server](s.store, record.ServerKey(arena)).GetHolds() {
				if hold.Due != 0 && hold.Due <= s.now {
					s.deliver(event{name: "tend", apply: func(step *lifecycle.Step) error { step.Tend(arena, hold.Match); return nil }})
				}
			}
		}
		for _, key := range s.keys(record.Ticket) {
			if s.final[key] == nil && s.view(key).Route == nil {
				s.deliver(event{name: "look", apply: func(step *lifecycle.Step) error { step.Look(key, false); return nil }})
			}
		}
	}
	for _, key := range s.keys(record.Ticket) {
		if s.final[key] == nil {
			s.fail("ticket %v never ended", s.view(key))
		}
	}
	for _, arena := range arenas {
		server := record.Get[*storev1.Server](s.store, record.ServerKey(arena))
		for _, hold := range server.GetHolds() {
			if hold.State == storev1.HoldState_HOLD_STATE_RESERVED || server.GoneAt != 0 {
				s.fail("%s still has the hold %v", arena, hold)
			}
		}
	}
}

func TestThePromisesHoldWhateverIsRepeatedDelayedOrReordered(t *testing.T) {
	reached := map[string]bool{}
	for seed := range uint64(300) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			s := &simulation{
				t: t, rand: rand.New(rand.NewPCG(seed, 0)), now: 1, store: records{}, past: []records{{}},
				final: map[record.Key]*musterv1.Ticket{}, tooLate: map[record.Key]bool{}, last: map[record.Key]*wirev1.TicketView{},
				serverOf: map[string]string{}, admitted: map[record.Key]string{}, cancelled: map[record.Key]bool{}, reached: reached,
			}
			for _, id := range slices.Concat(lobbies, arenas) {
				s.register(id)
				s.deliver(s.flight[len(s.flight)-1])
			}
			for range 800 {
				s.step()
			}
			s.runOut()
		})
	}
	for _, outcome := range []string{
		"TICKET_STATE_CLAIMED", "TICKET_STATE_ARRIVED", "TICKET_STATE_CANCELLED", "TICKET_STATE_EXPIRED", "REASON_LOBBY_LOST", "REASON_NO_SHOW",
		"REASON_PARTY_SPLIT", "REASON_DESTINATION_LOST", "REASON_MATCH_ABORTED", "REASON_MATCH_DISSOLVED", "REASON_TELEPORT_FAILED",
	} {
		if !reached[outcome] {
			t.Errorf("no run reached %s", outcome)
		}
	}
}
