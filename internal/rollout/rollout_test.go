package rollout_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/mustermm/muster/internal/ctxtime"
	"github.com/mustermm/muster/internal/loadtest/game"
	"github.com/mustermm/muster/internal/rollout"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	"github.com/mustermm/muster/proto/muster/v1/musterv1connect"
)

// stops runs a rollout that must stop for a reason, having drained so many servers, and keep its target.
func (f *fleet) stops(opts rollout.Options, reason string, drains int) {
	f.t.Helper()
	_, err := f.rollOut(opts)
	if err == nil || !strings.Contains(err.Error(), reason) || len(f.drains()) != drains {
		f.t.Fatalf("%v, having drained %q", err, f.drains())
	}
	if status := f.status(); status.TargetBuild != "2" ||
		status.Rollout.GetState() != musterv1.RolloutState_ROLLOUT_STATE_STOPPED || status.Rollout.Detail != err.Error() {
		f.t.Fatalf("target %q, rollout %v", status.TargetBuild, status.Rollout)
	}
}

func TestOneServerGoesFirstThenWavesThenHalls(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		f.hosted(machine{id: "hall", hall: true})
		lobbies := []*game.Venue{f.hosted(machine{id: "private", private: true})}
		for i := range 6 {
			lobbies = append(lobbies, f.hosted(machine{id: fmt.Sprint("lobby", i)}))
		}
		f.start(machine{id: "fresh", build: "2"})
		f.settle(140, lobbies...)

		var sizes []int // of each wave, by the drains between two checks for drops
		counted := 0
		end := f.completes(rollout.Options{Wave: 3, Progress: func(p *musterv1.Rollout) {
			if n := len(f.drains()); n > counted && strings.HasPrefix(p.Detail, "checking") {
				sizes, counted = append(sizes, n-counted), n
			}
		}})
		if drains := f.drains(); !slices.Equal(sizes, []int{1, 3, 3, 1}) || drains[7] != "hall" {
			t.Errorf("waves of %v: %q", sizes, drains)
		}
		if moves := f.town.Audit.Moves(); end.Servers != 8 || end.Migrated != 140 || moves.Migrated != 140 || moves.LandedOnOldBuild > 0 {
			t.Errorf("%v: %+v", end, moves)
		}
	})
}

func TestOldServersKeepTheirPlayersWhileTheNewBuildBootsSlowly(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		f.start(machine{id: "hall", build: "2", hall: true})
		f.settle(20, f.start(machine{id: "old", build: "1"}))
		f.town.Go(func() {
			time.Sleep(50 * time.Second)
			if shown := f.status().Rollout; len(f.drains()) > 0 || !strings.Contains(shown.GetDetail(), "no public lobby") {
				t.Errorf("drained %q; %v", f.drains(), shown)
			}
			f.start(machine{id: "fresh", build: "2"})
		})
		if end := f.completes(rollout.Options{}); end.Migrated != 20 {
			t.Error(end)
		}
	})
}

func TestNothingIsDrainedWithoutRoom(t *testing.T) {
	for name, c := range map[string]struct {
		fresh  machine
		reason string
	}{
		"the build never boots": {machine{build: "3", region: "eu"}, "no public lobby"},
		"it is too small":       {machine{build: "2", region: "eu", capacity: 19}, "has seats for 19"},
		"it is private":         {machine{build: "2", region: "eu", private: true}, "no public lobby"},
		"it is far away":        {machine{build: "2", region: "us"}, `open in region "eu"`},
	} {
		t.Run(name, func(t *testing.T) {
			withFleet(t, func(_ *testing.T, f *fleet) {
				c.fresh.id = "fresh"
				f.start(c.fresh)
				f.start(machine{id: "idle arena", build: "1", slots: 1})
				f.settle(20, f.start(machine{id: "old", build: "1", region: "eu"}))
				f.stops(rollout.Options{RoomWait: 10 * time.Second}, c.reason, 0)
			})
		})
	}
}

