package coordinator_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mustermm/muster/coordinator"
	"github.com/mustermm/muster/coordinator/fleet"
	"github.com/mustermm/muster/internal/clustertest"
	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// world is one coordinator, one lobby and one arena with one slot.
type world struct {
	*clustertest.Cluster
	worker       clustertest.Worker
	lobby, arena *peer
}

func inWorld(t *testing.T, opts coordinator.Options, test func(t *testing.T, w world)) {
	t.Helper()
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		test(t, world{c, c.Coordinator(opts), newLobby(t, c, "lobby"), newArena(t, c, "arena", 1)})
	})
}

// pair queues two players and returns their match and codes.
func (w world) pair(a, b string) (match string, first, second *musterv1.Traveller) {
	w.lobby.t.Helper()
	w.lobby.must(duel(a))
	w.lobby.must(duel(b))
	route := w.lobby.is(a, assigned).Route
	return route.Id, route.Players[0], w.lobby.is(b, assigned).Route.Players[0]
}

const pairs = "modes:\n  duel:\n    teams: {count: 2, size: 1}\n"

func TestTwoTicketsArriveAndTheirSlotComesFree(t *testing.T) {
	inWorld(t, coordinator.Options{}, func(t *testing.T, w world) {
		match, ana, ben := w.pair("ana", "ben")
		w.arena.must(admit(ana))
		w.lobby.is("ana", arrived)
		if state := w.arena.must(admit(ben)).Match.State; state != musterv1.MatchState_MATCH_STATE_ASSEMBLED {
			t.Fatalf("with everyone there the match is %v", state)
		}
		w.arena.must(start(match))

		// Far beyond the life of a record that is not written again.
		time.Sleep(20 * time.Minute)
		if !w.arena.must(admit(ana)).Admission.Response.Reconnected {
			t.Error("a second admission is not marked as a reconnect")
		}
		w.lobby.refused(look("ana"), wirev1.Fault_FAULT_NOT_FOUND)
		w.arena.must(end(match))
		w.arena.refused(admit(ana), wirev1.Fault_FAULT_DENIED)
		if holds := w.arena.holds(); len(holds) != 0 {
			t.Fatalf("still held: %v", holds)
		}
	})
}

func TestARegistrationThatEndMatchOvertookTakesNoSlot(t *testing.T) {
	inWorld(t, coordinator.Options{}, func(t *testing.T, w world) {
		match, ana, _ := w.pair("ana", "ben")
		w.arena.call(admit(ana), start(match))
		w.arena.must(end(match))
		late := &wirev1.Register{Role: wirev1.Role_ROLE_ARENA, Region: "default", Capacity: 1, Running: []string{match}}
		if holds := w.arena.must(&wirev1.Op{Kind: &wirev1.Op_Register{Register: late}}).Server.MatchIds; holds != nil {
			t.Errorf("held again: %v", holds)
		}
	})
}

func TestATicketMatchedOnArrivalIsWrittenOnce(t *testing.T) {
	inWorld(t, coordinator.Options{}, func(t *testing.T, w world) {
		before := w.worker.Stats()
		for _, result := range w.lobby.call(duel("ana"), duel("ben")) {
			if result.Ticket.GetTicket().GetState() != assigned {
				t.Fatalf("got %v", result)
			}
		}
		// Two tickets, two players, the match, its server and the history.
		after := w.worker.Stats()
		if after.Commits-before.Commits != 1 || after.Writes-before.Writes != 7 || after.QueueWrites != 0 {
			t.Fatalf("went from %+v to %+v", before, after)
		}
	})
}

func TestARetryGivesTheSameTicketAndASecondLobbyIsRefused(t *testing.T) {
	inWorld(t, coordinator.Options{}, func(t *testing.T, w world) {
		first := w.lobby.must(duel("ana")).Ticket
		if again := w.lobby.must(duel("ana")).Ticket; again.Version != first.Version {
			t.Errorf("the retry changed the ticket: %v", again)
		}
		other := newLobby(t, w.Cluster, "other")
		other.refused(enqueue("t2", "duel", 1500, "ana"), wirev1.Fault_FAULT_TAKEN)
		other.refused(look("ana"), wirev1.Fault_FAULT_NOT_FOUND)
		if msg := w.lobby.refused(enqueue("ana", "duel", 1501, "ana"), wirev1.Fault_FAULT_TAKEN); !strings.HasPrefix(msg, "ticketId") {
			t.Errorf("the refusal does not name the field: %s", msg)
		}
		other.must(cancel("ana"))
		w.lobby.is("ana", queued)
		w.lobby.must(cancel("ana"))
		other.must(enqueue("t2", "duel", 1500, "ana"))
	})
}

