package agent_test

import (
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/mustermm/muster/coordinator"
	lobbyagent "github.com/mustermm/muster/lobby-agent"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	transitagent "github.com/mustermm/muster/transit-agent"
)

func TestTheTicketsOfASilentGameLapseAndItCanComeBack(t *testing.T) {
	bothWays(t, func(t *testing.T, f *fleet) {
		l, a := f.lobby(lobbyagent.Options{GameTimeout: 15 * time.Second}), f.arena(transitagent.Options{})
		l.enqueue("ana")
		l.hears(50 * time.Second) // One long Poll is a sign of life throughout.
		if err := l.agent.Check(); err != nil {
			t.Fatal(err)
		}
		time.Sleep(16 * time.Second)
		if l.agent.Check() == nil {
			t.Fatal("ready without a game")
		}
		other := f.lobby(lobbyagent.Options{ID: "other"})
		other.enqueue("ben")
		other.hears(10 * time.Second)
		l.told("ana", failed, musterv1.Reason_REASON_LOBBY_LOST)
		l.enqueue("cho")
		a.admit(l.order("cho"))
	})
}

func TestAnOutageIsUnavailableAndIsHeldAgainstNobody(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		l, a := f.lobby(lobbyagent.Options{TeleportAttempts: 1}), f.arena(transitagent.Options{})
		l.enqueue("ana", "ben", "cho+dee")
		a.admit(l.order("ben"))
		o := l.order("ana")

		f.StopNATS()
		start := time.Now()
		_, err := a.tryAdmit(o)
		wantCode(t, err, connect.CodeUnavailable, "")
		if took := time.Since(start); took > 6*time.Second {
			t.Fatalf("the call took %v to give up", took)
		}
		l.report(o, musterv1.TeleportResult_TELEPORT_RESULT_FAILED)
		l.leave("dee")
		_, err = l.agent.Enqueue(t.Context(), request("eli"))
		wantCode(t, err, connect.CodeUnavailable, "")
		time.Sleep(3 * time.Minute)
		if l.agent.Check() == nil {
			t.Fatal("ready during an outage")
		}

		f.StartNATS()
		a.admit(l.order("ana"))
		l.told("ana", arrived, 0)
		l.told("cho+dee", cancelled, musterv1.Reason_REASON_PLAYER_LEFT)
		a.hears(time.Second, "match", "assembled")
		_, err = l.agent.GetTicket(t.Context(), &musterv1.GetTicketRequest{TicketId: "eli"})
		wantCode(t, err, connect.CodeNotFound, "")
	})
}

func TestCallsTurnToAnotherCoordinatorWhenTheirsDies(t *testing.T) {
	withFleet(t, func(_ *testing.T, f *fleet) {
		l, a := f.pair()
		l.enqueue("ana", "ben")
		ana, ben := l.order("ana"), l.order("ben")
		f.Coordinator(coordinator.Options{})
		f.worker.Kill()
		a.admit(ana)
		a.admit(ben)
		l.told("ana", arrived, 0)
	})
}

func TestAnAgentThatStartsInAnOutageRegistersAfterIt(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		nc := f.Connect()
		f.StopNATS()
		time.AfterFunc(30*time.Second, f.StartNATS)
		agent := must(lobbyagent.New(nc, lobbyagent.Options{ID: "lobby", Logger: f.Logger()}))
		f.Start(nc, agent)
		must(agent.Enqueue(t.Context(), request("ana")))
	})
}

func TestASupersededAgentStopsAndLeavesItsSuccessorAlone(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		old := f.lobby(lobbyagent.Options{})
		old.enqueue("ana")
		successor := f.lobby(lobbyagent.Options{})
		_, err := old.agent.Enqueue(t.Context(), request("ben"))
		wantCode(t, err, connect.CodeFailedPrecondition, "another agent")
		time.Sleep(time.Second)
		if err := old.Stop(); err == nil {
			t.Fatal("Run returned nil")
		}
		if got := successor.get("ana"); got.State != queued {
			t.Fatal(got)
		}
	})
}

func TestAnArenaThatStopsGivesItsPlayersTheirPlaceBack(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		l, a := f.pair()
		l.enqueue("ana", "ben")
		next(a.game, (*musterv1.Event).GetMatch)
		if err := a.Stop(); err != nil {
			t.Fatal(err)
		}
		time.Sleep(3 * time.Second)
		l.hears(time.Second, "ticket", "ticket") // The orders were never fetched, and so are never seen.
		l.told("ana", queued, musterv1.Reason_REASON_DESTINATION_LOST)
		_, err := a.agent.Poll(t.Context(), &musterv1.PollRequest{})
		wantCode(t, err, connect.CodeUnavailable, "stopped")
	})
}

func TestBadOptionsAreRefusedByName(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		nc := f.Connect()
		for field, opts := range map[string]transitagent.Options{
			"ID": {}, "slots": {ID: "a", Slots: -1}, "OrderTimeout": {ID: "a", OrderTimeout: -1},
			"region": {ID: "a", Address: "a:1", Region: "mars"},
		} {
			agent, err := transitagent.New(nc, opts)
			if err == nil {
				err = agent.Run(t.Context())
			}
			if err == nil || !strings.Contains(err.Error(), field) {
				t.Errorf("%s: %v", field, err)
			}
		}
	})
}
