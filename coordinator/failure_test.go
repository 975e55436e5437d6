package coordinator_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/mustermm/muster/coordinator"
	"github.com/mustermm/muster/internal/clustertest"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

func TestTheTripSurvivesAKillAfterEachStep(t *testing.T) {
	const steps = 7
	for killAfter := range steps {
		t.Run(fmt.Sprint(killAfter), func(t *testing.T) {
			allocator := newSlowAllocator()
			inWorld(t, allocator.serving(pairs), func(t *testing.T, w world) {
				var match string
				for i, step := range [steps]func(){
					func() { w.lobby.must(duel("ana")) },
					func() { w.lobby.must(duel("ben")); match = w.lobby.is("ana", claimed).Ticket.MatchId },
					func() { allocator.answer(match, "arena") },
					func() { w.arena.must(admit(w.lobby.is("ana", assigned).Route.Players[0])) },
					func() { w.arena.must(admit(w.lobby.is("ben", assigned).Route.Players[0])) },
					func() { w.arena.must(start(match)) },
					func() { w.arena.must(end(match)) },
				} {
					if step(); i == killAfter {
						w.worker.Kill()
						allocator = newSlowAllocator()
						w.Coordinator(allocator.serving(pairs))
						time.Sleep(10 * time.Second)
					}
				}
				for _, id := range []string{"ana", "ben"} {
					if ticket := w.lobby.is(id, arrived).Ticket; ticket.MatchId != match || ticket.Requeues != 0 {
						t.Errorf("got %v", ticket)
					}
				}
				time.Sleep(time.Minute)
				if n := messagesIn(t, w.Cluster, "MUSTER_QUEUE"); n != 0 || len(w.arena.holds()) != 0 {
					t.Errorf("%d queue messages and holds %v are left", n, w.arena.holds())
				}
			})
		})
	}
}

func TestSeatsTimeOutAfterTheirCoordinatorIsKilled(t *testing.T) {
	inWorld(t, coordinator.Options{}, func(t *testing.T, w world) {
		w.pair("ana", "ben")
		w.Coordinator(coordinator.Options{})
		w.worker.Kill()
		time.Sleep(46 * time.Second)
		if holds := w.arena.holds(); len(holds) != 0 {
			t.Errorf("still held: %v", holds)
		}
	})
}

func TestAnOutageIsHeldAgainstNobody(t *testing.T) {
	inWorld(t, coordinator.Options{}, func(t *testing.T, w world) {
		newArena(t, w.Cluster, "spare", 0)
		match, ana, ben := w.pair("ana", "ben")
		w.arena.must(admit(ana))
		w.lobby.must(duel("cy"))

		w.StopNATS()
		time.Sleep(10 * time.Minute)
		if w.worker.Check() == nil {
			t.Error("the coordinator calls itself ready without NATS")
		}
		w.StartNATS()
		time.Sleep(20 * time.Second)

		w.arena.call(admit(ben), start(match))
		w.lobby.is("ben", arrived)
		if wait := w.lobby.is("cy", queued).Ticket.WaitSeconds; wait > 30 {
			t.Errorf("the outage counted as %v s of waiting", wait)
		}
		w.lobby.refused(enqueue("again", "duel", 1500, "cy"), wirev1.Fault_FAULT_TAKEN)
		w.arena.must(end(match))
		w.lobby.must(duel("dee"))
		w.lobby.is("cy", assigned)
	})
}

func TestAWaitNeverFallsWhenEveryCoordinatorRestarts(t *testing.T) {
	inWorld(t, coordinator.Options{}, func(t *testing.T, w world) {
		w.lobby.must(duel("ana"))
		time.Sleep(5500 * time.Millisecond)
		before := w.lobby.is("ana", queued).Ticket.WaitSeconds
		w.worker.Kill()
		time.Sleep(time.Hour)
		w.Coordinator(coordinator.Options{})
		if after := w.lobby.must(look("ana")).Ticket.Ticket.WaitSeconds; after < before || after > before+4 {
			t.Errorf("it had waited %v s, and then %v s", before, after)
		}
	})
}