func TestStoppedRolloutCarriesOnOrIsRolledBack(t *testing.T) {
	for _, build := range []string{"2", "1"} {
		t.Run("to build "+build, func(t *testing.T) {
			withFleet(t, func(t *testing.T, f *fleet) {
				f.start(machine{id: "fresh", build: "2", capacity: 40})
				f.settle(60, f.start(machine{id: "a", build: "1", capacity: 40}), f.start(machine{id: "b", build: "1", capacity: 40}))
				f.stops(rollout.Options{RoomWait: 10 * time.Second}, "no room after 10s", 1)

				f.start(machine{id: "more", build: build})
				if end := f.completes(rollout.Options{Build: build}); end.Servers != 1 || end.Migrated != 30 {
					t.Error(end)
				}
			})
		})
	}
}

// deaf is a lobby whose game never hears an order.
type deaf struct {
	musterv1connect.LobbyServiceClient
}

func (d deaf) Poll(ctx context.Context, req *musterv1.PollRequest) (*musterv1.PollResponse, error) {
	reply, err := d.LobbyServiceClient.Poll(ctx, req)
	if reply = reply.CloneVT(); err == nil {
		reply.Events = slices.DeleteFunc(reply.Events, func(e *musterv1.Event) bool { return e.GetTeleport() != nil })
	}
	return reply, err
}

func TestDropsStopTheRollout(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		f.start(machine{id: "fresh", build: "2"})
		f.settle(30, f.hosted(machine{id: "a"}),
			f.hosted(machine{id: "b", tamper: func(spec *game.VenueSpec) { spec.Lobby = deaf{spec.Lobby} }}), f.hosted(machine{id: "c"}))
		f.stops(rollout.Options{Wave: 1}, "players are being dropped: 10", 2)
		if moves := f.town.Audit.Moves(); moves.Dropped != 10 {
			t.Errorf("the games saw %+v", moves)
		}
	})
}

// broken is a lobby that no client can join.
type broken struct {
	musterv1connect.LobbyServiceClient
}

func (broken) Admit(context.Context, *musterv1.AdmitRequest) (*musterv1.AdmitResponse, error) {
	return nil, connect.NewError(connect.CodeInternal, errors.New("crashed"))
}

func TestOnlyOneServerIsLostToABuildThatNobodyCanJoin(t *testing.T) {
	withFleet(t, func(_ *testing.T, f *fleet) {
		f.start(machine{id: "fresh", build: "2", tamper: func(spec *game.VenueSpec) { spec.Lobby = broken{spec.Lobby} }})
		f.settle(20, f.start(machine{id: "a", build: "1"}), f.start(machine{id: "b", build: "1"}))
		f.stops(rollout.Options{MaxDropped: 100}, `0 of the 10 players of "a" have landed`, 1)
	})
}

// slow is an arena with long matches, which fails a test if it is given one after it began to close.
type slow struct {
	musterv1connect.TransitServiceClient
	t         *testing.T
	closingAt time.Time
}

func (s *slow) Poll(ctx context.Context, req *musterv1.PollRequest) (*musterv1.PollResponse, error) {
	reply, err := s.TransitServiceClient.Poll(ctx, req)
	for _, event := range reply.GetEvents() {
		if event.GetClosing() != nil && s.closingAt.IsZero() {
			s.closingAt = time.Now()
		}
		if event.GetMatch() != nil && !s.closingAt.IsZero() && time.Since(s.closingAt) > time.Second {
			s.t.Errorf("a draining arena got %v", event)
		}
	}
	return reply, err
}

func (s *slow) EndMatch(ctx context.Context, req *musterv1.EndMatchRequest) (*musterv1.EndMatchResponse, error) {
	ctxtime.Sleep(ctx, 68*time.Second)
	return s.TransitServiceClient.EndMatch(ctx, req)
}

