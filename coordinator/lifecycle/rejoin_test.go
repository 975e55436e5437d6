package lifecycle_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/mustermm/muster/coordinator/lifecycle"
	"github.com/mustermm/muster/coordinator/record"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

func TestARejoinCannotRestOnAnOldCopyOfThePlayer(t *testing.T) {
	store := records{}
	s := &lifecycle.Step{Tx: &tx{read: records{}.Get, seen: records{}, drafts: store}, Env: env{secrets: new(int)}, Now: 1000}
	key, req := record.TicketKey("lobby", "t"), &musterv1.EnqueueRequest{TicketId: "t", Mode: "duel", Players: []*musterv1.Player{{Id: "ana"}}}
	err := errors.Join(
		s.Register("lobby", 1, &wirev1.Register{Role: wirev1.Role_ROLE_LOBBY}),
		s.Register("arena", 1, &wirev1.Register{Role: wirev1.Role_ROLE_ARENA, Address: "arena", Capacity: 1}),
		s.Enqueue("lobby", req, "", nil),
	)
	_, unclaimed := s.Claim(&lifecycle.Proposal{
		ID: "match", Mode: "duel", Server: "arena", Entries: []lifecycle.Entry{{Ticket: key, Party: lifecycle.Fingerprint(req)}},
	})
	_, denied := s.Admit("arena", "ana", lifecycle.TicketView(s.Tx, key, s.Now).GetRoute().GetPlayers()[0].AccessCode)
	if err := errors.Join(err, unclaimed, denied, s.Start("arena", "match")); err != nil {
		t.Fatal(err)
	}

	rejoin := &tx{read: store.Get, seen: records{}, drafts: records{}}
	s.Tx = rejoin
	if route, err := s.Rejoin("ana", 5000); route.GetId() != "match" || !slices.Contains(rejoin.checked, record.PlayerKey("ana")) {
		t.Errorf("got %v and %v, resting on %v", route, err, rejoin.checked)
	}
}
