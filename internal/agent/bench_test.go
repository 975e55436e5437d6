package agent_test

import (
	"context"
	"crypto/rand"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/mustermm/muster/coordinator"
	"github.com/mustermm/muster/internal/clustertest"
	"github.com/mustermm/muster/internal/natsx/natstest"
	"github.com/mustermm/muster/internal/wire"
	lobbyagent "github.com/mustermm/muster/lobby-agent"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	transitagent "github.com/mustermm/muster/transit-agent"
)

// BenchmarkLobbyRestart times a lobby-agent's start when 60,000 of its tickets have lately arrived,
// and how long that holds up its game.
func BenchmarkLobbyRestart(b *testing.B) {
	const tickets, batch = 60_000, 1000
	nats, log := natstest.Server(b), slog.New(slog.DiscardHandler)
	run := func(service clustertest.Service) (stop func()) {
		ctx, cancel := context.WithCancel(b.Context())
		done := make(chan error)
		go func() { done <- service.Run(ctx) }()
		select {
		case <-service.Ready():
		case err := <-done:
			b.Fatal(err)
		}
		return func() {
			cancel()
			if err := <-done; err != nil {
				b.Error(err)
			}
		}
	}
	newLobby := func() *lobbyagent.Agent {
		return must(lobbyagent.New(nats.Connect(b), lobbyagent.Options{ID: "lobby", Logger: log, Shutdown: lobbyagent.Shutdown{Disabled: true}}))
	}
	defer run(must(coordinator.New(nats.Connect(b), coordinator.Options{Config: []byte(modes), Logger: log})))()
	arena := must(transitagent.New(nats.Connect(b), transitagent.Options{
		ID: "arena", Address: "arena", Slots: wire.MaxSlots, Logger: log, Shutdown: transitagent.Shutdown{Disabled: true},
	}))
	defer run(arena)()

	lobby, cursor := newLobby(), ""
	stop := run(lobby)
	for range tickets / batch {
		enqueues, admits, ends := &musterv1.EnqueueBatchRequest{}, &musterv1.AdmitBatchRequest{}, &musterv1.EndMatchBatchRequest{}
		for range batch {
			id := rand.Text()
			enqueues.Requests = append(enqueues.Requests, &musterv1.EnqueueRequest{TicketId: id, Mode: "duel", Players: []*musterv1.Player{{Id: id}}})
		}
		must(lobby.EnqueueBatch(b.Context(), enqueues))
		for len(admits.Requests) < batch {
			news := must(lobby.Poll(b.Context(), &musterv1.PollRequest{Cursor: cursor}))
			cursor = news.Cursor
			for _, event := range news.Events {
				for _, player := range event.GetTeleport().GetPlayers() {
					admits.Requests = append(admits.Requests, &musterv1.AdmitRequest{PlayerId: player.Id, AccessCode: player.AccessCode})
				}
			}
		}
		for _, result := range must(arena.AdmitBatch(b.Context(), admits)).Results {
			ends.Requests = append(ends.Requests, &musterv1.EndMatchRequest{MatchId: result.Admitted.GetMatchId(), Release: true})
		}
		must(arena.EndMatchBatch(b.Context(), ends))
	}
	var longest time.Duration
	for b.Loop() {
		stop()
		lobby, asking := newLobby(), sync.WaitGroup{}
		asking.Go(func() {
			for lobby.Check() != nil {
				began := time.Now()
				_, _ = lobby.GetQueues(b.Context(), &musterv1.GetQueuesRequest{}) // Only the wait counts.
				longest = max(longest, time.Since(began))
			}
		})
		stop = run(lobby)
		asking.Wait()
	}
	stop()
	b.ReportMetric(float64(longest.Milliseconds()), "ms/slowest-call")
}