func TestIdsAreNeverPatterns(t *testing.T) {
	inWorld(t, coordinator.Options{}, func(t *testing.T, w world) {
		ids := []string{"steam:765", "a.b", "*", ">", "Zoë", "a b", "a=2eb", "\x00", strings.Repeat("é", 64), "a"}
		lobby, arena := newLobby(t, w.Cluster, "lobby.*"), newArena(t, w.Cluster, ">", 10)
		for _, id := range ids {
			lobby.must(duel(id))
		}
		for _, id := range ids {
			route := lobby.is(id, assigned).Route
			map[string]*peer{">": arena, "arena": w.arena}[route.Server].must(admit(route.Players[0]))
			lobby.is(id, arrived)
		}
		listed := lobby.must(&wirev1.Op{Kind: &wirev1.Op_ListTickets{ListTickets: &wirev1.ListTickets{}}}).TicketIds
		if len(listed) != len(ids) {
			t.Errorf("listed %q", listed)
		}
	})
}

func TestACodeWorksOnlyForItsPlayerOnItsServer(t *testing.T) {
	inWorld(t, coordinator.Options{}, func(t *testing.T, w world) {
		match, ana, ben := w.pair("ana", "ben")
		other := newArena(t, w.Cluster, "other", 1)
		other.refused(admit(ana), wirev1.Fault_FAULT_DENIED)
		other.refused(lookMatch(match), wirev1.Fault_FAULT_NOT_FOUND)
		other.refused(end(match), wirev1.Fault_FAULT_NOT_FOUND)
		for _, code := range []string{ben.AccessCode, "", match, match + ".", "*.>"} {
			w.arena.refused(admit(&musterv1.Traveller{Id: "ana", AccessCode: code}), wirev1.Fault_FAULT_DENIED)
		}
		w.arena.refused(duel("cy"), wirev1.Fault_FAULT_DENIED)

		// Claiming to run another server's match gives no power over it.
		other.must(&wirev1.Op{Kind: &wirev1.Op_Leave{Leave: &wirev1.Leave{}}})
		other.must(&wirev1.Op{Kind: &wirev1.Op_Register{Register: &wirev1.Register{Role: wirev1.Role_ROLE_ARENA, Region: "default", Running: []string{match}}}})
		other.must(&wirev1.Op{Kind: &wirev1.Op_Leave{Leave: &wirev1.Leave{GameLost: true}}})
		time.Sleep(time.Second)
		w.arena.must(admit(ana))
	})
}

func TestAReplyGoesOnlyToTheCallersOwnInbox(t *testing.T) {
	inWorld(t, coordinator.Options{}, func(t *testing.T, w world) {
		elsewhere, err := w.lobby.nc.SubscribeSync(wire.InboxPrefix("arena") + "x")
		if err != nil {
			t.Fatal(err)
		}
		data, _ := (&wirev1.Call{SentAt: time.Now().UnixMilli() + w.lobby.ahead, Instance: 1, Ops: []*wirev1.Op{duel("ana")}}).MarshalVT()
		_ = w.lobby.nc.PublishRequest(wire.CallSubject(wire.AnyCoordinator, "lobby"), elsewhere.Subject, data)
		if msg, err := elsewhere.NextMsg(5 * time.Second); err == nil {
			t.Fatalf("got %v", msg)
		}
		w.lobby.refused(look("ana"), wirev1.Fault_FAULT_NOT_FOUND)
	})
}

func TestWithoutCapacityTicketsKeepTheirPlaceAndSayWhy(t *testing.T) {
	inWorld(t, coordinator.Options{}, func(t *testing.T, w world) {
		match, ana, ben := w.pair("ana", "ben")
		w.arena.call(admit(ana), admit(ben), start(match))
		for _, id := range []string{"c", "d", "e", "f"} {
			w.lobby.must(duel(id))
			time.Sleep(time.Second)
		}
		time.Sleep(time.Minute) // two ack waits
		if why := w.lobby.is("c", queued).Ticket.Waiting; why.GetCause() != musterv1.WaitingFor_WAITING_FOR_CAPACITY {
			t.Errorf("waits for %v", why)
		}
		w.arena.must(end(match))
		w.lobby.is("c", assigned)
		w.lobby.is("f", queued)
		route := w.lobby.is("c", assigned).Route
		w.arena.call(admit(route.Players[0]), start(route.Id))
		time.Sleep(61 * time.Second)
		if reason := w.lobby.is("f", expired).Ticket.Reason; reason != musterv1.Reason_REASON_NO_CAPACITY {
			t.Errorf("expired with %v", reason)
		}
	})
}

