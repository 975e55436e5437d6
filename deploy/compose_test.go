package deploy

import (
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/mustermm/muster/internal/access"
	"github.com/mustermm/muster/internal/access/accesstest"
)

const composeFile = "compose/compose.yaml"

var composeVariables = map[string]string{"OWNER": "1000", "MUSTER_TOKEN": "compose-token", "TICKETS": "200"}

type service struct {
	Image       string
	Command     []string
	Profiles    []string
	Environment map[string]string
	Volumes     []struct{ Type, Source, Target string }
}

// stack runs a Compose file's services as processes, changing only host names, ports and paths.
type stack struct {
	t        *testing.T
	dir      string
	services map[string]service
	// addresses gives a loopback address for each service:port.
	addresses map[string]string
	// started holds the running services, and confs each NATS node's own copy of its configuration.
	started map[string]*exec.Cmd
	confs   map[string]string
}

func newStack(t *testing.T) *stack {
	text := os.Expand(read(t, composeFile), func(expression string) string {
		name, _, _ := strings.Cut(expression, ":")
		return composeVariables[name]
	})
	return &stack{
		t: t, dir: t.TempDir(), services: decode[struct{ Services map[string]service }](t, text).Services,
		addresses: map[string]string{}, started: map[string]*exec.Cmd{}, confs: map[string]string{},
	}
}

var hostAndPort = regexp.MustCompile(`\b(0\.0\.0\.0|[a-z]+-\d):(\d+)`)

// onLoopback maps the addresses in a service's text. 0.0.0.0 is the service itself.
func (s *stack) onLoopback(name, text string) string {
	return hostAndPort.ReplaceAllStringFunc(text, func(address string) string {
		address = strings.Replace(address, "0.0.0.0", name, 1)
		if host, _, _ := strings.Cut(address, ":"); s.services[host].Image == "" {
			s.t.Fatalf("%s names no service", address)
		}
		for s.addresses[address] == "" {
			socket, err := net.Listen("tcp", "127.0.0.1:0")
			must(s.t, err)
			if free := socket.Addr().String(); !slices.Contains(slices.Collect(maps.Values(s.addresses)), free) {
				s.addresses[address] = free
			}
			socket.Close()
		}
		return s.addresses[address]
	})
}

func (s *stack) command(name string, more ...string) *exec.Cmd {
	service := s.services[name]
	program := map[string]string{"muster": "muster", "nats:" + server.VERSION: "nats-server"}[service.Image]
	if program == "" {
		s.t.Fatalf("%s: the image %q is neither muster nor the NATS in go.mod", name, service.Image)
	}
	cmd := built(s.t, program)
	var mounts []string
	for _, volume := range service.Volumes {
		source := filepath.Join(s.dir, volume.Source)
		if program == "nats-server" && volume.Type == "bind" {
			source = s.copyConfiguration(name, source)
		}
		mounts = append(mounts, volume.Target, source)
	}
	for _, arg := range service.Command {
		// The routes that init is given are only written down, and are mapped in each node's copy.
		if name != "credentials" {
			arg = s.onLoopback(name, arg)
		}
		cmd.Args = append(cmd.Args, strings.NewReplacer(mounts...).Replace(arg))
	}
	cmd.Args = append(cmd.Args, more...)
	for key, value := range service.Environment {
		cmd.Env = append(cmd.Env, key+"="+value)
	}
	return cmd
}

func (s *stack) copyConfiguration(name, from string) (to string) {
	to = s.t.TempDir()
	s.confs[name] = to
	files, err := os.ReadDir(from)
	must(s.t, err)
	for _, file := range files {
		text := s.onLoopback(name, read(s.t, filepath.Join(from, file.Name())))
		must(s.t, os.WriteFile(filepath.Join(to, file.Name()), []byte(text), 0o600))
	}
	named := filepath.Join(to, "named.conf")
	conf := strings.Replace(read(s.t, filepath.Join(to, "nats.conf")), "$NATS_NAME", name, 1)
	must(s.t, os.WriteFile(named, []byte(conf), 0o600))
	opts, err := server.ProcessConfigFile(named)
	must(s.t, err)
	if !opts.SyncAlways || opts.Host != "127.0.0.1" || opts.Cluster.Host != "127.0.0.1" {
		s.t.Fatalf("%s must flush every write and stay on loopback: %v, %s, %s", name, opts.SyncAlways, opts.Host, opts.Cluster.Host)
	}
	return to
}

