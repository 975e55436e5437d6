package cli

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"
	"time"

	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	"github.com/mustermm/muster/proto/muster/v1/musterv1connect"
)

// sidecars starts a coordinator, and returns a way to start agents against it.
func sidecars(t *testing.T) func(args ...string) *running {
	t.Helper()
	worker := launch(t, "coordinator", "--data", t.TempDir(), "--listen", anyPort, "--nats-listen", anyPort).awaitReady(t)
	return func(args ...string) *running {
		return launch(t, append(args, "--listen", anyPort, "--nats", worker.address(t, "nats"), "--game-timeout", "5m")...).awaitReady(t)
	}
}

// heard keeps a Poll going on a lobby, and returns a way to wait for the first event that pick accepts.
func heard(t *testing.T, lobby *running) func(pick func(*musterv1.Event) bool) *musterv1.Event {
	t.Helper()
	client := musterv1connect.NewLobbyServiceClient(http.DefaultClient, "http://"+lobby.address(t, "lobby"))
	ctx, cancel := context.WithTimeout(t.Context(), hang)
	t.Cleanup(cancel)
	events := make(chan *musterv1.Event, 100)
	go func() {
		defer close(events)
		for cursor := ""; ; {
			reply, err := client.Poll(ctx, &musterv1.PollRequest{Cursor: cursor})
			if err != nil {
				return
			}
			cursor = reply.Cursor
			for _, event := range reply.Events {
				events <- event
			}
		}
	}()
	return func(pick func(*musterv1.Event) bool) *musterv1.Event {
		t.Helper()
		for event := range events {
			if pick(event) {
				return event
			}
		}
		t.Fatal("the event did not come")
		return nil
	}
}

func isClosing(e *musterv1.Event) bool { return e.GetClosing() != nil }
func isClosed(e *musterv1.Event) bool  { return e.GetClosed() != nil }

func (r *running) sigterm(t *testing.T) {
	t.Helper()
	if err := r.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
}

func TestSigtermMovesAPlayerThroughAHallToTheNewBuild(t *testing.T) {
	t.Parallel()
	start := sidecars(t)
	old := start("lobby-agent", "--address", "old:7777", "--build", "1", "--next-build", "2", "--no-direct-hop")
	hall := start("transit-agent", "--hall", "--address", "hall:7777", "--bounce-grace", "10ms").arena(t)
	fresh := start("lobby-agent", "--address", "new:7777", "--build", "2").lobby(t)
	next := heard(t, old)
	old.lobby(t).enqueue("duel", "ana")

	old.sigterm(t)
	if closing := next(isClosing).GetClosing(); closing.Players != 1 {
		t.Fatal(closing)
	}
	toHall := next(func(e *musterv1.Event) bool { return e.GetTeleport() != nil }).GetTeleport()
	old.lobby(t).call("ReportPresence", `{"left":["ana"]}`)
	if closed := next(isClosed).GetClosed(); closed.Migrated != 1 || closed.Dropped != 0 {
		t.Fatal(closed)
	}
	if err := old.wait(); err != nil {
		t.Fatal(err)
	}

	hall.admit("ana", order{code: toHall.Players[0].AccessCode})
	fresh.admit("ana", hall.orders("ana")["ana"])
	fresh.awaitState("QUEUED", "ana")
}

func TestASidecarExitsOnceItsGameHasHeardTheEndOfAClose(t *testing.T) {
	t.Parallel()
	lobby := sidecars(t)("lobby-agent")
	next := heard(t, lobby)
	lobby.lobby(t).call("Close", `{"reason":"CLOSE_REASON_MAINTENANCE"}`)
	next(isClosed)
	if err := lobby.wait(); err != nil {
		t.Fatal(err)
	}
}

func TestASecondSigtermDoesNotWaitForTheClose(t *testing.T) {
	t.Parallel()
	lobby := sidecars(t)("lobby-agent", "--grace", "1h")
	next := heard(t, lobby)
	lobby.lobby(t).call("ReportPresence", `{"joined":["ana"]}`)
	lobby.sigterm(t)
	next(isClosing)
	if lobby.stop(t); strings.Contains(lobby.log.String(), `"msg":"closed"`) {
		t.Fatal("the close ran to its end")
	}
}

func TestAnOnDemandArenaFindsItsPodsAgonesServer(t *testing.T) {
	asked := make(chan string, 1)
	sdk := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case asked <- r.URL.Path:
		default:
		}
		fmt.Fprint(w, "{}")
	}))
	defer sdk.Close()
	t.Setenv("AGONES_SDK_HTTP_PORT", strings.TrimPrefix(sdk.URL, "http://127.0.0.1:"))
	worker := launch(t, "coordinator", "--data", t.TempDir(), "--listen", anyPort, "--nats-listen", anyPort).awaitReady(t)
	launch(t, "transit-agent", "--on-demand", "--listen", anyPort, "--nats", worker.address(t, "nats")).awaitReady(t)
	select {
	case path := <-asked:
		if path != "/gameserver" {
			t.Errorf("it asked for %s", path)
		}
	case <-time.After(hang):
		t.Fatal("the SDK server was never called")
	}
}
