package agent_test

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	lobbyagent "github.com/mustermm/muster/lobby-agent"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	transitagent "github.com/mustermm/muster/transit-agent"
)

// The game's and the operator's parts in a deploy.

const (
	moved        = musterv1.Reason_REASON_MOVED
	noCapacity   = musterv1.Reason_REASON_NO_CAPACITY
	serverClosed = musterv1.Reason_REASON_SERVER_CLOSED
	gaveUp       = musterv1.Reason_REASON_TELEPORT_FAILED

	tpFailed   = musterv1.TeleportResult_TELEPORT_RESULT_FAILED
	tpFull     = musterv1.TeleportResult_TELEPORT_RESULT_FULL
	tpUnknown  = musterv1.TeleportResult_TELEPORT_RESULT_UNKNOWN
	tpHopeless = musterv1.TeleportResult_TELEPORT_RESULT_UNAUTHORIZED
)

func (f *fleet) hall(opts transitagent.Options) arena {
	opts.ID, opts.Hall = cmp.Or(opts.ID, "hall"), true
	return f.arena(opts)
}

// old and fresh start a lobby of each build.
func (f *fleet) old(players ...string) lobby {
	l := f.lobby(lobbyagent.Options{ID: "old", Build: "1"})
	l.join(players...)
	return l
}

func (f *fleet) fresh() lobby { return f.lobby(lobbyagent.Options{ID: "fresh", Build: "2"}) }

func (f *fleet) drain(server string) {
	must(f.worker.Admin().DrainServer(f.t.Context(), &musterv1.DrainServerRequest{Server: server}))
}

func (f *fleet) target(build string) {
	must(f.worker.Admin().SetTarget(f.t.Context(), &musterv1.SetTargetRequest{Build: build}))
	time.Sleep(3 * time.Second)
}

func (f *fleet) history(kind musterv1.HistoryKind) []*musterv1.HistoryEvent {
	time.Sleep(3 * time.Second)
	return must(f.worker.Admin().ReadHistory(f.t.Context(), &musterv1.ReadHistoryRequest{Kinds: []musterv1.HistoryKind{kind}})).Events
}

// dropped checks who the history says was disconnected or kicked, and why.
func (f *fleet) dropped(reason musterv1.Reason, want ...string) {
	f.t.Helper()
	var got []string
	for _, event := range f.history(musterv1.HistoryKind_HISTORY_KIND_PLAYER_DROPPED) {
		if got = append(got, event.PlayerId); event.Reason != reason {
			f.t.Fatalf("want %v, got %v", reason, event)
		}
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		f.t.Fatalf("want %v dropped, got %v", want, got)
	}
}

func crowd(prefix string, n int) (players []string) {
	for i := range n {
		players = append(players, fmt.Sprint(prefix, i))
	}
	return players
}

// join reports players, and starts polling as a real game would have.
func (g *game) join(players ...string) {
	must(g.api.ReportPresence(g.t.Context(), &musterv1.ReportPresenceRequest{Joined: players}))
	g.poll(0)
}

func (g *game) party(players ...string) {
	must(g.api.ReportPresence(g.t.Context(), &musterv1.ReportPresenceRequest{Parties: []*musterv1.Party{{PlayerIds: players}}}))
}

func (g *game) close() { g.closeAs(&musterv1.CloseRequest{}) }

func (g *game) closeAs(req *musterv1.CloseRequest) { must(g.api.Close(g.t.Context(), req)) }

func (g *game) sigterm() { go func() { _ = g.Stop() }() }

// send carries out the next order for each player, which must be for this destination.
func (g *game) send(to *game, players ...string) (admitted *musterv1.AdmitResponse) {
	g.t.Helper()
	for _, player := range players {
		o := g.order(player)
		g.leave(player)
		var err error
		if admitted, err = to.tryAdmit(o); err != nil {
			g.t.Fatalf("%v: %v", o.Teleport, err)
		}
	}
	return admitted
}

// closed waits for the end of a close, and of Run.
func (g *game) closed(migrated, dropped int32) {
	g.t.Helper()
	if closed := next(g, (*musterv1.Event).GetClosed); closed.Migrated != migrated || closed.Dropped != dropped {
		g.t.Fatalf("want %d migrated and %d dropped, got %v", migrated, dropped, closed)
	}
	g.exits(time.Second)
}

func (g *game) exits(within time.Duration) {
	g.t.Helper()
	select {
	case err := <-g.exited:
		if err != nil {
			g.t.Fatal(err)
		}
	case <-time.After(within):
		g.t.Fatalf("still running after %v", within)
	}
}

// stopwatch returns a check that it is now about so long after the call.
func (f *fleet) stopwatch() func(want time.Duration) {
	start := time.Now()
	return func(want time.Duration) {
		f.t.Helper()
		if took := time.Since(start); (took - want).Abs() > 500*time.Millisecond {
			f.t.Fatalf("it took %v, not %v", took, want)
		}
	}
}
