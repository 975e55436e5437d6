package loadtest

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"sync"
)

// connections is the games' HTTP/1.1 client. Each call has a kept-alive connection to itself, and does its own
// I/O. The standard transport's two goroutines a connection would cost more than the sidecars that are measured.
type connections struct {
	address string

	mu   sync.Mutex
	idle []*connection
}

type connection struct {
	net.Conn
	in  *bufio.Reader
	out bytes.Buffer
}

// Do implements connect.HTTPClient.
func (c *connections) Do(req *http.Request) (*http.Response, error) {
	conn, err := c.take(req.Context())
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(req.Context(), func() { _ = conn.Close() })
	resp, err := conn.exchange(req)
	if !stop() || err != nil || resp.Close {
		_ = conn.Close()
		return resp, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.idle = append(c.idle, conn)
	return resp, nil
}

func (c *connections) take(ctx context.Context) (*connection, error) {
	c.mu.Lock()
	if last := len(c.idle) - 1; last >= 0 {
		defer c.mu.Unlock()
		conn := c.idle[last]
		c.idle = c.idle[:last]
		return conn, nil
	}
	c.mu.Unlock()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", c.address)
	if err != nil {
		return nil, err
	}
	return &connection{Conn: conn, in: bufio.NewReader(conn)}, nil
}

func (c *connection) exchange(req *http.Request) (*http.Response, error) {
	// Written straight to the connection, the head and the body would be two packets.
	if err := req.Write(&c.out); err != nil {
		return nil, err
	}
	if _, err := c.out.WriteTo(c); err != nil {
		return nil, err
	}
	resp, err := http.ReadResponse(c.in, req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	resp.Body = io.NopCloser(bytes.NewReader(body))
	return resp, err
}

func (c *connections) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.idle {
		_ = conn.Close()
	}
	c.idle = nil
}
