package loadtest

import (
	"math/rand/v2"
	"time"

	"github.com/mustermm/muster/internal/config"
	"github.com/mustermm/muster/internal/loadtest/audit"
	"github.com/mustermm/muster/internal/loadtest/game"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

const (
	meanRating   = 1500
	largestParty = 5
)

// ticketMaker makes a seeded series of parties that fill the mode's teams, one team after another.
type ticketMaker struct {
	run    audit.Run
	mode   *config.Mode
	teams  []int // their sizes
	spread float64
	random *rand.Rand

	made       uint64
	team, room int
}

func newTicketMaker(run audit.Run, opts *Options) *ticketMaker {
	mode := opts.mode()
	return &ticketMaker{run: run, mode: mode, teams: game.TeamSizes(mode), spread: opts.RatingSpread, random: rand.New(rand.NewPCG(opts.Seed, 1))}
}

// region is where the whole run takes place.
func region(mode *config.Mode) string {
	if len(mode.Rules.Regions) == 0 {
		return ""
	}
	return mode.Rules.Regions[0]
}

func (m *ticketMaker) next(due time.Time) game.Ticket { return m.nextUpTo(largestParty, due) }

func (m *ticketMaker) nextUpTo(largest int, due time.Time) game.Ticket {
	if m.room == 0 {
		m.room, m.team = m.teams[m.team], (m.team+1)%len(m.teams)
	}
	// Half of the parties are solo players.
	size := 1
	if most := min(m.room, largest); most > 1 && m.random.IntN(2) == 0 {
		size = 2 + m.random.IntN(most-1)
	}
	m.room -= size
	m.made++

	rating := meanRating + m.spread*(m.random.Float64()-0.5)
	players := make([]*musterv1.Player, size)
	for i := range players {
		players[i] = &musterv1.Player{Id: m.run.Player(m.made, i), Rating: rating}
	}
	return game.Ticket{Number: m.made, Due: due, Request: &musterv1.EnqueueRequest{
		TicketId: audit.TicketOf(players[0].Id),
		Mode:     m.mode.Name,
		Players:  players,
		Region:   region(m.mode),
		Build:    m.run.Build(),
	}}
}