func TestBusyFleetIsReplacedAndItsMatchesFinish(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		// A match every 5 s that lasts 70 s keeps 14 of the 20 slots in use.
		for _, id := range []string{"arena1", "arena2"} {
			f.hosted(machine{id: id, slots: 10, tamper: func(spec *game.VenueSpec) {
				spec.Transit = &slow{TransitServiceClient: spec.Transit, t: t}
			}})
		}
		f.settle(140, f.hosted(machine{id: "a"}), f.hosted(machine{id: "b"}))
		f.town.Go(func() {
			for ctxtime.Sleep(f.town.Context(), 5*time.Second) {
				f.town.Deal(2, time.Now())
			}
		})
		time.Sleep(80 * time.Second)
		f.start(machine{id: "fresh lobby", build: "2"})
		f.start(machine{id: "fresh arena", build: "2", slots: 10})

		waited := false
		f.completes(rollout.Options{RoomWait: 30 * time.Second, Progress: func(p *musterv1.Rollout) {
			waited = waited || strings.Contains(p.Detail, "matches still to finish")
		}})
		tally, moves := f.town.Audit.Tally(), f.town.Audit.Moves()
		if !waited || tally.MatchesAborted+tally.Failed+tally.Cancelled+moves.LandedOnOldBuild > 0 {
			t.Errorf("waited for a match: %t; %+v %+v", waited, tally, moves)
		}
	})
}

func TestServerThatComesBackOnTheOldBuildStopsTheRollout(t *testing.T) {
	withFleet(t, func(_ *testing.T, f *fleet) {
		f.start(machine{id: "fresh", build: "2"})
		f.start(machine{id: "old", build: "1", then: func() { f.start(machine{id: "old", build: "1"}) }})
		f.stops(rollout.Options{}, "has come back", 1)
	})
}

func TestAgentThatIsRestartedWithNoAddressIsWaitedOut(t *testing.T) {
	withFleet(t, func(_ *testing.T, f *fleet) {
		f.start(machine{id: "fresh", build: "2", slots: 1})
		f.start(machine{id: "old", build: "1", slots: 1, then: func() {
			f.start(machine{id: "old", build: "1", slots: 1, unlisted: true})
			if ctxtime.Sleep(f.town.Context(), 10*time.Second) { // Its pod is deleted.
				must(f.Admin.DrainServer(f.town.Context(), &musterv1.DrainServerRequest{Server: "old"}))
			}
		}})
		f.completes(rollout.Options{})
	})
}

func TestOnDemandArenaNeedsNoSuccessor(t *testing.T) {
	withFleet(t, func(_ *testing.T, f *fleet) {
		f.start(machine{id: "old", build: "1", slots: 1, onDemand: true})
		f.completes(rollout.Options{RoomWait: 10 * time.Second})
	})
}

func TestALoadTestsServersAreLeftAlone(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		f.start(machine{id: "pretend", build: "simulated-run", slots: 1})
		if _, err := f.rollOut(rollout.Options{RoomWait: 10 * time.Second}); err != nil || len(f.drains()) != 0 {
			t.Errorf("it drained %v: %v", f.drains(), err)
		}
	})
}

func TestRolloutYieldsToAnotherTarget(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		f.start(machine{id: "old", build: "1"})
		f.town.Go(func() {
			time.Sleep(5 * time.Second)
			must(f.SetTarget(t.Context(), &musterv1.SetTargetRequest{Build: "1"}))
		})
		if _, err := f.rollOut(rollout.Options{}); err == nil || !strings.Contains(err.Error(), "changed the target") || f.status().TargetBuild != "1" {
			t.Errorf("%v; the target is %q", err, f.status().TargetBuild)
		}
	})
}

func TestTimeoutSaysWhatWasAwaited(t *testing.T) {
	withFleet(t, func(_ *testing.T, f *fleet) {
		f.start(machine{id: "old", build: "1", slots: 1})
		f.stops(rollout.Options{Timeout: 5 * time.Second}, `not done within 5s; last step: no arena of build "2"`, 0)
	})
}

func TestDrainWaitsForTheServerAndCountsItsPlayers(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		f.start(machine{id: "fresh", build: "2"})
		f.settle(7, f.start(machine{id: "old", build: "1"}))
		drain := func() (rollout.Drained, error) {
			return rollout.Drain(t.Context(), f, "old", func(*musterv1.ServerStatus) {})
		}
		if drained, err := drain(); err != nil || drained != (rollout.Drained{Migrated: 7}) {
			t.Errorf("%+v, %v", drained, err)
		}
		if _, err := drain(); connect.CodeOf(err) != connect.CodeNotFound {
			t.Errorf("a second drain: %v", err)
		}
	})
}