// up starts what docker compose up would, and returns their logs' paths.
func (s *stack) up(musterFlags ...string) (logs []string) {
	for name, service := range s.services {
		if service.Profiles == nil && service.Image == "muster" {
			s.started[name] = s.command(name, musterFlags...)
		} else if service.Profiles == nil {
			s.started[name] = s.command(name)
		}
	}
	for name, cmd := range s.started {
		log, err := os.Create(filepath.Join(s.dir, name+".log"))
		must(s.t, err)
		cmd.Stderr, logs = log, append(logs, log.Name())
		must(s.t, cmd.Start())
		s.t.Cleanup(func() {
			_, _ = cmd.Wait(), log.Close() // The end of the test has killed it.
			if s.t.Failed() {
				s.t.Logf("%s logged:\n%s", name, read(s.t, log.Name()))
			}
		})
	}
	return logs
}

func (s *stack) awaitReady(coordinator string) {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if resp, err := http.Get("http://" + s.addresses[coordinator+":7450"] + "/readyz"); err == nil {
			if resp.Body.Close(); resp.StatusCode == http.StatusOK {
				return
			}
		}
	}
	s.t.Fatalf("%s did not become ready", coordinator)
}

func (s *stack) passLoadTest(initFlags, clientFlags []string) {
	output(s.t, s.command("credentials", initFlags...))
	logs := s.up(clientFlags...)
	s.awaitReady("coordinator-1")
	s.awaitReady("coordinator-2")
	report := decode[map[string]any](s.t, output(s.t, s.command("loadtest", append(clientFlags, "--json")...)))
	if fmt.Sprint(report["arrived"]) != composeVariables["TICKETS"] {
		s.t.Errorf("the load test reported %v", report)
	}

	password := regexp.MustCompile(`password: "(\w+)"`).FindStringSubmatch(read(s.t, filepath.Join(s.dir, "credentials/nats/nats.conf")))[1]
	for _, log := range logs {
		if text := read(s.t, log); strings.Contains(text, password) || strings.Contains(text, composeVariables["MUSTER_TOKEN"]) {
			s.t.Errorf("%s holds a secret", log)
		}
	}
}

func TestComposeStackPassesItsLoadTest(t *testing.T) {
	t.Parallel()
	s := newStack(t)
	s.passLoadTest(nil, nil)
	t.Run("and keeps out a node with no password", s.refusesAStrangeNode)
	t.Run("and applies a revocation on SIGHUP", s.revokesOnHangup)
}

func (s *stack) revokesOnHangup(t *testing.T) {
	keys, creds := filepath.Join(s.dir, "credentials"), filepath.Join(s.dir, "agent.creds")
	_, err := access.IssueAgent(filepath.Join(keys, access.SigningKeyFile), "lobby-1", 0, creds)
	must(t, err)
	must(t, access.Revoke(keys, creds))
	for node, conf := range s.confs {
		nc, err := nats.Connect(s.addresses[node+":4222"], nats.UserCredentials(creds), nats.NoReconnect(),
			nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
		must(t, err)
		defer nc.Close()
		closed := nc.StatusChanged(nats.CLOSED)
		must(t, os.WriteFile(filepath.Join(conf, "accounts.conf"), []byte(read(t, filepath.Join(keys, access.AccountsFile))), 0o600))
		must(t, s.started[node].Process.Signal(syscall.SIGHUP))
		select {
		case <-closed:
		case <-time.After(20 * time.Second):
			t.Fatalf("%s kept the revoked agent", node)
		}
	}
	s.awaitReady("coordinator-1")
}

func (s *stack) refusesAStrangeNode(t *testing.T) {
	conn, err := net.Dial("tcp", s.addresses["nats-1:6222"])
	must(t, err)
	defer func() { must(t, conn.Close()) }()
	must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	fmt.Fprint(conn, `CONNECT {"cluster":"muster","name":"stranger"}`+"\r\n")
	if answer, err := io.ReadAll(conn); !strings.Contains(string(answer), "Authorization Violation") {
		t.Errorf("a node with no password was told %q, %v", answer, err)
	}
}

func TestComposeStackPassesItsLoadTestWithTLS(t *testing.T) {
	t.Parallel()
	cert, key := accesstest.Certificate(t)
	newStack(t).passLoadTest(
		[]string{"--tls-cert", cert, "--tls-key", key, "--tls-ca", cert, "--tls-verify"},
		[]string{"--nats-cert", cert, "--nats-key", key, "--nats-ca", cert},
	)
}

func TestComposeReadsTheFileAsTheseTestsDo(t *testing.T) {
	t.Parallel()
	cmd := tool(t, "docker-compose", "--file", composeFile, "--profile", "tools", "config")
	cmd.Env = os.Environ()
	for name, value := range composeVariables {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	theirs, ours := decode[struct{ Services map[string]service }](t, output(t, cmd)).Services, newStack(t).services
	for name, service := range theirs {
		if own := ours[name]; own.Image != service.Image || !slices.Equal(own.Command, service.Command) || !maps.Equal(own.Environment, service.Environment) {
			t.Errorf("%s: Compose read %+v, not %+v", name, service, own)
		}
	}
	if len(theirs) != len(ours) {
		t.Errorf("Compose read %d services, not %d", len(theirs), len(ours))
	}
}
