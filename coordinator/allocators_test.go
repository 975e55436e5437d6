package coordinator_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/goccy/go-yaml"

	"github.com/mustermm/muster/coordinator"
	"github.com/mustermm/muster/coordinator/fleet/remote"
	"github.com/mustermm/muster/coordinator/fleet/remote/remotetest"
	"github.com/mustermm/muster/internal/clustertest"
	"github.com/mustermm/muster/internal/natsx/natstest"
	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// hosted is a coordinator whose mode "duel" gets its servers from stand-in hosts in the regions "default"
// and "far". Its mode "local" uses registered servers. Sockets stop a fake clock, so it runs in real time.
type hosted struct {
	t         *testing.T
	nats      *natstest.NATS
	opts      coordinator.Options
	near, far *remotetest.Host
	worker    *coordinator.Coordinator
	stop      func()
	lobby     *peer
}

func forEachHost(t *testing.T, test func(t *testing.T, h *hosted)) {
	for _, kind := range remotetest.Kinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			h := &hosted{t: t, nats: natstest.Server(t), near: remotetest.New(t, kind, dir), far: remotetest.New(t, kind, dir)}
			spec := h.near.Spec
			spec.Regions["far"], spec.RequestTimeout = h.far.Spec.Regions["default"], time.Second
			if kind == remotetest.Webhook {
				h.far.ShareSecret(h.near)
			}
			allocators, err := yaml.Marshal(map[string]any{"allocators": map[string]remote.Spec{"cloud": spec}})
			if err != nil {
				t.Fatal(err)
			}
			h.opts = coordinator.Options{ID: "one", SecretsDir: dir, Logger: slog.New(slog.DiscardHandler), Config: append(allocators, `
regions: [default, far]
modes:
  duel: {teams: {count: 2, size: 1}, ping: 100, allocator: cloud}
  local: {teams: {count: 2, size: 1}}
`...)}
			h.start()
			h.lobby = h.server("lobby", &wirev1.Register{Role: wirev1.Role_ROLE_LOBBY, Capacity: 100})
			test(t, h)
		})
	}
}

func (h *hosted) start() {
	worker, err := coordinator.New(h.nats.Connect(h.t), h.opts)
	if err != nil {
		h.t.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := worker.Run(ctx); err != nil {
			h.t.Error(err)
		}
	})
	h.worker, h.stop = worker, func() { stop(); running.Wait() }
	h.t.Cleanup(h.stop)
	until(h.t, "the coordinator is ready", func() bool { return worker.Check() == nil })
}

func (h *hosted) server(id string, reg *wirev1.Register) *peer {
	p := &peer{t: h.t, nc: h.nats.Connect(h.t), id: id, target: wire.AnyCoordinator}
	reg.First, reg.Address = true, id+":7777"
	if reg.Region == "" {
		reg.Region = "default"
	}
	p.must(&wirev1.Op{Kind: &wirev1.Op_Register{Register: reg}})
	beat, _ := (&wirev1.Beat{Instance: 1}).MarshalVT()
	go func() {
		for p.nc.Publish(wire.BeatSubject(id), beat) == nil {
			time.Sleep(wire.BeatInterval)
		}
	}()
	return p
}

func onDemand(region string) *wirev1.Register {
	return &wirev1.Register{Role: wirev1.Role_ROLE_ARENA, Capacity: 1, OnDemand: true, Region: region}
}

// queue enqueues one player for each ticket, with the given pings or else in region "default".
func (h *hosted) queue(mode string, pings map[string]float64, tickets ...string) {
	for _, id := range tickets {
		op := enqueue(id, mode, 1500, id)
		if op.GetEnqueue().Latency = pings; pings == nil {
			op.GetEnqueue().Region = "default"
		}
		h.lobby.must(op)
	}
}

