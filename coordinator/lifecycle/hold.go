package lifecycle

import (
	"slices"
	"strings"

	"github.com/mustermm/muster/coordinator/record"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
)

func findHold(server *storev1.Server, id string) (index int, found bool) {
	return slices.BinarySearchFunc(server.GetHolds(), id, func(hold *storev1.Hold, id string) int { return strings.Compare(hold.Match, id) })
}

func holdOf(server *storev1.Server, id string) *storev1.Hold {
	if i, found := findHold(server, id); found {
		return server.Holds[i]
	}
	return nil
}

// Holds reports whether a match or a move has room on the server.
func Holds(server *storev1.Server, id string) bool { return holdOf(server, id) != nil }

func addHold(server *storev1.Server, hold *storev1.Hold) {
	i, _ := findHold(server, hold.Match)
	server.Holds = slices.Insert(server.Holds, i, hold)
}

func playable(hold *storev1.Hold) bool { return hold != nil && hold.State != over }

func (s *Step) setHold(server, id string, state storev1.HoldState) {
	if hold := holdOf(s.editServer(server), id); hold != nil {
		if hold.State = state; state == over {
			hold.Filling, hold.Opening = false, nil
		}
		s.reschedule(server, id)
	}
}

// freeSeat gives a lobby or hall back the room of a player who will not come.
func (s *Step) freeSeat(server, id string) {
	if hold := holdOf(s.editServer(server), id); hold != nil {
		hold.Seats--
		s.hintServer(server)
	}
}

func (s *Step) dropHold(serverID, id string) {
	if i, found := findHold(s.server(serverID), id); found {
		server := s.editServer(serverID)
		server.Holds = slices.Delete(server.Holds, i, i+1)
	}
}

// reschedule sets when a hold next needs tending. Being due too early costs only a look.
func (s *Step) reschedule(serverID, id string) {
	server, m := s.server(serverID), s.placed(serverID, id)
	hold := holdOf(server, id)
	if hold == nil {
		s.Tx.Confirm(record.ServerKey(serverID))
		return
	}
	var due int64
	switch {
	case m.GetPhase() == gathering:
		due = nextSeatDeadline(m)
	case m.GetPhase() == assembled && hold.State == reserved:
		due = m.Deadline
	}
	if lost := lostAt(server, hold); lost != 0 && (due == 0 || lost < due) {
		due = lost
	}
	if due != hold.Due {
		holdOf(s.editServer(serverID), id).Due = due
	}
}

// lostAt is when a hold is given up because of its server, or zero while the server is well.
func lostAt(server *storev1.Server, hold *storev1.Hold) int64 {
	switch {
	case hold.Lost:
		return 1 // long ago
	case server.GoneAt != 0 && hold.State == running:
		return server.GoneAt + AbandonAfter.Milliseconds()
	default:
		return server.GoneAt
	}
}
