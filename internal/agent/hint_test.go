package agent_test

import (
	"testing"
	"time"

	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// echo is a real hint, to be changed and sent again.
type echo struct {
	hint *wirev1.Hint
	send func(age time.Duration)
}

// echo catches the first hint that a server gets during the step.
func (f *fleet) echo(server string, step func()) echo {
	nc, hint := f.Connect(), new(wirev1.Hint)
	hints := must(nc.SubscribeSync(wire.HintSubject(server)))
	must(0, nc.Flush())
	step()
	must(0, hint.UnmarshalVT(must(hints.NextMsg(time.Second)).Data))
	madeAt, caughtAt := hint.Now, time.Now()
	return echo{hint, func(age time.Duration) {
		hint.Now = madeAt + (time.Since(caughtAt) - age).Milliseconds()
		must(0, nc.Publish(wire.HintSubject(server), must(hint.MarshalVT())))
	}}
}

func TestAHintMovesAPlayerOnlyIfItIsRecentAndForThisRun(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		l, a := f.pair()
		echo := f.echo("lobby", func() { gather(l, a, "ana", "ben") })
		if len(echo.hint.Tickets) != 1 || echo.hint.Tickets[0].Route == nil {
			t.Fatalf("the first hint should show the waiting ticket's route: %v", echo.hint)
		}

		l.enqueue("cho")
		view := echo.hint.Tickets[0]
		view.Ticket.Id, view.Ticket.PlayerIds = "cho", []string{"cho"}
		view.Route.Players = []*musterv1.Traveller{{Id: "cho", AccessCode: "code"}}
		echo.hint.Instance++
		echo.send(0)
		echo.hint.Instance--
		echo.send(3 * time.Second)
		l.hears(time.Second)
		echo.send(0)
		l.order("cho")
	})
}

func TestAnArenaLetsGoOfAnEndedMatchWhateverAnOldCopySays(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		l, a := f.pair()
		var match string
		echo := f.echo("arena", func() { match = gather(l, a, "ana", "ben") })
		wantListed := func(want int) {
			t.Helper()
			if got := a.agent.Stats().Matches; got != want {
				t.Fatalf("the agent has %d matches, want %d", got, want)
			}
		}
		// The agent knows a later version of the match than the coordinator that ends it.
		view := echo.hint.Matches[0]
		view.State, view.Version = musterv1.MatchState_MATCH_STATE_RUNNING, 1<<20
		echo.send(0)
		time.Sleep(time.Millisecond)
		must(a.agent.EndMatch(t.Context(), &musterv1.EndMatchRequest{MatchId: match, Release: true}))
		wantListed(0)

		view.Id = "forgotten"
		echo.send(0)
		time.Sleep(time.Millisecond)
		wantListed(1)
		time.Sleep(10 * time.Second)
		wantListed(0)
	})
}
