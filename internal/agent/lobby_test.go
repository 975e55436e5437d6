package agent_test

import (
	"fmt"
	"testing"
	"time"

	"connectrpc.com/connect"

	lobbyagent "github.com/mustermm/muster/lobby-agent"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	transitagent "github.com/mustermm/muster/transit-agent"
)

func TestTwoPlayersQueueTravelAndArrive(t *testing.T) {
	bothWays(t, func(t *testing.T, f *fleet) {
		l, a := f.pair()
		l.enqueue("steam:765.*", "Zoë >")
		first, second := l.order("steam:765.*"), l.order("Zoë >")
		if got := l.get(first.player); got.State != teleporting || got.MatchId != first.MatchId || first.Address != "arena:7777" {
			t.Fatalf("%v under %v", got, first)
		}
		_, err := a.tryAdmit(order{player: first.player, code: second.code})
		wantCode(t, err, connect.CodePermissionDenied, "accessCode")
		if a.admit(first).Reconnected || a.admit(second).Reconnected || !a.admit(first).Reconnected {
			t.Fatal("only a second admission is a reconnect")
		}
		l.told(first.player, arrived, 0)
		l.told(second.player, arrived, 0)
		if population := l.leave(); population != 0 {
			t.Fatalf("%d players who arrived elsewhere are still counted", population)
		}
		l.hears(time.Minute)
		a.hears(time.Second, "match", "assembled")
	})
}

func TestHintsMakeTheTripTakeNoTimer(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		l, a := f.pair()
		gather(l, a, "warm", "up")
		start := time.Now()
		gather(l, f.arena(transitagent.Options{ID: "second"}), "ana", "ben")
		if took := time.Since(start); took >= 500*time.Millisecond {
			t.Fatalf("it took %v on a clock that moves only while everything waits", took)
		}
	})
}

func TestLeavingWhileQueuedCancelsThePartysTicket(t *testing.T) {
	bothWays(t, func(_ *testing.T, f *fleet) {
		l, _ := f.pair()
		l.enqueue("ana+ben")
		l.leave("ben")
		l.told("ana+ben", cancelled, musterv1.Reason_REASON_PLAYER_LEFT)
		l.enqueue("cho+dee")
		l.hears(time.Minute)
	})
}

func TestALeaveThatTheAssignmentOvertookGivesUpTheSeatUnordered(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		f.DropHints()
		l, a := f.pair()
		other := f.lobby(lobbyagent.Options{ID: "other"})
		l.enqueue("ana")
		other.enqueue("ben")
		other.order("ben")
		l.leave("ana")
		if revoked := next(a.game, (*musterv1.Event).GetSeatRevoked); revoked.Reason != musterv1.Reason_REASON_PLAYER_LEFT {
			t.Fatal(revoked)
		}
		l.told("ana", failed, musterv1.Reason_REASON_PLAYER_LEFT)
		l.hears(time.Minute)
	})
}

func TestCancelTellsTheTruth(t *testing.T) {
	bothWays(t, func(t *testing.T, f *fleet) {
		l, _ := f.pair()
		cancel := func(id string) *musterv1.Ticket {
			return must(l.agent.Cancel(t.Context(), &musterv1.CancelRequest{TicketId: id})).Ticket
		}
		l.enqueue("ana")
		if cancel("ana").State != cancelled || cancel("never").State != cancelled {
			t.Fatal("a queued ticket and an unknown one can both be cancelled")
		}
		l.enqueue("never", "ben")
		l.hears(10*time.Second, "ticket", "ticket")
		l.enqueue("cho")
		o := l.order("ben")
		if late := cancel("ben"); late.State != teleporting || late.MatchId != o.MatchId {
			t.Fatal(late)
		}
	})
}

func TestFailedTeleportsAreRetriedAndThenTheTicketIsQueuedAgain(t *testing.T) {
	bothWays(t, func(t *testing.T, f *fleet) {
		l, a := f.pair()
		l.enqueue("ana", "ben")
		a.admit(l.order("ben"))
		var o order
		for attempt := range int32(3) {
			if o = l.order("ana"); o.Attempt != attempt+1 {
				t.Fatal(o)
			}
			l.report(o, musterv1.TeleportResult_TELEPORT_RESULT_FAILED)
		}
		if again := l.told("ana", queued, musterv1.Reason_REASON_TELEPORT_FAILED); again.Requeues != 1 {
			t.Fatal(again)
		}
		_, err := a.tryAdmit(o)
		wantCode(t, err, connect.CodePermissionDenied, "revoked")
		a.hears(10*time.Second, "match", "seatRevoked", "assembled")
		if missing := a.unread[2].GetAssembled().Missing; fmt.Sprint(missing) != "[ana]" {
			t.Fatal(missing)
		}
	})
}

