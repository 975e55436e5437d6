package agent_test

import (
	"math"
	"testing"
	"time"

	"connectrpc.com/connect"

	lobbyagent "github.com/mustermm/muster/lobby-agent"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	transitagent "github.com/mustermm/muster/transit-agent"
)

func TestEachWayToCloseTellsTheGameFirstAndEndsWithTheLastLeave(t *testing.T) {
	for name, start := range map[string]func(*fleet, lobby){
		"sigterm": func(_ *fleet, l lobby) { l.sigterm() },
		"close":   func(_ *fleet, l lobby) { l.close() },
		"drain":   func(f *fleet, _ lobby) { f.drain("old") },
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(t *testing.T, f *fleet) {
				old, fresh := f.old("ana", "ben"), f.fresh()
				start(f, old)
				old.poll(time.Minute)
				if closing := old.unread[0].GetClosing(); closing.GetPlayers() != 2 || closing.GetDeadlineSeconds() != 30 {
					t.Fatal(old.unread)
				}
				_, err := old.agent.Enqueue(t.Context(), request("ana"))
				wantCode(t, err, connect.CodeFailedPrecondition, "closing")
				if old.send(fresh.game, "ana").InTransit {
					t.Fatal("a lobby is no hall")
				}
				time.Sleep(3 * time.Second)
				took := f.stopwatch()
				old.send(fresh.game, "ben")
				old.closed(2, 0)
				took(0)
				f.warned()
				fresh.hears(time.Minute)
			})
		})
	}
}

func TestAnEmptyServerFinishesAtOnce(t *testing.T) {
	withFleet(t, func(_ *testing.T, f *fleet) {
		for _, g := range []*game{f.old().game, f.arena(transitagent.Options{}).game, f.hall(transitagent.Options{}).game} {
			took := f.stopwatch()
			g.sigterm()
			g.closed(0, 0)
			took(0)
		}
		unpolled := f.fresh()
		unpolled.sigterm()
		unpolled.exits(100 * time.Millisecond)
	})
}

func TestAFullServerLeavesInGroupsOfFiftyWithinASecond(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		hall := f.hall(transitagent.Options{})
		old := f.old(crowd("p", 230)...)
		took := f.stopwatch()
		old.close()
		for sent := 0; sent < 230; {
			order := next(old.game, (*musterv1.Event).GetTeleport)
			if n := len(order.Players); n != 50 && n != 30 || order.Address != "hall:7777" {
				t.Fatal(order)
			}
			for _, player := range order.Players {
				old.leave(player.Id)
				sent++
			}
		}
		old.closed(230, 0)
		took(0)
		if stats := old.agent.Stats(); stats.Orders != 5 || stats.Migrated != 230 || !stats.Draining ||
			stats.Teleports[musterv1.TeleportResult_TELEPORT_RESULT_SUCCEEDED] != 230 {
			t.Fatalf("%+v", stats)
		}
		hall.hears(time.Second)
	})
}

func TestAModerationCloseMovesNobodyAndIsNoFailedDeploy(t *testing.T) {
	withFleet(t, func(_ *testing.T, f *fleet) {
		f.fresh()
		old := f.old("ana")
		took := f.stopwatch()
		old.closeAs(&musterv1.CloseRequest{Reason: musterv1.CloseReason_CLOSE_REASON_MODERATION})
		old.closed(0, 1)
		took(0)
		old.hears(0, "closing")
		f.warned()
		f.dropped(0)
	})
}

func TestWithMigrationDisabledACloseEndsAtOnce(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		f.fresh()
		l := f.lobby(lobbyagent.Options{Shutdown: lobbyagent.Shutdown{Disabled: true}})
		l.join("ana")
		_, err := l.agent.Migrate(t.Context(), nil)
		wantCode(t, err, connect.CodeFailedPrecondition, "disabled")
		l.sigterm()
		l.closed(0, 0)
		l.hears(0, "closing")
	})
}

func TestWithNowhereToGoPlayersAreDroppedAtTheDeadline(t *testing.T) {
	withFleet(t, func(_ *testing.T, f *fleet) {
		old := f.old("ana", "ben")
		took := f.stopwatch()
		old.sigterm()
		old.closed(0, 2)
		took(24 * time.Second) // The next search would be too late.
		f.warned("no server or transit hall had room")
		f.dropped(noCapacity, "ana", "ben")
	})
}

func TestAServerThatComesUpDuringTheCloseIsUsed(t *testing.T) {
	withFleet(t, func(_ *testing.T, f *fleet) {
		old := f.old("ana")
		old.close()
		old.hears(20*time.Second, "closing")
		old.send(f.fresh().game, "ana")
		old.closed(1, 0)
	})
}

