package telemetry

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/mustermm/muster/internal/agent"
	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// Agent is a lobby-agent or a transit-agent.
type Agent interface{ Stats() agent.Stats }

// AddAgent exports an agent's figures. name tells it from the others in this process.
func (m *Metrics) AddAgent(name string, a Agent) {
	m.add(func(s scrape) {
		stats := a.Stats()
		s = s.with(prometheus.Labels{"agent": name})
		s.gauge("muster_agent_players", "Players on the server.", float64(stats.Population))
		s.gauge("muster_agent_tickets", "The server's live tickets.", float64(stats.Tickets))
		s.gauge("muster_agent_matches", "The server's live matches.", float64(stats.Matches))
		s.gauge("muster_agent_sessions", "Session locks that the server holds.", float64(stats.Sessions))
		s.gauge("muster_agent_draining", "1 once the server takes no new match or player.", oneIf(stats.Draining))
		s.counter("muster_agent_orders_total", "Teleport orders given to the game.", stats.Orders)
		for number := range musterv1.TeleportResult_name {
			if result := musterv1.TeleportResult(number); result != musterv1.TeleportResult_TELEPORT_RESULT_UNSPECIFIED {
				s.with(prometheus.Labels{"agent": name, "result": wire.Label(result)}).
					counter("muster_agent_teleports_total", "Players of teleport orders, by the game's report.", stats.Teleports[result])
			}
		}
		for outcome, count := range map[string]uint64{"moved": stats.Migrated, "dropped": stats.Dropped, "kicked": stats.Kicked} {
			s.with(prometheus.Labels{"agent": name, "outcome": outcome}).
				counter("muster_agent_migrations_total", "Players whom a close, a migration or a hall had to move.", count)
		}
	})
}
