// Package lobbyagent queues a public server's players and moves them to their matches.
//
// A Go server calls an Agent's methods directly. A game in any other language reaches the same methods
// through Handler. Either way it must keep a Poll going, and carry out the teleport orders that Poll returns.
package lobbyagent

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/mustermm/muster/internal/agent"
	"github.com/mustermm/muster/internal/httpapi"
	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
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
	admitter
	core *agent.Core

	enqueue     agent.Method[*musterv1.EnqueueRequest, *musterv1.Ticket]
	cancel, get agent.Method[string, *musterv1.Ticket]
	answer      agent.Method[*musterv1.AnswerReadyCheckRequest, *musterv1.Ticket]
	rejoin      agent.Method[*musterv1.RejoinRequest, *musterv1.RejoinResponse]
}

type (
	server   = agent.Server
	admitter = agent.Admitter
)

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
	a := &Agent{server: core.Public(), admitter: core.Admitter(l.admit), core: core}
	a.enqueue.Check, a.enqueue.Start, a.enqueue.Span = wire.CheckEnqueue, l.enqueue, "muster.enqueue"
	a.answer.Check, a.answer.Start = checkAnswer, l.answer
	a.rejoin.Check, a.rejoin.Start = checkRejoin, l.rejoin
	a.cancel.Check, a.cancel.Start = checkTicketID, l.cancel
	a.get.Check, a.get.Start, a.get.ReadOnly = checkTicketID, l.get, true
	return a, nil
}

func checkTicketID(id string) error { return wire.CheckID("ticketId", id) }

// Handler serves the agent's methods over Connect, gRPC and JSON. Mount it on the path.
func (a *Agent) Handler() (path string, h http.Handler) {
	return httpapi.Handler[musterv1connect.LobbyServiceHandler](musterv1connect.NewLobbyServiceHandler, a, httpapi.WithEmptyFields())
}

// Enqueue asks for a match, and takes the players to be present. Sending the same request again is safe.
func (a *Agent) Enqueue(ctx context.Context, req *musterv1.EnqueueRequest) (*musterv1.EnqueueResponse, error) {
	ticket, err := a.enqueue.One(ctx, a.core, req)
	if err != nil {
		return nil, err
	}
	return &musterv1.EnqueueResponse{Ticket: ticket}, nil
}

// Cancel returns the ticket CANCELLED or, if it is too late, as it is, with its match id.
func (a *Agent) Cancel(ctx context.Context, req *musterv1.CancelRequest) (*musterv1.CancelResponse, error) {
	ticket, err := a.cancel.One(ctx, a.core, req.GetTicketId())
	if err != nil {
		return nil, err
	}
	return &musterv1.CancelResponse{Ticket: ticket}, nil
}

// GetTicket returns a ticket as it is now. A queued one says why it waits.
func (a *Agent) GetTicket(ctx context.Context, req *musterv1.GetTicketRequest) (*musterv1.GetTicketResponse, error) {
	ticket, err := a.get.One(ctx, a.core, req.GetTicketId())
	if err != nil {
		return nil, err
	}
	return &musterv1.GetTicketResponse{Ticket: ticket}, nil
}

// AnswerReadyCheck accepts or declines the match of a ready_check event.
func (a *Agent) AnswerReadyCheck(ctx context.Context, req *musterv1.AnswerReadyCheckRequest) (*musterv1.AnswerReadyCheckResponse, error) {
	ticket, err := a.answer.One(ctx, a.core, req)
	if err != nil {
		return nil, err
	}
	return &musterv1.AnswerReadyCheckResponse{Ticket: ticket}, nil
}

// Rejoin sends a player back to their running match. The teleport order comes from Poll.
func (a *Agent) Rejoin(ctx context.Context, req *musterv1.RejoinRequest) (*musterv1.RejoinResponse, error) {
	return a.rejoin.One(ctx, a.core, req)
}

func ticketResult(ticket *musterv1.Ticket, err *musterv1.Error) *musterv1.TicketResult {
	return &musterv1.TicketResult{Ticket: ticket, Error: err}
}

// EnqueueBatch is Enqueue for many tickets.
func (a *Agent) EnqueueBatch(ctx context.Context, req *musterv1.EnqueueBatchRequest) (*musterv1.EnqueueBatchResponse, error) {
	results, err := agent.Batch(ctx, a.core, a.enqueue, "requests", req.GetRequests(), ticketResult)
	if err != nil {
		return nil, err
	}
	return &musterv1.EnqueueBatchResponse{Results: results}, nil
}

// CancelBatch is Cancel for many tickets.
func (a *Agent) CancelBatch(ctx context.Context, req *musterv1.CancelBatchRequest) (*musterv1.CancelBatchResponse, error) {
	results, err := agent.Batch(ctx, a.core, a.cancel, "ticketIds", req.GetTicketIds(), ticketResult)
	if err != nil {
		return nil, err
	}
	return &musterv1.CancelBatchResponse{Results: results}, nil
}

// GetTicketBatch is GetTicket for many tickets.
func (a *Agent) GetTicketBatch(
	ctx context.Context, req *musterv1.GetTicketBatchRequest,
) (*musterv1.GetTicketBatchResponse, error) {
	results, err := agent.Batch(ctx, a.core, a.get, "ticketIds", req.GetTicketIds(), ticketResult)
	if err != nil {
		return nil, err
	}
	return &musterv1.GetTicketBatchResponse{Results: results}, nil
}

// GetQueues says how many wait in each mode.
func (a *Agent) GetQueues(ctx context.Context, req *musterv1.GetQueuesRequest) (*musterv1.GetQueuesResponse, error) {
	return agent.Method[*musterv1.GetQueuesRequest, *musterv1.GetQueuesResponse]{
		Check:    func(*musterv1.GetQueuesRequest) error { return nil },
		Start:    func(_ *musterv1.GetQueuesRequest, reply *queuesReply) { getQueues(a.core, reply) },
		ReadOnly: true,
	}.One(ctx, a.core, req)
}
