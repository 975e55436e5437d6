package coordinator_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"connectrpc.com/connect"

	"github.com/mustermm/muster/coordinator"
	"github.com/mustermm/muster/internal/natsx/natstest"
	lobbyagent "github.com/mustermm/muster/lobby-agent"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	"github.com/mustermm/muster/proto/muster/v1/musterv1connect"
)

const crowdLobbies = 20

// crowd is a coordinator with many tickets that wait for a server. Ticket i is "t<i>", in lobby i%crowdLobbies.
type crowd struct {
	servers *natstest.NATS
	size    int
	lobbies []*lobbyagent.Agent
	worker  *coordinator.Coordinator
	stop    func()
}

func newCrowd(b *testing.B, size int) *crowd {
	b.Helper()
	c := &crowd{servers: natstest.Server(b), size: size}
	c.startWorker(b)
	for l := range crowdLobbies {
		lobby, err := lobbyagent.New(c.servers.Connect(b), lobbyagent.Options{
			ID: fmt.Sprint("lobby-", l), GameTimeout: time.Hour, Logger: slog.New(slog.DiscardHandler),
			Shutdown: lobbyagent.Shutdown{Disabled: true},
		})
		if err != nil {
			b.Fatal(err)
		}
		keepRunning(b, lobby)
		c.lobbies = append(c.lobbies, lobby)
		var requests []*musterv1.EnqueueRequest
		for i := l; i < size; i += crowdLobbies {
			requests = append(requests, enqueue(fmt.Sprint("t", i), "duel", float64(1000+i%1000), fmt.Sprint("p", i)).GetEnqueue())
		}
		for batch := range slices.Chunk(requests, 500) {
			// A coordinator that is busy refuses some, and sending them again is safe.
			eventually(b, func() bool {
				results := operate(b, lobby.EnqueueBatch, &musterv1.EnqueueBatchRequest{Requests: batch}).Results
				return !slices.ContainsFunc(results, func(r *musterv1.TicketResult) bool { return r.Error != nil })
			})
		}
	}
	c.awaitPool(b)
	return c
}

func eventually(b *testing.B, done func() bool) {
	b.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatal("gave up after a minute")
		}
	}
}

func (c *crowd) startWorker(b *testing.B) {
	b.Helper()
	worker, err := coordinator.New(c.servers.Connect(b), coordinator.Options{
		Config: []byte(pairs + "    ticket_ttl: 20m\n    bands: []\n"), Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		b.Fatal(err)
	}
	ctx, cancel := context.WithCancel(b.Context())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := worker.Run(ctx); err != nil {
			b.Error(err)
		}
	}()
	c.worker, c.stop = worker, func() { cancel(); <-ended }
	b.Cleanup(c.stop)
	<-worker.Ready()
}

// awaitPool returns when every ticket is in the coordinator's pool.
func (c *crowd) awaitPool(b *testing.B) {
	b.Helper()
	eventually(b, func() bool {
		sizes, err := c.lobbies[0].GetQueues(b.Context(), &musterv1.GetQueuesRequest{})
		return err == nil && int(sizes.Queues[0].Tickets) == c.size
	})
}

// measure times one call after another, each about a different ticket.
func (c *crowd) measure(b *testing.B, name string, call func(b *testing.B, i int)) {
	b.Run(name, func(b *testing.B) {
		var took []time.Duration
		for i := 0; b.Loop(); i++ {
			began := time.Now()
			call(b, i*7919%c.size)
			took = append(took, time.Since(began))
		}
		slices.Sort(took)
		b.ReportMetric(took[len(took)*99/100].Seconds()*1000, "p99-ms")
	})
}

// BenchmarkCalls makes a lobby's and an operator's calls, as JSON over HTTP, and hands the shard to a new coordinator.
func BenchmarkCalls(b *testing.B) {
	for _, size := range []int{100, 100_000} {
		b.Run(fmt.Sprint("waiting=", size), func(b *testing.B) {
			c := newCrowd(b, size)
			serve := func(_ string, handler http.Handler) string {
				listener := httptest.NewServer(handler)
				b.Cleanup(listener.Close)
				return listener.URL
			}
			admin := musterv1connect.NewAdminServiceClient(http.DefaultClient, serve(c.worker.Admin().Handler()), connect.WithProtoJSON())
			lobby := musterv1connect.NewLobbyServiceClient(http.DefaultClient, serve(c.lobbies[0].Handler()), connect.WithProtoJSON())
			find := func(b *testing.B, req *musterv1.FindTicketsRequest) {
				if found := operate(b, admin.FindTickets, req).Tickets; len(found) != 1 || found[0].Ticket.Waiting == nil {
					b.Fatalf("%v: found %v", req, found)
				}
			}
			c.measure(b, "status", func(b *testing.B, _ int) { operate(b, admin.GetStatus, &musterv1.GetStatusRequest{Samples: true}) })
			c.measure(b, "player", func(b *testing.B, i int) { find(b, &musterv1.FindTicketsRequest{PlayerId: fmt.Sprint("p", i)}) })
			c.measure(b, "ticket", func(b *testing.B, i int) { find(b, &musterv1.FindTicketsRequest{TicketId: fmt.Sprint("t", i)}) })
			c.measure(b, "GetTicket", func(b *testing.B, i int) {
				operate(b, lobby.GetTicket, &musterv1.GetTicketRequest{TicketId: fmt.Sprint("t", i-i%crowdLobbies)})
			})
			made := 0
			c.measure(b, "EnqueueAndCancel", func(b *testing.B, _ int) {
				made++
				id := fmt.Sprint("new", made)
				operate(b, lobby.Enqueue, duel(id).GetEnqueue())
				operate(b, lobby.Cancel, &musterv1.CancelRequest{TicketId: id})
			})
			whole := b
			b.Run("takeover", func(b *testing.B) {
				for b.Loop() {
					c.stop()
					c.startWorker(whole)
					c.awaitPool(b)
				}
			})
		})
	}
}
