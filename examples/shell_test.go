package examples

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/mustermm/muster/internal/faults/rig"
)

// shell types one page's commands into bash, in a folder that stands for the checkout.
// It points every address at a server that an earlier command started.
type shell struct {
	t         *testing.T
	dir       string
	addresses map[string]string // by listener
	loads     []*process
}

func newShell(t *testing.T) *shell {
	need(t, "bash")
	need(t, "curl")
	sh := &shell{t: t, dir: t.TempDir(), addresses: map[string]string{}}
	for _, folder := range []string{"docs", "examples", "internal"} {
		check(os.Symlink(must(filepath.Abs("../"+folder)), filepath.Join(sh.dir, folder)))
	}
	for name, text := range files {
		check(os.WriteFile(filepath.Join(sh.dir, name), []byte(text), 0o600))
	}
	check(os.WriteFile(filepath.Join(sh.dir, ".curlrc"), []byte("silent\nshow-error\nfail-with-body\n"), 0o600))
	return sh
}

var (
	role    = regexp.MustCompile(`^muster (dev|coordinator|lobby-agent|transit-agent)\b`)
	oneShot = regexp.MustCompile(`^(muster|curl|cp|sed|\$EDITOR) `)
	// An --address is only passed on to clients.
	dialled   = regexp.MustCompile(`(--address )?(?:\w+://)?[\w.-]+:(\d{4})\b`)
	listeners = map[string]string{"4222": "nats", "7450": "admin", "7451": "lobby", "7452": "transit", "9358": "agones"}
)

func (sh *shell) enter(c command) {
	sh.t.Helper()
	line := dialled.ReplaceAllStringFunc(c.line, func(address string) string {
		parts := dialled.FindStringSubmatch(address)
		if parts[1] != "" {
			return address
		}
		return sh.address(listeners[parts[2]], c.line)
	})
	switch {
	case role.MatchString(line):
		sh.startRole(line)
	case strings.HasPrefix(line, "nats-server "):
		sh.addresses["nats"] = "nats://" + freeAddress()
		_, port, _ := net.SplitHostPort(strings.TrimPrefix(sh.addresses["nats"], "nats://"))
		sh.start(line + " --addr 127.0.0.1 --port " + port).awaitText("Server is ready")
	case strings.HasPrefix(line, "muster loadtest"):
		// Runs spend their time waiting for timeouts, so they go side by side.
		var env []string
		if !strings.Contains(line, "--rollout") {
			env = []string{"MUSTER_TICKETS=100"}
		}
		sh.loads = append(sh.loads, sh.start(line, env...))
	case strings.Contains(line, " --follow"):
		sh.follow(line)
	case oneShot.MatchString(line):
		sh.run(line, c.output)
	default:
		sh.t.Errorf("this test neither runs, nor knows why it cannot: %s", line)
	}
}

func (sh *shell) address(listener, line string) string {
	if listener == "agones" {
		sdk := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("{}")) }))
		sh.t.Cleanup(sdk.Close)
		return sdk.URL
	}
	if sh.addresses[listener] == "" {
		sh.t.Fatalf("no earlier command started a server for: %s", line)
	}
	return sh.addresses[listener]
}

func (sh *shell) start(line string, env ...string) *process {
	// Where nothing has been started, a default must not reach a server of the developer's own.
	env = append(env, "MUSTER_ADMIN="+cmp.Or(sh.addresses["admin"], anyPort),
		"PATH="+bin+":"+os.Getenv("PATH"), "EDITOR=true", "POD_NAME=pod-1")
	if !strings.Contains(line, "|") {
		line = "exec " + line
	}
	return launchIn(sh.t, sh.dir, env, "bash", "-o", "pipefail", "-c", line)
}

func (sh *shell) startRole(line string) {
	sh.t.Helper()
	env := []string{"MUSTER_LOG_FORMAT=json", "MUSTER_DATA=" + sh.t.TempDir()}
	for _, listener := range []string{"", "ADMIN_", "LOBBY_", "TRANSIT_", "NATS_"} {
		env = append(env, "MUSTER_"+listener+"LISTEN="+anyPort)
	}
	count := 1
	switch role.FindStringSubmatch(line)[1] {
	case "dev":
		count = 4
	case "lobby-agent", "transit-agent":
		env = append(env, "MUSTER_NATS="+sh.address("nats", line))
	}
	maps.Copy(sh.addresses, sh.start(line, env...).awaitReady(count))
}

// follow makes matches until the command has printed one, since it cannot say when it has begun.
func (sh *shell) follow(line string) {
	sh.t.Helper()
	p, n := sh.start(line), 0
	p.awaitText("MATCH_MADE", func() {
		n++
		sh.enter(command{line: strings.ReplaceAll(makeAMatch, `d":"`, fmt.Sprintf(`d":"%d-`, n))})
	})
	check(p.Process.Signal(os.Interrupt))
	p.finish()
}

var (
	timeSpan = regexp.MustCompile(`\b[\d.]+m?s\b`)
	spaces   = regexp.MustCompile(` +`)
)

// run wants the output that the page shows, but for times. If it shows none, the command must succeed.
func (sh *shell) run(line, want string) {
	sh.t.Helper()
	p := sh.start(line)
	if want == "" {
		p.finish()
		return
	}
	_ = p.Wait() // A page may show a refusal.
	plain := func(text string) string { return spaces.ReplaceAllString(timeSpan.ReplaceAllString(text, "T"), " ") }
	if got := string(p.printed()); plain(got) != plain(want) {
		sh.t.Errorf("%s printed:\n%s\nbut the page shows:\n%s", line, got, want)
	}
}

func (sh *shell) wait() {
	for _, p := range sh.loads {
		p.finish()
	}
}

func (p *process) awaitText(text string, meanwhile ...func()) {
	p.t.Helper()
	if err := rig.Retry(p.ctx, func(context.Context) error {
		if bytes.Contains(p.printed(), []byte(text)) {
			return nil
		}
		for _, do := range meanwhile {
			do()
		}
		return errors.New("it never printed " + text)
	}); err != nil {
		p.t.Fatalf("%q: %v", p.Args, err)
	}
}
