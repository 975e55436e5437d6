package fleet_test

import (
	"slices"
	"testing"

	"github.com/mustermm/muster/coordinator/fleet"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

func TestASimulatedArenaTakesOnlyTicketsThatNameItsBuild(t *testing.T) {
	for _, c := range []struct {
		has, asked string
		want       bool
	}{{"1", "", true}, {"simulated-1", "", false}, {"simulated-1", "simulated-1", true}, {"1", "simulated-1", false}} {
		r, server := fleet.NewRegistry("self"), arena(0, 1)
		server.Build = c.has
		r.Observe("arena", server, 0)
		if got := r.HasRoom(fleet.Need{Mode: "duel", Region: "eu", Build: c.asked}); got != c.want {
			t.Errorf("an arena of build %q has room for build %q: %t", c.has, c.asked, got)
		}
	}
}

func TestPlayersNeverMoveBetweenSimulatedAndRealServers(t *testing.T) {
	r := fleet.NewRegistry("self")
	for _, build := range []string{"1", "simulated-1"} {
		source, lobby := arena(0, 1), arena(0, 10)
		source.Build, lobby.Build, lobby.Role = build, build, wirev1.Role_ROLE_LOBBY
		r.Observe("arena "+build, source, 0)
		r.Observe("lobby "+build, lobby, 0)
	}
	for _, build := range []string{"1", "simulated-1"} {
		var offered []string
		for lobby := range r.Destinations("arena "+build, &wirev1.Move{Parties: []*musterv1.Party{{PlayerIds: []string{"ana"}}}}) {
			offered = append(offered, lobby.ID)
		}
		if !slices.Equal(slices.Compact(offered), []string{"lobby " + build}) {
			t.Errorf("players from build %q were offered %q", build, offered)
		}
	}
}
