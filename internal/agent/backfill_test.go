package agent_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect"

	"github.com/mustermm/muster/internal/wire"
	lobbyagent "github.com/mustermm/muster/lobby-agent"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	transitagent "github.com/mustermm/muster/transit-agent"
)

// The tests' solo tickets are for the mode "duel", whatever its size.
const (
	automatic = "modes: {duel: {teams: {count: 2, size: 1}, backfill: {}}}"
	onRequest = "modes: {duel: {teams: {count: 2, size: 1}, backfill: {when: requested}}}"
	sixSeats  = "modes: {duel: {teams: {count: 1, size: 6}, backfill: {}}}"
)

func (a arena) backfill(match string, stop bool) error {
	_, err := a.agent.Backfill(a.t.Context(), &musterv1.BackfillRequest{MatchId: match, Stop: stop})
	return err
}

// playing starts a match of ana against ben on an arena that has room for no other.
func playing(f *fleet) (lobby, arena, string) {
	l, a := f.pair()
	match := gather(l, a, "ana", "ben")
	a.start(match)
	return l, a, match
}

func seated(match *musterv1.Match, state musterv1.SeatState) (players []string) {
	for _, seat := range match.Seats {
		if seat.State == state {
			players = append(players, seat.Player.Id)
		}
	}
	return players
}

func TestALeaversSeatIsFilledAndTheGameHearsTheNewRosterFirst(t *testing.T) {
	bothWaysWith(t, automatic, func(t *testing.T, f *fleet) {
		l, a, match := playing(f)
		l.enqueue("cho")
		l.hears(10 * time.Second)
		a.leave("ben")
		if got := l.send(a.game, "cho").MatchId; got != match {
			t.Fatal(got)
		}
		a.poll(0)
		if len(a.unread) != 1 || len(a.unread[0].GetMatch().GetSeats()) != 3 {
			t.Fatal(a.unread)
		}
		a.hears(time.Minute, "match")

		a.cursor, a.unread = "", nil
		if roster := next(a.game, (*musterv1.Event).GetMatch); !slices.Equal(seated(roster, musterv1.SeatState_SEAT_STATE_LEFT), []string{"ben"}) {
			t.Fatal(roster)
		}
		a.sendHome(match)
		a.send(l.game, "ana", "cho")
	})
}

func TestOfSixSeatsWithThreeJoinedAndOneLeftFourAreOffered(t *testing.T) {
	bothWaysWith(t, sixSeats, func(t *testing.T, f *fleet) {
		l, a := f.pair()
		first := crowd("first", 6)
		l.enqueue(first...)
		match := l.send(a.game, first[:3]...).MatchId
		for _, player := range first[3:] {
			o := l.order(player)
			l.report(o, tpHopeless)
			l.leave(player)
		}
		next(a.game, (*musterv1.Event).GetAssembled)
		a.start(match)
		a.leave(first[0])
		time.Sleep(10 * time.Second)
		l.enqueue(crowd("later", 5)...)
		time.Sleep(20 * time.Second)
		roster := must(a.agent.GetMatch(t.Context(), &musterv1.GetMatchRequest{MatchId: match})).Match
		if offered := seated(roster, musterv1.SeatState_SEAT_STATE_EXPECTED); len(offered) != 4 {
			t.Fatal(roster)
		}
	})
}

func TestALeaverWhoIsBackBeforeAFillKeepsTheSeatAndOneWhoIsLateIsRefused(t *testing.T) {
	bothWaysWith(t, automatic, func(t *testing.T, f *fleet) {
		l, a := f.pair()
		l.enqueue("ana", "ben")
		ben := l.order("ben")
		l.leave("ben")
		a.admit(ben)
		a.start(l.send(a.game, "ana").MatchId)
		l.told("ana", arrived, 0)
		l.told("ben", arrived, 0)

		// The opening that the leave made is out of date by the time that a ticket could take it.
		a.leave("ben")
		if !a.admit(ben).Reconnected {
			t.Fatal("not a reconnection")
		}
		l.enqueue("cho")
		l.hears(20 * time.Second)

		a.leave("ben")
		l.order("cho")
		_, err := a.tryAdmit(ben)
		wantCode(t, err, connect.CodePermissionDenied, "another has the seat")
	})
}

func TestALeaverWhoQueuesAgainIsNotSentBack(t *testing.T) {
	withModes(t, automatic, func(t *testing.T, f *fleet) {
		l, a, _ := playing(f)
		a.leave("ben")
		again := request("ben")
		again.TicketId = "again"
		must(l.agent.Enqueue(t.Context(), again))
		l.hears(20 * time.Second)
	})
}

func TestBackfillOnRequestStartsAndStopsWhenTheGameSays(t *testing.T) {
	bothWaysWith(t, onRequest, func(t *testing.T, f *fleet) {
		l, a, match := playing(f)
		l.enqueue("cho")
		a.leave("ben")
		l.hears(10 * time.Second)
		a.leave("ana")
		must(0, a.backfill(match, false))
		l.send(a.game, "cho")
		l.told("cho", arrived, 0)
		must(0, a.backfill(match, true))
		l.enqueue("dee")
		l.hears(20 * time.Second)
		wantCode(t, a.backfill("other", false), connect.CodeNotFound, "other")
	})
}

func TestBackfillStopsWhenTheMatchEndsOrItsServerDrainsOrDies(t *testing.T) {
	for name, stop := range map[string]func(*fleet, arena, string){
		"ends":   func(_ *fleet, a arena, match string) { a.end(match) },
		"drains": func(f *fleet, _ arena, _ string) { f.drain("arena") },
		"dies": func(_ *fleet, a arena, _ string) {
			a.Kill()
			time.Sleep(4 * wire.BeatInterval)
		},
	} {
		t.Run(name, func(t *testing.T) {
			withModes(t, automatic, func(_ *testing.T, f *fleet) {
				l, a, match := playing(f)
				a.leave("ben")
				time.Sleep(time.Second)
				stop(f, a, match)
				l.enqueue("cho")
				l.hears(20 * time.Second)
			})
		})
	}
}

func TestAModeWithoutBackfillRefusesIt(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		l, a := f.lobby(lobbyagent.Options{}), f.arena(transitagent.Options{})
		match := gather(l, a, "ana", "ben")
		a.start(match)
		wantCode(t, a.backfill(match, false), connect.CodeFailedPrecondition, "no backfill")
	})
}

func TestALeaveThatIsReportedWhileThePlayerReconnectsDoesNotGiveTheSeatAway(t *testing.T) {
	withModes(t, automatic, func(t *testing.T, f *fleet) {
		l, a := f.pair()
		l.enqueue("ana", "ben")
		ben := l.order("ben")
		a.admit(ben)
		a.start(l.send(a.game, "ana").MatchId)

		// With nobody to answer, the Admit is still under way when the old connection is reported.
		f.StopNATS()
		back := make(chan error)
		go func() {
			_, err := a.tryAdmit(ben)
			back <- err
		}()
		synctest.Wait()
		a.leave("ben")
		f.StartNATS()
		if err := <-back; err != nil {
			t.Fatal(err)
		}
		l.enqueue("cho")
		time.Sleep(20 * time.Second)
		if ticket := l.get("cho"); ticket.State != queued {
			t.Fatalf("ben is playing, and cho has %v", ticket)
		}
	})
}
