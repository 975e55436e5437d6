// Package natstest gives a test real NATS servers, which stop when it ends.
package natstest

import (
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/mustermm/muster/internal/natsx"
)

// NATS is one server or a cluster, with JetStream ready and a free loopback port each.
type NATS struct {
	*natsx.Cluster
}

// Server starts one server.
func Server(t testing.TB) *NATS {
	t.Helper()
	return start(t, 1)
}

// Cluster starts three servers.
func Cluster(t testing.TB) *NATS {
	t.Helper()
	return start(t, 3)
}

func start(t testing.TB, n int) *NATS {
	t.Helper()
	cluster, err := natsx.EmbedCluster(n, natsx.EmbedOptions{Dir: t.TempDir(), Listen: "127.0.0.1:0"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Close)
	return &NATS{cluster}
}

// Replicas is the number of servers.
func (n *NATS) Replicas() int { return len(n.Servers) }

// Connect opens an in-process connection, to each server in turn. To survive the loss of a server, give URL
// to natsx.Connect instead.
func (n *NATS) Connect(t testing.TB) *nats.Conn {
	t.Helper()
	nc, err := n.Cluster.Connect()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(nc.Close)
	return nc
}
