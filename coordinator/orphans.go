package coordinator

import (
	"context"
	"maps"

	"github.com/mustermm/muster/coordinator/lifecycle"
	"github.com/mustermm/muster/coordinator/record"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
)

// endOrphans ends the tickets that were returned to a lobby or hall which then left the fleet. They are in no
// queue and no match, so nothing else would read them.
func (c *Coordinator) endOrphans(ctx context.Context, scans <-chan map[string]*storev1.Server) {
	settled := map[string]int64{} // the departure of each server that is known to have left none
	for servers := range scans {
		maps.DeleteFunc(settled, func(id string, goneAt int64) bool { return servers[id].GetGoneAt() != goneAt })
		for id, server := range servers {
			// After one more scan every coordinator knows that the server has gone, and returns it nothing.
			known := server.GoneAt != 0 && c.clock.millis() > server.GoneAt+scanEvery.Milliseconds()
			if known && settled[id] == 0 && ticketOwners.Has(server.Role) && c.isFirst(c.members.cluster()) && c.lookAtReturned(ctx, id) {
				settled[id] = server.GoneAt
			}
		}
	}
}

// lookAtReturned has the loop settle a server's returned tickets, and reports whether it has none.
func (c *Coordinator) lookAtReturned(ctx context.Context, server string) (none bool) {
	ctx, cancel := context.WithTimeout(ctx, scanEvery)
	defer cancel()
	_, found, err := c.readAll(ctx, record.Ticket, server)
	none = err == nil
	for id, stored := range found {
		if t := new(storev1.Ticket); t.UnmarshalVT(stored.Data) == nil && t.Phase == storev1.TicketPhase_TICKET_PHASE_RETURNED {
			key := record.TicketKey(server, id)
			none = false
			c.inbox.submit(c.loop.newJob(upkeep, costOfWrite, []record.Key{key}, func(s *lifecycle.Step) error {
				s.Look(key, false)
				return nil
			}))
		}
	}
	return none
}