func TestARunningMatchOutlivesItsSilentServerForAWhile(t *testing.T) {
	inWorld(t, coordinator.Options{}, func(t *testing.T, w world) {
		match, ana, ben := w.pair("ana", "ben")
		w.arena.call(admit(ana), admit(ben))
		w.arena.must(start(match))
		for _, tc := range []struct {
			silence time.Duration
			want    musterv1.MatchState
		}{{9 * time.Minute, musterv1.MatchState_MATCH_STATE_RUNNING}, {11 * time.Minute, musterv1.MatchState_MATCH_STATE_ABORTED}} {
			w.arena.die()
			time.Sleep(tc.silence)
			w.arena = newArena(t, w.Cluster, "arena", 1)
			if state := w.arena.must(lookMatch(match)).Match.State; state != tc.want {
				t.Errorf("after %s it is %v", tc.silence, state)
			}
		}
	})
}

func TestATicketOnALongTripIsKeptAndStaysItsPlayersOnlyOne(t *testing.T) {
	inWorld(t, coordinator.Options{Config: []byte(pairs + "    load_timeout: 10m\n")}, func(_ *testing.T, w world) {
		match, ana, _ := w.pair("ana", "ben")
		w.lobby.must(&wirev1.Op{Kind: &wirev1.Op_Travel{Travel: &wirev1.Travel{RouteId: match, TicketId: "ana", PlayerIds: []string{"ana"}}}})
		time.Sleep(9 * time.Minute)
		w.lobby.refused(enqueue("again", "duel", 1500, "ana"), wirev1.Fault_FAULT_TAKEN)
		w.arena.must(admit(ana))
		w.lobby.is("ana", arrived)
	})
}

func TestTheStoreEmptiesOnceEverythingHasEnded(t *testing.T) {
	inWorld(t, coordinator.Options{}, func(t *testing.T, w world) {
		for i := range 20 {
			match, a, b := w.pair(fmt.Sprint("a", i), fmt.Sprint("b", i))
			w.arena.call(admit(a), admit(b))
			w.arena.must(end(match))
		}
		w.lobby.must(duel("alone"))
		newLobby(t, w.Cluster, "dead").die()
		time.Sleep(6 * time.Minute)
		// The cluster record and the two live servers.
		if records, queued := messagesIn(t, w.Cluster, "KV_muster"), messagesIn(t, w.Cluster, "MUSTER_QUEUE"); records != 3 || queued != 0 {
			t.Errorf("%d records and %d queue messages are left", records, queued)
		}
	})
}

func TestALostQueueMessageIsPostedAgain(t *testing.T) {
	inWorld(t, coordinator.Options{ID: "one"}, func(t *testing.T, w world) {
		w.lobby.must(duel("ana"))
		w.worker.Kill()
		if err := stream(t, w.Cluster, "MUSTER_QUEUE").Purge(t.Context()); err != nil {
			t.Fatal(err)
		}
		w.Coordinator(coordinator.Options{ID: "one"})
		w.lobby.must(duel("ben"))
		w.lobby.is("ben", queued)
		w.lobby.must(&wirev1.Op{Kind: &wirev1.Op_LookTicket{LookTicket: &wirev1.LookTicket{TicketId: "ana", Repost: true}}})
		w.lobby.is("ben", assigned)
	})
}

func stream(t *testing.T, c *clustertest.Cluster, name string) jetstream.Stream {
	t.Helper()
	js, err := jetstream.New(c.Connect())
	if err != nil {
		t.Fatal(err)
	}
	s, err := js.Stream(t.Context(), name)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func messagesIn(t *testing.T, c *clustertest.Cluster, name string) uint64 {
	t.Helper()
	return stream(t, c, name).CachedInfo().State.Msgs
}
