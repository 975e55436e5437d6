package natsx

import (
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// Cluster is several embedded servers, joined on loopback.
type Cluster struct {
	Servers []*Server

	next atomic.Uint32
	// Servers complain of missing peers while the cluster forms and while it closes, which is no news.
	hushed atomic.Bool
}

// EmbedCluster starts n servers in folders under opts.Dir, and returns once a stream can be placed on all of
// them. opts.Listen, if set, should have port 0. A cluster of one is a plain server.
func EmbedCluster(n int, opts EmbedOptions) (*Cluster, error) {
	if n == 1 {
		s, err := Embed(opts)
		if err != nil {
			return nil, err
		}
		return &Cluster{Servers: []*Server{s}}, nil
	}
	routes, ports, err := freeRoutes(n)
	if err != nil {
		return nil, err
	}
	c := &Cluster{}
	c.hushed.Store(true)
	for i, port := range ports {
		name := "node-" + strconv.Itoa(i+1)
		node := opts
		node.Dir = filepath.Join(opts.Dir, name)
		// A server opens its routes only after its client port.
		if node.Listen == "" {
			node.Listen = "127.0.0.1:0"
		}
		s, err := embed(node, &c.hushed, func(o *server.Options) {
			o.ServerName, o.Routes = name, routes
			o.Cluster = server.ClusterOpts{Name: "muster", Host: "127.0.0.1", Port: port}
		})
		if err != nil {
			c.Close()
			return nil, err
		}
		c.Servers = append(c.Servers, s)
	}
	for deadline := time.Now().Add(startTimeout); !c.formed(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.Close()
			return nil, fmt.Errorf("the embedded NATS cluster did not form within %s", startTimeout)
		}
	}
	c.hushed.Store(false)
	return c, nil
}

// freeRoutes picks the ports ahead, because a JetStream server will not start without its peers' addresses.
func freeRoutes(n int) (routes []*url.URL, ports []int, err error) {
	for range n {
		l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			return nil, nil, fmt.Errorf("find a port for the embedded cluster: %w", err)
		}
		defer l.Close() // Held to the end, so that no port is picked twice.
		routes = append(routes, &url.URL{Scheme: "nats", Host: l.Addr().String()})
		ports = append(ports, l.Addr().(*net.TCPAddr).Port)
	}
	return routes, ports, nil
}

func (c *Cluster) formed() bool {
	peers := 0
	for _, s := range c.Servers {
		if !s.server.JetStreamIsCurrent() {
			return false
		}
		peers += len(s.server.JetStreamClusterPeers()) // Only the leader lists any.
	}
	return peers == len(c.Servers)
}

// Connect opens an in-process connection to each server in turn.
func (c *Cluster) Connect() (*nats.Conn, error) {
	return c.Servers[int(c.next.Add(1)-1)%len(c.Servers)].Connect()
}

// URL lists the servers, with commas between them.
func (c *Cluster) URL() string {
	urls := make([]string, len(c.Servers))
	for i, s := range c.Servers {
		urls[i] = s.URL()
	}
	return strings.Join(urls, ",")
}

// Divert calls Server.Divert on every server.
func (c *Cluster) Divert(from, to string) error {
	for _, s := range c.Servers {
		if err := s.Divert(from, to); err != nil {
			return err
		}
	}
	return nil
}

// Close stops every server.
func (c *Cluster) Close() {
	c.hushed.Store(true)
	for _, s := range c.Servers {
		s.Close()
	}
}