func until(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(90 * time.Second); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// keep looks at tickets as a lobby does, taking back those that are returned, and gives the last one's view.
func (p *peer) keep(tickets ...string) (view *wirev1.TicketView) {
	p.t.Helper()
	for _, id := range tickets {
		if view = p.must(look(id)).Ticket; view.Returned {
			view = p.must(resume(view, true)).Ticket
		}
		if state := view.Ticket.State; state != queued && state != claimed && state != assigned {
			p.t.Fatalf("lost ticket %v", view)
		}
	}
	return view
}

// goesTo waits until the tickets have a route to the server, at no cost to their requeues.
func (p *peer) goesTo(server string, tickets ...string) {
	p.t.Helper()
	until(p.t, "the tickets have a route", func() bool { return p.keep(tickets...).Route != nil })
	for _, id := range tickets {
		if view := p.keep(id); view.Route.GetAddress() != server+":7777" || view.Ticket.Requeues != 0 {
			p.t.Fatalf("want a route to %s, got %v", server, view)
		}
	}
}

func (h *hosted) holds(servers ...string) {
	h.t.Helper()
	until(h.t, fmt.Sprint("the host holds ", servers), func() bool { return slices.Equal(h.near.Held(), servers) })
}

func TestALostReplyIsRetriedAndGivesTheSameServer(t *testing.T) {
	forEachHost(t, func(_ *testing.T, h *hosted) {
		for _, id := range []string{"first", "second"} {
			h.near.Add(id, nil)
			h.server(id, onDemand(""))
		}
		h.near.Break(remotetest.LoseReply, 2)
		h.queue("duel", nil, "ana", "ben")
		h.lobby.goesTo("first", "ana", "ben")
		h.holds("first")
	})
}

func TestAServerWhoseRepliesAreAllLostIsReleased(t *testing.T) {
	forEachHost(t, func(t *testing.T, h *hosted) {
		h.near.Add("first", nil)
		h.near.Add("second", nil)
		h.near.Break(remotetest.LoseReply, 1000)
		h.queue("duel", nil, "ana", "ben")
		until(t, "the tickets are given back", func() bool { return h.lobby.must(look("ana")).Ticket.Returned })
		h.holds()
	})
}

func TestNobodyIsSentBeforeTheServerIsReadyEvenAcrossARestart(t *testing.T) {
	forEachHost(t, func(t *testing.T, h *hosted) {
		h.near.Add("booting", nil)
		h.near.Add("spare", nil)
		h.queue("duel", nil, "ana", "ben")
		h.holds("booting")
		match := h.lobby.is("ana", claimed).Ticket.MatchId

		asked := h.near.Requests()
		h.stop()
		h.start()
		until(t, "the next coordinator asks again", func() bool { h.lobby.keep("ana", "ben"); return h.near.Requests() > asked })
		if view := h.lobby.is("ana", claimed); view.Route != nil || view.Ticket.MatchId != match {
			t.Fatalf("before its server registered the ticket is %v", view)
		}
		h.server("booting", onDemand(""))
		h.lobby.goesTo("booting", "ana", "ben")
		h.holds("booting")
	})
}

func TestAServerThatTheMatchNoLongerNeedsIsReleased(t *testing.T) {
	forEachHost(t, func(_ *testing.T, h *hosted) {
		h.near.Add("booting", nil)
		h.queue("duel", nil, "ana", "ben")
		h.holds("booting")
		h.lobby.must(cancel("ana"))
		h.server("booting", onDemand(""))
		h.holds()
	})
}

func TestAFullRegionFallsBackToTheNext(t *testing.T) {
	forEachHost(t, func(_ *testing.T, h *hosted) {
		h.far.Add("abroad", nil)
		h.server("abroad", onDemand("far"))
		h.queue("duel", map[string]float64{"default": 20, "far": 80}, "ana", "ben")
		h.lobby.goesTo("abroad", "ana", "ben")
	})
}

func TestABrokenAllocatorDelaysOnlyItsOwnModesAndLosesNoTicket(t *testing.T) {
	for name, fault := range map[string]remotetest.Fault{"hangs": remotetest.Hang, "fails": remotetest.Fail} {
		t.Run(name, func(t *testing.T) {
			forEachHost(t, func(t *testing.T, h *hosted) {
				h.near.Add("cloud", nil)
				h.server("cloud", onDemand(""))
				h.server("metal", &wirev1.Register{Role: wirev1.Role_ROLE_ARENA, Capacity: 1})
				h.near.Break(fault, 1000)
				h.queue("duel", nil, "ana", "ben")
				until(t, "the host is asked", func() bool { return h.near.Requests() > 0 })

				h.queue("local", nil, "cat", "dan")
				h.lobby.goesTo("metal", "cat", "dan")
				until(t, "the match is given up", func() bool { return h.lobby.must(look("ana")).Ticket.Returned })
				h.near.Break(remotetest.None, 0)
				h.lobby.goesTo("cloud", "ana", "ben")
			})
		})
	}
}

// studio is a Provider on the fake clock, which names its servers s1, s2 and so on.
type studio struct {
	mu        sync.Mutex
	allocated []remote.Request
	released  []string
}

func (s *studio) Allocate(_ context.Context, req remote.Request) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.allocated = append(s.allocated, req)
	return fmt.Sprint("s", len(s.allocated)), nil
}

