package coordinator_test

import (
	"testing"
	"time"

	"github.com/mustermm/muster/coordinator"
	"github.com/mustermm/muster/internal/clustertest"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

func TestAcceptedMatchesWaitForRoomInTurnAndThenTryAnotherRegion(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		worker := c.Coordinator(coordinator.Options{Config: []byte("regions: [eu, us]\n" + pairs + "    ready_check: {timeout: 10s}\n")})
		lobby := newLobby(t, c, "lobby")
		eu := newPeer(t, c, "eu", &wirev1.Register{Role: wirev1.Role_ROLE_ARENA, Region: "eu", Capacity: 1})
		newPeer(t, c, "us", &wirev1.Register{Role: wirev1.Role_ROLE_ARENA, Region: "us", Capacity: 1})
		accept := func(ids ...string) {
			for _, id := range ids {
				answer := &wirev1.Answer{TicketId: id, MatchId: lobby.is(id, claimed).Ticket.MatchId, Accept: true}
				lobby.must(&wirev1.Op{Kind: &wirev1.Op_Answer{Answer: answer}})
			}
		}
		ids := []string{"a", "b", "c", "d", "e", "f"}
		for _, id := range ids {
			lobby.must(pinging(duel(id), map[string]float64{"eu": 10, "us": 50}))
		}
		accept(ids...)
		time.Sleep(settled)
		if demand := operate(t, worker.Admin().GetDemand, &musterv1.GetDemandRequest{}).Regions[0]; demand.PlayersWithoutCapacity != 4 {
			t.Errorf("the demand is %v", demand)
		}
		eu.must(end(lobby.is("a", assigned).Route.Id))
		lobby.is("c", assigned)

		time.Sleep(3 * time.Second)
		lobby.call(resume(lobby.is("e", queued), true), resume(lobby.is("f", queued), true))
		accept("e", "f")
		if server := lobby.is("e", assigned).Route.Server; server != "us" {
			t.Errorf("went to %s", server)
		}
	})
}
