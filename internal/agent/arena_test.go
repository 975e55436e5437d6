package agent_test

import (
	"testing"
	"time"

	"connectrpc.com/connect"

	lobbyagent "github.com/mustermm/muster/lobby-agent"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	transitagent "github.com/mustermm/muster/transit-agent"
)

func (a arena) sendHome(match string) {
	must(a.agent.EndMatch(a.t.Context(), &musterv1.EndMatchRequest{MatchId: match, SendHome: true, Release: true}))
}

func TestTheRosterIsReadyBeforeTheFirstAdmissionReturns(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		f.DropHints()
		l, a := f.pair()
		l.enqueue("ana", "ben")
		match := a.admit(l.order("ben")).MatchId
		if a.poll(0); len(a.unread) != 1 || a.unread[0].GetMatch().GetId() != match {
			t.Fatal(a.unread)
		}
		a.hears(20*time.Second, "match")
	})
}

func TestEndMatchSendsThoseStillHereToTheirOwnLobby(t *testing.T) {
	bothWays(t, func(t *testing.T, f *fleet) {
		f.lobby(lobbyagent.Options{ID: "emptier", Capacity: 1000})
		l, a := f.pair()
		match := gather(l, a, "ana+ben", "cho+dee")
		must(a.agent.StartMatch(t.Context(), &musterv1.StartMatchRequest{MatchId: match}))
		a.leave("dee")
		a.sendHome(match)
		a.sendHome(match)
		for _, player := range []string{"ana", "ben", "cho"} {
			o := a.order(player)
			if a.leave(player); o.Address != "lobby:7777" || o.MatchId != "" {
				t.Fatal(o)
			}
			l.admit(o)
		}
		a.hears(time.Minute)
		if population := l.leave(); population != 3 {
			t.Fatalf("population %d", population)
		}
		gather(l, a, "ana", "cho")
	})
}

func TestAFullLobbyIsSwappedForAnotherAndThenTheMoveFails(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		l, a := f.pair()
		f.lobby(lobbyagent.Options{ID: "spare"})
		match := gather(l, a, "ana", "ben")
		a.leave("ben")
		a.sendHome(match)
		first := a.order("ana")
		a.report(first, musterv1.TeleportResult_TELEPORT_RESULT_FULL)
		second := a.order("ana")
		if first.Address != "lobby:7777" || second.Address != "spare:7777" {
			t.Fatal(first, second)
		}
		a.report(second, musterv1.TeleportResult_TELEPORT_RESULT_ENDED)
		if gaveUp := next(a.game, (*musterv1.Event).GetMoveFailed); gaveUp.Reason != musterv1.Reason_REASON_NO_CAPACITY {
			t.Fatal(gaveUp)
		}
		_, err := l.tryAdmit(first)
		wantCode(t, err, connect.CodePermissionDenied, "")
	})
}

func TestAnAbortedMatchGivesAPartyItsWaitBack(t *testing.T) {
	bothWays(t, func(t *testing.T, f *fleet) {
		l, a := f.pair()
		l.enqueue("ana+ben")
		time.Sleep(40 * time.Second)
		match := gather(l, a, "ana+ben", "cho+dee")
		must(a.agent.AbortMatch(t.Context(), &musterv1.AbortMatchRequest{MatchId: match}))
		ana, ben := a.order("ana"), a.order("ben")
		results := must(l.agent.AdmitBatch(t.Context(), &musterv1.AdmitBatchRequest{Requests: []*musterv1.AdmitRequest{
			{PlayerId: "ana", AccessCode: ana.code}, {PlayerId: "ben", AccessCode: ben.code},
		}})).Results
		if ticket := l.told(results[0].Admitted.GetTicketId(), queued, musterv1.Reason_REASON_MATCH_ABORTED); ticket.WaitSeconds < 39 {
			t.Fatal(ticket)
		}
		l.hears(10 * time.Second)
	})
}

func TestAMatchThatIsNeverStartedIsOverAndHoldsItsSlotUntilReleased(t *testing.T) {
	bothWays(t, func(t *testing.T, f *fleet) {
		l, a := f.pair()
		match := gather(l, a, "ana", "ben")
		over := next(a.game, (*musterv1.Event).GetMatchOver)
		if over.Reason != musterv1.Reason_REASON_NOT_STARTED || !over.SlotHeld {
			t.Fatal(over)
		}
		a.order("ana")
		a.cursor, a.unread = "", nil
		a.hears(time.Second, "match", "matchOver", "teleport")

		must(a.agent.ReleaseMatch(t.Context(), &musterv1.ReleaseMatchRequest{MatchId: match}))
		a.leave("ana", "ben")
		a.cursor, a.unread = "", nil
		a.hears(time.Minute)
	})
}

func TestARestartedArenaTakesUpItsMatch(t *testing.T) {
	bothWays(t, func(_ *testing.T, f *fleet) {
		l, a := f.pair()
		match := gather(l, a, "ana", "ben")
		a.Kill()
		a = f.arena(transitagent.Options{})
		a.hears(time.Second, "match", "assembled")
		a.sendHome(match)
		l.admit(a.order("ben"))
	})
}

func TestAnArenaWithoutAnAddressGetsNoMatchUntilItsGameRegisters(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		nc := f.Connect()
		agent := must(transitagent.New(nc, transitagent.Options{ID: "arena", GameTimeout: time.Hour}))
		f.Start(nc, agent)
		l := f.lobby(lobbyagent.Options{})
		l.enqueue("ana", "ben")
		l.hears(10 * time.Second)

		_, err := agent.Register(t.Context(), &musterv1.RegisterRequest{Address: new("wrong:1"), Region: new("mars")})
		wantCode(t, err, connect.CodeInvalidArgument, "region")
		must(agent.Register(t.Context(), &musterv1.RegisterRequest{Address: new("right:1")}))
		if o := l.order("ana"); o.Address != "right:1" {
			t.Fatal(o)
		}
	})
}
