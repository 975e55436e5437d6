package agent_test

import (
	"testing"
	"time"

	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

func TestAHintMovesAPlayerOnlyIfItIsRecentAndForThisRun(t *testing.T) {
	withFleet(t, func(t *testing.T, f *fleet) {
		l, a := f.pair()
		nc := f.Connect()
		hints := must(nc.SubscribeSync(wire.HintSubject("lobby")))
		if err := nc.Flush(); err != nil {
			t.Fatal(err)
		}
		gather(l, a, "ana", "ben")
		var seen wirev1.Hint
		if err := seen.UnmarshalVT(must(hints.NextMsg(time.Second)).Data); err != nil || len(seen.Tickets) != 1 || seen.Tickets[0].Route == nil {
			t.Fatalf("the first hint should show the waiting ticket's route: %v, %v", &seen, err)
		}
		seenAt := time.Now()

		l.enqueue("cho")
		view := seen.Tickets[0]
		view.Ticket.Id, view.Ticket.PlayerIds = "cho", []string{"cho"}
		view.Route.Players = []*musterv1.Traveller{{Id: "cho", AccessCode: "code"}}
		send := func(instance uint64, age time.Duration) {
			hint := &wirev1.Hint{Tickets: seen.Tickets, Instance: instance, Now: seen.Now + (time.Since(seenAt) - age).Milliseconds()}
			if err := nc.Publish(wire.HintSubject("lobby"), must(hint.MarshalVT())); err != nil {
				t.Fatal(err)
			}
		}
		send(seen.Instance+1, 0)
		send(seen.Instance, 3*time.Second)
		l.hears(time.Second)
		send(seen.Instance, 0)
		l.order("cho")
	})
}
