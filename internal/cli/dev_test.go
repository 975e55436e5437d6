package cli

import (
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"connectrpc.com/connect"

	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	"github.com/mustermm/muster/proto/muster/v1/musterv1connect"
)

func walk(t *testing.T, lobby, arena api) (matchID string) {
	t.Helper()
	first := lobby.call("Enqueue", `{"ticketId":"t1","mode":"duel","players":[{"id":"ana","rating":1500}]}`).Ticket
	if first.ID != "t1" || first.State != "TICKET_STATE_QUEUED" {
		t.Fatalf("Enqueue: %+v", first)
	}
	lobby.call("Enqueue", `{"ticketId":"t2","mode":"duel","players":[{"id":"ben","rating":1500}]}`)
	orders := lobby.orders("ana", "ben")
	if orders["ana"].match == "" || orders["ana"].match != orders["ben"].match || orders["ana"].address == "" {
		t.Fatalf("Poll: %+v", orders)
	}
	if wrong := arena.try("Admit", `{"playerId":"ana","accessCode":%q}`, orders["ben"].code); wrong.Code != "permission_denied" {
		t.Errorf("Admit with another's code: %+v", wrong)
	}
	if late := lobby.call("Cancel", `{"ticketId":"t2"}`).Ticket; late.MatchID != orders["ben"].match {
		t.Errorf("a late Cancel: %+v", late)
	}
	if seat := arena.admit("ana", orders["ana"]); seat.MatchID != orders["ana"].match || seat.Team == "" {
		t.Errorf("Admit: %+v", seat)
	}
	if got := lobby.call("GetTicket", `{"ticketId":"t1"}`).Ticket; got.ID != "t1" || got.State != "TICKET_STATE_ARRIVED" {
		t.Errorf("GetTicket: %+v", got)
	}
	lobby.call("Enqueue", `{"ticketId":"t3","mode":"duel","players":[{"id":"cy","rating":1500}]}`)
	if got := lobby.call("Cancel", `{"ticketId":"t3"}`).Ticket; got.ID != "t3" || got.State != "TICKET_STATE_CANCELLED" {
		t.Errorf("Cancel: %+v", got)
	}
	arena.admit("ben", orders["ben"])
	return orders["ana"].match
}

func awaitRunning(arena api, matchID string) {
	arena.t.Helper()
	eventually(arena.t, "the stand-in to start the match", func() bool {
		return arena.call("GetMatch", `{"matchId":%q}`, matchID).Match.State == "MATCH_STATE_RUNNING"
	})
}

func TestCurlWalkWorksAgainstDev(t *testing.T) {
	for name, args := range map[string][]string{"alone": nil, "among bots": {"--bots=200"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dev, lobby, arena := startDev(t, t.TempDir(), args...)
			if args != nil {
				eventually(t, "bots to queue", func() bool { return botsWait(t, dev) })
			}
			awaitRunning(arena, walk(t, lobby, arena))
			dev.stop(t)
			if want := dev.address(t, "lobby") + "/muster.v1.LobbyService/Enqueue"; !strings.Contains(dev.stdout.String(), want) {
				t.Errorf("no %s in: %s", want, &dev.stdout)
			}
		})
	}
}

// botsWait asks over gRPC, which needs HTTP/2 without TLS.
func botsWait(t *testing.T, dev *running) bool {
	t.Helper()
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	defer transport.CloseIdleConnections()
	client := musterv1connect.NewLobbyServiceClient(&http.Client{Transport: transport}, "http://"+dev.address(t, "lobby"), connect.WithGRPC())
	sizes, err := client.GetQueues(t.Context(), &musterv1.GetQueuesRequest{})
	if err != nil {
		t.Fatal(err)
	}
	players := int32(0)
	for _, queue := range sizes.Queues {
		players += queue.Players
	}
	return players > 0
}

func TestSecondProcessOnTheSameDataIsRefused(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	_, lobby, arena := startDev(t, data)
	refused(t, devArgs(data), data, "in use")
	refused(t, []string{"coordinator", "--data", data, "--listen", anyPort, "--nats-listen", anyPort}, data, "in use")
	walk(t, lobby, arena)
}

