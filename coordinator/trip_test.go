package coordinator_test

import (
	"testing"
	"time"

	"github.com/mustermm/muster/coordinator"
	"github.com/mustermm/muster/internal/clustertest"
)

func TestTwoTicketsArriveAndTheirSlotComesFree(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		c.Coordinator(coordinator.Options{})
		lobby, arena := newLobby(t, c, "lobby"), newArena(t, c, "arena", 1)
		lobby.must(duel("ana"))
		lobby.must(duel("ben"))
		var match string
		for _, id := range []string{"ana", "ben"} {
			route := lobby.is(id, assigned).Route
			match = arena.must(admit(route.Players[0])).Admission.Response.MatchId
			lobby.is(id, arrived)
		}
		arena.must(start(match))
		time.Sleep(10 * time.Minute)
		arena.must(end(match))
		if holds := arena.holds(); len(holds) != 0 {
			t.Fatalf("still held: %v", holds)
		}
	})
}