func TestAFullQueueRefusesAndEvictsNothing(t *testing.T) {
	inWorld(t, coordinator.Options{Config: []byte(pairs + "    max_tickets: 3\n")}, func(t *testing.T, w world) {
		w.pair("ana", "ben")
		for i, result := range w.lobby.call(duel("0"), duel("1"), duel("2"), duel("3")) {
			if busy := result.Error.GetFault() == wirev1.Fault_FAULT_BUSY; busy != (i == 3) {
				t.Errorf("ticket %d: %v", i, result)
			}
		}
		w.lobby.must(duel("0"))
		w.lobby.refused(look("3"), wirev1.Fault_FAULT_NOT_FOUND)
		w.lobby.must(cancel("0"))
		w.lobby.must(duel("3"))
	})
}

func TestANoShowLosesItsSeatAndIsQueuedAgainOnlySoOften(t *testing.T) {
	inWorld(t, coordinator.Options{}, func(t *testing.T, w world) {
		_, ana, _ := w.pair("ana", "ben")
		for try := range 2 {
			time.Sleep(46 * time.Second)
			w.arena.refused(admit(ana), wirev1.Fault_FAULT_DENIED)
			if holds := w.arena.holds(); len(holds) != 0 {
				t.Fatalf("a server that nobody reached is still held: %v", holds)
			}
			for _, id := range []string{"ana", "ben"} {
				view := w.lobby.is(id, queued)
				if !view.Returned || view.Ticket.Reason != musterv1.Reason_REASON_NO_SHOW || view.Ticket.WaitSeconds < float64(45*(try+1)) {
					t.Fatalf("got %v", view)
				}
				w.lobby.must(resume(view, true))
			}
			ana = w.lobby.is("ana", assigned).Route.Players[0]
		}
		time.Sleep(46 * time.Second)
		w.lobby.is("ana", failed)
	})
}

func TestALateCancelIsRemembered(t *testing.T) {
	inWorld(t, coordinator.Options{}, func(t *testing.T, w world) {
		match, _, _ := w.pair("ana", "ben")
		if late := w.lobby.must(cancel("ana")).Ticket.Ticket; late.State != assigned || late.MatchId != match {
			t.Fatalf("got %v", late)
		}
		time.Sleep(46 * time.Second)
		w.lobby.is("ana", failed)
		w.lobby.must(resume(w.lobby.is("ben", queued), false))
		w.lobby.is("ben", failed)
	})
}

func TestACancelThatOvertakesItsEnqueueStillCounts(t *testing.T) {
	inWorld(t, coordinator.Options{}, func(t *testing.T, w world) {
		w.lobby.must(cancel("ana"))
		w.lobby.must(duel("ana"))
		w.lobby.must(duel("ben"))
		if wait := w.lobby.is("ana", cancelled).Ticket.WaitSeconds; wait != 0 {
			t.Errorf("it waited %v s", wait)
		}
		w.lobby.is("ben", queued)
	})
}

func TestAPartyThatArrivesInPartKeepsThoseSeats(t *testing.T) {
	inWorld(t, coordinator.Options{Config: []byte("modes:\n  duo:\n    teams: {count: 2, size: 2}\n")}, func(t *testing.T, w world) {
		w.lobby.call(enqueue("t1", "duo", 1500, "a", "b"), enqueue("t2", "duo", 1500, "c", "d"))
		route := w.lobby.is("t1", assigned).Route
		w.arena.must(admit(route.Players[0]))
		w.lobby.is("t1", assigned)
		time.Sleep(46 * time.Second)
		if reason := w.lobby.is("t1", failed).Ticket.Reason; reason != musterv1.Reason_REASON_PARTY_SPLIT {
			t.Errorf("failed with %v", reason)
		}
		w.arena.must(admit(route.Players[0]))
		w.arena.refused(admit(route.Players[1]), wirev1.Fault_FAULT_DENIED)
		w.lobby.must(enqueue("t3", "duo", 1500, "b"))
	})
}

