package standin

import (
	"context"
	cryptorand "crypto/rand"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mustermm/muster/internal/config"
	"github.com/mustermm/muster/internal/loadtest/game"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	"github.com/mustermm/muster/proto/muster/v1/musterv1connect"
)

const (
	// BotBuild is on the bots' tickets, so that they never take a person's match. Their servers must have it too.
	BotBuild = "bots"

	meanRating, ratingDeviation = 1500, 100
	largestParty                = 3
	// A party that hears nothing for this long tries to queue again.
	watchdog = 5 * time.Minute
	mailbox  = 32
)

// BotOptions describes a crowd.
type BotOptions struct {
	Count  int
	Config *config.Config
	Region string
	// Lobbies and Arenas are the servers that bots may be sent to, by address. The lobbies are the bots' own.
	Lobbies map[string]musterv1connect.LobbyServiceClient
	Arenas  map[string]game.Server
	// Pace is about how long a bot plays, and rests between matches.
	Pace time.Duration
	Log  *slog.Logger
}

// Bots is a crowd of simulated players, who queue, play, go home and queue again.
type Bots struct {
	BotOptions
	parties  []*party
	byPlayer map[string]*party // never changed after NewBots
}

type party struct {
	players []*musterv1.Player
	modes   []string
	mail    chan letter

	lobby   musterv1connect.LobbyServiceClient
	tickets int
	away    int // members who are not in a lobby
}

// letter is an event that concerns a party, with the server that heard it.
type letter struct {
	from  game.Server
	event *musterv1.Event
}

// NewBots groups the bots in parties. Their ids differ from those of any earlier run on the same data.
func NewBots(opts BotOptions) *Bots {
	b := &Bots{BotOptions: opts, byPlayer: map[string]*party{}}
	prefix := "bot-" + strings.ToLower(cryptorand.Text()[:4])
	lobbies := slices.Collect(maps.Values(opts.Lobbies))
	for len(b.byPlayer) < opts.Count {
		size := 1
		if len(b.parties)%4 == 3 {
			size = min(2+rand.N(largestParty-1), opts.Count-len(b.byPlayer))
		}
		if len(b.modesFor(size)) == 0 {
			size = 1
		}
		p := &party{modes: b.modesFor(size), mail: make(chan letter, mailbox), lobby: lobbies[len(b.parties)%len(lobbies)]}
		rating := meanRating + ratingDeviation*rand.NormFloat64()
		for range size {
			player := &musterv1.Player{Id: fmt.Sprintf("%s-%d", prefix, len(b.byPlayer)+1), Rating: math.Round(rating + 20*rand.NormFloat64())}
			p.players, b.byPlayer[player.Id] = append(p.players, player), p
		}
		b.parties = append(b.parties, p)
	}
	return b
}

// modesFor lists the modes that have a team for such a party. A small crowd keeps out of large matches,
// where it would all end up waiting.
func (b *Bots) modesFor(size int) (modes []string) {
	smallest := math.MaxInt
	for _, mode := range b.Config.Modes {
		smallest = min(smallest, game.MatchSize(mode))
	}
	for name, mode := range b.Config.Modes {
		if players := game.MatchSize(mode); players > smallest && players > b.Count/3 {
			continue
		}
		if slices.Max(game.TeamSizes(mode)) >= size {
			modes = append(modes, name)
		}
	}
	return modes
}

