// Package rig runs a Muster cluster as real processes on loopback, and has the means to harm each part.
// Every connection to and within NATS passes through a proxy in this process.
package rig

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	toxiproxy "github.com/Shopify/toxiproxy/v2"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/mustermm/muster/internal/natsx"
	"github.com/mustermm/muster/proto/muster/v1/musterv1connect"
)

// Options describes a rig.
type Options struct {
	// Dir gets the stores, and a log for each process.
	Dir string
	// NATS and Muster are the binaries.
	NATS, Muster string
	// Config is the cluster's YAML.
	Config []byte
}

// Rig is three NATS nodes, and the Muster processes that are added to them.
type Rig struct {
	NATS []*Process
	// HTTP reaches the processes.
	HTTP *http.Client

	opts        Options
	fail        context.CancelCauseFunc
	toxiproxy   *toxiproxy.ApiServer
	clientPorts []string
	js          jetstream.JetStream // not through a proxy
	processes   []*Process
	links       Links
}

// New starts the NATS cluster. The rig calls fail when a part of it breaks by itself. Close it in any case.
func New(opts Options, fail context.CancelCauseFunc) *Rig {
	r := &Rig{
		opts: opts, fail: fail,
		HTTP:      &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true}},
		toxiproxy: toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop()),
	}
	if runtime.GOOS != "linux" {
		fail(errors.New("the fault suite needs Linux"))
		return r
	}
	r.check(os.WriteFile(r.configPath(), opts.Config, 0o600))
	r.addNodes()
	for _, node := range r.NATS {
		node.Start()
	}
	nc, err := natsx.Connect(strings.Join(r.clientPorts, ","), natsx.ConnectOptions{Name: "fault suite"})
	if err == nil {
		r.js, err = jetstream.New(nc)
	}
	r.check(err)
	return r
}

// Close kills every process.
func (r *Rig) Close() {
	if r.js != nil {
		r.js.Conn().Close()
	}
	for _, p := range slices.Backward(r.processes) {
		p.Kill()
	}
	for _, link := range r.links {
		link.Stop()
	}
	r.HTTP.CloseIdleConnections()
}

func (r *Rig) check(err error) {
	if err != nil {
		r.fail(err)
	}
}

func (r *Rig) configPath() string { return filepath.Join(r.opts.Dir, "muster.yaml") }

// Coordinator adds a coordinator, which is yet to be started.
func (r *Rig) Coordinator(name string) *Process {
	return r.muster(name, "coordinator", "--replicas", strconv.Itoa(nodes), "--config", r.configPath())
}

// Lobby adds a lobby-agent, which is yet to be started. Its name is also its address.
func (r *Rig) Lobby(name, build string) *Process {
	return r.muster(name, "lobby-agent", "--address", name, "--build", build)
}

// Arena adds a transit-agent in the same way.
func (r *Rig) Arena(name, build string, slots int) *Process {
	return r.muster(name, "transit-agent", "--address", name, "--build", build, "--slots", strconv.Itoa(slots))
}

func (r *Rig) muster(name string, args ...string) *Process {
	p := r.process(name, r.opts.Muster, "/readyz")
	for _, port := range r.clientPorts {
		p.Links = append(p.Links, r.link(port))
	}
	p.Args = slices.Concat(args, []string{"--id", name, "--listen", p.address, "--nats", p.Links.urls()})
	return p
}

// RunAs gives a Muster process another id from its next start.
func (p *Process) RunAs(id string) { p.Args[slices.Index(p.Args, "--id")+1] = id }

// ID is the id of a Muster process.
func (p *Process) ID() string { return p.Args[slices.Index(p.Args, "--id")+1] }

// Admin is a client of a coordinator.
func (p *Process) Admin() musterv1connect.AdminServiceClient {
	return musterv1connect.NewAdminServiceClient(p.rig.HTTP, p.URL())
}

func (r *Rig) process(name, binary, readyPath string) *Process {
	p := &Process{Name: name, Binary: binary, rig: r, address: r.address(), readyPath: readyPath}
	r.processes = append(r.processes, p)
	return p
}

// Ports lie below those that the kernel hands out, so that none is taken while its process is down.
const firstPort, ports = 10_000, 22_000

var (
	portOffset = rand.Uint32N(ports)
	portsTried atomic.Uint32
)

// address finds a free port.
func (r *Rig) address() string {
	for range ports {
		address := "127.0.0.1:" + strconv.Itoa(int(firstPort+(portOffset+portsTried.Add(1))%ports))
		if l, err := net.Listen("tcp", address); err == nil {
			l.Close()
			return address
		}
	}
	r.fail(errors.New("no port on loopback is free"))
	return "127.0.0.1:0"
}
