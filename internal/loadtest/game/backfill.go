package game

import (
	"slices"
	"time"

	"github.com/mustermm/muster/internal/ctxtime"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

const (
	// A match with backfill is open for openPlay, and runs for closedPlay more so that the last fills arrive.
	openPlay   = time.Second
	closedPlay = 500 * time.Millisecond
)

// remember keeps a match's latest roster, less those whom it shows to have gone.
func (a *Arena) remember(roster *musterv1.Match) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if roster.State < musterv1.MatchState_MATCH_STATE_ENDED {
		a.rosters[roster.Id] = slices.DeleteFunc(slices.Clone(roster.Seats), func(seat *musterv1.Seat) bool {
			return seat.State == musterv1.SeatState_SEAT_STATE_LEFT || seat.State == musterv1.SeatState_SEAT_STATE_REVOKED
		})
	}
}

func (a *Arena) remembers(id string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	_, known := a.rosters[id]
	return known
}

// playOpen runs a match that has started: some parties leave it, and their seats are offered.
func (a *Arena) playOpen(match *musterv1.Assembled) {
	w, id := a.world, match.MatchId
	leaving := a.takeParties(id, func(party veteran) bool {
		whole := !slices.ContainsFunc(party.players, func(p *musterv1.Player) bool { return slices.Contains(match.Missing, p.Id) })
		return whole && a.random.Float64() < w.Faults.Leavers
	})
	for _, party := range leaving {
		for _, player := range party.players {
			w.Audit.Left(id, player.Id)
			a.leavers.add(player.Id)
		}
	}
	a.leavers.flush()
	for _, party := range leaving {
		if w.Left != nil {
			w.Left(id, party.ticket)
		} else {
			w.leavers.add(party)
		}
	}

	for _, stage := range []struct {
		stop  bool
		lasts time.Duration
	}{{false, openPlay}, {true, closedPlay}} {
		if _, err := Call(w.ctx, a.api.Backfill, &musterv1.BackfillRequest{MatchId: id, Stop: stage.stop}); !overtaken(err) {
			w.check(a.address, "Backfill", err)
		}
		ctxtime.Sleep(w.ctx, stage.lasts)
	}
	// The agent forgets a match's players with the match, so their leaving needs no report.
	a.takeParties(id, nil)
	a.end(id)
}

// clearOut reports that the players of an aborted match have left, so that nobody tries to send them home.
func (a *Arena) clearOut(id string) {
	for _, party := range a.takeParties(id, nil) {
		for _, player := range party.players {
			a.leavers.add(player.Id)
		}
	}
}

// takeParties gives those of a match's parties that pick chooses. With no pick it gives all, and forgets the match.
func (a *Arena) takeParties(id string, pick func(veteran) bool) (parties []veteran) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, seat := range a.rosters[id] {
		number := a.world.Run.ParseTicket(seat.TicketId)
		if len(parties) == 0 || parties[len(parties)-1].ticket != number {
			parties = append(parties, veteran{ticket: number})
		}
		last := &parties[len(parties)-1]
		last.players = append(last.players, seat.Player)
	}
	if pick == nil {
		delete(a.rosters, id)
		return parties
	}
	return slices.DeleteFunc(parties, func(party veteran) bool { return !pick(party) })
}
