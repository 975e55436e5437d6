// Package lobbyagent queues a public server's players and moves them to their matches.
package lobbyagent

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/mustermm/muster/proto/muster/v1/musterv1connect"
)

// Options describe the server. Only ID is required.
type Options struct {
	ID, Address, Region, Build string
	Capacity                   int
	GameTimeout                time.Duration
	TeleportAttempts           int
	TeleportTimeout            time.Duration
	OrderTimeout               time.Duration
	Logger                     *slog.Logger
}

// Agent serves one game server.
type Agent struct {
	musterv1connect.UnimplementedLobbyServiceHandler
	ready chan struct{}
}

// New makes an agent. Many may share one connection.
func New(_ *nats.Conn, _ Options) (*Agent, error) { return &Agent{ready: make(chan struct{})}, nil }

// Run registers the server and works until ctx ends.
func (a *Agent) Run(context.Context) error { return errors.ErrUnsupported }

// Ready is closed after the first registration and recovery.
func (a *Agent) Ready() <-chan struct{} { return a.ready }

// Check is nil while the agent is registered and a coordinator has answered lately.
func (a *Agent) Check() error { return errors.ErrUnsupported }

// Handler serves the API over HTTP.
func (a *Agent) Handler() (path string, h http.Handler) {
	return musterv1connect.NewLobbyServiceHandler(a)
}
