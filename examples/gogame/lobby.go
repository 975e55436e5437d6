package main

import (
	"crypto/rand"

	"connectrpc.com/connect"
	"github.com/nats-io/nats.go"

	lobbyagent "github.com/mustermm/muster/lobby-agent"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// lobby is a public server, where a player says "queue" to get a duel.
type lobby struct {
	*server
	muster *lobbyagent.Agent
	build  string
}

func newLobby(nc *nats.Conn, opts lobbyagent.Options) (*server, error) {
	s, err := listen(opts.ID)
	if err != nil {
		return nil, err
	}
	opts.Address = s.address()
	muster, err := lobbyagent.New(nc, opts)
	s.agent, s.rules, s.public = muster, &lobby{s, muster, opts.Build}, true
	return s, err
}

func (l *lobby) command(p *player, word string) {
	if word != "queue" {
		p.send("refused unknown_command")
		return
	}
	_, err := call(l.muster.Enqueue, &musterv1.EnqueueRequest{
		TicketId: rand.Text(), Mode: "duel", Build: l.build, Players: []*musterv1.Player{{Id: p.id, Rating: 1500}},
	})
	if err != nil {
		p.send("refused", connect.CodeOf(err))
		return
	}
	p.send("queued")
}

func (l *lobby) event(e *musterv1.Event) {
	ticket := e.GetTicket()
	if ticket.GetState() == musterv1.TicketState_TICKET_STATE_ARRIVED {
		return
	}
	for _, id := range ticket.GetPlayerIds() {
		if p := l.players[id]; p != nil {
			p.send("ticket", ticket.State, ticket.Reason)
		}
	}
}
