package agent_test

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/nats-io/nats.go"

	"github.com/mustermm/muster/coordinator"
	"github.com/mustermm/muster/internal/clustertest"
	lobbyagent "github.com/mustermm/muster/lobby-agent"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	transitagent "github.com/mustermm/muster/transit-agent"
)

// These tests play the game's part by hand, against real agents, coordinators and NATS on a fake clock.

const (
	queued      = musterv1.TicketState_TICKET_STATE_QUEUED
	teleporting = musterv1.TicketState_TICKET_STATE_TELEPORTING
	arrived     = musterv1.TicketState_TICKET_STATE_ARRIVED
	cancelled   = musterv1.TicketState_TICKET_STATE_CANCELLED
	failed      = musterv1.TicketState_TICKET_STATE_FAILED

	modes = "modes: {duel: {teams: {count: 2, size: 1}}, pairs: {teams: {count: 2, size: 2}}}"
)

type fleet struct {
	*clustertest.Cluster
	t      *testing.T
	worker clustertest.Worker
	log    *logBook
}

func withFleet(t *testing.T, test func(*testing.T, *fleet)) {
	t.Helper()
	withModes(t, modes, test)
}

func withModes(t *testing.T, config string, test func(*testing.T, *fleet)) {
	t.Helper()
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		test(t, &fleet{c, t, c.Coordinator(coordinator.Options{Config: []byte(config)}), &logBook{}})
	})
}

// logBook keeps the agents' warnings.
type logBook struct {
	mu    sync.Mutex
	lines []string
}

func (b *logBook) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.lines = append(b.lines, string(line))
	return len(line), nil
}

func (f *fleet) agentLog() *slog.Logger {
	return slog.New(slog.NewTextHandler(io.MultiWriter(f.log, f.t.Output()), &slog.HandlerOptions{Level: slog.LevelWarn}))
}

// warned checks every warning so far.
func (f *fleet) warned(want ...string) {
	f.t.Helper()
	f.log.mu.Lock()
	defer f.log.mu.Unlock()
	if !slices.EqualFunc(f.log.lines, want, strings.Contains) {
		f.t.Fatalf("want the warnings %q, got %q", want, f.log.lines)
	}
}

// common is the part of the API that both agents have.
type common interface {
	clustertest.Service
	Stop()
	Stats() lobbyagent.Stats
	Poll(context.Context, *musterv1.PollRequest) (*musterv1.PollResponse, error)
	Admit(context.Context, *musterv1.AdmitRequest) (*musterv1.AdmitResponse, error)
	ReportPresence(context.Context, *musterv1.ReportPresenceRequest) (*musterv1.ReportPresenceResponse, error)
	ReportTeleport(context.Context, *musterv1.ReportTeleportRequest) (*musterv1.ReportTeleportResponse, error)
	Close(context.Context, *musterv1.CloseRequest) (*musterv1.CloseResponse, error)
	Stopped(context.Context, *musterv1.StoppedRequest) (*musterv1.StoppedResponse, error)
	Migrate(context.Context, *musterv1.MigrateRequest) (*musterv1.MigrateResponse, error)
	Announce(context.Context, *musterv1.AnnounceRequest) (*musterv1.AnnounceResponse, error)
	AcquireSession(context.Context, *musterv1.AcquireSessionRequest) (*musterv1.AcquireSessionResponse, error)
	ReleaseSession(context.Context, *musterv1.ReleaseSessionRequest) (*musterv1.ReleaseSessionResponse, error)
}

// watched shows when an agent's Run has returned.
type watched struct {
	common
	exited chan error
}

func (w watched) Run(ctx context.Context) error {
	err := w.common.Run(ctx)
	w.exited <- err
	return err
}

func (f *fleet) game(nc *nats.Conn, api common) *game {
	w := watched{api, make(chan error, 1)}
	g := &game{Process: f.Start(nc, w), t: f.t, api: api, exited: w.exited}
	f.t.Cleanup(api.Stop)
	return g
}

// game polls only when a test waits for an event.
type game struct {
	*clustertest.Process
	t      *testing.T
	api    common
	exited <-chan error
	cursor string
	unread []*musterv1.Event
}

type lobby struct {
	*game
	agent *lobbyagent.Agent
}

