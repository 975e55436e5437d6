package lobbyagent

import (
	"github.com/mustermm/muster/internal/agent"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// lobby is the agent.Role of a public server. Everything here runs with the core's mutex held.
type lobby struct {
	*agent.Core
	agent.NoMatches
	tickets map[string]*ticket // those that are live, or that an op is asking about
	seen    uint64             // how many there have been
}

// ticket returns the ticket with this id. One that is new must be asked about at once.
func (l *lobby) ticket(id string) *ticket {
	t := l.tickets[id]
	if t == nil {
		l.seen++
		t = &ticket{lobby: l, id: id, number: l.seen}
		l.tickets[id] = t
	}
	return t
}

func (l *lobby) tell(ticket *musterv1.Ticket) {
	l.Emit(&musterv1.Event{Kind: &musterv1.Event_Ticket{Ticket: ticket}})
}

func (l *lobby) Rejoined() {
	for _, t := range l.tickets {
		t.watch.Suspect(l.Core)
	}
}

// Recover looks at every ticket that the store has for this lobby. The game hears again of those that have
// ended, since nothing records which ends it was told of.
func (l *lobby) Recover(_ *wirev1.ServerView, done func()) {
	l.RecoverTickets(func(id string, looked func()) {
		t := l.ticket(id)
		t.owned = true
		t.look(agent.Fresh, looked)
	}, done)
}

func (l *lobby) Outstanding() (events []*musterv1.Event) {
	for _, t := range l.tickets {
		if t.view.GetTicket().GetReadyCheck() != nil {
			events = append(events, t.readyEvent())
		}
	}
	return events
}

func (l *lobby) Live() (tickets, matches int) {
	for _, t := range l.tickets {
		if t.view != nil {
			tickets++
		}
	}
	return tickets, 0
}
