package agent_test

import (
	"testing"
	"time"

	"connectrpc.com/connect"

	lobbyagent "github.com/mustermm/muster/lobby-agent"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	transitagent "github.com/mustermm/muster/transit-agent"
)

func restartIn(seconds float64) *musterv1.Announcement {
	return &musterv1.Announcement{InSeconds: seconds, Source: "ops", Attributes: map[string]string{"patch": "1.1"}}
}

func TestAnAnnouncementIsReplacedOrWithdrawnAndMigratesAtTheLeadTime(t *testing.T) {
	for name, announce := range map[string]func(*fleet, lobby, *musterv1.Announcement){
		"game": func(f *fleet, l lobby, a *musterv1.Announcement) {
			must(l.agent.Announce(f.t.Context(), &musterv1.AnnounceRequest{Announcement: a}))
		},
		"operator": func(f *fleet, _ lobby, a *musterv1.Announcement) {
			must(f.worker.Admin().AnnounceRestart(f.t.Context(), &musterv1.AnnounceRestartRequest{Server: "lobby", Announcement: a}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(t *testing.T, f *fleet) {
				l, fresh := f.lobby(lobbyagent.Options{Shutdown: lobbyagent.Shutdown{LeadTime: time.Minute}}), f.fresh()
				l.join("ana")
				announce(f, l, restartIn(80))
				if a := next(l.game, (*musterv1.Event).GetAnnouncement); a.InSeconds < 75 || a.Source != "ops" || a.Attributes["patch"] != "1.1" {
					t.Fatal(a)
				}
				announce(f, l, nil)
				l.hears(30*time.Second, "announcementWithdrawn")

				announce(f, l, restartIn(80))
				took := f.stopwatch()
				announce(f, l, restartIn(100))
				l.send(fresh.game, "ana")
				took(40 * time.Second)
				l.cursor, l.unread = "", nil
				if a := next(l.game, (*musterv1.Event).GetAnnouncement); a.InSeconds > 60 {
					t.Fatal(a)
				}
			})
		})
	}
}

func TestWithoutALeadTimeAnAnnouncementMovesNobody(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		f.fresh()
		old := f.old("ana")
		_, err := old.agent.Announce(t.Context(), &musterv1.AnnounceRequest{Announcement: restartIn(-1)})
		wantCode(t, err, connect.CodeInvalidArgument, "inSeconds")
		must(old.agent.Announce(t.Context(), &musterv1.AnnounceRequest{Announcement: restartIn(10)}))
		old.hears(time.Minute, "announcement")
	})
}

func TestMigrateIsRefusedWithoutHarmOrReturnsBeforeAnyoneLeaves(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		old := f.old()
		_, err := old.agent.Migrate(t.Context(), nil)
		wantCode(t, err, connect.CodeFailedPrecondition, "no players")
		old.join("ana", "ben")
		_, err = old.agent.Migrate(t.Context(), nil)
		wantCode(t, err, connect.CodeResourceExhausted, "reserve failed")
		fresh := f.fresh()
		old.enqueue("ana")
		old.hears(10 * time.Second)

		if players := must(old.agent.Migrate(t.Context(), &musterv1.MigrateRequest{Build: "2"})).Players; players != 2 {
			t.Fatal(players)
		}
		old.send(fresh.game, "ana")
		fresh.told("ana", queued, moved)
		old.told("ana", queued, moved)
		old.report(old.order("ben"), tpHopeless)
		old.hears(time.Minute, "moveFailed")
		f.dropped(0)

		// Nobody is sent back, and a close tries again for whoever stayed.
		_, err = fresh.agent.Migrate(t.Context(), nil)
		wantCode(t, err, connect.CodeResourceExhausted, "reserve failed")
		old.sigterm()
		old.send(fresh.game, "ben")
		old.closed(2, 0)
	})
}

func TestAMigrateThatAMatchOvertakesIsRefusedAndLeavesNoTrace(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		f.DropHints()
		f.arena(transitagent.Options{})
		old, fresh := f.old(), f.fresh()
		old.enqueue("ana", "ben")
		time.Sleep(100 * time.Millisecond) // They are assigned, and the lobby has not heard.
		_, err := old.agent.Migrate(t.Context(), &musterv1.MigrateRequest{Build: "3"})
		wantCode(t, err, connect.CodeFailedPrecondition, "no players")

		old.join("cho")
		must(old.agent.Migrate(t.Context(), nil))
		old.send(fresh.game, "cho")
	})
}

func TestAMigrantWhoIsStillHereAfterThreeUnknownOutcomesIsReported(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		f.fresh()
		old := f.old("ana")
		must(old.agent.Migrate(t.Context(), nil))
		old.hears(10*time.Minute, "teleport", "teleport", "teleport", "moveFailed")
		if event := next(old.game, (*musterv1.Event).GetMoveFailed); event.Reason != gaveUp || event.PlayerIds[0] != "ana" {
			t.Fatal(event)
		}
	})
}
