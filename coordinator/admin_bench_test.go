package coordinator_test

import (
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

// BenchmarkOperatorCalls makes the page's calls, as JSON over HTTP, while 100,000 tickets wait for a server.
func BenchmarkOperatorCalls(b *testing.B) {
	const lobbies, each, batch = 20, 5000, 250
	servers := natstest.Server(b)
	worker := runInRealTime(b, servers.Connect(b), coordinator.Options{Config: []byte(pairs + "    ticket_ttl: 20m\n"), ServerTimeout: time.Hour})
	deadline := time.Now().Add(5 * time.Minute)
	again := func(format string, args ...any) {
		if time.Now().After(deadline) {
			b.Fatalf("gave up: "+format, args...)
		}
		time.Sleep(100 * time.Millisecond)
	}
	for l := range lobbies {
		lobby, err := lobbyagent.New(servers.Connect(b), lobbyagent.Options{
			ID: fmt.Sprint("lobby-", l), Address: "lobby", Capacity: each, GameTimeout: time.Hour, Logger: slog.New(slog.DiscardHandler),
		})
		if err != nil {
			b.Fatal(err)
		}
		keepRunning(b, lobby)
		for n := l * each; n < (l+1)*each; {
			req := &musterv1.EnqueueBatchRequest{}
			for i := n; i < n+batch; i++ {
				req.Requests = append(req.Requests, enqueue(fmt.Sprint("t", i), "duel", float64(1000+i%1000), fmt.Sprint("p", i)).GetEnqueue())
			}
			// A coordinator that is busy refuses some, and sending them again is safe.
			results := operate(b, lobby.EnqueueBatch, req).Results
			if i := slices.IndexFunc(results, func(r *musterv1.TicketResult) bool { return r.Error != nil }); i >= 0 {
				again("ticket %d: %v", n+i, results[i].Error)
			} else {
				n += batch
			}
		}
	}
	_, handler := worker.Admin().Handler()
	listener := httptest.NewServer(handler)
	defer listener.Close()
	admin := musterv1connect.NewAdminServiceClient(http.DefaultClient, listener.URL, connect.WithProtoJSON())
	for {
		mode := operate(b, admin.GetStatus, &musterv1.GetStatusRequest{}).Modes[0]
		if mode.Depth.Tickets == lobbies*each {
			break
		}
		again("%v", mode)
	}

	measure := func(name string, call func(b *testing.B, i int)) {
		b.Run(name, func(b *testing.B) {
			var took []time.Duration
			for i := 0; b.Loop(); i++ {
				began := time.Now()
				call(b, i*7919%(lobbies*each))
				took = append(took, time.Since(began))
			}
			slices.Sort(took)
			b.ReportMetric(took[len(took)*99/100].Seconds()*1000, "p99-ms")
			b.ReportMetric(took[len(took)-1].Seconds()*1000, "max-ms")
		})
	}
	find := func(b *testing.B, req *musterv1.FindTicketsRequest) {
		if found := operate(b, admin.FindTickets, req).Tickets; len(found) != 1 || found[0].Ticket.Waiting == nil {
			b.Fatalf("%v: found %v", req, found)
		}
	}
	measure("status", func(b *testing.B, _ int) { operate(b, admin.GetStatus, &musterv1.GetStatusRequest{Samples: true}) })
	measure("player", func(b *testing.B, i int) { find(b, &musterv1.FindTicketsRequest{PlayerId: fmt.Sprint("p", i)}) })
	measure("ticket", func(b *testing.B, i int) { find(b, &musterv1.FindTicketsRequest{TicketId: fmt.Sprint("t", i)}) })
}
