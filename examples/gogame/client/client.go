// Package client is a player of the example games, in Go and in Godot. It knows nothing of Muster: it exchanges
// lines of text with a server over TCP, and reconnects where it is told to.
//
//	client: join ID [CODE] | queue
//	server: welcome SERVER | queued | goto ADDRESS CODE | started | winner ID | ticket STATE REASON | closing | refused WHY
package client

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net"
	"strings"
	"time"
)

// patience is how long a client waits for a server's next line.
const patience = 30 * time.Second

// Client is one player.
type Client struct {
	id    string
	logf  func(format string, args ...any)
	conn  net.Conn
	lines *bufio.Scanner
}

// Join connects to a lobby. What the player hears goes to logf.
func Join(address, id string, logf func(format string, args ...any)) (*Client, error) {
	c := &Client{id: id, logf: logf}
	return c, c.connect(address, "")
}

func (c *Client) connect(address, code string) error {
	conn, err := net.DialTimeout("tcp", address, patience)
	if err != nil {
		return err
	}
	c.conn, c.lines = conn, bufio.NewScanner(conn)
	return c.Say("join " + c.id + " " + code)
}

// Say sends a line.
func (c *Client) Say(line string) error {
	_, err := fmt.Fprintln(c.conn, line)
	return err
}

// Await reads until lines have begun with each of the prefixes in turn, and follows any teleport on the way.
func (c *Client) Await(prefixes ...string) error {
	for len(prefixes) > 0 {
		line, err := c.next()
		if err != nil {
			return fmt.Errorf("%s, waiting for %q: %w", c.id, prefixes[0], err)
		}
		if strings.HasPrefix(line, prefixes[0]) {
			prefixes = prefixes[1:]
		}
	}
	return nil
}

func (c *Client) next() (string, error) {
	if err := c.conn.SetReadDeadline(time.Now().Add(patience)); err != nil {
		return "", err
	}
	if !c.lines.Scan() {
		return "", cmp.Or(c.lines.Err(), io.EOF)
	}
	line := c.lines.Text()
	switch words := strings.Fields(line); {
	case len(words) == 3 && words[0] == "goto":
		c.logf("%s hears: goto %s", c.id, words[1]) // The code is a secret.
		c.Leave()
		return line, c.connect(words[1], words[2])
	case strings.HasPrefix(line, "refused"):
		return "", fmt.Errorf("the server said %q", line)
	}
	c.logf("%s hears: %s", c.id, line)
	return line, nil
}

// Leave hangs up.
func (c *Client) Leave() { _ = c.conn.Close() }