func TestANoShowIsQueuedAgainOnlyIfStillInTheLobby(t *testing.T) {
	bothWays(t, func(_ *testing.T, f *fleet) {
		l, _ := f.pair()
		l.enqueue("stays", "goes")
		l.order("stays")
		l.report(l.order("goes"), musterv1.TeleportResult_TELEPORT_RESULT_SUCCEEDED)
		l.told("stays", queued, musterv1.Reason_REASON_NO_SHOW)
		l.told("goes", failed, musterv1.Reason_REASON_NO_SHOW)
	})
}

func TestAPlayerWhoHasSetOffGetsTimeToLoad(t *testing.T) {
	bothWays(t, func(_ *testing.T, f *fleet) {
		l, a := f.pair()
		l.enqueue("ana", "ben")
		o := l.order("ana")
		l.leave("ana")
		l.told("ben", queued, musterv1.Reason_REASON_NO_SHOW)
		time.Sleep(10 * time.Second)
		a.admit(o)
		l.told("ana", arrived, 0)
	})
}

func TestAReturnedTicketWaitsUntilItsOrderIsDead(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		l, a := f.pair()
		l.enqueue("ana", "ben")
		ana, _ := l.order("ana"), l.order("ben")
		must(a.agent.AbortMatch(t.Context(), &musterv1.AbortMatchRequest{MatchId: ana.MatchId}))
		l.hears(5*time.Second, "withdrawal", "withdrawal")
		l.unread = nil
		l.report(ana, musterv1.TeleportResult_TELEPORT_RESULT_FAILED)
		l.told("ana", queued, musterv1.Reason_REASON_MATCH_ABORTED)
		l.hears(3 * time.Second)
		l.told("ben", queued, musterv1.Reason_REASON_MATCH_ABORTED)
		if again := l.order("ana"); again.MatchId == ana.MatchId {
			t.Fatal(again)
		}
	})
}

func TestARestartedLobbyTakesUpItsTickets(t *testing.T) {
	bothWays(t, func(t *testing.T, f *fleet) {
		l, a := f.pair()
		l.enqueue("ana", "ben", "cho+dee", "eli+fay")
		l.order("ana")
		loading := l.order("ben")
		l.Kill()

		restarted := f.lobby(lobbyagent.Options{})
		restarted.cursor = l.cursor
		must(restarted.agent.ReportPresence(t.Context(), &musterv1.ReportPresenceRequest{
			Joined: []string{"ana", "cho", "dee", "eli"}, Complete: true,
		}))
		restarted.told("eli+fay", cancelled, musterv1.Reason_REASON_PLAYER_LEFT)
		a.admit(restarted.order("ana"))
		a.admit(loading)
		restarted.told("ben", arrived, 0)
		if got := restarted.get("cho+dee"); got.State != queued {
			t.Fatal(got)
		}
	})
}

func TestARefusedEnqueueChangesNothing(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		l := f.lobby(lobbyagent.Options{})
		l.enqueue("ana")
		unknownMode, reusedID, takenPlayer := request("ben"), request("cho"), request("ana+dee")
		unknownMode.Mode, reusedID.TicketId = "chess", "ana"
		results := must(l.agent.EnqueueBatch(t.Context(), &musterv1.EnqueueBatchRequest{
			Requests: []*musterv1.EnqueueRequest{unknownMode, reusedID, takenPlayer, nil, request("ana")},
		})).Results
		for i, want := range []string{"invalid_argument", "already_exists", "already_exists", "invalid_argument", ""} {
			if results[i].Error.GetCode() != want {
				t.Errorf("item %d: want %q, got %v", i, want, results[i])
			}
		}
		if population := l.leave("cho", "dee"); population != 1 {
			t.Fatalf("population %d", population)
		}
		l.hears(10 * time.Second)
		if got := l.get("ana"); got.State != queued || got.Waiting == nil {
			t.Fatal(got)
		}
		_, err := l.agent.GetTicket(t.Context(), &musterv1.GetTicketRequest{TicketId: "ben"})
		wantCode(t, err, connect.CodeNotFound, "ben")
	})
}

func TestALeaveThatRacesTheEnqueueStillCancels(t *testing.T) {
	withFleet(t, func(_ *testing.T, f *fleet) {
		l, _ := f.pair()
		f.StopNATS()
		time.AfterFunc(time.Second, func() {
			l.leave("ana")
			f.StartNATS()
		})
		l.enqueue("ana")
		l.told("ana", cancelled, musterv1.Reason_REASON_PLAYER_LEFT)
		l.enqueue("ben")
		l.hears(time.Minute)
	})
}
