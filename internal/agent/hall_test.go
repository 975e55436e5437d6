package agent_test

import (
	"slices"
	"testing"
	"time"

	"connectrpc.com/connect"

	lobbyagent "github.com/mustermm/muster/lobby-agent"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	transitagent "github.com/mustermm/muster/transit-agent"
)

// inTransit closes a lobby that has nowhere to send its players but a hall.
func (f *fleet) inTransit(players ...string) arena {
	f.t.Helper()
	hall, old := f.hall(transitagent.Options{}), f.old(players...)
	old.close()
	if !old.send(hall.game, players...).InTransit {
		f.t.Fatal("Admit did not say that the player is in transit")
	}
	return hall
}

func (f *fleet) kicked(hall arena, reason musterv1.Reason, warning string) {
	f.t.Helper()
	kick := next(hall.game, (*musterv1.Event).GetKick)
	if !slices.Equal(kick.PlayerIds, []string{"ana"}) || kick.Reason != reason || kick.Message != "This server has restarted. Please rejoin." {
		f.t.Fatal(kick)
	}
	if stats := hall.agent.Stats(); stats.Kicked != 1 || stats.Population != 0 {
		f.t.Fatalf("%+v", stats)
	}
	f.warned(warning)
}

func TestAHallBouncesAfterItsGraceOnlyThoseWhoCameInTransitAndAreStillThere(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		hall := f.inTransit("ana", "ben")
		took := f.stopwatch()
		fresh := f.fresh()
		hall.join("stranger")
		_, err := hall.tryAdmit(order{player: "stranger", code: "made.up"})
		wantCode(t, err, connect.CodePermissionDenied, "")
		hall.leave("ben")
		if hall.send(fresh.game, "ana").InTransit {
			t.Fatal("the journey is over")
		}
		took(2 * time.Second)
		hall.hears(time.Minute)
		_, err = hall.agent.StartMatch(t.Context(), &musterv1.StartMatchRequest{MatchId: "m"})
		wantCode(t, err, connect.CodeFailedPrecondition, "transit hall")
	})
}

func TestTheDirectHopCanBeTurnedOffAndClosingServersShareAHall(t *testing.T) {
	withFleet(t, func(_ *testing.T, f *fleet) {
		hall, fresh := f.hall(transitagent.Options{Capacity: 2}), f.fresh()
		f.lobby(lobbyagent.Options{ID: "sibling", Build: "1"})
		var lobbies []lobby
		for _, player := range []string{"ana", "ben", "cho"} {
			l := f.lobby(lobbyagent.Options{ID: player, Shutdown: lobbyagent.Shutdown{NoDirectHop: true, NextBuild: "2"}})
			l.join(player)
			l.close()
			time.Sleep(100 * time.Millisecond)
			lobbies = append(lobbies, l)
		}
		lobbies[0].send(hall.game, "ana")
		lobbies[1].send(hall.game, "ben")
		lobbies[2].hears(time.Second, "closing")
		hall.send(fresh.game, "ana", "ben")
		lobbies[2].send(hall.game, "cho")
		hall.send(fresh.game, "cho")
	})
}

func TestAPartyAndItsTicketWaitInTransitForTheNewBuild(t *testing.T) {
	bothWays(t, func(t *testing.T, f *fleet) {
		hall, old := f.hall(transitagent.Options{}), f.old()
		f.lobby(lobbyagent.Options{ID: "sibling", Build: "1"})
		old.enqueue("ana+ben")
		time.Sleep(30 * time.Second)
		old.closeAs(&musterv1.CloseRequest{Build: "2"})
		old.send(hall.game, "ana", "ben")
		hall.hears(4 * time.Minute)
		fresh := f.fresh()
		ana := hall.order("ana")
		if hall.leave("ana"); ana.Attempt != 1 {
			t.Fatal(ana.Teleport)
		}
		time.Sleep(3 * time.Second)
		fresh.admit(ana)
		hall.send(fresh.game, "ben")
		if ticket := fresh.told("ana+ben", queued, moved); ticket.WaitSeconds < 270 {
			t.Fatal(ticket)
		}
		hall.hears(30 * time.Second)
		if stats := hall.agent.Stats(); stats.Tickets != 0 || stats.Migrated != 2 || fresh.get("ana+ben").State != queued {
			t.Fatalf("%+v", stats)
		}
	})
}