func TestADeadLobbysTicketsLapseAndMeetNobody(t *testing.T) {
	inWorld(t, coordinator.Options{}, func(t *testing.T, w world) {
		dying := newLobby(t, w.Cluster, "dying")
		dying.must(duel("ana"))
		dying.die()
		time.Sleep(16 * time.Second)
		w.lobby.must(duel("ben"))
		w.lobby.is("ben", queued)
		dying.refused(look("ana"), wirev1.Fault_FAULT_UNREGISTERED)
		if reason := newLobby(t, w.Cluster, "dying").is("ana", failed).Ticket.Reason; reason != musterv1.Reason_REASON_LOBBY_LOST {
			t.Errorf("failed with %v", reason)
		}
		w.lobby.must(duel("ana"))
	})
}

func TestWhenAnArenaDiesItsPlayersGetTheirWaitBack(t *testing.T) {
	inWorld(t, coordinator.Options{}, func(t *testing.T, w world) {
		w.lobby.must(duel("ana"))
		time.Sleep(20 * time.Second)
		_, ana, _ := w.pair("ana", "ben")
		w.arena.must(admit(ana))
		w.arena.die()
		time.Sleep(17 * time.Second)
		if view := w.lobby.is("ben", queued); view.Ticket.Reason != musterv1.Reason_REASON_DESTINATION_LOST {
			t.Errorf("got %v", view)
		}
		again := newLobby(t, w.Cluster, "other").must(enqueue("new", "duel", 1500, "ana")).Ticket.Ticket
		if again.WaitSeconds < 20 || again.WaitSeconds > 21 {
			t.Errorf("the new ticket has waited %v s", again.WaitSeconds)
		}
	})
}

// slowAllocator answers only when the test tells it to.
type slowAllocator struct {
	mu      sync.Mutex
	pending map[string]func(string, error)
	settled []string
}

func newSlowAllocator() *slowAllocator {
	return &slowAllocator{pending: map[string]func(string, error){}}
}

// serving makes it the allocator of a configuration's last mode.
func (a *slowAllocator) serving(config string) coordinator.Options {
	return coordinator.Options{Config: []byte(config + "    allocator: slow\n"), Allocators: map[string]fleet.Allocator{"slow": a}}
}

func (*slowAllocator) HasRoom(fleet.Need) bool { return true }

func (a *slowAllocator) Reserve(match string, _ fleet.Need, done func(string, error)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.pending[match] = done
}

func (a *slowAllocator) Settle(_, server string, taken bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.settled = append(a.settled, fmt.Sprint(server, " ", taken))
}

// answer gives the match a server and returns what has been settled since the last answer.
func (a *slowAllocator) answer(match, server string) string {
	a.mu.Lock()
	done := a.pending[match]
	a.settled = nil
	a.mu.Unlock()
	done(server, nil)
	time.Sleep(time.Millisecond)
	a.mu.Lock()
	defer a.mu.Unlock()
	return strings.Join(a.settled, ",")
}

func TestACancelWhileTheServerIsReservedMovesNobody(t *testing.T) {
	allocator := newSlowAllocator()
	inWorld(t, allocator.serving("modes:\n  four:\n    teams: {count: 2, size: 2}\n"), func(t *testing.T, w world) {
		for _, id := range []string{"a", "b", "c", "d"} {
			w.lobby.must(enqueue(id, "four", 1500, id))
		}
		match := w.lobby.is("a", claimed).Ticket.MatchId
		time.Sleep(10 * time.Second)
		w.lobby.must(cancel("a"))
		if settled := allocator.answer(match, "arena"); settled != "arena false" {
			t.Errorf("settled %q", settled)
		}
		w.lobby.is("a", cancelled)
		for _, id := range []string{"b", "c", "d"} {
			view := w.lobby.must(resume(w.lobby.is(id, queued), true)).Ticket
			if view.Ticket.WaitSeconds < 10 || view.Ticket.Requeues != 0 {
				t.Errorf("did not keep its place: %v", view)
			}
		}
		w.lobby.must(enqueue("e", "four", 1500, "e"))
		if settled := allocator.answer(w.lobby.is("b", claimed).Ticket.MatchId, "arena"); settled != "arena true" {
			t.Errorf("settled %q", settled)
		}
		w.lobby.is("e", assigned)
	})
}
