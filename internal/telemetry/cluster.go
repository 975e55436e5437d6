package telemetry

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mustermm/muster/coordinator"
	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

const (
	// statusTimeout is well inside Prometheus's default of 10 s, so that a stuck loop costs only its own series.
	statusTimeout = 2 * time.Second

	// A server may call its region and build anything, so only those with the most servers are named.
	maxRegions = 32
	maxBuilds  = 8
)

// AddCoordinator exports a coordinator's figures, those of its observer, and its view of the cluster.
func (m *Metrics) AddCoordinator(c *coordinator.Coordinator, o *Observer) {
	m.add(func(s scrape) {
		stats := c.Stats()
		s.counter("muster_store_commits_total", "Atomic batches written.", stats.Commits)
		s.counter("muster_store_writes_total", "Records in those batches.", stats.Writes)
		s.counter("muster_store_conflicts_total", "Batches that lost a race and were tried again.", stats.Conflicts)
		s.counter("muster_queue_messages_total", "Messages put on the work queues.", stats.QueueWrites)
		s.counter("muster_queue_redeliveries_total", "Deliveries of a work-queue message after its first.", stats.Redeliveries)

		ctx, cancel := context.WithTimeout(context.Background(), statusTimeout)
		defer cancel()
		status, err := c.Admin().GetStatus(ctx, &musterv1.GetStatusRequest{})
		s.gauge("muster_status_up", "1 when this scrape has the shard, mode, fleet and stream gauges.", oneIf(err == nil))
		if err == nil {
			s.cluster(status)
			for _, mode := range status.Modes {
				o.counts.declare(mode.Mode)
			}
		}
		o.counts.registry.Collect(s.out)
	})
}

func (s scrape) cluster(status *musterv1.GetStatusResponse) {
	s.gauge("muster_coordinators", "Coordinators in the cluster.", float64(len(status.Coordinators)))
	s.gauge("muster_config_version", "The version of the configuration that this coordinator runs.", float64(status.ConfigVersion))
	for _, mode := range status.Modes {
		s.with(prometheus.Labels{"mode": mode.Mode}).gauge("muster_mode_paused", "1 while an operator has the mode paused.", oneIf(mode.Paused))
	}
	for _, stream := range status.Streams {
		s := s.with(prometheus.Labels{"stream": stream.Name})
		s.gauge("muster_stream_bytes", "The size of a JetStream stream.", stream.Bytes)
		s.gauge("muster_stream_limit_bytes", "The most that the stream may hold.", stream.LimitBytes)
		s.gauge("muster_stream_messages", "Messages in the stream.", stream.Messages)
	}
	s.shards(status.Shards, status.Coordinator)
	s.fleet(status.Fleet)
}

// shards exports only the holder's own, so that a sum over coordinators counts each ticket once.
func (s scrape) shards(shards []*musterv1.ShardStatus, holder string) {
	var unheld float64
	for _, shard := range shards {
		if unheld += oneIf(shard.Coordinator == ""); shard.Coordinator != holder {
			continue
		}
		s, depth := s.with(prometheus.Labels{"shard": shard.Name, "mode": shard.Mode, "region": shard.Region}), shard.Depth
		s.gauge("muster_shard_tickets", "Tickets that wait in the shard.", float64(depth.Tickets))
		s.gauge("muster_shard_players", "Players who wait in the shard.", float64(depth.Players))
		s.gauge("muster_shard_oldest_wait_seconds", "The longest wait in the shard.", depth.OldestSeconds)
		s.gauge("muster_shard_no_capacity", "1 while no server has room for the shard's mode and region.", oneIf(depth.NoCapacity))
	}
	s.gauge("muster_unheld_shards", "Shards that no coordinator holds.", unheld)
}

func (s scrape) fleet(groups []*musterv1.FleetStatus) {
	type key struct{ role, region, build, state string }
	type sum struct{ servers, players, capacity, free float64 }
	region := limitLabel(groups, (*musterv1.FleetStatus).GetRegion, maxRegions)
	build := limitLabel(groups, (*musterv1.FleetStatus).GetBuild, maxBuilds)
	sums := map[key]sum{}
	for _, g := range groups {
		k := key{wire.Label(g.Role), region(g), build(g), wire.Label(g.State)}
		free := float64(max(0, g.Capacity-g.Used)) * oneIf(g.State == musterv1.ServerState_SERVER_STATE_OPEN)
		was := sums[k]
		sums[k] = sum{was.servers + float64(g.Servers), was.players + float64(g.Population), was.capacity + float64(g.Capacity), was.free + free}
	}
	for k, total := range sums {
		s := s.with(prometheus.Labels{"role": k.role, "region": k.region, "build": k.build, "state": k.state})
		s.gauge("muster_fleet_servers", "Game servers.", total.servers)
		s.gauge("muster_fleet_players", "Players on those servers.", total.players)
		s.gauge("muster_fleet_capacity", "Their room: matches in arenas, players in lobbies and halls.", total.capacity)
		s.gauge("muster_fleet_free_capacity", "The room that can be given out now.", total.free)
	}
}

// limitLabel returns a label that keeps the values with the most servers, and has other for the rest.
func limitLabel(groups []*musterv1.FleetStatus, label func(*musterv1.FleetStatus) string, limit int) func(*musterv1.FleetStatus) string {
	servers := map[string]int32{}
	for _, g := range groups {
		servers[label(g)] += g.Servers
	}
	kept := slices.SortedFunc(maps.Keys(servers), func(a, b string) int {
		return cmp.Or(cmp.Compare(servers[b], servers[a]), cmp.Compare(a, b))
	})[:min(limit, len(servers))]
	return func(g *musterv1.FleetStatus) string {
		if slices.Contains(kept, label(g)) {
			return label(g)
		}
		return other
	}
}
