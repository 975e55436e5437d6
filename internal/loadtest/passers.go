package loadtest

import (
	"context"
	"time"

	"github.com/mustermm/muster/internal/loadtest/game"
)

// passers is the crowd of an ordinary run, who come for a ticket and are gone after its match.
type passers struct {
	lobbies []*game.Lobby
	arenas  []*game.Arena
	maker   *ticketMaker

	turn  int
	burst []game.Ticket
}

func newPassers(r *rig, world *game.World) *passers {
	p := &passers{maker: newTicketMaker(r.run, r.opts)}
	for _, arena := range r.arenas {
		p.arenas = append(p.arenas, world.AddArena(arena.id, r.opts.Slots, arena.api))
	}
	for _, lobby := range r.lobbies {
		p.lobbies = append(p.lobbies, world.AddLobby(lobby.id, lobby.api))
	}
	return p
}

// next makes tickets for the lobby whose turn it is. They are good until the next call.
func (p *passers) next(n int, due time.Time) (*game.Lobby, []game.Ticket) {
	p.burst = p.burst[:0]
	for range n {
		p.burst = append(p.burst, p.maker.next(due))
	}
	lobby := p.lobbies[p.turn]
	p.turn = (p.turn + 1) % len(p.lobbies)
	return lobby, p.burst
}

func (p *passers) Deal(n int, due time.Time) {
	lobby, tickets := p.next(n, due)
	lobby.Enqueue(tickets)
}

func (p *passers) CancelWaiting() {
	for _, lobby := range p.lobbies {
		lobby.CancelWaiting()
	}
}

func (*passers) Settled() bool { return true }

func (p *passers) Inspect(ctx context.Context) error {
	for _, arena := range p.arenas {
		if err := arena.Inspect(ctx); err != nil {
			return err
		}
	}
	return nil
}
