package lifecycle_test

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mustermm/muster/coordinator/lifecycle"
	"github.com/mustermm/muster/coordinator/record"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

type env struct {
	secrets    *int
	readyCheck time.Duration
}

const seatsInMatch = 4

func (e env) Policy(string) lifecycle.Policy {
	return lifecycle.Policy{
		TicketTTL: 120 * time.Second, ReserveTimeout: 60 * time.Second, ArrivalTimeout: 45 * time.Second,
		LoadTimeout: 120 * time.Second, StartTimeout: 120 * time.Second, MaxRequeues: 2,
		ReadyCheck: e.readyCheck, Cooldown: 10 * time.Second, Backfill: true, AutoBackfill: true, Seats: map[string]int{"": seatsInMatch},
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
	t      *testing.T
	rand   *rand.Rand
	now    int64
	env    env
	ids    int
	store  records
	past   []records
	flight []event
	log    []string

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
	servers = []string{"l1", "l2", "a1", "a2", "hall"}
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
		err := e.apply(&lifecycle.Step{Tx: t, Env: s.env, Now: s.now})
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
	slices.SortFunc(keys, func(a, b record.Key) int { return strings.Compare(a.String(), b.String()) })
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
	role, capacity := wirev1.Role_ROLE_LOBBY, int32(100)
	if slices.Contains(arenas, id) {
		role, capacity = wirev1.Role_ROLE_ARENA, 2
	} else if id == "hall" {
		role = wirev1.Role_ROLE_HALL
	}
	s.send("register "+id, func(step *lifecycle.Step) error {
		return step.Register(id, 1, &wirev1.Register{Role: role, Address: id, Capacity: capacity})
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
			p.Entries = append(p.Entries, lifecycle.Entry{Ticket: key, Attempt: view.Attempt, Party: lifecycle.Fingerprint(s.store[key].(*storev1.Ticket).Request)})
		}
	}
	if s.env.readyCheck > 0 {
		p.Server = ""
	}
	for _, hold := range record.Get[*storev1.Server](s.store, record.ServerKey(pick(s, arenas))).GetHolds() {
		if hold.Opening != nil && len(p.Entries) > 0 {
			p.ID, p.Fill, p.Revision, p.Entries = hold.Match, true, hold.Opening.Revision, p.Entries[:1+s.rand.IntN(len(p.Entries))]
		}
	}
	if p.Fill || len(p.Entries) == 2 {
		p.ID = cmp.Or(p.ID, s.id("m"))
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
	case roll == 3 && s.rand.IntN(2) == 0 || view.Returned && key.Lobby == "hall" && roll > 8:
		move := &wirev1.Move{Id: s.id("move"), Migration: true, TicketIds: []string{key.ID}, Parties: []*musterv1.Party{{PlayerIds: view.Ticket.PlayerIds}}}
		if to := pick(s, []string{"l1", "l2", "hall"}); to != key.Lobby {
			s.send("move "+key.ID, func(step *lifecycle.Step) error {
				return step.Move(key.Lobby, move, slices.Values([]lifecycle.Destination{{ID: to}}))
			}, nil)
		}
	case view.Moving:
		s.travel(key, lifecycle.MoveRoute(s.store, s.store[key].(*storev1.Ticket).Match, s.now), roll < 7, false)
	case view.Ticket.ReadyCheck != nil:
		answer := &wirev1.Answer{MatchId: view.Ticket.MatchId, Accept: roll > 4, PlayerIds: view.Ticket.PlayerIds[s.rand.IntN(2):]}
		s.do("answer "+key.ID, func(step *lifecycle.Step) { step.Answer(key, answer) })
	case view.Returned:
		s.do("resume "+key.ID, func(step *lifecycle.Step) { step.Resume(key, view.Attempt, roll > 4) })
	case view.Route != nil:
		s.travel(key, view.Route, roll < 8, true)
	}
}

// travel reports on one of a route's players, or has that player arrive.
func (s *simulation) travel(key record.Key, route *wirev1.Route, report, toMatch bool) {
	who := pick(s, route.Players)
	if report {
		travel := &wirev1.Travel{RouteId: route.Id, PlayerIds: []string{who.Id}}
		travel.Failure = pick(s, []musterv1.Reason{0, musterv1.Reason_REASON_TELEPORT_FAILED, musterv1.Reason_REASON_TELEPORT_FAILED})
		s.do("travel "+key.ID, func(step *lifecycle.Step) { step.Travel(key.Lobby, travel) })
		return
	}
	s.send("admit "+who.Id, func(step *lifecycle.Step) error {
		_, err := step.Admit(route.Server, who.Id, who.AccessCode)
		return err
	}, func() {
		if !toMatch {
			return
		}
		if earlier := s.admitted[key]; earlier != "" && earlier != route.Id {
			s.fail("ticket %s was seated in %s and in %s", key.ID, earlier, route.Id)
		}
		s.admitted[key] = route.Id
	})
}

func (s *simulation) actOnMatch(id string) {
	arena, release := pick(s, arenas), s.rand.IntN(2) == 0
	pick(s, []func(){
		func() { s.send("assign "+id, func(step *lifecycle.Step) error { return step.Assign(id, arena) }, nil) },
		func() { s.send("assign "+id, func(step *lifecycle.Step) error { return step.Assign(id, arena) }, nil) },
		func() { s.send("start "+id, func(step *lifecycle.Step) error { return step.Start(arena, id) }, nil) },
		func() {
			m := s.store[record.MatchKey(id)].(*storev1.Match)
			vacate := &wirev1.Vacate{MatchId: id, PlayerIds: []string{pick(s, m.Parties).Seats[0].Player.Id}, Revision: m.Revision}
			s.send("vacate "+id, func(step *lifecycle.Step) error { return step.Vacate(arena, vacate) }, nil)
		},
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
	matches := slices.DeleteFunc(s.keys(record.Match), func(key record.Key) bool {
		return s.store[key].(*storev1.Match).Phase == storev1.MatchPhase_MATCH_PHASE_ABORTED && s.rand.IntN(4) > 0
	})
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
		id, lost := pick(s, servers), s.rand.IntN(2) == 0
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

// runOut lets only the timers act. They alone must end every ticket and free every slot that nobody reached.
func (s *simulation) runOut() {
	for range 12 {
		s.now += 60_000
		for _, arena := range servers {
			for _, hold := range record.Get[*storev1.Server](s.store, record.ServerKey(arena)).GetHolds() {
				if hold.Due != 0 && hold.Due <= s.now {
					s.deliver(event{name: "tend", apply: func(step *lifecycle.Step) error { step.Tend(arena, hold.Match); return nil }})
				}
			}
		}
		for _, key := range s.keys(record.Ticket) {
			if s.final[key] == nil && s.view(key).Route == nil && !s.view(key).Moving {
				s.deliver(event{name: "look", apply: func(step *lifecycle.Step) error { step.Look(key, false); return nil }})
			}
		}
	}
	for _, key := range s.keys(record.Ticket) {
		if s.final[key] == nil {
			s.fail("ticket %v never ended", s.view(key))
		}
	}
	for _, arena := range servers {
		server := record.Get[*storev1.Server](s.store, record.ServerKey(arena))
		for _, hold := range server.GetHolds() {
			if hold.State == storev1.HoldState_HOLD_STATE_RESERVED || server.GoneAt != 0 {
				s.fail("%s still has the hold %v", arena, hold)
			}
		}
	}
}

var seeds = flag.Int("seeds", 100, "how many runs the property test makes")

func TestThePromisesHoldWhateverIsRepeatedDelayedOrReordered(t *testing.T) {
	reached := map[string]bool{}
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			s := &simulation{
				env: env{new(int), time.Duration(seed%3/2) * 40 * time.Second},
				t:   t, rand: rand.New(rand.NewPCG(seed, 0)), now: 1, store: records{}, past: []records{{}},
				final: map[record.Key]*musterv1.Ticket{}, tooLate: map[record.Key]bool{}, last: map[record.Key]*wirev1.TicketView{},
				serverOf: map[string]string{}, admitted: map[record.Key]string{}, cancelled: map[record.Key]bool{}, reached: reached,
			}
			for _, id := range servers {
				s.register(id)
				s.deliver(s.flight[len(s.flight)-1])
			}
			for range 1200 {
				s.step()
			}
			s.runOut()
		})
	}
	for _, outcome := range []string{
		"TICKET_STATE_CLAIMED", "TICKET_STATE_ARRIVED", "TICKET_STATE_CANCELLED", "TICKET_STATE_EXPIRED", "REASON_LOBBY_LOST", "REASON_NO_SHOW",
		"REASON_PARTY_SPLIT", "REASON_DESTINATION_LOST", "REASON_MATCH_ABORTED", "REASON_MATCH_DISSOLVED", "REASON_TELEPORT_FAILED",
		"REASON_DECLINED", "REASON_NOT_ACCEPTED", "REASON_MOVED", "replaced",
	} {
		if !reached[outcome] {
			t.Errorf("no run reached %s", outcome)
		}
	}
}
