package agent_test

import (
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect"

	lobbyagent "github.com/mustermm/muster/lobby-agent"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	transitagent "github.com/mustermm/muster/transit-agent"
)

func (a arena) start(match string) {
	must(a.agent.StartMatch(a.t.Context(), &musterv1.StartMatchRequest{MatchId: match}))
}

func (a arena) end(match string) {
	must(a.agent.EndMatch(a.t.Context(), &musterv1.EndMatchRequest{MatchId: match, Release: true}))
}

func TestADrainedArenaWaitsForItsMatchesAndTakesNoMore(t *testing.T) {
	bothWays(t, func(t *testing.T, f *fleet) {
		l, a := f.lobby(lobbyagent.Options{}), f.arena(transitagent.Options{Slots: 3})
		first, second := gather(l, a, "ana", "ben"), gather(l, a, "cho", "dee")
		a.start(first)
		a.start(second)
		f.drain("arena")
		if closing := next(a.game, (*musterv1.Event).GetClosing); closing.DeadlineSeconds != nil || closing.Players != 4 {
			t.Fatal(closing)
		}
		l.enqueue("eve", "fay")
		a.hears(3 * time.Minute)
		a.end(first)
		a.send(l.game, "ana", "ben")
		a.hears(time.Minute)
		a.end(second)
		if closing := next(a.game, (*musterv1.Event).GetClosing); closing.GetDeadlineSeconds() != 30 {
			t.Fatal(closing)
		}
		a.send(l.game, "cho", "dee")
		a.closed(4, 0)
		f.warned()
	})
}

func TestAHardDeadlineAbortsALiveMatchAsLateAsIsSafe(t *testing.T) {
	for name, test := range map[string]struct {
		start func(arena)
		play  time.Duration
	}{
		"sigterm": {func(a arena) { a.sigterm() }, 15 * time.Second},
		"close":   {func(a arena) { a.closeAs(&musterv1.CloseRequest{DeadlineSeconds: new(120.0)}) }, 105 * time.Second},
		"short":   {func(a arena) { a.closeAs(&musterv1.CloseRequest{DeadlineSeconds: new(6.0)}) }, 3 * time.Second},
		"drain, then sigterm": {func(a arena) {
			a.close()
			next(a.game, (*musterv1.Event).GetClosing)
			a.sigterm()
		}, 15 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			withFleet(t, func(t *testing.T, f *fleet) {
				l, a := f.pair()
				a.start(gather(l, a, "ana", "ben"))
				took := f.stopwatch()
				test.start(a)
				if closing := next(a.game, (*musterv1.Event).GetClosing); closing.PlaySeconds != test.play.Seconds() {
					t.Fatal(closing)
				}
				if over := next(a.game, (*musterv1.Event).GetMatchOver); over.Reason != serverClosed {
					t.Fatal(over)
				}
				took(test.play)
				a.send(l.game, "ana", "ben")
				a.closed(2, 0)
				f.warned("aborting a match")
				if aborts := f.history(musterv1.HistoryKind_HISTORY_KIND_MATCH_ABORTED); len(aborts) != 1 || aborts[0].Reason != serverClosed {
					t.Fatal(aborts)
				}
			})
		})
	}
}

func TestAMatchPlacedJustBeforeTheCloseIsNotAbandoned(t *testing.T) {
	withFleet(t, func(_ *testing.T, f *fleet) {
		f.DropHints()
		l, a := f.pair()
		l.enqueue("ana", "ben")
		time.Sleep(300 * time.Millisecond)
		a.close()
		l.send(a.game, "ana", "ben")
		a.hears(10*time.Second, "closing", "match", "assembled")
	})
}

func TestAClosingArenaMovesThoseWhoStayedAfterTheirMatchAndNotStrangers(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		l, a := f.pair()
		match := gather(l, a, "ana", "ben")
		a.join("ana", "spectator")
		_, err := a.agent.Migrate(t.Context(), nil)
		wantCode(t, err, connect.CodeFailedPrecondition, "no players")
		a.end(match)
		a.hears(20 * time.Second)
		took := f.stopwatch()
		a.close()
		a.send(l.game, "ana")
		a.closed(1, 1)
		took(0)
	})
}