func TestEachPlayerIsRetriedAloneAndOneWhoFailsForGoodIsDropped(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		old, fresh := f.old("ana", "ben", "cho"), f.fresh()
		took := f.stopwatch()
		old.close()
		old.send(fresh.game, "ana")
		old.report(old.order("ben"), tpFailed)
		if again := old.order("ben"); len(again.Players) != 1 || again.Attempt != 2 {
			t.Fatal(again.Teleport)
		} else {
			old.report(again, tpHopeless)
		}
		old.send(fresh.game, "cho")
		old.closed(2, 1)
		took(500 * time.Millisecond)
		f.warned("their teleport failed for good")
		f.dropped(gaveUp, "ben")
	})
}

func TestNoGroupStartsAfterTheDeadline(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		f.fresh()
		l := f.lobby(lobbyagent.Options{Shutdown: lobbyagent.Shutdown{Grace: 9600 * time.Millisecond}})
		l.join("ana", "ben")
		took := f.stopwatch()
		l.sigterm()
		ana := l.order("ana")
		if l.order("ben"); ana.DeadlineSeconds > 8 {
			t.Fatal(ana.Teleport)
		}
		l.hears(4*time.Second, "closing")
		l.report(ana, musterv1.TeleportResult_TELEPORT_RESULT_FLOODED)
		l.closed(0, 2)
		took(8 * time.Second)
		l.hears(0, "closing", "moveFailed")
	})
}

func TestAPlayerWhoIsStillThereAtTheDeadlineIsDroppedUnlessReportedSent(t *testing.T) {
	withFleet(t, func(_ *testing.T, f *fleet) {
		f.fresh()
		old := f.old("ana", "ben")
		old.close()
		old.report(old.order("ana"), musterv1.TeleportResult_TELEPORT_RESULT_SUCCEEDED)
		old.report(old.order("ben"), tpUnknown)
		old.closed(1, 1)
		f.warned("still here at the end of the close")
		f.dropped(serverClosed, "ben")
	})
}

func TestAPlayerWhoLeftLastStillGetsTimeToLoad(t *testing.T) {
	withFleet(t, func(_ *testing.T, f *fleet) {
		old, fresh := f.old("ana"), f.fresh()
		old.close()
		o := old.order("ana")
		old.leave("ana")
		old.closed(1, 0)
		time.Sleep(90 * time.Second)
		fresh.admit(o)
	})
}

func TestAPlayerOnTheWayToAMatchKeepsThatDestination(t *testing.T) {
	bothWays(t, func(_ *testing.T, f *fleet) {
		old, fresh, a := f.old("ana", "ben", "cho"), f.fresh(), f.arena(transitagent.Options{})
		old.enqueue("ana", "ben")
		time.Sleep(500 * time.Millisecond)
		old.close()
		old.send(fresh.game, "cho")
		old.send(a.game, "ana", "ben")
		old.closed(1, 0)
		next(a.game, (*musterv1.Event).GetAssembled)
	})
}

func TestATicketKeepsItsAgeThroughADirectHop(t *testing.T) {
	bothWays(t, func(t *testing.T, f *fleet) {
		old, fresh, a := f.old("ana", "ben", "idle"), f.fresh(), f.arena(transitagent.Options{})
		must(fresh.agent.ReportPresence(t.Context(), &musterv1.ReportPresenceRequest{Complete: true}))
		old.enqueue("ana+ben")
		time.Sleep(40 * time.Second)
		old.close()
		if id := old.send(fresh.game, "ana", "ben").TicketId; id != "ana+ben" {
			t.Fatal(id)
		}
		if ticket := fresh.told("ana+ben", queued, moved); ticket.WaitSeconds < 39 {
			t.Fatal(ticket)
		}
		if ticket := old.told("ana+ben", queued, moved); ticket.MovedTo != "fresh" {
			t.Fatal(ticket)
		}
		fresh.enqueue("cho+dee")
		fresh.send(a.game, "ana", "ben")
		fresh.told("ana+ben", arrived, moved)
	})
}

func TestATicketWhoseMoveFailsTravelsWithTheNextOne(t *testing.T) {
	bothWays(t, func(_ *testing.T, f *fleet) {
		old := f.old()
		lobbies := map[string]lobby{"fresh:7777": f.fresh(), "spare:7777": f.lobby(lobbyagent.Options{ID: "spare"})}
		old.enqueue("ana+ben")
		old.close()
		ana, ben := old.order("ana"), old.order("ben")
		old.report(ana, tpFull)
		time.Sleep(200 * time.Millisecond)
		old.report(ben, tpFull)
		delete(lobbies, ana.Address)
		for _, other := range lobbies {
			old.send(other.game, "ana", "ben")
			other.told("ana+ben", queued, moved)
		}
		old.closed(2, 0)
	})
}

func TestAPartyLandsInOneServer(t *testing.T) {
	withFleet(t, func(_ *testing.T, f *fleet) {
		f.lobby(lobbyagent.Options{ID: "tight", Capacity: 2})
		roomy := f.lobby(lobbyagent.Options{ID: "roomy", Capacity: 3})
		old := f.old("ana", "ben", "cho")
		old.enqueue("ana+ben")
		old.party("ben", "cho")
		old.close()
		old.send(roomy.game, "ana", "ben", "cho")
	})
}

