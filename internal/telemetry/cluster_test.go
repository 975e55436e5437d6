package telemetry

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/mustermm/muster/coordinator"
	"github.com/mustermm/muster/internal/natsx/natstest"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

func TestACoordinatorThatCannotWorkIsStillScraped(t *testing.T) {
	nc, err := nats.Connect(natstest.Server(t).URL())
	if err != nil {
		t.Fatal(err)
	}
	defer nc.Close()
	notRunning, err := coordinator.New(nc, coordinator.Options{})
	if err != nil {
		t.Fatal(err)
	}
	m := NewMetrics(notRunning.Check, quiet)
	m.AddCoordinator(notRunning, NewObserver(quiet))
	wantLines(t, page(m), "muster_ready 0", "muster_status_up 0", "muster_store_commits_total 0")
}

func TestOnlyTheHolderExportsAShard(t *testing.T) {
	text := scraped(func(s scrape) {
		s.shards([]*musterv1.ShardStatus{
			{Name: "mine", Mode: "duel", Region: "eu", Coordinator: "a", Depth: &musterv1.Depth{Tickets: 3, OldestSeconds: 1.5}},
			{Name: "theirs", Coordinator: "b", Depth: &musterv1.Depth{Tickets: 5}},
			{Name: "nobodys", Depth: &musterv1.Depth{}},
		}, "a")
	})
	wantLines(t, text,
		`muster_shard_tickets{mode="duel",region="eu",shard="mine"} 3`,
		`muster_shard_oldest_wait_seconds{mode="duel",region="eu",shard="mine"} 1.5`,
		`muster_unheld_shards 1`,
	)
	if n := strings.Count(text, "muster_shard_tickets{"); n != 1 {
		t.Errorf("%d shards", n)
	}
}

func TestAFleetOfAnyVarietyHasBoundedLabels(t *testing.T) {
	const arena, open = musterv1.ServerRole_SERVER_ROLE_ARENA, musterv1.ServerState_SERVER_STATE_OPEN
	const awkward = "v\"2\"\n"
	groups := []*musterv1.FleetStatus{
		{Role: arena, State: open, Region: "eu", Build: awkward, Servers: 5, Capacity: 10, Used: 4},
		{Role: arena, State: musterv1.ServerState_SERVER_STATE_DRAINING, Region: "eu", Build: awkward, Servers: 2, Capacity: 4},
	}
	for i := range 1000 {
		groups = append(groups, &musterv1.FleetStatus{Role: arena, State: open, Region: fmt.Sprint("r", i), Build: fmt.Sprint("b", i), Servers: 1})
	}
	text := scraped(func(s scrape) { s.fleet(groups) })
	wantLines(t, text,
		`muster_fleet_free_capacity{build="v\"2\"\n",region="eu",role="arena",state="open"} 6`,
		`muster_fleet_free_capacity{build="v\"2\"\n",region="eu",role="arena",state="draining"} 0`,
		fmt.Sprint(`muster_fleet_servers{build="(other)",region="(other)",role="arena",state="open"} `, 1000-(maxRegions-1)),
	)
	if named := strings.Count(text, `muster_fleet_servers{build="b`); named != maxBuilds-1 {
		t.Errorf("%d of the rare builds are named", named)
	}
}
