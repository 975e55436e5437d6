package load

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/mustermm/muster/internal/faults/history"
	"github.com/mustermm/muster/internal/loadtest/audit"
	"github.com/mustermm/muster/internal/loadtest/game"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

const (
	dealEvery = 25 * time.Millisecond
	// backlog is how long a lobby that gets no answers is still given tickets.
	backlog = 2 * time.Second

	// The ratings cover every band, so that tickets wait in every shard.
	lowestRating, ratingSpread = 900, 1200
	duosShare                  = 0.3
	casualShare                = 0.25

	// The casual modes have backfill. In casual it is automatic and there is a ready check; in pickup the game must ask.
	casual, pickup = "casual", "pickup"
	pickupShare    = 0.4 // of the casual parties

	// returnShare of the parties queue again in the next lobby, as soon as their ticket has ended.
	returnShare = 0.15
	// twinShare try to queue in the next lobby while their ticket may still be live. That is their last turn.
	twinShare = 0.01
	twinTurn  = history.MaxTurns - 1
)

var misbehaviour = game.Faults{Cancels: 0.04, FailedTeleports: 0.02, NoShows: 0.004, Declines: 0.03, Silent: 0.01, Leavers: 0.15}

// teamSizes has the modes of Config, each of two teams.
var teamSizes = map[string]uint8{"duel": 1, "duos": 2, casual: 2, pickup: 2}

var casualRules = audit.Rules{
	ReadyModes: []string{casual}, ReadyCheck: true,
	SeatsModes: []string{casual, pickup}, Seats: map[string]int{"1": int(teamSizes[casual]), "2": int(teamSizes[casual])},
}

func isCasual(mode string) bool { return slices.Contains(casualRules.SeatsModes, mode) }

// returners are the parties that are on their way to another lobby.
type returners struct {
	mu sync.Mutex
	to map[*lobby][]part
}

func (r *returners) add(to *lobby, party part) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.to[to] = append(r.to[to], party)
}

func (r *returners) take(to *lobby) []part {
	r.mu.Lock()
	defer r.mu.Unlock()
	parties := r.to[to]
	delete(r.to, to)
	return parties
}

// deal gives each lobby in turn the parties that return to it, and new ones to make up the rate.
func (l *Load) deal(ctx context.Context) {
	random := rand.New(rand.NewPCG(l.opts.Seed, 0))
	most := 100 + int(l.opts.Rate*backlog.Seconds())/len(l.lobbies)
	tick := time.NewTicker(dealEvery)
	defer tick.Stop()
	for turn, owed := 0, 0.0; ; turn++ {
		select {
		case <-tick.C:
		case <-ctx.Done():
			return
		}
		lobby := l.lobbies[turn%len(l.lobbies)]
		if lobby.holding() >= most {
			continue
		}
		returning := l.returners.take(lobby)
		var tickets []game.Ticket
		for owed += l.opts.Rate * dealEvery.Seconds(); owed >= 1 || len(returning) > 0; owed-- {
			mode := "duel"
			if draw := random.Float64(); draw < duosShare {
				mode = "duos"
			} else if draw < duosShare+casualShare && len(returning) == 0 {
				mode = casual
			}
			party := newParty(uint8(1 + random.IntN(int(teamSizes[mode]))))
			if len(returning) > 0 {
				if party, returning = returning[0], returning[1:]; party.casual {
					mode = casual
				} else if party.Size > 1 {
					mode = "duos"
				}
			}
			if mode == casual && random.Float64() < pickupShare {
				mode = pickup
			}
			tickets = append(tickets, l.ticket(lobby, party, mode, lowestRating+ratingSpread*random.Float64()))
		}
		lobby.enqueue(tickets)
	}
}

func newParty(size uint8) part { return part{Ticket: history.Ticket{Size: size}} }

func (l *Load) ticket(in *lobby, party part, mode string, rating float64) game.Ticket {
	party.lobby, party.casual = in, isCasual(mode)
	number := l.cast.add(party)
	players := make([]*musterv1.Player, party.Size)
	for i := range players {
		players[i] = &musterv1.Player{Id: run.Player(number, i), Rating: rating}
	}
	req := &musterv1.EnqueueRequest{TicketId: audit.TicketOf(players[0].Id), Mode: mode, Players: players, Build: Build}
	return game.Ticket{Number: number, Request: req, Due: time.Now()}
}

// next is the lobby that a party goes to from this one, and fate a number from 0 to 1 that says whether it does.
// Probes go nowhere.
func (l *Load) next(from *lobby, number uint64) (to *lobby, fate float64) {
	i := slices.Index(l.lobbies, from)
	if i < 0 {
		return nil, 1
	}
	return l.lobbies[(i+1)%len(l.lobbies)], rand.New(rand.NewPCG(l.opts.Seed, number)).Float64()
}

func (l *Load) acknowledged(in *lobby, number uint64, req *musterv1.EnqueueRequest) {
	if to, fate := l.next(in, number); fate < twinShare {
		l.errand(func(ctx context.Context) { l.twin(ctx, to, number, req) })
	}
}

func (l *Load) ended(number uint64, end *musterv1.Ticket) {
	l.probes.report(number, false)
	switch party := l.cast.part(number); {
	case end.Reason == musterv1.Reason_REASON_DECLINED, end.Reason == musterv1.Reason_REASON_NOT_ACCEPTED:
		l.comeBack(number, party, 1) // It meets its cooldown.
	case !party.casual, end.State == musterv1.TicketState_TICKET_STATE_CANCELLED: // Any other may be playing.
		l.comeBack(number, party, returnShare)
	}
}

// left takes a party that has left a running match.
func (l *Load) left(matchID string, number uint64) {
	for _, a := range l.arenas {
		a.partyLeft(matchID, number)
	}
	party := l.cast.part(number)
	party.left = append(slices.Clip(party.left), matchID)
	l.comeBack(number, party, 1)
}

// comeBack sends this share of the parties that have a turn left to their next lobby.
func (l *Load) comeBack(number uint64, party part, share float64) {
	if to, fate := l.next(party.lobby, number); to != nil && fate >= twinShare && fate < twinShare+share && party.Turn+1 < twinTurn {
		party.Turn++
		l.returners.add(to, party)
	}
}

// twin races a second ticket against the end of a party's first, and takes it back. Only the history judges it.
func (l *Load) twin(ctx context.Context, in *lobby, number uint64, first *musterv1.EnqueueRequest) {
	party, req := l.cast.ticket(number), first.CloneVT()
	party.Turn, req.TicketId, req.Build = twinTurn, "twin-"+req.TicketId, "unhosted"
	_, _ = game.Call(ctx, func(ctx context.Context, req *musterv1.EnqueueRequest) (*musterv1.EnqueueResponse, error) {
		began := time.Now()
		resp, err := in.Enqueue(ctx, req)
		// The roster that a resumed lobby sends has no twins, so its sidecar's own cancel can come first.
		if got := resp.GetTicket(); got.GetState() == musterv1.TicketState_TICKET_STATE_CANCELLED {
			l.recordCancel(began, party, got)
		} else {
			l.recordEnqueue(began, party, codeOf(err))
		}
		return resp, err
	}, req)
	_, _ = game.Call(ctx, func(ctx context.Context, req *musterv1.CancelRequest) (*musterv1.CancelResponse, error) {
		began := time.Now()
		resp, err := in.Cancel(ctx, req)
		l.recordCancel(began, party, resp.GetTicket())
		return resp, err
	}, &musterv1.CancelRequest{TicketId: req.TicketId})
}