func TestPlayersWhoArriveDuringACloseAreWaitedForAndMovedOn(t *testing.T) {
	bothWays(t, func(_ *testing.T, f *fleet) {
		old, second := f.old(), f.lobby(lobbyagent.Options{ID: "second"})
		old.enqueue("ana+ben")
		old.close()
		ana, ben := old.order("ana"), old.order("ben")
		old.leave("ana", "ben")
		fresh := f.fresh()
		second.close()
		second.hears(3*time.Second, "closing")
		second.join("ana")
		second.admit(ana)
		second.hears(3*time.Second, "closing")
		second.admit(ben)
		second.join("walk-in")
		second.send(fresh.game, "ana", "ben", "walk-in")
		fresh.told("ana+ben", queued, moved)
		second.closed(3, 0)
	})
}

func TestTheVersionFenceChoosesByBuildAndARollbackWorks(t *testing.T) {
	withFleet(t, func(_ *testing.T, f *fleet) {
		f.lobby(lobbyagent.Options{ID: "private", Build: "2", Private: true})
		sibling := f.lobby(lobbyagent.Options{ID: "sibling", Build: "1"})
		old := f.old("ana")
		f.target("2")
		old.sigterm()
		old.hears(4*time.Second, "closing")
		fresh := f.fresh()
		old.send(fresh.game, "ana")

		f.lobby(lobbyagent.Options{ID: "bad", Build: "2"})
		f.target("1")
		fresh.sigterm()
		fresh.send(sibling.game, "ana")

		third := f.lobby(lobbyagent.Options{ID: "third", Build: "3", Shutdown: lobbyagent.Shutdown{NextBuild: "4"}})
		fourth := f.lobby(lobbyagent.Options{ID: "fourth", Build: "4"})
		f.lobby(lobbyagent.Options{ID: "targeted", Build: "1"})
		sibling.closeAs(&musterv1.CloseRequest{Build: "3"})
		sibling.send(third.game, "ana")
		third.sigterm()
		third.send(fourth.game, "ana")
	})
}

func TestSigtermDoesNotWaitForADeadGame(t *testing.T) {
	withFleet(t, func(_ *testing.T, f *fleet) {
		f.fresh()
		old := f.old("ana")
		old.sigterm()
		old.exits(6 * time.Second)
		f.warned("the game is not polling")
		f.dropped(musterv1.Reason_REASON_LOBBY_LOST, "ana")
	})
}

func TestSigtermDoesNotWaitOutALongOutage(t *testing.T) {
	withFleet(t, func(_ *testing.T, f *fleet) {
		old, empty := f.old("ana"), f.fresh()
		f.StopNATS()
		empty.sigterm()
		empty.exits(time.Second)
		took := f.stopwatch()
		old.sigterm()
		old.closed(0, 1)
		took(10 * time.Second)
		f.StartNATS()
	})
}

func TestACloseRidesOutAShortOutage(t *testing.T) {
	withFleet(t, func(_ *testing.T, f *fleet) {
		old, fresh := f.old("ana"), f.fresh()
		f.StopNATS()
		old.sigterm()
		old.hears(3*time.Second, "closing")
		f.StartNATS()
		old.send(fresh.game, "ana")
		old.closed(1, 0)
	})
}

func TestARestartedGameHearsOfTheCloseAndOneThatNeverPollsDoesNotHoldIt(t *testing.T) {
	withFleet(t, func(_ *testing.T, f *fleet) {
		f.fresh()
		old := f.old("ana")
		old.close()
		old.order("ana")
		old.cursor, old.unread = "", nil
		old.hears(time.Second, "closing", "teleport")
		took := f.stopwatch()
		old.leave("ana")
		old.exits(time.Minute)
		took(5 * time.Second)
	})
}

func TestBadCloseRequestsAndOptionsAreRefusedByName(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		old := f.old()
		for field, req := range map[string]*musterv1.CloseRequest{
			"reason": {Reason: 99}, "deadlineSeconds": {DeadlineSeconds: new(math.NaN())}, "build": {Build: "\xff"},
		} {
			_, err := old.agent.Close(t.Context(), req)
			wantCode(t, err, connect.CodeInvalidArgument, field)
		}
		_, err := old.agent.Stopped(t.Context(), nil)
		wantCode(t, err, connect.CodeFailedPrecondition, "not closing")
		old.hears(time.Second)

		for field, opts := range map[string]transitagent.Options{
			"Grace":        {Shutdown: transitagent.Shutdown{Grace: -1}},
			"LeadTime":     {Shutdown: transitagent.Shutdown{LeadTime: -1}},
			"for a hall":   {Capacity: 5},
			"for an arena": {Hall: true, Slots: 5},
			"TransitWait":  {Hall: true, TransitWait: -1},
		} {
			opts.ID = "bad"
			_, err := transitagent.New(f.Connect(), opts)
			wantCode(t, err, connect.CodeUnknown, field)
		}
	})
}
