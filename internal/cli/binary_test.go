package cli

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/mustermm/muster/internal/proctest"
)

// These helpers drive the built binary as a user would: flags, signals and JSON over HTTP.

const (
	anyPort = "127.0.0.1:0"
	// hang is how long a test waits for what should take a moment, before it fails.
	hang = time.Minute
)

var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "muster-test-")
	if err != nil {
		panic(err)
	}
	binary = filepath.Join(dir, "muster")
	code := 1
	if out, err := exec.Command("go", "build", "-o", binary, "../..").CombinedOutput(); err != nil {
		fmt.Fprintf(os.Stderr, "build: %v\n%s", err, out)
	} else {
		code = m.Run()
	}
	if err := os.RemoveAll(dir); err != nil {
		panic(err)
	}
	os.Exit(code)
}

// command runs in an empty folder. Arguments of the form MUSTER_X=y are its only such variables.
func command(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	isVariable := func(s string) bool { return strings.HasPrefix(s, "MUSTER_") }
	cmd := proctest.Command(t.Context(), binary, slices.DeleteFunc(slices.Clone(args), isVariable)...)
	cmd.Dir, cmd.Env = t.TempDir(), slices.DeleteFunc(os.Environ(), isVariable)
	for _, arg := range args {
		if isVariable(arg) {
			cmd.Env = append(cmd.Env, arg)
		}
	}
	return cmd
}

// refused runs a command that must fail with one line, which must hold each of want.
func refused(t *testing.T, args []string, want ...string) {
	t.Helper()
	cmd := command(t, args...)
	defer time.AfterFunc(hang, func() { _ = cmd.Cancel() }).Stop()
	out, err := cmd.CombinedOutput()
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() <= 0 || bytes.Count(out, []byte("\n")) != 1 {
		t.Fatalf("%q: %v: %s", args, err, out)
	}
	for _, text := range want {
		if !bytes.Contains(out, []byte(text)) {
			t.Errorf("%q: no %q in: %s", args, text, out)
		}
	}
}

type running struct {
	cmd    *exec.Cmd
	stdout bytes.Buffer
	ready  chan struct{}
	// wait returns once the process has ended. Only then may stdout and log be read.
	wait func() error
	log  strings.Builder

	addresses sync.Map
}

// launch starts a process, which is killed when the test ends.
func launch(t *testing.T, args ...string) *running {
	t.Helper()
	r := &running{cmd: command(t, append(args, "--log-format=json")...), ready: make(chan struct{})}
	r.cmd.Stdout = &r.stdout
	stderr, err := r.cmd.StderrPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := r.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	read := make(chan struct{})
	go func() {
		defer close(read)
		r.readLog(stderr)
	}()
	r.wait = sync.OnceValue(func() error {
		<-read
		return r.cmd.Wait()
	})
	t.Cleanup(func() {
		if _ = r.wait(); t.Failed() {
			t.Logf("%q logged:\n%s", args, r.log.String())
		}
	})
	return r
}

func (r *running) readLog(stderr io.Reader) {
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		fmt.Fprintln(&r.log, lines.Text())
		var line struct{ Msg, Listener, Address string }
		_ = json.Unmarshal(lines.Bytes(), &line) // The last words of a failed process are not JSON.
		switch line.Msg {
		case "listening":
			r.addresses.Store(line.Listener, line.Address)
		case "ready":
			close(r.ready)
		}
	}
}

func (r *running) awaitReady(t *testing.T) *running {
	t.Helper()
	select {
	case <-r.ready:
	case <-time.After(hang):
		t.Fatal("the process did not become ready")
	}
	return r
}

func (r *running) address(t *testing.T, listener string) (address string) {
	t.Helper()
	eventually(t, "the "+listener+" listener", func() bool {
		value, ok := r.addresses.Load(listener)
		address, _ = value.(string)
		return ok
	})
	return address
}

func (r *running) stop(t *testing.T) {
	t.Helper()
	if err := errors.Join(r.cmd.Process.Signal(syscall.SIGTERM), r.wait()); err != nil {
		t.Fatalf("after SIGTERM: %v", err)
	}
}