func TestAHallWaitsForTheRestOfAParty(t *testing.T) {
	withFleet(t, func(_ *testing.T, f *fleet) {
		hall, old := f.hall(transitagent.Options{}), f.old("ana", "ben", "cho", "dee")
		old.party("ana", "ben")
		old.party("cho", "dee")
		old.close()
		took := f.stopwatch()
		old.send(hall.game, "ana", "cho")
		fresh := f.fresh()
		hall.hears(10 * time.Second)
		old.send(hall.game, "ben")
		hall.send(fresh.game, "ana", "ben")
		took(12 * time.Second)
		hall.send(fresh.game, "cho")
		took(30*time.Second + 400*time.Millisecond)
	})
}

func TestAPlayerWhoLeavesTheHallEndsTheirTicket(t *testing.T) {
	withFleet(t, func(_ *testing.T, f *fleet) {
		hall, old := f.hall(transitagent.Options{}), f.old()
		old.enqueue("ana")
		old.close()
		old.send(hall.game, "ana")
		hall.leave("ana")
		time.Sleep(time.Second)
		f.fresh().enqueue("ana")
	})
}

func TestAFullServerIsSwappedAndASmallPartyIsNotHeldUpByALargeOne(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		hall, old := f.hall(transitagent.Options{}), f.old("ana", "ben", "cho")
		old.party("ana", "ben")
		old.close()
		old.send(hall.game, "ana", "ben", "cho")
		f.lobby(lobbyagent.Options{ID: "one", Capacity: 1})
		f.lobby(lobbyagent.Options{ID: "two", Capacity: 1})
		first := hall.order("cho")
		hall.report(first, tpFull)
		if second := hall.order("cho"); second.Address == first.Address {
			t.Fatal(second.Teleport)
		}
	})
}

func TestAHallKicksAPlayerForWhomNoRoomComes(t *testing.T) {
	withFleet(t, func(_ *testing.T, f *fleet) {
		hall := f.inTransit("ana")
		hall.hears(4*time.Minute + 58*time.Second)
		f.kicked(hall, noCapacity, "no public server had room")
		f.dropped(noCapacity, "ana")
	})
}

func TestAHallKicksAPlayerWhoseBounceFailsForGood(t *testing.T) {
	for name, play := range map[string]func(arena){
		"three attempts": func(hall arena) {
			for range 3 {
				hall.report(hall.order("ana"), tpFailed)
			}
		},
		"hopeless": func(hall arena) { hall.report(hall.order("ana"), tpHopeless) },
		"thirty seconds": func(hall arena) {
			o := hall.order("ana")
			time.Sleep(28 * time.Second)
			hall.report(o, musterv1.TeleportResult_TELEPORT_RESULT_FLOODED)
		},
	} {
		t.Run(name, func(t *testing.T) {
			withFleet(t, func(_ *testing.T, f *fleet) {
				hall := f.inTransit("ana")
				f.fresh()
				play(hall)
				f.kicked(hall, gaveUp, "their teleport failed for good")
				hall.hears(time.Minute)
				f.dropped(gaveUp, "ana")
			})
		})
	}
}

func TestAnUnknownOutcomeNeverKicks(t *testing.T) {
	withFleet(t, func(_ *testing.T, f *fleet) {
		hall := f.inTransit("ana")
		f.fresh()
		hall.report(hall.order("ana"), tpUnknown)
		hall.hears(29 * time.Second)
		hall.hears(10*time.Minute, "teleport", "teleport")
		f.dropped(0)
	})
}

