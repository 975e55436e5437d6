package loadtest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/mustermm/muster/internal/config"
	"github.com/mustermm/muster/internal/loadtest/game"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	"github.com/mustermm/muster/proto/muster/v1/musterv1connect"
)

const doubles = "modes: {doubles: {teams: {count: 2, size: 2}, spread: 100, target_wait: 0s, backfill: {}}}"

// club plays doubles through real agents, one wave of tickets at a time.
type club struct {
	*testing.B
	build  string
	lobby  musterv1connect.LobbyServiceClient
	arenas map[string]musterv1connect.TransitServiceClient // by address
	random *rand.Rand
	cursor string
	made   int
	// open has the matches that are left running with one empty seat.
	open   map[string]bool
	filled int
}

func newClub(b *testing.B) *club {
	modes, err := config.Parse([]byte(doubles))
	if err != nil {
		b.Fatal(err)
	}
	r := newRig(b.Context(), &Options{
		Config: modes, Mode: "doubles", Lobbies: 1, Arenas: 48, Slots: 250, Coordinators: 1, Replicas: 1, Connections: 2,
	})
	b.Cleanup(r.close)
	if err := r.start(); err != nil {
		b.Fatal(err)
	}
	c := &club{
		B: b, build: string(r.run), lobby: r.lobbies[0].api, arenas: map[string]musterv1connect.TransitServiceClient{},
		random: rand.New(rand.NewPCG(1, 1)), open: map[string]bool{},
	}
	for _, arena := range r.arenas {
		c.arenas[arena.id] = arena.api
		go func() { _ = game.Follow(b.Context(), arena.api, func(*musterv1.PollResponse) {}) }() // The next call fails too.
	}
	return c
}

func ask[Q, R any](c *club, call func(context.Context, Q) (R, error), req Q) R {
	c.Helper()
	reply, err := game.Call(c.Context(), call, req)
	if err != nil {
		c.Fatal(err)
	}
	return reply
}

func succeeded[R interface{ GetError() *musterv1.Error }](c *club, results []R) {
	c.Helper()
	for _, result := range results {
		if err := result.GetError(); err != nil {
			c.Fatal(err)
		}
	}
}

// queue makes tickets for parties of one size, and returns their players' codes by arena. Every four share a rating.
func (c *club) queue(tickets, size int) map[string][]*musterv1.AdmitRequest {
	batch, rating := &musterv1.EnqueueBatchRequest{}, 0.0
	var players []string
	for range tickets {
		c.made++
		if len(players)%4 == 0 {
			rating = 1000 + 1000*c.random.Float64()
		}
		req := &musterv1.EnqueueRequest{TicketId: strconv.Itoa(c.made), Mode: "doubles", Build: c.build}
		for i := range size {
			players = append(players, req.TicketId+"-"+strconv.Itoa(i))
			req.Players = append(req.Players, &musterv1.Player{Id: players[len(players)-1], Rating: rating})
		}
		batch.Requests = append(batch.Requests, req)
	}
	succeeded(c, ask(c, c.lobby.EnqueueBatch, batch).Results)
	codes := map[string][]*musterv1.AdmitRequest{}
	for waiting := len(players); waiting > 0; {
		reply := ask(c, c.lobby.Poll, &musterv1.PollRequest{Cursor: c.cursor})
		if c.cursor = reply.Cursor; len(reply.Events) == 0 {
			c.Fatalf("%d players got no match", waiting)
		}
		for _, event := range reply.Events {
			order := event.GetTeleport()
			for _, player := range order.GetPlayers() {
				codes[order.Address] = append(codes[order.Address], &musterv1.AdmitRequest{PlayerId: player.Id, AccessCode: player.AccessCode})
				waiting--
			}
		}
	}
	ask(c, c.lobby.ReportPresence, &musterv1.ReportPresenceRequest{Left: players})
	return codes
}

// visit is one arena's part of a wave.
type visit struct {
	arena  musterv1connect.TransitServiceClient
	admits []*musterv1.AdmitRequest
	// seated has one of the players that each match got.
	seated map[string]string
}

func (c *club) atOnce(visits []*visit, step func(*visit)) {
	var running sync.WaitGroup
	for _, v := range visits {
		running.Go(func() { step(v) })
	}
	if running.Wait(); c.Failed() {
		c.FailNow()
	}
}

// seat takes a wave of tickets from Enqueue to ARRIVED.
func (c *club) seat(tickets, size int) (visits []*visit) {
	for address, admits := range c.queue(tickets, size) {
		visits = append(visits, &visit{c.arenas[address], admits, map[string]string{}})
	}
	c.atOnce(visits, func(v *visit) {
		results := ask(c, v.arena.AdmitBatch, &musterv1.AdmitBatchRequest{Requests: v.admits}).Results
		succeeded(c, results)
		for i, result := range results {
			v.seated[result.Admitted.MatchId] = v.admits[i].PlayerId
		}
	})
	return visits
}

// play starts the new matches. A player leaves each of those that are to stay open, and the others end.
func (c *club) play(visits []*visit, keepNew bool) {
	c.atOnce(visits, func(v *visit) {
		starts, ends, leaves := &musterv1.StartMatchBatchRequest{}, &musterv1.EndMatchBatchRequest{}, &musterv1.ReportPresenceRequest{}
		var last string
		for id, player := range v.seated {
			if !c.open[id] {
				starts.Requests = append(starts.Requests, &musterv1.StartMatchRequest{MatchId: id})
			}
			if c.open[id] || keepNew {
				leaves.Left, last = append(leaves.Left, player), id
			} else {
				ends.Requests = append(ends.Requests, &musterv1.EndMatchRequest{MatchId: id, Release: true})
			}
		}
		if starts.Requests != nil {
			succeeded(c, ask(c, v.arena.StartMatchBatch, starts).Results)
		}
		if ends.Requests != nil {
			succeeded(c, ask(c, v.arena.EndMatchBatch, ends).Results)
		}
		if leaves.Left != nil {
			ask(c, v.arena.ReportPresence, leaves)
			ask(c, v.arena.Backfill, &musterv1.BackfillRequest{MatchId: last}) // It returns once the leave is written.
		}
	})
	for _, v := range visits {
		for id := range v.seated {
			if c.open[id] {
				c.filled++
			} else if keepNew {
				c.open[id] = true
			}
		}
	}
}

// BenchmarkTicketAmongOpenMatches gives the whole process's CPU for a ticket: until it is ARRIVED, and until its
// seat is free again. Each open match lacks one player, so a solo fits it and a pair does not.
func BenchmarkTicketAmongOpenMatches(b *testing.B) {
	for _, open := range []int{0, 10_000} {
		b.Run(fmt.Sprint("open=", open), func(b *testing.B) {
			c := newClub(b)
			for len(c.open) < open {
				c.play(c.seat(200, 2), true)
			}
			for _, wave := range []int{4, 400} {
				for _, size := range []int{2, 1} {
					b.Run(fmt.Sprintf("wave=%d/party=%d", wave, size), func(b *testing.B) {
						c.B, c.filled = b, 0
						var seating time.Duration
						began := cpuTime()
						for b.Loop() {
							seating -= cpuTime()
							visits := c.seat(wave, size)
							seating += cpuTime()
							c.play(visits, false)
						}
						tickets := float64(b.N * wave)
						b.ReportMetric(0, "ns/op")
						b.ReportMetric(micros(seating)/tickets, "µs-to-arrive")
						b.ReportMetric(micros(cpuTime()-began)/tickets, "µs-in-all")
						b.ReportMetric(float64(c.filled)/tickets, "fills/ticket")
					})
				}
			}
		})
	}
}