type arena struct {
	*game
	agent *transitagent.Agent
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (f *fleet) lobby(opts lobbyagent.Options) lobby {
	opts.ID, opts.Logger, opts.GameTimeout = cmp.Or(opts.ID, "lobby"), f.agentLog(), cmp.Or(opts.GameTimeout, time.Hour)
	opts.Address = opts.ID + ":7777"
	nc := f.Connect()
	agent := must(lobbyagent.New(nc, opts))
	return lobby{f.game(nc, agent), agent}
}

func (f *fleet) arena(opts transitagent.Options) arena {
	opts.ID, opts.Logger, opts.GameTimeout = cmp.Or(opts.ID, "arena"), f.agentLog(), cmp.Or(opts.GameTimeout, time.Hour)
	opts.Address = opts.ID + ":7777"
	nc := f.Connect()
	agent := must(transitagent.New(nc, opts))
	a := arena{f.game(nc, agent), agent}
	a.poll(0)
	return a
}

func (f *fleet) pair() (lobby, arena) {
	return f.lobby(lobbyagent.Options{}), f.arena(transitagent.Options{})
}

func (g *game) poll(wait time.Duration) {
	reply := must(g.api.Poll(g.t.Context(), &musterv1.PollRequest{Cursor: g.cursor, WaitSeconds: new(wait.Seconds())}))
	g.cursor, g.unread = reply.Cursor, append(g.unread, reply.Events...)
}

// next waits for the first unread event that pick accepts.
func next[T any](g *game, pick func(*musterv1.Event) *T) *T {
	g.t.Helper()
	for deadline := time.Now().Add(5 * time.Minute); time.Now().Before(deadline); g.poll(time.Minute) {
		for i, event := range g.unread {
			if picked := pick(event); picked != nil {
				g.unread = slices.Delete(g.unread, i, i+1)
				return picked
			}
		}
	}
	g.t.Fatalf("no %T came; unread: %v", new(T), g.unread)
	return nil
}

// hears checks the kinds of every unread event and of all that come for a while.
func (g *game) hears(d time.Duration, want ...string) {
	g.t.Helper()
	for deadline := time.Now().Add(d); time.Now().Before(deadline); {
		g.poll(min(time.Until(deadline).Round(time.Second)+time.Millisecond, time.Minute))
	}
	var got []string
	for _, event := range g.unread {
		m := event.ProtoReflect()
		got = append(got, m.WhichOneof(m.Descriptor().Oneofs().Get(0)).JSONName())
	}
	if !slices.Equal(got, want) {
		g.t.Fatalf("want %v, heard %v", want, g.unread)
	}
}

// order is one player's part of a teleport order.
type order struct {
	*musterv1.Teleport
	player, code string
}

func (g *game) order(player string) order {
	g.t.Helper()
	o := order{player: player}
	o.Teleport = next(g, func(event *musterv1.Event) *musterv1.Teleport {
		i := slices.IndexFunc(event.GetTeleport().GetPlayers(), func(p *musterv1.Traveller) bool { return p.Id == player })
		if i < 0 {
			return nil
		}
		o.code = event.GetTeleport().Players[i].AccessCode
		return event.GetTeleport()
	})
	if rest := o.CloneVT(); len(rest.Players) > 1 {
		rest.Players = slices.DeleteFunc(rest.Players, func(p *musterv1.Traveller) bool { return p.Id == player })
		g.unread = append(g.unread, &musterv1.Event{Kind: &musterv1.Event_Teleport{Teleport: rest}})
	}
	return o
}

func (g *game) tryAdmit(o order) (*musterv1.AdmitResponse, error) {
	return g.api.Admit(g.t.Context(), &musterv1.AdmitRequest{PlayerId: o.player, AccessCode: o.code})
}

func (g *game) admit(o order) *musterv1.AdmitResponse { return must(g.tryAdmit(o)) }

func (g *game) report(o order, result musterv1.TeleportResult) {
	must(g.api.ReportTeleport(g.t.Context(), &musterv1.ReportTeleportRequest{
		OrderId: o.OrderId, PlayerIds: []string{o.player}, Result: result,
	}))
}

// leave returns the population.
func (g *game) leave(players ...string) int32 {
	return must(g.api.ReportPresence(g.t.Context(), &musterv1.ReportPresenceRequest{Left: players})).Population
}

// request is for a ticket whose id is its players, with "+" between them. A party plays pairs.
func request(id string) *musterv1.EnqueueRequest {
	req := &musterv1.EnqueueRequest{TicketId: id, Mode: "duel"}
	for player := range strings.SplitSeq(id, "+") {
		req.Players = append(req.Players, &musterv1.Player{Id: player, Rating: 1500})
	}
	if len(req.Players) > 1 {
		req.Mode = "pairs"
	}
	return req
}

func (l lobby) enqueue(ids ...string) {
	for _, id := range ids {
		must(l.agent.Enqueue(l.t.Context(), request(id)))
	}
}

func (l lobby) get(id string) *musterv1.Ticket {
	return must(l.agent.GetTicket(l.t.Context(), &musterv1.GetTicketRequest{TicketId: id})).Ticket
}

// told checks the next event about a ticket.
func (l lobby) told(id string, state musterv1.TicketState, reason musterv1.Reason) *musterv1.Ticket {
	l.t.Helper()
	ticket := next(l.game, func(event *musterv1.Event) *musterv1.Ticket {
		if event.GetTicket().GetId() != id {
			return nil
		}
		return event.GetTicket()
	})
	if ticket.State != state || ticket.Reason != reason {
		l.t.Fatalf("want %v %v, got %v", state, reason, ticket)
	}
	return ticket
}

// gather brings the tickets' players to the arena, and returns their match.
func gather(l lobby, a arena, ids ...string) (match string) {
	l.t.Helper()
	l.enqueue(ids...)
	for _, id := range ids {
		for player := range strings.SplitSeq(id, "+") {
			o := l.order(player)
			l.leave(player)
			match = a.admit(o).MatchId
		}
		l.told(id, arrived, 0)
	}
	next(a.game, (*musterv1.Event).GetMatch)
	next(a.game, (*musterv1.Event).GetAssembled)
	return match
}

func wantCode(t *testing.T, err error, code connect.Code, mention string) {
	t.Helper()
	if err == nil || connect.CodeOf(err) != code || !strings.Contains(err.Error(), mention) {
		t.Fatalf("want %v that mentions %q, got %v", code, mention, err)
	}
}

// bothWays runs a test with notifications, and with every one of them lost.
func bothWays(t *testing.T, test func(*testing.T, *fleet)) {
	t.Helper()
	bothWaysWith(t, modes, test)
}

func bothWaysWith(t *testing.T, config string, test func(*testing.T, *fleet)) {
	t.Helper()
	t.Run("hinted", func(t *testing.T) { withModes(t, config, test) })
	t.Run("unhinted", func(t *testing.T) {
		withModes(t, config, func(t *testing.T, f *fleet) {
			f.DropHints()
			test(t, f)
		})
	})
}
