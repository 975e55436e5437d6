// Package clustertest runs a real embedded nats-server and real coordinators on a fake clock, so that a
// test of a two-minute timeout takes a moment. Inside Run, time.Sleep advances that clock.
package clustertest

import (
	"context"
	"log/slog"
	"net"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/mustermm/muster/coordinator"
	"github.com/mustermm/muster/internal/natsx"
)

// Cluster is one NATS server that can be stopped and started again under its clients.
type Cluster struct {
	t   *testing.T
	dir string

	mu     sync.Mutex
	server *natsx.Server
}

// Run calls test in a synctest bubble with NATS started. It must not be used by parallel tests.
func Run(t *testing.T, test func(t *testing.T, c *Cluster)) {
	t.Helper()
	// nats.go keeps timers in a global sync.Pool, and a timer must not cross the edge of a bubble.
	emptyPools := func() { runtime.GC(); runtime.GC() }
	emptyPools()
	defer emptyPools()
	synctest.Test(t, func(t *testing.T) {
		c := &Cluster{t: t, dir: t.TempDir()}
		t.Cleanup(func() {
			c.StopNATS()
			// The server leaves some timers behind, and the bubble must outlast them.
			time.Sleep(time.Minute)
		})
		c.StartNATS()
		test(t, c)
	})
}

// StartNATS starts the server on the data that it had.
func (c *Cluster) StartNATS() {
	c.t.Helper()
	server, err := natsx.Embed(natsx.EmbedOptions{Dir: c.dir})
	if err != nil {
		c.t.Fatal(err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.server = server
}

// StopNATS begins an outage.
func (c *Cluster) StopNATS() {
	// The server sleeps under a lock as it stops. A request that waited for that lock would stop the fake clock.
	synctest.Wait()
	c.mu.Lock()
	server := c.server
	c.server = nil
	c.mu.Unlock()
	if server != nil {
		server.Close()
	}
}

// DropHints loses every notification to agents until NATS is restarted.
func (c *Cluster) DropHints() {
	c.t.Helper()
	if err := c.server.Divert("muster.hint.*", "nowhere"); err != nil {
		c.t.Fatal(err)
	}
}

// InProcessConn implements nats.InProcessConnProvider.
func (c *Cluster) InProcessConn() (net.Conn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.server == nil {
		return nil, nats.ErrNoServers
	}
	return c.server.InProcessConn()
}

// Connect opens a connection that survives an outage.
func (c *Cluster) Connect() *nats.Conn {
	c.t.Helper()
	nc, err := nats.Connect("", nats.InProcessServer(c),
		nats.MaxReconnects(-1), nats.ReconnectWait(250*time.Millisecond), nats.ReconnectBufSize(-1))
	if err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(nc.Close)
	return nc
}

// Logger writes warnings to the test's log.
func (c *Cluster) Logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(c.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
}

// Service is a coordinator or an agent.
type Service interface {
	Run(context.Context) error
	Ready() <-chan struct{}
}

// Process is a running Service.
type Process struct {
	nc   *nats.Conn
	stop context.CancelFunc
	done chan struct{}
	err  error
}

// Start runs a service that uses nc, until it is stopped or the test ends, and waits until it is ready.
func (c *Cluster) Start(nc *nats.Conn, service Service) *Process {
	c.t.Helper()
	ctx, stop := context.WithCancel(context.Background())
	p := &Process{nc: nc, stop: stop, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		p.err = service.Run(ctx)
	}()
	c.t.Cleanup(func() { _ = p.Stop() })
	select {
	case <-service.Ready():
	case <-p.done:
		c.t.Fatalf("stopped before it was ready: %v", p.err)
	case <-time.After(time.Minute):
		c.t.Fatal("not ready after a minute")
	}
	return p
}

// Stop ends the service cleanly and returns what its Run did.
func (p *Process) Stop() error {
	p.stop()
	<-p.done
	return p.err
}

// Kill ends the service as a crash would: it gets no last word out.
func (p *Process) Kill() {
	p.nc.Close()
	_ = p.Stop()
}

// Worker is a running coordinator.
type Worker struct {
	*coordinator.Coordinator
	*Process
}

// Coordinator starts a coordinator on a connection of its own.
func (c *Cluster) Coordinator(opts coordinator.Options) Worker {
	c.t.Helper()
	if opts.Logger == nil {
		opts.Logger = c.Logger()
	}
	nc := c.Connect()
	worker, err := coordinator.New(nc, opts)
	if err != nil {
		c.t.Fatal(err)
	}
	return Worker{worker, c.Start(nc, worker)}
}