func (s *studio) Release(_ context.Context, _ remote.Request, server string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.released = append(s.released, server)
	return nil
}

func (s *studio) saw(t *testing.T, allocations int, released ...string) {
	t.Helper()
	time.Sleep(time.Millisecond)
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.allocated) != allocations || !slices.Equal(s.released, released) {
		t.Fatalf("allocated %v and released %v; want %d and %v", s.allocated, s.released, allocations, released)
	}
}

const studioConfig = "transit: {allocator: own}\nmodes:\n  duel: {teams: {count: 2, size: 1}, allocator: own, reserve_timeout: 20s}\n"

func inStudio(t *testing.T, test func(t *testing.T, w world, s *studio)) {
	t.Helper()
	s := &studio{}
	opts := coordinator.Options{Config: []byte(studioConfig), Providers: map[string]remote.Provider{"own": s}}
	inWorld(t, opts, func(t *testing.T, w world) { test(t, w, s) })
}

func TestAnAllocatedServerMayTakeTenSecondsButNotForEver(t *testing.T) {
	inStudio(t, func(t *testing.T, w world, s *studio) {
		w.lobby.call(duel("ana"), duel("ben"))
		time.Sleep(19 * time.Second)
		s.saw(t, 1)
		time.Sleep(3 * time.Second)
		s.saw(t, 1, "s1")
		w.lobby.keep("ana", "ben")

		time.Sleep(10 * time.Second)
		w.lobby.is("ana", claimed)
		newPeer(t, w.Cluster, "s2", onDemand(""))
		w.lobby.is("ana", assigned)
		w.lobby.goesTo("s2", "ana", "ben")
		s.saw(t, 2, "s1")
	})
}

// hanging is a Provider that never answers.
type hanging struct{ studio }

func (h *hanging) Allocate(ctx context.Context, req remote.Request) (string, error) {
	_, _ = h.studio.Allocate(ctx, req)
	<-ctx.Done()
	return "", ctx.Err()
}

func TestAnAllocatorThatHangsAtItsBoundCostsOtherModesNoTime(t *testing.T) {
	provider := &hanging{}
	opts := coordinator.Options{
		Config: []byte(studioConfig + "  local: {teams: {count: 2, size: 1}}\n"), Providers: map[string]remote.Provider{"own": provider},
	}
	inWorld(t, opts, func(t *testing.T, w world) {
		tickets := make([]string, 600)
		for i := range tickets {
			tickets[i] = fmt.Sprint("t", i)
			w.lobby.must(duel(tickets[i]))
		}
		provider.saw(t, 256)
		w.lobby.is("t599", queued)
		w.lobby.call(enqueue("cat", "local", 1500, "cat"), enqueue("dan", "local", 1500, "dan"))
		w.lobby.is("cat", assigned)
		for range 6 {
			time.Sleep(10 * time.Second)
			w.lobby.keep(tickets...)
		}
	})
}

