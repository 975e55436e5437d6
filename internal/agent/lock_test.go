package agent_test

import (
	"testing"
	"time"

	"connectrpc.com/connect"

	lobbyagent "github.com/mustermm/muster/lobby-agent"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

func (g *game) tryAcquire(player string) (int64, error) {
	reply, err := g.api.AcquireSession(g.t.Context(), &musterv1.AcquireSessionRequest{PlayerId: player})
	return reply.GetFence(), err
}

func (g *game) acquire(player string) int64 { return must(g.tryAcquire(player)) }

func (g *game) release(player string, fence int64) {
	must(g.api.ReleaseSession(g.t.Context(), &musterv1.ReleaseSessionRequest{PlayerId: player, Fence: fence}))
}

func (g *game) wanted() *musterv1.Session { return next(g, (*musterv1.Event).GetSessionWanted) }

func TestTheJoiningServerGetsAHigherFenceOnceTheHolderReleases(t *testing.T) {
	bothWays(t, func(t *testing.T, f *fleet) {
		old, fresh := f.old(), f.fresh()
		first := old.acquire("ana")
		if again := old.acquire("ana"); again != first {
			t.Fatal(first, again)
		}
		old.release("ana", first-1)
		old.release("ben", first)
		time.Sleep(10 * time.Minute)
		second := make(chan int64, 1)
		go func() { second <- fresh.acquire("ana") }()
		if wanted := old.wanted(); wanted.PlayerId != "ana" || wanted.Fence != first {
			t.Fatal(wanted)
		}
		if old.hears(5 * time.Second); len(second) > 0 {
			t.Fatal("taken before the release")
		}
		old.release("ana", first)
		if fence := <-second; fence <= first || old.agent.Stats().Sessions != 0 || fresh.agent.Stats().Sessions != 1 {
			t.Fatal(first, fence)
		}
	})
}

func TestALockThatIsNotReleasedFailsClosedAndNeverHoldsUpAdmit(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		old, fresh := f.old("ana"), f.fresh()
		fence := old.acquire("ana")
		must(old.agent.Migrate(t.Context(), nil))
		took := f.stopwatch()
		old.send(fresh.game, "ana")
		_, err := fresh.tryAcquire("ana")
		wantCode(t, err, connect.CodeFailedPrecondition, "did not release")
		took(15 * time.Second)
		f.warned("did not release its lock in time")

		// The server that gave up does not take the lock behind its game's back.
		old.release("ana", fence)
		time.Sleep(5 * time.Second)
		took = f.stopwatch()
		old.acquire("ana")
		took(0)
	})
}

func TestADeadHoldersLockLapses(t *testing.T) {
	bothWays(t, func(t *testing.T, f *fleet) {
		old, fresh := f.old(), f.fresh()
		first := old.acquire("ana")
		old.Kill()
		time.Sleep(5 * time.Second)
		if second := fresh.acquire("ana"); second <= first {
			t.Fatal(first, second)
		}
	})
}

func TestAHolderThatWasAwayHearsThatItLostTheLock(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		l, fresh := f.lobby(lobbyagent.Options{GameTimeout: 10 * time.Second}), f.fresh()
		fence := l.acquire("ana")
		l.acquire("ben")
		fresh.acquire("ana")
		if lost := next(l.game, (*musterv1.Event).GetSessionLost); lost.PlayerId != "ana" || lost.Fence != fence {
			t.Fatal(lost)
		}
		if held := l.agent.Stats().Sessions; held != 1 {
			t.Fatal(held)
		}
	})
}

func TestACloseGoesFromClosingToStoppedToTheFinalSaves(t *testing.T) {
	bothWays(t, func(t *testing.T, f *fleet) {
		old, fresh := f.old("ana"), f.fresh()
		fence := old.acquire("ana")
		old.sigterm()
		old.hears(3*time.Second, "closing")
		must(old.agent.Stopped(t.Context(), nil))
		took := f.stopwatch()
		old.wanted()
		old.send(fresh.game, "ana")
		old.hears(2*time.Second, "closing")
		old.release("ana", fence)
		old.closed(1, 0)
		took(2 * time.Second)
		f.warned()
	})
}

func TestACloseWaitsFiveSecondsForStoppedAndTwentySevenForSaves(t *testing.T) {
	withFleet(t, func(_ *testing.T, f *fleet) {
		old, fresh := f.old("ana"), f.fresh()
		old.acquire("ana")
		took := f.stopwatch()
		old.sigterm()
		old.wanted()
		took(5 * time.Second)
		old.send(fresh.game, "ana")
		old.closed(1, 0)
		took(27 * time.Second)
		f.warned("did not call Stopped", "locks were not released")
		fresh.acquire("ana")
		took(27 * time.Second)
	})
}
