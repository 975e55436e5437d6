package cli

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/mustermm/muster/internal/loadtest"
	"github.com/mustermm/muster/internal/natsx/natstest"
)

func TestRolesWorkAsSeparateProcesses(t *testing.T) {
	t.Parallel()
	const natsToken, gameToken = "nats-secret", "game-secret"
	data := t.TempDir()
	worker := launch(t, "coordinator", "--data", data, "--listen", anyPort, "--nats-listen", anyPort, "--nats-token", natsToken).awaitReady(t)
	url := worker.address(t, "nats")
	lobbyAgent := launch(t, "lobby-agent", "--listen", anyPort, "--nats", url, "--nats-token", natsToken, "--token", gameToken).awaitReady(t)
	transitAgent := launch(t, "transit-agent",
		"MUSTER_LISTEN="+anyPort, "MUSTER_NATS="+url, "MUSTER_NATS_TOKEN="+natsToken, "MUSTER_ADDRESS=arena.test:7777").awaitReady(t)

	lobby, arena := lobbyAgent.lobby(t), transitAgent.arena(t)
	if stranger := lobby.try("GetQueues", `{}`); stranger.Code != "unauthenticated" {
		t.Errorf("with no token: %+v", stranger)
	}
	lobby.token = gameToken
	arena.call("Poll", `{"waitSeconds":0}`)
	walk(t, lobby, arena)

	probes := []string{worker.address(t, "admin"), lobbyAgent.address(t, "lobby"), transitAgent.address(t, "transit")}
	for _, address := range probes {
		if health, ready := status(t, address, "/healthz"), status(t, address, "/readyz"); health != http.StatusOK || ready != http.StatusOK {
			t.Errorf("%s: health %d, readiness %d", address, health, ready)
		}
	}

	worker.stop(t)
	eventually(t, "the agent to be unready", func() bool { return status(t, probes[1], "/readyz") == http.StatusServiceUnavailable })
	if health := status(t, probes[1], "/healthz"); health != http.StatusOK {
		t.Errorf("health in an outage: %d", health)
	}
	launch(t, "coordinator", "--data", data, "--listen", anyPort, "--nats-listen", strings.TrimPrefix(url, "nats://"), "--nats-token", natsToken)
	eventually(t, "the agent to be ready again", func() bool { return status(t, probes[1], "/readyz") == http.StatusOK })
	eventually(t, "the ticket", func() bool { return lobby.try("GetTicket", `{"ticketId":"t1"}`).Ticket.State == "TICKET_STATE_ARRIVED" })

	for _, process := range []*running{lobbyAgent, transitAgent, worker} {
		if process != worker {
			process.stop(t)
		}
		if log := process.log.String(); strings.Contains(log, natsToken) || strings.Contains(log, gameToken) {
			t.Errorf("a token was logged: %s", log)
		}
	}
}

func TestListenersOffLoopbackNeedAToken(t *testing.T) {
	t.Parallel()
	const everywhere = "0.0.0.0:0"
	data := t.TempDir()
	coordinator := func(more ...string) []string {
		return append([]string{"coordinator", "--data", data, "--listen", anyPort, "--nats-listen", anyPort}, more...)
	}
	for _, flag := range []string{"--admin-listen", "--lobby-listen", "--transit-listen"} {
		refused(t, devArgs(data, flag, everywhere, "--nats-token=x"), flag, "--token")
	}
	refused(t, devArgs(data, "--nats-listen", ":0", "--token=x"), "--nats-listen", "--nats-token")
	refused(t, coordinator("--listen", everywhere), "--listen", "--token")
	refused(t, coordinator("--nats-listen", everywhere), "--nats-listen", "--nats-token")
	url := natstest.Server(t).URL()
	refused(t, []string{"lobby-agent", "--nats", url, "--listen", everywhere}, "--listen", "--token")
	refused(t, []string{"transit-agent", "--nats", url, "MUSTER_LISTEN=:0"}, "--listen", "--token")
	if entries, err := os.ReadDir(data); err != nil || len(entries) > 0 {
		t.Errorf("something was started: %v, %v", entries, err)
	}
}

func TestMistakesGetOneLine(t *testing.T) {
	t.Parallel()
	refused(t, []string{"lobby"}, "lobby")
	refused(t, devArgs(t.TempDir(), "--bots=many"), "--bots")
	refused(t, devArgs(t.TempDir(), "MUSTER_BOTS=5000"), "--bots", "1000")
	refused(t, devArgs(t.TempDir(), "--config=missing.yaml"), "missing.yaml")
	refused(t, []string{"coordinator", "--listen", anyPort, "--nats-listen", anyPort, "--nats-creds", binary}, "give --nats")
	refused(t, []string{"loadtest", "--mode=chess"}, "--mode", "chess")
	refused(t, []string{"version", "--log-level=loud"}, "--log-level")
}

func TestLoadtestPrintsOneJSONObject(t *testing.T) {
	t.Parallel()
	out, err := command(t, "loadtest", "--json", "--lobbies=4", "--tickets=100", "MUSTER_TICKETS=2", "MUSTER_ARENAS=3",
		"MUSTER_NATS=nats://"+anyPort).Output()
	if err != nil {
		t.Fatal(err)
	}
	var report map[string]any
	if err := json.Unmarshal(out, &report); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for field, want := range map[string]float64{"tickets": 100, "arrived": 100, "lost": 0, "doubleMatched": 0, "arenas": 3} {
		if report[field] != want {
			t.Errorf("%s is %v", field, report[field])
		}
	}
	for _, field := range []string{"ticketsPerSecond", "cpuMicrosPerTicket", "assignP99Ms"} {
		if figure, _ := report[field].(float64); figure <= 0 {
			t.Errorf("%s is %v", field, report[field])
		}
	}
}

func TestFailedLoadtestIsReportedAndIsAnError(t *testing.T) {
	var out bytes.Buffer
	err := (&loadtestCmd{}).print(&out, &loadtest.Report{Failure: "promises were broken: lost 1"})
	if err == nil || !strings.Contains(out.String(), "FAILED: promises were broken: lost 1") {
		t.Errorf("%v: %s", err, &out)
	}
}
