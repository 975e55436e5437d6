package game

import (
	"slices"
	"sync"

	"connectrpc.com/connect"

	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// veteransKept bounds the parties of one size that wait for another ticket. The rest have quit.
const veteransKept = 1000

// veteran is a party that has had a ticket.
type veteran struct {
	ticket  uint64
	players []*musterv1.Player
}

// veterans holds parties by their size, oldest first.
type veterans struct {
	mu     sync.Mutex
	bySize map[int][]veteran
}

func (v *veterans) add(party veteran) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.bySize == nil {
		v.bySize = map[int][]veteran{}
	}
	if size := len(party.players); len(v.bySize[size]) < veteransKept {
		v.bySize[size] = append(v.bySize[size], party)
	}
}

// take gives the newest party whose ticket is over, so that it follows hard on that ticket's end.
func (v *veterans) take(size int, open func(ticket uint64) bool) []*musterv1.Player {
	v.mu.Lock()
	defer v.mu.Unlock()
	for i, party := range slices.Backward(v.bySize[size]) {
		if !open(party.ticket) {
			v.bySize[size] = slices.Delete(v.bySize[size], i, i+1)
			return party.players
		}
	}
	return nil
}

// recast gives a new ticket to players who have had one, if any are due: leavers always, and others by chance.
func (l *Lobby) recast(number uint64, p *party) bool {
	w := l.world
	var players []*musterv1.Player
	if w.Faults.Leavers > 0 {
		players = w.leavers.take(len(p.members), w.Audit.Open)
	}
	if players == nil && l.chance(w.Returning) {
		players = w.finished.take(len(p.members), w.Audit.Open)
	}
	if players == nil {
		return false
	}
	p.req.Players = players
	p.first, _ = w.Run.ParsePlayer(players[0].Id)
	l.returned[p.first] = number
	w.Audit.Returns(number, p.first)
	return true
}

// retire offers the players of a ticket that has ended for another, unless they may be cooling down or playing.
func (l *Lobby) retire(number uint64, p *party, end *musterv1.Ticket) {
	w := l.world
	cooling := end.Reason == musterv1.Reason_REASON_DECLINED || end.Reason == musterv1.Reason_REASON_NOT_ACCEPTED
	playing := w.fills(p.req.Mode) && end.State != musterv1.TicketState_TICKET_STATE_CANCELLED
	if w.Returning > 0 && !cooling && !playing {
		w.finished.add(veteran{number, p.req.Players})
	}
}

// contest has another lobby ask for a ticket for a player who has one.
func (l *Lobby) contest(number uint64, p *party) {
	w := l.world
	rival := w.otherLobby(l)
	req := p.req.CloneVT()
	req.TicketId, req.Players = req.TicketId+"-again", req.Players[len(req.Players)-1:]
	rival.leavers.flush() // Late news of a leave there would cancel the second ticket before it could be refused.
	_, err := Call(w.ctx, rival.api.Enqueue, req)
	switch {
	case err == nil:
		w.Audit.EnqueuedAgain(number, true)
		_, err = Call(w.ctx, rival.api.Cancel, &musterv1.CancelRequest{TicketId: req.TicketId})
		w.check(rival.id, "Cancel", err)
	case connect.CodeOf(err) == connect.CodeAlreadyExists:
		w.Audit.EnqueuedAgain(number, false)
	default:
		w.check(rival.id, "Enqueue", err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cancel(number, p)
}
