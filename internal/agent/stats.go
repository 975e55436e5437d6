package agent

import (
	"maps"

	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// Stats is a snapshot of one agent. Its unsigned fields count from the agent's start.
type Stats struct {
	// Population is the players on the server.
	Population int
	// Tickets and Matches are those that are live on the server.
	Tickets, Matches int
	// Sessions is the session locks that it holds.
	Sessions int
	// Draining is true once the server takes no new match or player.
	Draining bool
	// Polling is true from the first registration and the game's first Poll, while the game has not fallen silent.
	Polling bool

	// Orders counts teleport orders.
	Orders uint64
	// Teleports counts the players of orders by the result that the game reported. A leave under an order
	// counts as SUCCEEDED.
	Teleports map[musterv1.TeleportResult]uint64
	// Migrated counts the players who left under an order of a close, a migration or a transit hall.
	Migrated uint64
	// Dropped counts those whom a close could not move, and Kicked those whom a transit hall could not.
	Dropped, Kicked uint64
}

// Stats returns the agent's gauges and counters.
func (s Server) Stats() Stats {
	c := s.core
	c.mu.Lock()
	defer c.mu.Unlock()
	counts := &c.Tracker.Counts
	stats := Stats{
		Population: c.Presence.Population(), Sessions: c.locks.held, Draining: c.Draining(),
		Polling: c.session.joined && c.session.polled && !c.session.gameLost,
		Orders:  counts.Orders, Teleports: maps.Clone(counts.Results),
		Migrated: counts.Migrated, Dropped: c.exodus.dropped, Kicked: c.exodus.kicked,
	}
	stats.Tickets, stats.Matches = c.role.Live()
	return stats
}
