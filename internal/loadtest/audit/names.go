package audit

import (
	"strconv"
	"strings"

	"github.com/mustermm/muster/internal/wire"
)

// Run is the prefix that keeps one run's ids apart from every other's. Ticket 7 is "RUN-7" and its first
// player is "RUN-7-0", so an id says whose it is without a table. A player who queues again keeps that id.
type Run string

// Player is the id of one member of a ticket's party.
func (r Run) Player(ticket uint64, member int) string {
	id := append(append(make([]byte, 0, 64), r...), '-')
	id = append(strconv.AppendUint(id, ticket, 10), '-')
	return string(strconv.AppendInt(id, int64(member), 10))
}

// Build keeps the run's tickets and servers apart from any others in the cluster.
func (r Run) Build() string { return wire.SimulatedPrefix + string(r) }

// Ticket is the id of a ticket.
func (r Run) Ticket(number uint64) string { return string(r) + "-" + strconv.FormatUint(number, 10) }

// TicketOf is the id of a player's first ticket.
func TicketOf(player string) string { return player[:max(0, strings.LastIndexByte(player, '-'))] }

// ParseTicket gives a ticket's number. It is 0 for an id that is not of this run.
func (r Run) ParseTicket(id string) uint64 {
	if len(id) <= len(r) || id[:len(r)] != string(r) || id[len(r)] != '-' {
		return 0
	}
	n, err := strconv.ParseUint(id[len(r)+1:], 10, 64)
	if err != nil {
		return 0
	}
	return n
}

// ParsePlayer reverses Player. The ticket is 0 for an id that is not of this run.
func (r Run) ParsePlayer(id string) (ticket uint64, member int) {
	ticketID := TicketOf(id)
	if ticketID == "" {
		return 0, 0
	}
	member, err := strconv.Atoi(id[len(ticketID)+1:])
	if err != nil {
		return 0, 0
	}
	return r.ParseTicket(ticketID), member
}