func TestDevMovesAsideWhenTheUsualNATSPortIsTaken(t *testing.T) {
	taken, err := net.Listen("tcp", anyPort)
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	usual := taken.Addr().String()
	p := &process{log: slog.New(slog.DiscardHandler)}
	defer p.close()
	if server, err := (&devCmd{Data: t.TempDir()}).embed(p, usual); err != nil || strings.HasSuffix(server.URL(), usual) {
		t.Errorf("by default: %v", err)
	}
	if _, err := (&devCmd{Data: t.TempDir(), NATSListen: usual}).embed(p, usual); err == nil {
		t.Error("an address that the user chose was replaced")
	}
}

func TestTicketsInEveryStateSurviveAKill(t *testing.T) {
	t.Parallel()
	data, modes := t.TempDir(), filepath.Join(t.TempDir(), "modes.yaml")
	if err := os.WriteFile(modes, []byte(`
modes:
  duel: {teams: {count: 2, size: 1}}
  slow: {teams: {count: 2, size: 1}}
  retry: {teams: {count: 2, size: 1}}
  brief: {teams: {count: 2, size: 1}, ticket_ttl: 1s}
`), 0o600); err != nil {
		t.Fatal(err)
	}
	dev, lobby, arena := startDev(t, data, "--config", modes)

	lobby.enqueue("brief", "expired")
	lobby.enqueue("duel", "cancelled")
	lobby.call("Cancel", `{"ticketId":"cancelled"}`)
	lobby.enqueue("duel", "playing1", "playing2")
	lobby.enqueue("duel", "arrived", "teleporting")
	lobby.enqueue("retry", "requeued", "failed")
	before := lobby.orders("playing1", "playing2", "arrived", "teleporting", "requeued", "failed")
	for _, id := range []string{"playing1", "playing2", "arrived"} {
		arena.admit(id, before[id])
	}
	awaitRunning(arena, before["playing1"].match)
	lobby.call("Cancel", `{"ticketId":"failed"}`)
	for _, id := range []string{"requeued", "failed"} {
		lobby.call("ReportTeleport", `{"orderId":%q,"playerIds":[%q],"result":"TELEPORT_RESULT_UNAUTHORIZED"}`, before[id].id, id)
	}
	lobby.enqueue("slow", "queued")
	lobby.enqueue("duel", "assigned1", "assigned2")
	ended := map[string]string{"expired": "EXPIRED", "cancelled": "CANCELLED", "failed": "FAILED"}
	for id, state := range ended {
		lobby.awaitState(state, id)
	}
	lobby.awaitState("QUEUED", "queued", "requeued")
	lobby.awaitState("ASSIGNED", "assigned1", "assigned2")
	lobby.awaitState("TELEPORTING", "teleporting")
	lobby.enqueue("brief", "expiring")

	dev.kill(t)
	_, lobby, arena = startDev(t, data, "--config", modes)

	ended["expiring"] = "EXPIRED"
	for id, state := range ended {
		lobby.awaitState(state, id)
		if lobby.call("GetTicket", `{"ticketId":%q}`, id).Ticket.Reason == "" {
			t.Errorf("%s has no reason", id)
		}
	}
	if again := lobby.try("Enqueue", `{"ticketId":"second","mode":"duel","players":[{"id":"queued"}]}`); again.Code != "already_exists" {
		t.Errorf("a second ticket for a queued player: %+v", again)
	}
	if stale := arena.try("Admit", `{"playerId":"requeued","accessCode":%q}`, before["requeued"].code); stale.Code != "permission_denied" {
		t.Errorf("a revoked seat: %+v", stale)
	}
	lobby.enqueue("slow", "partner1")
	lobby.enqueue("retry", "partner2")
	travellers := []string{"queued", "partner1", "requeued", "partner2", "assigned1", "assigned2", "teleporting"}
	after := lobby.orders(travellers...)
	if after["teleporting"].code != before["teleporting"].code || len(after) != len(travellers) {
		t.Errorf("orders were %+v and are %+v", before, after)
	}
	for _, id := range travellers {
		arena.admit(id, after[id])
	}
	lobby.awaitState("ARRIVED", append(travellers, "playing1", "playing2", "arrived")...)
	awaitRunning(arena, before["arrived"].match)
	arena.admit("playing1", before["playing1"])
}
