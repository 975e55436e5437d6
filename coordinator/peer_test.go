package coordinator_test

import (
	"crypto/rand"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/mustermm/muster/internal/clustertest"
	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// peer speaks the wire protocol as one server, with none of an agent's own judgement.
type peer struct {
	t      *testing.T
	nc     *nats.Conn
	id     string
	target string
	ahead  int64 // cluster time less local time
	silent chan struct{}
}

func newPeer(t *testing.T, c *clustertest.Cluster, id string, reg *wirev1.Register) *peer {
	t.Helper()
	p := &peer{t: t, nc: c.Connect(), id: id, target: wire.AnyCoordinator, silent: make(chan struct{})}
	reg.First, reg.Address = true, id+":7777"
	if reg.Region == "" {
		reg.Region = "default"
	}
	p.must(&wirev1.Op{Kind: &wirev1.Op_Register{Register: reg}})
	go func() {
		for {
			data, _ := (&wirev1.Beat{Instance: 1}).MarshalVT()
			_ = p.nc.Publish(wire.BeatSubject(id), data)
			select {
			case <-time.After(wire.BeatInterval):
			case <-p.silent:
				return
			case <-t.Context().Done():
				return
			}
		}
	}()
	return p
}

func newLobby(t *testing.T, c *clustertest.Cluster, id string) *peer {
	t.Helper()
	return newPeer(t, c, id, &wirev1.Register{Role: wirev1.Role_ROLE_LOBBY, Capacity: 100})
}

func newArena(t *testing.T, c *clustertest.Cluster, id string, slots int32) *peer {
	t.Helper()
	return newPeer(t, c, id, &wirev1.Register{Role: wirev1.Role_ROLE_ARENA, Capacity: slots})
}

func (p *peer) die() { close(p.silent) }

// call sends the ops together, again and again until a coordinator answers them.
func (p *peer) call(ops ...*wirev1.Op) []*wirev1.Result {
	p.t.Helper()
	for range 200 {
		inbox := wire.InboxPrefix(p.id) + rand.Text()
		replies, err := p.nc.SubscribeSync(inbox)
		if err != nil {
			p.t.Fatal(err)
		}
		data, _ := (&wirev1.Call{SentAt: time.Now().UnixMilli() + p.ahead, Instance: 1, Ops: ops}).MarshalVT()
		_ = p.nc.PublishRequest(wire.CallSubject(p.target, p.id), inbox, data)
		msg, err := replies.NextMsg(5 * time.Second)
		_ = replies.Unsubscribe()
		reply := new(wirev1.Reply)
		if err == nil && reply.UnmarshalVT(msg.Data) == nil {
			p.ahead = reply.Now - time.Now().UnixMilli()
			if reply.Error == nil && (len(ops) > 1 || reply.Results[0].Error.GetFault() != wirev1.Fault_FAULT_UNAVAILABLE) {
				return reply.Results
			}
		}
		time.Sleep(100 * time.Millisecond)
	}
	p.t.Fatal("no coordinator answered")
	return nil
}

func (p *peer) must(op *wirev1.Op) *wirev1.Result {
	p.t.Helper()
	result := p.call(op)[0]
	if result.Error != nil {
		p.t.Fatalf("%v: %v", op, result.Error)
	}
	return result
}

func (p *peer) refused(op *wirev1.Op, fault wirev1.Fault) string {
	p.t.Helper()
	result := p.call(op)[0]
	if result.Error.GetFault() != fault {
		p.t.Fatalf("%v: got %v, want %v", op, result, fault)
	}
	return result.Error.Message
}

func enqueue(id, mode string, rating float64, players ...string) *wirev1.Op {
	req := &musterv1.EnqueueRequest{TicketId: id, Mode: mode}
	for _, player := range players {
		req.Players = append(req.Players, &musterv1.Player{Id: player, Rating: rating})
	}
	return &wirev1.Op{Kind: &wirev1.Op_Enqueue{Enqueue: req}}
}

// duel queues the player of the same name as the ticket.
func duel(id string) *wirev1.Op { return enqueue(id, "duel", 1500, id) }

func cancel(id string) *wirev1.Op {
	return &wirev1.Op{Kind: &wirev1.Op_Cancel{Cancel: &wirev1.Cancel{TicketId: id}}}
}

func look(id string) *wirev1.Op {
	return &wirev1.Op{Kind: &wirev1.Op_LookTicket{LookTicket: &wirev1.LookTicket{TicketId: id, Explain: true}}}
}

func resume(view *wirev1.TicketView, held bool) *wirev1.Op {
	return &wirev1.Op{Kind: &wirev1.Op_Resume{Resume: &wirev1.Resume{TicketId: view.Ticket.Id, Attempt: view.Attempt, Held: held}}}
}

func admit(who *musterv1.Traveller) *wirev1.Op {
	return &wirev1.Op{Kind: &wirev1.Op_Admit{Admit: &musterv1.AdmitRequest{PlayerId: who.Id, AccessCode: who.AccessCode}}}
}

func start(match string) *wirev1.Op {
	return &wirev1.Op{Kind: &wirev1.Op_StartMatch{StartMatch: &musterv1.StartMatchRequest{MatchId: match}}}
}

func end(match string) *wirev1.Op {
	return &wirev1.Op{Kind: &wirev1.Op_EndMatch{EndMatch: &musterv1.EndMatchRequest{MatchId: match, Release: true}}}
}

func lookMatch(match string) *wirev1.Op {
	return &wirev1.Op{Kind: &wirev1.Op_LookMatch{LookMatch: &wirev1.LookMatch{MatchId: match, Roster: true}}}
}

const (
	queued    = musterv1.TicketState_TICKET_STATE_QUEUED
	claimed   = musterv1.TicketState_TICKET_STATE_CLAIMED
	assigned  = musterv1.TicketState_TICKET_STATE_ASSIGNED
	arrived   = musterv1.TicketState_TICKET_STATE_ARRIVED
	cancelled = musterv1.TicketState_TICKET_STATE_CANCELLED
	expired   = musterv1.TicketState_TICKET_STATE_EXPIRED
	failed    = musterv1.TicketState_TICKET_STATE_FAILED
)

// is checks a ticket's state after whatever takes no time has happened.
func (p *peer) is(id string, state musterv1.TicketState) *wirev1.TicketView {
	p.t.Helper()
	time.Sleep(time.Millisecond)
	view := p.must(look(id)).Ticket
	if view.Ticket.State != state {
		p.t.Fatalf("ticket %s is %v, want %v", id, view, state)
	}
	return view
}

func (p *peer) holds() []string {
	p.t.Helper()
	return p.must(&wirev1.Op{Kind: &wirev1.Op_LookServer{LookServer: &wirev1.LookServer{}}}).Server.MatchIds
}
