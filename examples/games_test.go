package examples

import (
	"bytes"
	"context"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/mustermm/muster/examples/gogame/client"
	"github.com/mustermm/muster/internal/faults/rig"
)

const godot = "godot3-server"

func TestGoGamePlaysAMatchAndShutsDownSoftly(t *testing.T) {
	t.Parallel()
	url := startDev(t)["nats"]
	for range 2 { // A run leaves nothing in the way of the next.
		launch(t, nil, gogame, "-nats", url).finish(
			"ana hears: welcome arena-1", "ben hears: winner", "ana hears: welcome lobby-2", "ben hears: welcome lobby-2",
			"lobby-1 has closed: 2 moved, 0 dropped")
	}
}

func TestGoGameImportsNothingInternal(t *testing.T) {
	t.Parallel()
	sources := append(must(filepath.Glob("gogame/*.go")), must(filepath.Glob("gogame/*/*.go"))...)
	if len(sources) == 0 {
		t.Fatal("no sources")
	}
	for _, source := range sources {
		if strings.Contains(read(source), "/internal/") {
			t.Errorf("%s imports what a studio cannot", source)
		}
	}
}

// godotServer is a headless game and its sidecar.
type godotServer struct {
	game, sidecar *process
	address       string
}

func startGodot(t *testing.T, url, scene, role, id string) godotServer {
	t.Helper()
	sidecar, listeners := startMuster(t, role+"-agent", "--id", id, "--listen", anyPort, "--nats", url)
	address := freeAddress()
	game := launch(t, []string{"SIDECAR=" + listeners[role], "GAME_ADDRESS=" + address},
		godot, "--path", must(filepath.Abs("godot")), scene+".tscn")
	t.Cleanup(func() {
		if bytes.Contains(game.printed(), []byte("SCRIPT ERROR")) {
			t.Errorf("%s had an error in a script", id)
		}
	})
	if err := rig.Retry(game.ctx, func(context.Context) error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	}); err != nil {
		t.Fatal(err)
	}
	return godotServer{game, sidecar, address}
}

func TestGodotGamePlaysAMatchAndMigrates(t *testing.T) {
	t.Parallel()
	need(t, godot)
	_, listeners := startMuster(t, "coordinator", "--listen", anyPort, "--nats-listen", anyPort)
	url := listeners["nats"]
	arena := startGodot(t, url, "arena", "transit", "arena-1")
	old := startGodot(t, url, "lobby", "lobby", "lobby-1")

	ana, ben := must(client.Join(old.address, "ana", t.Logf)), must(client.Join(old.address, "ben", t.Logf))
	defer ana.Leave()
	defer ben.Leave()
	bothHear := func(lines ...string) {
		t.Helper()
		var playing sync.WaitGroup
		for _, c := range []*client.Client{ana, ben} {
			playing.Go(func() {
				if err := c.Await(lines...); err != nil {
					t.Error(err)
				}
			})
		}
		if playing.Wait(); t.Failed() {
			t.FailNow()
		}
	}
	check(ana.Say("queue"))
	check(ben.Say("queue"))
	bothHear("queued", "welcome arena-1", "started", "winner", "welcome lobby-1")

	for join, refusal := range map[string]string{"cho": "unknown_command", "cho not-a-code": "permission_denied"} {
		stranger := must(client.Join(arena.address, join, t.Logf))
		if err := stranger.Await("welcome"); err == nil || !strings.Contains(err.Error(), refusal) {
			t.Errorf("joining the arena as %q: %v", join, err)
		}
		stranger.Leave()
	}

	// Ana's ticket moves with her, so she gets a second match without asking again.
	check(ana.Say("queue"))
	if err := ana.Await("queued"); err != nil {
		t.Fatal(err)
	}
	startGodot(t, url, "lobby", "lobby", "lobby-2")
	check(old.sidecar.Process.Signal(syscall.SIGTERM))
	bothHear("closing", "welcome lobby-2")
	old.game.finish("lobby-1 has closed: 2 moved, 0 dropped")
	old.sidecar.finish()
	check(ben.Say("queue"))
	bothHear("welcome arena-1", "winner", "welcome lobby-2")
}
