// Package transitagent offers a reserved server's slots, admits its players, and sends them home. Or it
// runs a transit hall, which holds players between a closing server and a new one.
//
// A Go server calls an Agent's methods directly. A game in any other language reaches the same methods
// through Handler. Either way it must keep a Poll going, which is how it hears of its matches.
package transitagent

import (
	"cmp"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/mustermm/muster/internal/agent"
	"github.com/mustermm/muster/internal/httpapi"
	"github.com/mustermm/muster/proto/muster/v1/musterv1connect"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// Options describe an arena or a transit hall. Only ID is required.
type Options struct {
	// ID names the server in the fleet. An agent that starts with the ID of an earlier one takes over its matches.
	ID string
	// Address is where clients connect. Until it is set, here or by Register, the arena gets no match.
	Address string
	// Region is "default" if empty.
	Region string
	// Build is the game's version.
	Build string
	// Slots is how many matches the arena hosts at once, 1 by default.
	Slots int
	// Modes are those that it hosts. Empty means all.
	Modes []string
	// OnDemand marks an arena that is used only once an external allocator has named it.
	OnDemand bool
	// Shutdown says how the server closes.
	Shutdown Shutdown

	// Hall makes the server a transit hall, which has no matches. It admits the players of closing servers and
	// sends them on to public servers. Its game calls Admit, obeys teleport and kick events, and reports leaves.
	Hall bool
	// Capacity is a hall's room in players, 1000 by default.
	Capacity int
	// BounceGrace is how long a player stays in a hall before being sent on, 2 s by default.
	BounceGrace time.Duration
	// TransitWait is how long a player waits in a hall for a server with room before a kick, 5 min by default.
	TransitWait time.Duration

	// GameTimeout is how long the game may go without a Poll or a change before its matches are given up,
	// 15 s by default.
	GameTimeout time.Duration
	// TeleportAttempts is the most orders that a player gets for the way home, 3 by default.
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

// Agent serves one arena or hall, and is safe for concurrent use. Besides the methods listed here it has Run,
// Stop, Ready, Check and Stats, and the rest of musterv1connect.TransitServiceHandler. The errors of that
// interface's methods are *connect.Error. Replies may share memory with the agent, so treat them as read-only.
type Agent struct {
	server
	core  *agent.Core
	arena *arena // nil in a hall
	// startAdmit is the admit method of the arena or the hall.
	startAdmit agent.StartAdmit
}

type server = agent.Server

// New makes an agent, which does nothing until Run. Many agents may share one connection.
func New(nc *nats.Conn, opts Options) (*Agent, error) {
	config := agent.Config{
		ID: opts.ID, Address: opts.Address, Region: opts.Region, Build: opts.Build, Logger: opts.Logger,
		GameTimeout: opts.GameTimeout, OrderTimeout: opts.OrderTimeout,
		TeleportAttempts: opts.TeleportAttempts, TeleportTimeout: opts.TeleportTimeout, Shutdown: opts.Shutdown,
	}
	if opts.Hall {
		return newHall(nc, config, opts)
	}
	if opts.Capacity != 0 || opts.BounceGrace != 0 || opts.TransitWait != 0 {
		return nil, errors.New("the options Capacity, BounceGrace and TransitWait are for a hall; an arena's room is its Slots")
	}
	config.Role, config.Capacity, config.Modes, config.OnDemand = wirev1.Role_ROLE_ARENA, cmp.Or(opts.Slots, 1), opts.Modes, opts.OnDemand
	r := &arena{matches: map[string]*match{}}
	core, err := agent.New(nc, config, r)
	if err != nil {
		return nil, err
	}
	r.Core = core
	return &Agent{server: core.Public(), core: core, arena: r, startAdmit: r.admit}, nil
}

func newHall(nc *nats.Conn, config agent.Config, opts Options) (*Agent, error) {
	if opts.Slots != 0 || len(opts.Modes) > 0 || opts.OnDemand {
		return nil, errors.New("the options Slots, Modes and OnDemand are for an arena; a hall's room is its Capacity")
	}
	config.Role, config.Capacity = wirev1.Role_ROLE_HALL, cmp.Or(opts.Capacity, defaultHallCapacity)
	h := &hall{
		grace: cmp.Or(opts.BounceGrace, defaultBounceGrace), wait: cmp.Or(opts.TransitWait, agent.RoomWait),
		passengers: map[string]*passenger{}, tickets: map[string]*keptTicket{},
	}
	core, err := agent.New(nc, config, h)
	if err = cmp.Or(err, agent.Positive("BounceGrace", h.grace), agent.Positive("TransitWait", h.wait)); err != nil {
		return nil, err
	}
	h.Core = core
	return &Agent{server: core.Public(), core: core, startAdmit: h.admit}, nil
}

// Handler serves the agent's methods over Connect, gRPC and JSON. Mount it on the path.
func (a *Agent) Handler() (path string, h http.Handler) {
	return httpapi.Handler[musterv1connect.TransitServiceHandler](musterv1connect.NewTransitServiceHandler, a, httpapi.WithEmptyFields())
}
