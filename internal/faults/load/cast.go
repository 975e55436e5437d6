package load

import (
	"sync"

	"github.com/mustermm/muster/internal/faults/history"
	"github.com/mustermm/muster/internal/loadtest/audit"
)

// run is the prefix of every id.
const run audit.Run = "f"

// cast knows which party each ticket is for. The games and the audit give every ticket players of its own,
// named after it. Muster sees a party that returns under the names that it had on its first ticket.
type cast struct {
	mu      sync.RWMutex
	tickets []part // by number, less one
}

// part is one turn of a party.
type part struct {
	history.Ticket
	// A casual party plays only the casual modes, since late news that it had left that match would free its seat in this one.
	casual bool
	lobby  *lobby
	// left has the matches that the party left on earlier turns.
	left []string
}

// add numbers a ticket. A party that is new takes that number too.
func (c *cast) add(t part) (number uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if number = uint64(len(c.tickets) + 1); t.Party == 0 {
		t.Party = number
	}
	c.tickets = append(c.tickets, t)
	return number
}

func (c *cast) ticket(number uint64) history.Ticket { return c.part(number).Ticket }

func (c *cast) part(number uint64) part {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.tickets[number-1]
}

// realName is Muster's name for one of the games' players.
func (c *cast) realName(player string) string {
	number, member := run.ParsePlayer(player)
	if party := c.ticket(number).Party; party != number {
		return run.Player(party, member)
	}
	return player
}

func (c *cast) realNames(players []string) []string {
	names := make([]string, len(players))
	for i, player := range players {
		names[i] = c.realName(player)
	}
	return names
}