func TestAnAllocatedServerThatCannotHostTheMatchIsReleasedAtOnce(t *testing.T) {
	for name, spoil := range map[string]func(*wirev1.Register){
		"draining":    func(r *wirev1.Register) { r.Draining = true },
		"other build": func(r *wirev1.Register) { r.Build = "1" },
		"a lobby":     func(r *wirev1.Register) { r.Role = wirev1.Role_ROLE_LOBBY },
	} {
		t.Run(name, func(t *testing.T) {
			inStudio(t, func(t *testing.T, w world, s *studio) {
				reg, ana, ben := onDemand(""), duel("ana"), duel("ben")
				reg.Build, ana.GetEnqueue().Build, ben.GetEnqueue().Build = "2", "2", "2"
				spoil(reg)
				newPeer(t, w.Cluster, "s1", reg)
				w.lobby.call(ana, ben)
				s.saw(t, 1, "s1")
				w.lobby.is("ana", queued)
			})
		})
	}
}

func TestMovesThatFindNoHallAskForOne(t *testing.T) {
	inStudio(t, func(t *testing.T, w world, s *studio) {
		move := func(player string) *wirev1.Op {
			parties := []*musterv1.Party{{PlayerIds: []string{player}}}
			return &wirev1.Op{Kind: &wirev1.Op_Move{Move: &wirev1.Move{Id: player, Parties: parties, Migration: true, Hall: true}}}
		}
		for range 10 {
			w.lobby.call(move("ana"), move("ben"))
			time.Sleep(time.Second)
		}
		if s.saw(t, 1); !s.allocated[0].Hall() || s.allocated[0].Region != "default" {
			t.Fatalf("asked for %+v", s.allocated[0])
		}
		newPeer(t, w.Cluster, "s1", &wirev1.Register{Role: wirev1.Role_ROLE_HALL, Capacity: 10})
		if route := w.lobby.must(move("ana")).Route; route.Address != "s1:7777" {
			t.Errorf("moved by %v", route)
		}
		s.saw(t, 1)
	})
}

func TestANewConfigurationIsCheckedAndLeavesRequestsUnderWay(t *testing.T) {
	inStudio(t, func(t *testing.T, w world, s *studio) {
		apply := func(config string) error {
			_, err := w.worker.Admin().ApplyConfig(t.Context(), &musterv1.ApplyConfigRequest{Yaml: config})
			return err
		}
		hook := "allocators:\n  %s: {webhook: {secret_file: key}, regions: {default: {url: 'https://host.invalid'}}}\n"
		for config, want := range map[string]string{
			strings.ReplaceAll(studioConfig, "own", "typo"): `none named "typo"`,
			studioConfig + fmt.Sprintf(hook, "own"):         `two are named "own"`,
			studioConfig + fmt.Sprintf(hook, "hook"):        "without a secrets folder",
		} {
			if err := apply(config); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %s", err, want)
			}
		}
		w.lobby.call(duel("ana"), duel("ben"))
		if err := apply(pairs); err != nil {
			t.Fatal(err)
		}
		newPeer(t, w.Cluster, "s1", onDemand(""))
		w.lobby.goesTo("s1", "ana", "ben")
		w.lobby.call(duel("cat"), duel("dan"))
		w.lobby.goesTo("arena", "cat", "dan")
		s.saw(t, 1)
	})
}

func TestARegisteredSlotIsReservedOnceAndLapsesUnused(t *testing.T) {
	inWorld(t, coordinator.Options{}, func(t *testing.T, w world) {
		spare := newArena(t, w.Cluster, "spare", 1)
		held := func() []string { return append(w.arena.holds(), spare.holds()...) }
		// A lobby whose reply was lost sends the same call again.
		first := w.lobby.call(duel("ana"), duel("ben"))[0].Ticket.Route
		again := w.lobby.call(duel("ana"), duel("ben"))[0].Ticket.Route
		if first.Address != again.Address || !slices.Equal(held(), []string{first.Id}) {
			t.Fatalf("routes %v and %v hold %v", first, again, held())
		}
		if time.Sleep(10 * time.Minute); len(held()) != 0 {
			t.Errorf("still held: %v", held())
		}
	})
}

