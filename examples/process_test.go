// Package examples tests the example games, and the commands of the docs, against the real binary.
package examples

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/mustermm/muster/internal/faults/rig"
	"github.com/mustermm/muster/internal/proctest"
)

const (
	anyPort = "127.0.0.1:0"
	// hang is how long a process may live.
	hang = time.Minute
)

// bin holds muster, gogame and nats-server.
var bin, muster, gogame string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "muster-examples-")
	if err != nil {
		panic(err)
	}
	bin, muster, gogame = dir, filepath.Join(dir, "muster"), filepath.Join(dir, "gogame")
	code := 1
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-w", "-o", dir, "..", "./gogame", "github.com/nats-io/nats-server/v2")
	if out, err := build.CombinedOutput(); err != nil {
		fmt.Fprintf(os.Stderr, "build: %v\n%s", err, out)
	} else {
		code = m.Run()
	}
	check(os.RemoveAll(dir))
	os.Exit(code)
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// need skips a test whose tool is missing, except in CI.
func need(t *testing.T, tool string) {
	t.Helper()
	if _, err := exec.LookPath(tool); err != nil && os.Getenv("CI") == "true" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip(err)
	}
}

type process struct {
	*exec.Cmd
	t      *testing.T
	ctx    context.Context
	output string // a file
}

// launch runs a program in an empty folder, with only these variables, until the test ends.
func launch(t *testing.T, env []string, program string, args ...string) *process {
	t.Helper()
	return launchIn(t, t.TempDir(), env, program, args...)
}

func launchIn(t *testing.T, dir string, env []string, program string, args ...string) *process {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), hang)
	p := &process{proctest.Command(ctx, program, args...), t, ctx, filepath.Join(t.TempDir(), "output")}
	output := must(os.Create(p.output))
	p.Dir, p.Stdout, p.Stderr = dir, output, output
	p.Env = append([]string{"HOME=" + dir}, env...)
	check(p.Start())
	check(output.Close())
	t.Cleanup(func() {
		cancel()
		if _ = p.Wait(); t.Failed() {
			t.Logf("%s %q printed:\n%s", program, args, p.printed())
		}
	})
	return p
}

func (p *process) printed() []byte { return must(os.ReadFile(p.output)) }

// finish waits for a clean exit, and wants each of these in the output.
func (p *process) finish(want ...string) {
	p.t.Helper()
	if err := p.Wait(); err != nil {
		p.t.Fatalf("%q: %v", p.Args, err)
	}
	for _, text := range want {
		if !bytes.Contains(p.printed(), []byte(text)) {
			p.t.Errorf("%q did not print %q", p.Args, text)
		}
	}
}

// startMuster waits until a role is ready, and returns the addresses of its listeners by name.
func startMuster(t *testing.T, args ...string) (*process, map[string]string) {
	t.Helper()
	p := launch(t, nil, muster, append(args, "--log-format=json")...)
	listeners := 0
	for _, arg := range args {
		if arg == anyPort {
			listeners++
		}
	}
	return p, p.awaitReady(listeners)
}

// awaitReady reads a role's JSON log until it is ready and has that many listeners.
func (p *process) awaitReady(listeners int) map[string]string {
	p.t.Helper()
	addresses := map[string]string{}
	err := rig.Retry(p.ctx, func(context.Context) error {
		ready := false
		for text := range bytes.Lines(p.printed()) {
			var line struct{ Msg, Listener, Address string }
			if json.Unmarshal(text, &line) == nil && line.Msg == "listening" {
				addresses[line.Listener] = line.Address
			}
			ready = ready || line.Msg == "ready"
		}
		if !ready || len(addresses) < listeners {
			return fmt.Errorf("%q is not ready", p.Args)
		}
		return nil
	})
	if err != nil {
		p.t.Fatal(err)
	}
	return addresses
}

// freeAddress is for a program that cannot tell which port it was given.
func freeAddress() string {
	socket := must(net.Listen("tcp", anyPort))
	defer socket.Close()
	return socket.Addr().String()
}

func startDev(t *testing.T, flags ...string) map[string]string {
	t.Helper()
	_, addresses := startMuster(t, append([]string{"dev",
		"--admin-listen", anyPort, "--lobby-listen", anyPort, "--transit-listen", anyPort, "--nats-listen", anyPort}, flags...)...)
	return addresses
}
