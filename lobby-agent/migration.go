package lobbyagent

import (
	"slices"

	"github.com/mustermm/muster/internal/agent"
	"github.com/mustermm/muster/internal/agent/link"
	"github.com/mustermm/muster/internal/agent/presence"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// migration is a ticket's part in emptying its lobby.
type migration struct {
	named    bool // in a Move since the ticket was last seen to be here
	checking bool // a look will show whether that Move took it
	since    presence.Stamp
}

// Evacuate moves everyone who has no other destination. A ticket's players go together, with the ticket.
func (l *lobby) Evacuate() {
	var parties [][]string
	ticketOf := map[string]*ticket{}
	for _, t := range l.tickets {
		for _, player := range t.players {
			if ticketOf[player] == nil || t.view != nil {
				ticketOf[player] = t
			}
		}
	}
	for _, t := range l.tickets {
		players := slices.DeleteFunc(slices.Clone(t.players), func(player string) bool { return ticketOf[player] != t })
		if t.view != nil && t.state() != assigned && !t.view.Moving && !t.moving && slices.ContainsFunc(players, l.Movable) {
			parties = append(parties, players)
		}
	}
	for player := range l.Presence.All() {
		if ticketOf[player] == nil {
			parties = append(parties, []string{player})
		}
	}
	l.Resettle(agent.Move{Parties: parties, Tickets: l.ticketsOf})
}

// ticketsOf names the tickets of players who are about to be given seats.
func (l *lobby) ticketsOf(parties []*musterv1.Party) (ids []string) {
	going := map[string]bool{}
	for _, party := range parties {
		for _, player := range party.PlayerIds {
			going[player] = true
		}
	}
	for id, t := range l.tickets {
		if t.view != nil && slices.ContainsFunc(t.players, func(player string) bool { return going[player] }) {
			ids = append(ids, id)
			t.migration.named, t.migration.since = true, l.Presence.Now()
			t.watch.Suspect(l.Core)
		}
	}
	return ids
}

// mayBeCarried reports whether the ticket may be travelling with players who have left, so that it must not
// be cancelled. Its view can be older than the Move that took it, so it looks before it says no.
func (t *ticket) mayBeCarried() bool {
	m := &t.migration
	if m.named && !m.checking && !t.view.GetMoving() {
		m.named, m.checking = false, true
		look := &wirev1.Op{Kind: &wirev1.Op_LookTicket{LookTicket: &wirev1.LookTicket{TicketId: t.id}}}
		t.ask(link.Owed, nil, look, func(link.Answer) { m.checking = false })
	}
	return m.checking || t.view.GetMoving()
}

// landed takes the ticket's hand-over for proof that its players have gone.
func (t *ticket) landed() {
	for _, player := range t.players {
		t.lobby.Tracker.Landed(player)
		t.lobby.Presence.Departed(player, t, t.migration.since)
	}
}