func (r *running) kill(t *testing.T) {
	t.Helper()
	if err := r.cmd.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	_ = r.wait() // It says that it was killed.
}

func devArgs(data string, more ...string) []string {
	return append([]string{
		"dev", "--data", data,
		"--admin-listen", anyPort, "--lobby-listen", anyPort, "--transit-listen", anyPort, "--nats-listen", anyPort,
	}, more...)
}

func startDev(t *testing.T, data string, more ...string) (dev *running, lobby, arena api) {
	t.Helper()
	dev = launch(t, devArgs(data, more...)...).awaitReady(t)
	return dev, dev.lobby(t), dev.arena(t)
}

// eventually is for what another process gives no signal of.
func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(hang); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// api is one service of a sidecar.
type api struct {
	t          *testing.T
	url, token string
}

func (r *running) lobby(t *testing.T) api {
	return api{t: t, url: "http://" + r.address(t, "lobby") + "/muster.v1.LobbyService/"}
}

func (r *running) arena(t *testing.T) api {
	return api{t: t, url: "http://" + r.address(t, "transit") + "/muster.v1.TransitService/"}
}

// reply has the fields of every answer that the tests read, under their names in JSON.
type reply struct {
	Code, Message         string
	Cursor, MatchID, Team string
	Ticket                struct{ ID, State, MatchID, Reason string }
	Match                 struct{ State string }
	Events                []struct {
		Teleport *struct {
			OrderID, MatchID, Address string
			Players                   []struct{ ID, AccessCode string }
		}
	}
}

func (a api) try(method, body string, args ...any) (r reply) {
	a.t.Helper()
	req, err := http.NewRequestWithContext(a.t.Context(), http.MethodPost, a.url+method, strings.NewReader(fmt.Sprintf(body, args...)))
	if err != nil {
		a.t.Fatal(err)
	}
	req.Header.Set("Content-Type", "application/json")
	if a.token != "" {
		req.Header.Set("Authorization", "Bearer "+a.token)
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		a.t.Fatal(err)
	}
	defer resp.Body.Close()
	if err := json.NewDecoder(resp.Body).Decode(&r); err != nil {
		a.t.Fatalf("%s: %s: %v", method, resp.Status, err)
	}
	return r
}

func (a api) call(method, body string, args ...any) reply {
	a.t.Helper()
	r := a.try(method, body, args...)
	if r.Code != "" {
		a.t.Fatalf("%s: %s: %s", method, r.Code, r.Message)
	}
	return r
}

// enqueue queues a player, on a ticket of the same name.
func (a api) enqueue(mode string, players ...string) {
	a.t.Helper()
	for _, id := range players {
		a.call("Enqueue", `{"ticketId":%q,"mode":%q,"players":[{"id":%[1]q,"rating":1500}]}`, id, mode)
	}
}

func (a api) awaitState(state string, tickets ...string) {
	a.t.Helper()
	for _, id := range tickets {
		eventually(a.t, id+" to be "+state, func() bool {
			return a.call("GetTicket", `{"ticketId":%q}`, id).Ticket.State == "TICKET_STATE_"+state
		})
	}
}

type order struct{ id, match, address, code string }

// orders polls from the start until it has an order for each of the players.
func (a api) orders(players ...string) map[string]order {
	a.t.Helper()
	orders, cursor := map[string]order{}, ""
	eventually(a.t, fmt.Sprint("orders for ", players), func() bool {
		r := a.call("Poll", `{"cursor":%q}`, cursor)
		cursor = r.Cursor
		for _, event := range r.Events {
			if tp := event.Teleport; tp != nil {
				for _, player := range tp.Players {
					orders[player.ID] = order{tp.OrderID, tp.MatchID, tp.Address, player.AccessCode}
				}
			}
		}
		return !slices.ContainsFunc(players, func(id string) bool { return orders[id].code == "" })
	})
	return orders
}

func (a api) admit(player string, o order) reply {
	a.t.Helper()
	return a.call("Admit", `{"playerId":%q,"accessCode":%q}`, player, o.code)
}

func status(t *testing.T, address, path string) int {
	t.Helper()
	resp, err := http.Get("http://" + address + path)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	return resp.StatusCode
}
