package coordinator_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mustermm/muster/coordinator"
	"github.com/mustermm/muster/internal/clustertest"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// holders is who holds each shard, by name.
func holders(t *testing.T, w clustertest.Worker) map[string]string {
	t.Helper()
	held := map[string]string{}
	for _, s := range operate(t, w.Admin().GetStatus, &musterv1.GetStatusRequest{}).Shards {
		held[s.Name] = s.Coordinator
	}
	return held
}

func pinging(op *wirev1.Op, latency map[string]float64) *wirev1.Op {
	op.GetEnqueue().Latency = latency
	return op
}

func TestPlayersMeetAcrossABandsBorder(t *testing.T) {
	inWorld(t, coordinator.Options{Config: []byte(pairs + "    bands: [1500]\n    spread: 100\n")}, func(t *testing.T, w world) {
		w.Coordinator(coordinator.Options{})
		time.Sleep(settled)
		if held := holders(t, w.worker); held["duel~default~0-1500"] == held["duel~default~1500-5000"] {
			t.Fatalf("the bands are not apart: %v", held)
		}
		w.lobby.call(enqueue("low", "duel", 1499, "low"), enqueue("high", "duel", 1501, "high"))
		time.Sleep(200 * time.Millisecond)
		w.lobby.is("low", assigned)
		time.Sleep(time.Second)
		if n := messagesIn(t, w.Cluster, "MUSTER_QUEUE"); n != 0 {
			t.Errorf("%d queue messages are left", n)
		}
	})
}

func TestAWidenedPingReachesAnotherCoordinatorsRegion(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		worker := c.Coordinator(coordinator.Options{Config: []byte("regions: [eu, us]\n" + pairs + "    bands: []\n    ping: {start: 50, after: {10s: 120}}\n")})
		c.Coordinator(coordinator.Options{})
		lobby := newLobby(t, c, "lobby")
		newPeer(t, c, "arena", &wirev1.Register{Role: wirev1.Role_ROLE_ARENA, Region: "us", Capacity: 1})
		time.Sleep(settled)
		if held := holders(t, worker); held["duel~eu~0-5000"] == held["duel~us~0-5000"] {
			t.Fatalf("the regions are not apart: %v", held)
		}
		lobby.call(pinging(duel("ana"), map[string]float64{"eu": 20, "us": 100}), pinging(duel("ben"), map[string]float64{"eu": 200, "us": 20}))
		time.Sleep(9900 * time.Millisecond)
		lobby.is("ana", queued)
		time.Sleep(300 * time.Millisecond)
		lobby.is("ana", assigned)
	})
}

func TestShardsChangeHandsWithTheirTicketsAndAges(t *testing.T) {
	for name, tc := range map[string]struct {
		end    func(clustertest.Worker)
		within time.Duration
	}{
		"a clean stop": {func(w clustertest.Worker) { _ = w.Stop() }, 100 * time.Millisecond},
		"a kill":       {clustertest.Worker.Kill, 10 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, coordinator.Options{Config: []byte(pairs + "    bands: []\n")}, func(t *testing.T, w world) {
				w.lobby.must(duel("ana"))
				w.Coordinator(coordinator.Options{})
				time.Sleep(20 * time.Second)
				tc.end(w.worker)
				w.lobby.must(duel("ben"))
				time.Sleep(tc.within)
				if wait := w.lobby.is("ana", assigned).Ticket.WaitSeconds; wait < 20 {
					t.Errorf("it has waited only %v s", wait)
				}
			})
		})
	}
}

