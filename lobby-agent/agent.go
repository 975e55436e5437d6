// Package lobbyagent queues a public server's players and moves them to their matches.
//
// A Go server calls an Agent's methods directly. A game in any other language reaches the same methods
// through Handler. Either way it must keep a Poll going, and carry out the teleport orders that Poll returns.
package lobbyagent

import (
	"cmp"
	"log/slog"
	"net/http"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/mustermm/muster/internal/agent"
	"github.com/mustermm/muster/internal/httpapi"
	"github.com/mustermm/muster/proto/muster/v1/musterv1connect"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// Options describe a lobby. Only ID is required.
type Options struct {
	// ID names the server in the fleet. An agent that starts with the ID of an earlier one takes over its tickets.
	ID string
	// Address is where clients connect. Until it is set, here or by Register, nobody is sent to this lobby.
	Address string
	// Region is "default" if empty.
	Region string
	// Build is the game's version.
	Build string
	// Capacity is the lobby's room in players, 100 by default.
	Capacity int
	// Private marks a lobby that belongs to its players. Muster sends nobody to it.
	Private bool
	// Shutdown says how the lobby closes.
	Shutdown Shutdown

	// GameTimeout is how long the game may go without a Poll or a change before its tickets lapse, 15 s by default.
	GameTimeout time.Duration
	// TeleportAttempts is the most orders that a player gets for one match, 3 by default.
	TeleportAttempts int
	// TeleportTimeout bounds those attempts together: 30 s by default, or OrderTimeout if that is longer.
	TeleportTimeout time.Duration
	// OrderTimeout is how long the game has to begin carrying out one order, 10 s by default.
	OrderTimeout time.Duration
	// Logger is slog.Default() if nil.
	Logger *slog.Logger
}

// Shutdown holds the options of a soft shutdown, which both agents share.
type Shutdown = agent.Shutdown

// Stats is what Agent.Stats returns.
type Stats = agent.Stats

const defaultCapacity = 100

// Agent serves one lobby, and is safe for concurrent use. Besides the methods listed here it has Run, Stop,
// Ready, Check and Stats, and the rest of musterv1connect.LobbyServiceHandler. The errors of that interface's
// methods are *connect.Error. Replies may share memory with the agent, so treat them as read-only.
type Agent struct {
	server
	core  *agent.Core
	lobby *lobby
}

type server = agent.Server

// New makes an agent, which does nothing until Run. Many agents may share one connection.
func New(nc *nats.Conn, opts Options) (*Agent, error) {
	l := &lobby{tickets: map[string]*ticket{}}
	core, err := agent.New(nc, agent.Config{
		Role: wirev1.Role_ROLE_LOBBY, Capacity: cmp.Or(opts.Capacity, defaultCapacity),
		ID: opts.ID, Address: opts.Address, Region: opts.Region, Build: opts.Build, Logger: opts.Logger,
		GameTimeout: opts.GameTimeout, OrderTimeout: opts.OrderTimeout,
		TeleportAttempts: opts.TeleportAttempts, TeleportTimeout: opts.TeleportTimeout,
		Private: opts.Private, Shutdown: opts.Shutdown,
	}, l)
	if err != nil {
		return nil, err
	}
	l.Core = core
	return &Agent{server: core.Public(), core: core, lobby: l}, nil
}

// Handler serves the agent's methods over Connect, gRPC and JSON. Mount it on the path.
func (a *Agent) Handler() (path string, h http.Handler) {
	return httpapi.Handler[musterv1connect.LobbyServiceHandler](musterv1connect.NewLobbyServiceHandler, a, httpapi.WithEmptyFields())
}