func TestARegisteredServerGetsNobodyBeforeItIsReadyAndMeanwhileThereIsDemand(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		admin, lobby := c.Coordinator(coordinator.Options{}).Admin(), newLobby(t, c, "lobby")
		demandIs := func(starved, waiting, free int32) {
			t.Helper()
			time.Sleep(10 * time.Second)
			out, err := admin.GetDemand(t.Context(), &musterv1.GetDemandRequest{})
			if err != nil {
				t.Fatal(err)
			}
			if d := out.Regions[0]; d.Region != "default" || d.PlayersWithoutCapacity != starved || d.PlayersWaiting != waiting || d.FreeSlots != free {
				t.Fatalf("got %v, want %d, %d and %d", d, starved, waiting, free)
			}
		}
		newPeer(t, c, "pretend", &wirev1.Register{Role: wirev1.Role_ROLE_ARENA, Capacity: 9, Build: "simulated-run"})
		lobby.call(duel("ana"), duel("ben"), enqueue("cat", "duel", 2900, "cat"))
		demandIs(3, 3, 0)
		arena := &peer{t: t, nc: c.Connect(), id: "arena", target: wire.AnyCoordinator}
		booting := &wirev1.Register{Role: wirev1.Role_ROLE_ARENA, Region: "default", Capacity: 3, First: true}
		arena.must(&wirev1.Op{Kind: &wirev1.Op_Register{Register: booting}})
		for range 10 * time.Second / wire.BeatInterval {
			beat, _ := (&wirev1.Beat{Instance: 1}).MarshalVT()
			_ = arena.nc.Publish(wire.BeatSubject("arena"), beat)
			time.Sleep(wire.BeatInterval)
		}
		lobby.is("ana", queued)
		newArena(t, c, "arena", 3)
		lobby.is("ana", assigned)
		demandIs(0, 1, 2)
	})
}

func TestAServerBrowserSeesOnlyOpenPublicLobbies(t *testing.T) {
	inWorld(t, coordinator.Options{}, func(t *testing.T, w world) {
		for id, reg := range map[string]*wirev1.Register{
			"new": {Build: "2"}, "private": {Private: true}, "closing": {Draining: true}, "silent": {}, "fake": {Build: "simulated-run"},
		} {
			reg.Role, reg.Capacity = wirev1.Role_ROLE_LOBBY, 50
			if p := newPeer(t, w.Cluster, id, reg); id == "silent" {
				p.die()
			}
		}
		time.Sleep(10*time.Second + wire.BeatInterval/2)
		beat, _ := (&wirev1.Beat{Instance: 1, Population: 7}).MarshalVT()
		_ = w.lobby.nc.Publish(wire.BeatSubject("new"), beat)
		time.Sleep(time.Millisecond)
		for req, want := range map[*musterv1.ListServersRequest]string{
			{Public: true}:                 "lobby:7777  0/100, new:7777 2 7/50",
			{Public: true, Build: "2"}:     "new:7777 2 7/50",
			{Public: true, Region: "mars"}: "",
			{After: "new"}:                 "private:7777  0/50, silent:7777  0/50",
		} {
			out, err := w.worker.Admin().ListServers(t.Context(), req)
			var got []string
			for _, s := range out.GetServers() {
				got = append(got, fmt.Sprintf("%s %s %d/%d", s.Address, s.Build, s.Population, s.Capacity))
			}
			if err != nil || strings.Join(got, ", ") != want {
				t.Errorf("%v: got %q, %v", req, got, err)
			}
		}
	})
}

func TestSimulatedPlayersCostTheHostNoServer(t *testing.T) {
	forEachHost(t, func(t *testing.T, h *hosted) {
		const build = wire.SimulatedPrefix + "run"
		h.near.Add("real", nil)
		h.server("pretend", &wirev1.Register{Role: wirev1.Role_ROLE_ARENA, Capacity: 1, Build: build})
		for _, id := range []string{"ana", "ben"} {
			op := enqueue(id, "duel", 1500, id)
			op.GetEnqueue().Region, op.GetEnqueue().Build = "default", build
			h.lobby.must(op)
		}
		if h.lobby.goesTo("pretend", "ana", "ben"); len(h.near.Held()) != 0 {
			t.Errorf("the host holds %v", h.near.Held())
		}
	})
}