func TestApplyingAConfigurationLosesNoWaitingTicket(t *testing.T) {
	const other = "  other:\n    teams: {count: 2, size: 1}\n"
	inWorld(t, coordinator.Options{Config: []byte(pairs + "    bands: []\n    spread: 10\n" + other)}, func(t *testing.T, w world) {
		second := w.Coordinator(coordinator.Options{})
		newArena(t, w.Cluster, "more", 10)
		w.lobby.call(enqueue("a", "duel", 1400, "a"), enqueue("b", "duel", 1450, "b"), enqueue("c", "duel", 1900, "c"), enqueue("d", "other", 1500, "d"))
		apply := func(yaml string) {
			if behind := operate(t, second.Admin().ApplyConfig, &musterv1.ApplyConfigRequest{Yaml: yaml}).Behind; behind != nil {
				t.Fatalf("%v did not take it up", behind)
			}
			time.Sleep(settled)
		}

		apply(pairs + "    bands: [1400, 1500]\n    spread: 10\n" + other)
		if _, err := second.Admin().ApplyConfig(t.Context(), &musterv1.ApplyConfigRequest{Yaml: "modes: {duel: {}}"}); err == nil {
			t.Error("a bad file was applied")
		}
		w.lobby.must(enqueue("e", "duel", 1905, "e"))
		time.Sleep(time.Second)
		w.lobby.is("c", assigned)
		w.lobby.is("a", queued)

		apply(pairs + "    bands: [1400, 1500]\n    spread: 100\n")
		w.lobby.is("a", assigned)
		if reason := w.lobby.is("d", failed).Ticket.Reason; reason != musterv1.Reason_REASON_RULES_CHANGED {
			t.Errorf("the removed mode's ticket failed with %v", reason)
		}
		if consumers := stream(t, w.Cluster, "MUSTER_QUEUE").CachedInfo().State.Consumers; consumers != 3 {
			t.Errorf("there are %d consumers for three bands", consumers)
		}
	})
}

func TestARoutineLookAtAWaitingTicketIsSentToItsHolderWhoReadsNothing(t *testing.T) {
	config := []byte(pairs + "    bands: []\n")
	inWorld(t, coordinator.Options{ID: "holder", Config: config}, func(t *testing.T, w world) {
		w.Coordinator(coordinator.Options{ID: "other"})
		time.Sleep(settled)
		w.lobby.must(duel("ana"))
		routine := &wirev1.Op{Kind: &wirev1.Op_LookTicket{LookTicket: &wirev1.LookTicket{
			TicketId: "ana", Freshness: wirev1.Freshness_FRESHNESS_ROUTINE, WaitingIn: new(uint32),
		}}}
		time.Sleep(time.Second)

		w.lobby.target = "other"
		if result := w.lobby.must(routine); result.Holder != "holder" || result.Ticket.GetTicket().GetState() != queued {
			t.Errorf("another coordinator answered %v", result)
		}
		w.lobby.target = "holder"
		if result := w.lobby.must(routine); result.Ticket != nil {
			t.Errorf("its holder answered %v", result)
		}
		w.lobby.must(duel("ben"))
		if result := w.lobby.must(routine); result.Ticket.GetTicket().GetState() != assigned {
			t.Errorf("once it was matched, its holder answered %v", result)
		}
	})
}

func TestOneLobbyCannotFillAModesQueue(t *testing.T) {
	inWorld(t, coordinator.Options{Config: []byte(pairs + "    spread: 0\n    max_tickets: 20\n")}, func(t *testing.T, w world) {
		quiet, taken := newLobby(t, w.Cluster, "quiet"), 0
		for i := range 30 {
			if result := w.lobby.call(enqueue(fmt.Sprint(i), "duel", float64(i), fmt.Sprint(i)))[0]; result.Error == nil {
				taken++
			} else if result.Error.Fault != wirev1.Fault_FAULT_BUSY || result.Error.RetryAfterMs == 0 {
				t.Fatalf("got %v", result)
			}
		}
		if quiet.must(duel("ana")); taken != 16 {
			t.Errorf("the noisy lobby got %d tickets in", taken)
		}
	})
}

func TestANearlyFullStoreRefusesNewTicketsAndFinishesOldOnes(t *testing.T) {
	inWorld(t, coordinator.Options{StoreLimit: 1 << 20}, func(_ *testing.T, w world) {
		match, ana, ben := w.pair("ana", "ben")
		var filler []*wirev1.Op
		for i := range 1000 {
			filler = append(filler, cancel(fmt.Sprint(i, strings.Repeat("é", 60))))
		}
		w.lobby.call(filler...)
		for _, op := range filler {
			op.GetCancel().TicketId += "2"
		}
		w.lobby.call(filler...)
		time.Sleep(2 * time.Second)
		w.lobby.refused(duel("cy"), wirev1.Fault_FAULT_BUSY)
		w.arena.call(admit(ana), admit(ben))
		w.arena.must(end(match))
		w.lobby.is("ben", arrived)
		time.Sleep(3 * time.Minute)
		w.lobby.must(duel("cy"))
	})
}

