package agent_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"connectrpc.com/connect"

	"github.com/mustermm/muster/coordinator"
	"github.com/mustermm/muster/internal/clustertest"
	"github.com/mustermm/muster/internal/httpapi"
	"github.com/mustermm/muster/internal/natsx/natstest"
	lobbyagent "github.com/mustermm/muster/lobby-agent"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	"github.com/mustermm/muster/proto/muster/v1/musterv1connect"
)

// run is on the real clock, which real sockets need.
func run(t testing.TB, service clustertest.Service) {
	t.Helper()
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		defer stop()
		if err := service.Run(ctx); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(func() { stop(); running.Wait() })
	select {
	case <-service.Ready():
	case <-ctx.Done():
		t.FailNow()
	}
}

func sidecar(t *testing.T) *httptest.Server {
	t.Helper()
	nc := natstest.Server(t).Connect(t)
	run(t, must(coordinator.New(nc, coordinator.Options{Config: []byte(modes)})))
	agent := must(lobbyagent.New(nc, lobbyagent.Options{ID: "lobby"}))
	run(t, agent)
	t.Cleanup(agent.Stop)
	_, handler := agent.Handler()
	server := httptest.NewUnstartedServer(handler)
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	return server
}

func TestJSONCallsAreAnsweredOrRefusedByField(t *testing.T) {
	server := sidecar(t)
	player := func(fields string) string { return `{"ticketId":"t","mode":"duel","players":[{` + fields + `}]}` }
	const form = "Content-Type: application/x-www-form-urlencoded"
	for _, test := range []struct {
		name, method, header, body string
		status                     int
		mention                    string
	}{
		{"unknown field", "Enqueue", form, player(`"id":"ana","ratting":1`), 400, "ratting"},
		{"unknown field with a charset", "Poll", "Content-Type: application/json; charset=utf-8", `{"cursr":""}`, 400, "cursr"},
		{"NaN", "Enqueue", form, player(`"id":"ana","rating":"NaN"`), 400, "players[0].rating"},
		{"overflow", "Enqueue", form, player(`"id":"ana","rating":1e999`), 400, "rating"},
		{"empty id", "Enqueue", form, player(``), 400, "players[0].id"},
		{"oversized body", "Enqueue", form, strings.Repeat(" ", httpapi.MaxBodyBytes+1), 400, "limit is 4194304"},
		{"oversized batch", "CancelBatch", form, `{"ticketIds":[` + strings.Repeat(`"a",`, 1000) + `"a"]}`, 400, "ticketIds"},
		{"garbage cursor", "Poll", form, `{"cursor":"garbage"}`, 400, "cursor"},
		{"endless wait", "Poll", form, `{"waitSeconds":61}`, 400, "waitSeconds"},
		{"no result", "ReportTeleport", form, `{"orderId":"o"}`, 400, "result"},
		{"empty player", "ReportPresence", form, `{"joined":["a",""]}`, 400, "joined[1]"},
		{"an arena's field", "Register", form, `{"slots":2}`, 400, "slots"},
		{"another origin", "Enqueue", "Origin: https://game.example", player(`"id":"ana"`), 403, "cross-origin"},
		{"another site", "Enqueue", "Sec-Fetch-Site: cross-site", player(`"id":"ana"`), 403, "cross-origin"},
		{"nothing was queued", "GetTicket", form, `{"ticketId":"t"}`, 404, "not_found"},
		{"curl's content type", "Enqueue", form, player(`"id":"ana"`), 200, "TICKET_STATE_QUEUED"},
		{"an empty list is there", "Poll", form, `{"waitSeconds":0}`, 200, `"events":`},
		{"no content type or body", "GetQueues", "Accept: */*", ``, 200, "{"},
	} {
		t.Run(test.name, func(t *testing.T) {
			req := must(http.NewRequestWithContext(t.Context(), http.MethodPost,
				server.URL+"/muster.v1.LobbyService/"+test.method, strings.NewReader(test.body)))
			name, value, _ := strings.Cut(test.header, ": ")
			req.Header.Set(name, value)
			reply, err := server.Client().Do(req)
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = reply.Body.Close() }()
			if body := string(must(io.ReadAll(reply.Body))); reply.StatusCode != test.status || !strings.Contains(body, test.mention) {
				t.Fatalf("%d %s", reply.StatusCode, body)
			}
		})
	}
}

func TestConnectAndGRPCClientsGetRepliesAndErrors(t *testing.T) {
	server := sidecar(t)
	for name, option := range map[string]connect.ClientOption{
		"connect": connect.WithCodec(httpapi.BinaryCodec{}), "grpc": connect.WithGRPC(),
	} {
		client := musterv1connect.NewLobbyServiceClient(server.Client(), server.URL, option)
		if reply := must(client.Enqueue(t.Context(), request(name))); reply.Ticket.Id != name {
			t.Fatal(reply)
		}
		_, err := client.GetTicket(t.Context(), &musterv1.GetTicketRequest{TicketId: "unknown"})
		wantCode(t, err, connect.CodeNotFound, "unknown")
	}
}