// Run plays until ctx ends.
func (b *Bots) Run(ctx context.Context) error {
	for _, lobby := range b.Lobbies {
		// Whoever was here before a restart has gone.
		if _, err := game.Call(ctx, lobby.ReportPresence, &musterv1.ReportPresenceRequest{Complete: true}); err != nil {
			return err
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, lobby := range b.Lobbies {
		group.Go(func() error {
			return game.Follow(ctx, lobby, func(reply *musterv1.PollResponse) {
				for _, event := range reply.Events {
					b.hear(lobby, event)
				}
			})
		})
	}
	for _, p := range b.parties {
		group.Go(func() error {
			b.live(ctx, p)
			return nil
		})
	}
	return group.Wait()
}

func (b *Bots) pace() time.Duration { return b.Pace/2 + rand.N(b.Pace) }

func (b *Bots) party(playerID string) *party {
	if b == nil {
		return nil
	}
	return b.byPlayer[playerID]
}

// hear passes an event to each party that it concerns.
func (b *Bots) hear(from game.Server, event *musterv1.Event) {
	ids := slices.Concat(event.GetTicket().GetPlayerIds(), event.GetMoveFailed().GetPlayerIds(), event.GetReadyCheck().GetUnanswered())
	for _, traveller := range event.GetTeleport().GetPlayers() {
		ids = append(ids, traveller.Id)
	}
	told := map[*party]bool{nil: true}
	for _, id := range ids {
		if p := b.party(id); !told[p] {
			told[p] = true
			select {
			case p.mail <- letter{from, event}:
			default: // The party is stuck in an outage. Its watchdog brings it back.
			}
		}
	}
}

// live is a party's whole life. Whenever its timer fires, it queues.
func (b *Bots) live(ctx context.Context, p *party) {
	timer := time.NewTimer(rand.N(b.Pace))
	defer timer.Stop()
	for {
		idle := false
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
			idle = !b.enqueue(ctx, p)
		case l := <-p.mail:
			idle = b.read(ctx, p, l)
		}
		if idle {
			timer.Reset(b.pace())
		} else {
			timer.Reset(watchdog)
		}
	}
}

func (b *Bots) enqueue(ctx context.Context, p *party) (queued bool) {
	p.tickets++
	p.away = 0
	_, err := game.Call(ctx, p.lobby.Enqueue, &musterv1.EnqueueRequest{
		TicketId: fmt.Sprintf("%s-%d", p.players[0].Id, p.tickets),
		Mode:     p.modes[rand.N(len(p.modes))],
		Players:  p.players,
		Region:   b.Region,
		Build:    BotBuild,
	})
	b.note("Enqueue", err)
	return err == nil
}

// read acts on an event, and says whether the party is now in a lobby with nothing to wait for.
func (b *Bots) read(ctx context.Context, p *party, l letter) (idle bool) {
	switch kind := l.event.Kind.(type) {
	case *musterv1.Event_Teleport:
		for _, traveller := range kind.Teleport.Players {
			if b.party(traveller.Id) == p {
				b.travel(ctx, p, l.from, kind.Teleport, traveller)
			}
		}
		return kind.Teleport.MatchId == "" && p.away <= 0
	case *musterv1.Event_ReadyCheck:
		b.accept(ctx, p, kind.ReadyCheck)
		return false
	case *musterv1.Event_Ticket:
		return kind.Ticket.State > musterv1.TicketState_TICKET_STATE_ARRIVED
	default: // The way home failed, so they reconnect by themselves.
		for _, player := range p.players {
			b.leave(ctx, l.from, player.Id)
		}
		return true
	}
}

func (b *Bots) accept(ctx context.Context, p *party, prompt *musterv1.ReadyPrompt) {
	_, err := game.Call(ctx, p.lobby.AnswerReadyCheck,
		&musterv1.AnswerReadyCheckRequest{TicketId: prompt.TicketId, MatchId: prompt.MatchId, Accept: new(true)})
	b.note("AnswerReadyCheck", err)
}

func (b *Bots) travel(ctx context.Context, p *party, from game.Server, order *musterv1.Teleport, traveller *musterv1.Traveller) {
	to, lobby := b.Arenas[order.Address], b.Lobbies[order.Address]
	if lobby != nil {
		to = lobby
	}
	if to == nil {
		_, err := game.Call(ctx, from.ReportTeleport, &musterv1.ReportTeleportRequest{
			OrderId: order.OrderId, PlayerIds: []string{traveller.Id}, Result: musterv1.TeleportResult_TELEPORT_RESULT_FULL,
		})
		b.note("ReportTeleport", err)
		return
	}
	b.leave(ctx, from, traveller.Id)
	_, err := game.Call(ctx, to.Admit, &musterv1.AdmitRequest{PlayerId: traveller.Id, AccessCode: traveller.AccessCode})
	b.note("Admit", err)
	if lobby != nil {
		p.lobby = lobby
		p.away--
	} else {
		p.away++
	}
}

func (b *Bots) leave(ctx context.Context, server game.Server, playerID string) {
	_, err := game.Call(ctx, server.ReportPresence, &musterv1.ReportPresenceRequest{Left: []string{playerID}})
	b.note("ReportPresence", err)
}

func (b *Bots) note(call string, err error) {
	if err != nil {
		b.Log.Debug("a bot's call failed", "call", call, "error", err)
	}
}
