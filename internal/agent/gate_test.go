package agent_test

import (
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/mustermm/muster/internal/clustertest"
)

// gate cuts one agent off from NATS.
type gate struct {
	*clustertest.Cluster
	nc     *nats.Conn
	closed atomic.Bool
}

func (g *gate) InProcessConn() (net.Conn, error) {
	if g.closed.Load() {
		return nil, nats.ErrNoServers
	}
	return g.Cluster.InProcessConn()
}

func (g *gate) connect(t *testing.T) *nats.Conn {
	g.nc = must(nats.Connect("", nats.InProcessServer(g), nats.MaxReconnects(-1), nats.ReconnectBufSize(-1)))
	t.Cleanup(g.nc.Close)
	return g.nc
}

// shut returns when the agent may connect again.
func (g *gate) shut(d time.Duration) {
	g.closed.Store(true)
	if err := g.nc.ForceReconnect(); err != nil {
		panic(err)
	}
	time.Sleep(d)
	g.closed.Store(false)
}
