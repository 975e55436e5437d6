package lifecycle_test

import (
	"errors"
	"testing"

	"github.com/mustermm/muster/coordinator/lifecycle"
	"github.com/mustermm/muster/coordinator/record"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

func TestAClaimForAnotherPartyOrAWriteForAnOldRosterIsRefused(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	s := &lifecycle.Step{Tx: &tx{read: records{}.Get, seen: records{}, drafts: records{}}, Env: env{secrets: new(int)}, Now: 1}
	must(s.Register("lobby", 1, &wirev1.Register{Role: wirev1.Role_ROLE_LOBBY}))
	must(s.Register("arena", 1, &wirev1.Register{Role: wirev1.Role_ROLE_ARENA, Address: "arena", Capacity: 1}))
	entry := map[string]lifecycle.Entry{}
	for _, id := range []string{"ana", "ben", "cy"} {
		req := &musterv1.EnqueueRequest{TicketId: id, Mode: "duel", Players: []*musterv1.Player{{Id: id}}}
		must(s.Enqueue("lobby", req, "", nil))
		entry[id] = lifecycle.Entry{Ticket: record.TicketKey("lobby", id), Party: lifecycle.Fingerprint(req)}
	}
	otherParty := lifecycle.Entry{Ticket: entry["ben"].Ticket, Party: entry["cy"].Party}
	if spoiled, _ := s.Claim(&lifecycle.Proposal{ID: "m", Server: "arena", Entries: []lifecycle.Entry{entry["ana"], otherParty}}); len(spoiled) != 1 {
		t.Fatal("a ticket was claimed for a party that is not its own")
	}
	_, err := s.Claim(&lifecycle.Proposal{ID: "m", Mode: "duel", Server: "arena", Entries: []lifecycle.Entry{entry["ana"], entry["ben"]}})
	must(err)
	players := lifecycle.MoveRoute(s.Tx, "m", 1).Players
	for _, who := range players {
		_, err := s.Admit("arena", who.Id, who.AccessCode)
		must(err)
	}
	must(s.Start("arena", "m"))

	fill := func() *lifecycle.Proposal {
		opening := record.Get[*storev1.Server](s.Tx, record.ServerKey("arena")).Holds[0].Opening
		return &lifecycle.Proposal{ID: "m", Fill: true, Revision: opening.Revision, Entries: []lifecycle.Entry{entry["cy"]}}
	}
	old := fill()
	leave := &wirev1.Vacate{MatchId: "m", PlayerIds: []string{"ben"}, Revision: old.Revision}
	must(s.Vacate("arena", leave))
	if _, err := s.Claim(old); !errors.Is(err, lifecycle.ErrNoRoom) {
		t.Fatalf("the old roster was written: %v", err)
	}
	_, err = s.Admit("arena", "ben", players[1].AccessCode)
	must(err)
	must(s.Vacate("arena", leave))
	if seat := lifecycle.Roster(s.Tx, "m").Seats[1]; seat.State != musterv1.SeatState_SEAT_STATE_ARRIVED {
		t.Fatalf("a delayed copy of the leave freed the seat of a player who is back: %v", seat)
	}
	_, err = s.Claim(fill())
	must(err)
}