// play sends seeded arrivals to a cluster, and returns the mean wait and spread after the first minute.
func play(t *testing.T, config string, workers int, perSecond float64, tickets int, largestParty int) (wait, spread float64) {
	t.Helper()
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		var mu sync.Mutex
		var waits, spreads []float64
		from := time.Now().Add(time.Minute)
		observe := func(events []*musterv1.HistoryEvent) {
			mu.Lock()
			defer mu.Unlock()
			for _, event := range events {
				if event.Match != nil && time.Now().After(from) {
					spreads = append(spreads, event.Match.Spread)
					for _, seat := range slices.CompactFunc(slices.Clone(event.Match.Seats), func(a, b *musterv1.Seat) bool { return a.Party == b.Party }) {
						waits = append(waits, seat.WaitSeconds)
					}
				}
			}
		}
		for i := range workers {
			c.Coordinator(coordinator.Options{ID: fmt.Sprint("c", i), Config: []byte(config), Observe: observe})
		}
		lobby := newLobby(t, c, "lobby")
		for i := range 8 {
			newArena(t, c, fmt.Sprint("arena", i), 1000)
		}
		dice := rand.New(rand.NewPCG(*arrivalSeed, 0))
		for i := range tickets {
			time.Sleep(time.Duration(dice.ExpFloat64() / perSecond * float64(time.Second)))
			players := make([]string, 1+dice.IntN(largestParty)*dice.IntN(2))
			for k := range players {
				players[k] = fmt.Sprint(i, "-", k)
			}
			lobby.must(enqueue(fmt.Sprint(i), "m", math.Round(1500+300*dice.NormFloat64()), players...))
		}
		mu.Lock()
		defer mu.Unlock()
		mean := func(values []float64) (sum float64) {
			for _, v := range values {
				sum += v / float64(len(values))
			}
			return sum
		}
		wait, spread = mean(waits), mean(spreads)
	})
	return wait, spread
}

var (
	arrivalSeed = flag.Uint64("arrival-seed", 1, "for the comparison of one coordinator with four")
	arrivals    = flag.Int("arrivals", 0, "how many tickets that comparison plays; it takes minutes, so without this it is skipped")
)

// Package match makes the same comparison on pools alone, quickly.
func TestFourCoordinatorsMatchAsWellAsOne(t *testing.T) {
	if *arrivals == 0 {
		t.Skip("give -arrivals")
	}
	for name, tc := range map[string]struct {
		mode         string
		perSecond    float64
		largestParty int
	}{
		"duel":    {"teams: {count: 2, size: 1}, spread: {start: 100, step: 50, every: 5s, cap: 800}, target_wait: 2s", 20, 1},
		"arena":   {"teams: {count: 2, size: 5}, spread: {start: 300, step: 100, every: 5s, cap: 1200}, target_wait: 3s", 20, 3},
		"at once": {"teams: {count: 2, size: 1}, spread: {start: 50, step: 50, every: 10s, cap: 500}", 5, 1},
	} {
		t.Run(name, func(t *testing.T) {
			config := "modes: {m: {" + tc.mode + ", arrival_timeout: 1s}}"
			wait1, spread1 := play(t, config, 1, tc.perSecond, *arrivals, tc.largestParty)
			wait4, spread4 := play(t, config, 4, tc.perSecond, *arrivals, tc.largestParty)
			t.Logf("wait %.3f s and %.3f s (%+.1f%%), spread %.2f and %.2f (%+.1f%%)",
				wait1, wait4, 100*(wait4/wait1-1), spread1, spread4, 100*(spread4/spread1-1))
			if wait4 > 1.05*wait1 || spread4 > 1.05*spread1 {
				t.Error("four coordinators are more than 5% worse")
			}
		})
	}
}
