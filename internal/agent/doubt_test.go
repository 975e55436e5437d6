package agent_test

import (
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/nats-io/nats.go"

	"github.com/mustermm/muster/internal/clustertest"
	"github.com/mustermm/muster/internal/wire"
	lobbyagent "github.com/mustermm/muster/lobby-agent"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// overloaded stands in for a coordinator whose first Enqueue commits late and unanswered, and which sheds the rest.
func overloaded(nc *nats.Conn) {
	var commitAt time.Time
	answer := func(op *wirev1.Op) *wirev1.Result {
		switch {
		case op.GetEnqueue() != nil && commitAt.IsZero():
			commitAt = time.Now().Add(6 * time.Second)
			return &wirev1.Result{Error: &wirev1.Error{Fault: wirev1.Fault_FAULT_UNAVAILABLE}}
		case op.GetEnqueue() != nil:
			return &wirev1.Result{Error: &wirev1.Error{Fault: wirev1.Fault_FAULT_BUSY, Message: "overloaded"}}
		case op.GetLookTicket() != nil && time.Now().Before(commitAt):
			return &wirev1.Result{Error: &wirev1.Error{Fault: wirev1.Fault_FAULT_NOT_FOUND}}
		case op.GetLookTicket() != nil:
			return &wirev1.Result{Ticket: &wirev1.TicketView{Ticket: &musterv1.Ticket{Id: "ana", State: failed}}}
		default:
			return &wirev1.Result{}
		}
	}
	must(nc.Subscribe(wire.CallSubject(wire.AnyCoordinator, "lobby"), func(msg *nats.Msg) {
		var call wirev1.Call
		var reply wirev1.Reply
		_ = call.UnmarshalVT(msg.Data)
		for _, op := range call.Ops {
			reply.Results = append(reply.Results, answer(op))
		}
		_ = msg.Respond(must(reply.MarshalVT()))
	}))
}

func TestBusyAfterAnUnknownOutcomeIsNoProofThatThereIsNoTicket(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		overloaded(c.Connect())
		l := (&fleet{Cluster: c, t: t, log: &logBook{}}).lobby(lobbyagent.Options{})
		for range 2 {
			_, err := l.agent.Enqueue(t.Context(), request("ana"))
			wantCode(t, err, connect.CodeUnavailable, "")
		}
		_, err := l.agent.Enqueue(t.Context(), request("ben"))
		wantCode(t, err, connect.CodeResourceExhausted, "overloaded")
		l.told("ana", failed, 0)
	})
}