func TestThePassengersOfAClosingHallRideAnotherHop(t *testing.T) {
	bothWays(t, func(t *testing.T, f *fleet) {
		hall, old := f.hall(transitagent.Options{}), f.old()
		f.lobby(lobbyagent.Options{ID: "sibling", Build: "1"})
		old.enqueue("ana")
		old.closeAs(&musterv1.CloseRequest{Build: "2"})
		old.send(hall.game, "ana")
		second := f.hall(transitagent.Options{ID: "second"})
		hall.hears(10 * time.Second)
		hall.sigterm()
		if !hall.send(second.game, "ana").InTransit {
			t.Fatal("not in transit")
		}
		hall.closed(1, 0)
		second.hears(time.Minute)
		fresh := f.fresh()
		second.send(fresh.game, "ana")
		fresh.told("ana", queued, moved)
	})
}

func TestARestartedHallSendsOnItsPassengersWithTheirPartiesTicketsAndBuild(t *testing.T) {
	bothWays(t, func(t *testing.T, f *fleet) {
		first, old := f.hall(transitagent.Options{}), f.old("cho", "dee")
		f.lobby(lobbyagent.Options{ID: "sibling", Build: "1"})
		old.enqueue("ana+ben")
		old.party("cho", "dee")
		old.closeAs(&musterv1.CloseRequest{Build: "2"})
		old.send(first.game, "ana", "ben", "cho", "dee")
		first.hears(4 * time.Minute) // longer than a record is kept without a write
		first.Kill()

		hall := f.hall(transitagent.Options{})
		hall.join("ana", "ben", "cho", "dee")
		f.lobby(lobbyagent.Options{ID: "tiny", Build: "2", Capacity: 1})
		hall.hears(2 * time.Minute)
		fresh := f.fresh()
		hall.send(fresh.game, "ana", "ben", "cho", "dee")
		if ticket := fresh.told("ana+ben", queued, moved); ticket.WaitSeconds < 360 {
			t.Fatal(ticket)
		}
		f.dropped(0)
	})
}

func TestARestartedHallSendsAgainAPassengerWhoseOrderCameToNothing(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		first, old := f.hall(transitagent.Options{}), f.old()
		old.enqueue("ana")
		old.close()
		old.send(first.game, "ana")
		fresh := f.fresh()
		first.order("ana")
		first.Kill()

		hall := f.hall(transitagent.Options{})
		hall.join("ana")
		hall.hears(29 * time.Second) // The first order may still be loading.
		hall.send(fresh.game, "ana")
		fresh.told("ana", queued, moved)
		if f.dropped(0); hall.agent.Stats().Migrated != 1 {
			t.Fatalf("%+v", hall.agent.Stats())
		}
	})
}

func TestAHallThatClosesJustAfterARestartSendsItsPassengersOn(t *testing.T) {
	withFleet(t, func(_ *testing.T, f *fleet) {
		first, old := f.hall(transitagent.Options{}), f.old()
		old.enqueue("ana")
		old.close()
		old.send(first.game, "ana")
		first.Kill()

		fresh, hall := f.fresh(), f.hall(transitagent.Options{})
		hall.join("ana")
		hall.close()
		hall.send(fresh.game, "ana")
		fresh.told("ana", queued, moved)
		f.dropped(0)
	})
}

func TestAHallKicksThoseWhomItNeverAdmitted(t *testing.T) {
	withFleet(t, func(_ *testing.T, f *fleet) {
		first := f.inTransit("ana")
		first.agent.Stop()
		first.exits(2 * time.Second)
		hall := f.hall(transitagent.Options{ID: "other", TransitWait: time.Minute})
		f.fresh()
		hall.join("ana", "ben")
		hall.hears(58 * time.Second)
		hall.leave("ben")
		f.kicked(hall, musterv1.Reason_REASON_LOBBY_LOST, "not known to be in transit")
		f.dropped(musterv1.Reason_REASON_LOBBY_LOST, "ana")
	})
}
