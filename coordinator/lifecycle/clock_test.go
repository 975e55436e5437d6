package lifecycle_test

import (
	"errors"
	"testing"

	"github.com/mustermm/muster/coordinator/lifecycle"
	"github.com/mustermm/muster/coordinator/record"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

func TestAWaitDoesNotFallWhenACoordinatorThatIsBehindTakesTheNextStep(t *testing.T) {
	s := &lifecycle.Step{Tx: &tx{read: records{}.Get, seen: records{}, drafts: records{}}, Env: env{secrets: new(int)}, Now: 1000}
	key, req := record.TicketKey("lobby", "ana"), &musterv1.EnqueueRequest{TicketId: "ana", Mode: "duel", Players: []*musterv1.Player{{Id: "ana"}}}
	if err := errors.Join(
		s.Register("lobby", 1, &wirev1.Register{Role: wirev1.Role_ROLE_LOBBY}),
		s.Register("arena", 1, &wirev1.Register{Role: wirev1.Role_ROLE_ARENA, Address: "arena", Capacity: 2}),
		s.Enqueue("lobby", req, "", nil),
	); err != nil {
		t.Fatal(err)
	}
	claim := func(id string, attempt uint32) {
		entry := lifecycle.Entry{Ticket: key, Attempt: attempt, Party: lifecycle.Fingerprint(req)}
		if spoiled, err := s.Claim(&lifecycle.Proposal{ID: id, Mode: "duel", Server: "arena", Entries: []lifecycle.Entry{entry}}); spoiled != nil || err != nil {
			t.Fatal(spoiled, err)
		}
	}
	s.Now = 7000
	claim("first", 0)

	s.Now = 4500
	for i, step := range []func(){
		func() {
			s.Travel("lobby", &wirev1.Travel{RouteId: "first", PlayerIds: []string{"ana"}, Failure: musterv1.Reason_REASON_TELEPORT_FAILED})
		},
		func() { s.Resume(key, 1, true) },
		func() { claim("second", 1) },
	} {
		if step(); i == 0 {
			// The next step may already be on its way when a view is made.
			if wait := lifecycle.TicketView(s.Tx, key, 7050).Ticket.WaitSeconds; wait != 6 {
				t.Errorf("a later view of the returned ticket shows a wait of %g s", wait)
			}
		}
		if ticket := lifecycle.TicketView(s.Tx, key, s.Now).Ticket; ticket.WaitSeconds != 6 || ticket.Requeues != 1 {
			t.Errorf("after step %d: %v", i, ticket)
		}
	}
}