func TestAModerationCloseAbortsMatchesAndMovesNobody(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		l, a := f.pair()
		a.start(gather(l, a, "ana", "ben"))
		a.closeAs(&musterv1.CloseRequest{Reason: musterv1.CloseReason_CLOSE_REASON_MODERATION})
		a.closed(0, 2)
		if orders := a.agent.Stats().Orders; orders != 0 || len(f.history(musterv1.HistoryKind_HISTORY_KIND_MATCH_ABORTED)) != 1 {
			t.Fatal(orders)
		}
	})
}

// host plays every match for a while, until its server has closed.
func host(a arena, length time.Duration, placed func()) {
	for cursor := ""; ; {
		reply, err := a.agent.Poll(a.t.Context(), &musterv1.PollRequest{Cursor: cursor})
		if err != nil {
			return
		}
		cursor = reply.Cursor
		for _, event := range reply.Events {
			if event.GetMatch() != nil {
				placed()
			}
			if match := event.GetAssembled().GetMatchId(); match != "" {
				_, _ = a.agent.StartMatch(a.t.Context(), &musterv1.StartMatchRequest{MatchId: match})
				time.AfterFunc(length, func() {
					_, _ = a.agent.EndMatch(a.t.Context(), &musterv1.EndMatchRequest{MatchId: match, Release: true})
				})
			}
			for _, player := range event.GetTeleport().GetPlayers() {
				a.leave(player.Id)
			}
		}
	}
}

func TestADrainAtSeventyPercentUseGetsNoNewMatchAndEnds(t *testing.T) {
	bothWays(t, func(t *testing.T, f *fleet) {
		// A match every 2 s that lasts 28 s keeps 14 of the 20 slots busy.
		const length = 28 * time.Second
		l := f.lobby(lobbyagent.Options{})
		arenas, placed := map[string]arena{}, map[string]*atomic.Int32{}
		for _, id := range crowd("arena", 4) {
			a, count := f.arena(transitagent.Options{ID: id, Slots: 5}), new(atomic.Int32)
			arenas[id+":7777"], placed[id] = a, count
			go host(a, length, func() { count.Add(1) })
		}
		players := crowd("p", 80)
		play := func(matches int) {
			for range matches {
				next := time.After(2 * time.Second)
				l.enqueue(players[:2]...)
				for _, player := range players[:2] {
					o := l.order(player)
					l.leave(player)
					arenas[o.Address].admit(o)
				}
				players = players[2:]
				<-next
			}
		}
		play(20)
		busiest := "arena0"
		for id := range placed {
			if arenas[id+":7777"].agent.Stats().Matches > arenas[busiest+":7777"].agent.Stats().Matches {
				busiest = id
			}
		}
		drained, before := arenas[busiest+":7777"], placed[busiest].Load()
		f.drain(busiest)
		play(16)
		drained.exits(time.Second)
		if after := placed[busiest].Load(); after != before || before < 3 {
			t.Fatalf("%d matches before the drain, %d after", before, after)
		}
		if aborts := f.history(musterv1.HistoryKind_HISTORY_KIND_MATCH_ABORTED); len(aborts) > 0 {
			t.Fatal(aborts)
		}
		f.warned()
		time.Sleep(length)
	})
}

func TestAMatchGivenUpDuringAnAbsenceCanStillBeReleased(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		l := f.lobby(lobbyagent.Options{})
		gate := &gate{Cluster: f.Cluster}
		nc := gate.connect(t)
		agent := must(transitagent.New(nc, transitagent.Options{ID: "arena", Address: "arena:7777", GameTimeout: time.Hour, Logger: f.Logger()}))
		a := arena{f.game(nc, agent), agent}
		a.poll(0)
		match := gather(l, a, "ana", "ben")
		a.start(match)
		gate.shut(11 * time.Minute)
		if over := next(a.game, (*musterv1.Event).GetMatchOver); !over.SlotHeld {
			t.Fatal(over)
		}
		must(agent.ReleaseMatch(t.Context(), &musterv1.ReleaseMatchRequest{MatchId: match}))
		gather(l, a, "cho", "dee")
	})
}
