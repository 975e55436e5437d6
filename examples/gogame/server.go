package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"

	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

const (
	maxJobs      = 4096
	maxTries     = 6
	writeTimeout = time.Second
)

// agent is what a *lobbyagent.Agent and a *transitagent.Agent have in common.
type agent interface {
	Run(context.Context) error
	Ready() <-chan struct{}
	Poll(context.Context, *musterv1.PollRequest) (*musterv1.PollResponse, error)
	Admit(context.Context, *musterv1.AdmitRequest) (*musterv1.AdmitResponse, error)
	ReportPresence(context.Context, *musterv1.ReportPresenceRequest) (*musterv1.ReportPresenceResponse, error)
	ReportTeleport(context.Context, *musterv1.ReportTeleportRequest) (*musterv1.ReportTeleportResponse, error)
}

// rules is what makes a server a lobby or an arena.
type rules interface {
	command(p *player, word string)
	event(e *musterv1.Event)
}

// server is what every game server needs: it lets players in, keeps the agent's roster right, and carries out
// teleport orders. One goroutine runs its jobs in turn, so the agent hears of things in the order they happened.
type server struct {
	name     string
	listener net.Listener
	agent    agent
	rules    rules
	public   bool // players may join without an access code

	players map[string]*player
	jobs    chan func()
	closed  chan struct{}
}

type player struct {
	conn  net.Conn
	id    string // empty until they have joined
	match string
}

func (p *player) send(words ...any) {
	_ = p.conn.SetWriteDeadline(time.Now().Add(writeTimeout)) // If this fails, so does the write.
	if _, err := fmt.Fprintln(p.conn, words...); err != nil {
		p.kick()
	}
}

// kick ends the connection, whose reader then reports the leave.
func (p *player) kick() { _ = p.conn.Close() }

func listen(name string) (*server, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	return &server{
		name: name, listener: listener,
		players: map[string]*player{}, jobs: make(chan func(), maxJobs), closed: make(chan struct{}),
	}, err
}

func (s *server) address() string { return s.listener.Addr().String() }

// run serves until the server has closed. The end of ctx only begins the soft shutdown: the agent needs the
// game to go on polling and teleporting until then.
func (s *server) run(ctx context.Context) error {
	agentEnded := make(chan error, 1)
	go func() { agentEnded <- s.agent.Run(ctx) }()
	go s.accept()
	go s.poll()
	for job := <-s.jobs; job != nil; job = <-s.jobs {
		job()
	}
	close(s.closed)
	s.listener.Close()
	for _, p := range s.players {
		p.kick()
	}
	return <-agentEnded
}

// later queues a job. Nil ends the server.
func (s *server) later(job func()) {
	select {
	case s.jobs <- job:
	case <-s.closed:
	}
}

func (s *server) accept() {
	for {
		conn, err := s.listener.Accept()
		if err != nil {
			return
		}
		go func() {
			p := &player{conn: conn}
			for lines := bufio.NewScanner(conn); lines.Scan(); {
				words := strings.Fields(lines.Text())
				s.later(func() { s.hear(p, words) })
			}
			p.kick()
			s.later(func() { s.leave(p) })
		}()
	}
}

// poll is also the game's heartbeat. Poll fails only once the agent has stopped.
func (s *server) poll() {
	defer s.later(nil)
	for cursor := ""; ; {
		reply, err := s.agent.Poll(context.Background(), &musterv1.PollRequest{Cursor: cursor})
		if err != nil {
			return
		}
		cursor = reply.Cursor
		if reply.Resumed {
			s.later(func() {
				s.report(&musterv1.ReportPresenceRequest{Joined: slices.Collect(maps.Keys(s.players)), Complete: true})
			})
		}
		for _, event := range reply.Events {
			s.later(func() { s.handle(event) })
		}
	}
}

func (s *server) hear(p *player, words []string) {
	switch {
	case p.id != "" && len(words) == 1:
		s.rules.command(p, words[0])
	case p.id == "" && len(words) == 2 && words[0] == "join" && s.public:
		// A real lobby takes the id from its login service, never from the client.
		s.join(p, words[1])
	case p.id == "" && len(words) == 3 && words[0] == "join":
		seat, err := call(s.agent.Admit, &musterv1.AdmitRequest{PlayerId: words[1], AccessCode: words[2]})
		if err != nil {
			p.send("refused", connect.CodeOf(err))
			p.kick()
			return
		}
		p.match = seat.MatchId
		s.join(p, words[1])
	default:
		p.send("refused unknown_command")
	}
}

func (s *server) join(p *player, id string) {
	if earlier := s.players[id]; earlier != nil {
		earlier.kick()
	}
	p.id, s.players[id] = id, p
	s.report(&musterv1.ReportPresenceRequest{Joined: []string{id}})
	p.send("welcome", s.name)
}

func (s *server) leave(p *player) {
	if s.players[p.id] == p {
		delete(s.players, p.id)
		s.report(&musterv1.ReportPresenceRequest{Left: []string{p.id}})
	}
}

func (s *server) report(req *musterv1.ReportPresenceRequest) { tell(s, s.agent.ReportPresence, req) }

func (s *server) handle(event *musterv1.Event) {
	switch kind := event.Kind.(type) {
	case *musterv1.Event_Teleport:
		s.teleport(kind.Teleport)
	case *musterv1.Event_MoveFailed:
		for _, id := range kind.MoveFailed.PlayerIds {
			if p := s.players[id]; p != nil && !s.public {
				p.kick()
			}
		}
	case *musterv1.Event_Closing:
		for _, p := range s.players {
			p.send("closing")
		}
	case *musterv1.Event_Closed:
		log.Printf("%s has closed: %d moved, %d dropped", s.name, kind.Closed.Migrated, kind.Closed.Dropped)
	default:
		s.rules.event(event)
	}
}

// teleport gives each client its own code. Success needs no report, since the leave says it.
func (s *server) teleport(order *musterv1.Teleport) {
	for _, traveller := range order.Players {
		if p := s.players[traveller.Id]; p != nil {
			p.send("goto", order.Address, traveller.AccessCode)
			continue
		}
		tell(s, s.agent.ReportTeleport, &musterv1.ReportTeleportRequest{
			OrderId: order.OrderId, PlayerIds: []string{traveller.Id}, Result: musterv1.TeleportResult_TELEPORT_RESULT_FAILED,
		})
	}
}

// call repeats a request while Muster is unavailable, which is always safe. Each such try takes 5 s.
func call[Request, Reply any](method func(context.Context, Request) (Reply, error), req Request) (reply Reply, err error) {
	for range maxTries {
		if reply, err = method(context.Background(), req); connect.CodeOf(err) != connect.CodeUnavailable {
			break
		}
	}
	return reply, err
}

// tell is call for a request whose reply does not matter. It reports whether it succeeded.
func tell[Request, Reply any](s *server, method func(context.Context, Request) (Reply, error), req Request) bool {
	_, err := call(method, req)
	if err != nil {
		log.Printf("%s: %T: %v", s.name, req, err)
	}
	return err == nil
}
