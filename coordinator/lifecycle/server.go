package lifecycle

import (
	"github.com/mustermm/muster/coordinator/record"
	"github.com/mustermm/muster/internal/wire"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// Roles is a set of the kinds of server.
type Roles uint8

// The roles.
const (
	Lobby = Roles(1 << wirev1.Role_ROLE_LOBBY)
	Arena = Roles(1 << wirev1.Role_ROLE_ARENA)
	Hall  = Roles(1 << wirev1.Role_ROLE_HALL)
	Any   = Lobby | Arena | Hall
)

// Has reports whether the role is in the set.
func (r Roles) Has(role wirev1.Role) bool { return role >= 0 && r&(1<<role) != 0 }

// CheckCaller checks that a call comes from the run of an agent that holds the server's registration,
// and that the server has one of the roles.
func CheckCaller(r record.Reader, id string, instance uint64, roles Roles) error {
	switch server := record.Get[*storev1.Server](r, record.ServerKey(id)); {
	case server != nil && server.Instance != instance:
		return superseded(id)
	case server == nil || server.GoneAt != 0:
		return wire.Errorf(wirev1.Fault_FAULT_UNREGISTERED, "server %q is not registered", id)
	case !roles.Has(server.Role):
		return wire.Errorf(wirev1.Fault_FAULT_DENIED, "server %q is not the kind of server that may do this", id)
	}
	return nil
}

func superseded(id string) error {
	return wire.Errorf(wirev1.Fault_FAULT_SUPERSEDED, "another agent has registered as server %q", id)
}

// Register adds a server or changes it. Its holds stay.
func (s *Step) Register(id string, instance uint64, reg *wirev1.Register) error {
	old := s.server(id)
	// While the server is registered its holds are right, and its list may be older than an EndMatch.
	returning := old == nil || old.GoneAt != 0
	if old != nil {
		if old.Instance != instance && !reg.First {
			return superseded(id)
		}
		if old.Role != reg.Role && (old.GoneAt == 0 || len(old.Holds) > 0) {
			return wire.Invalid("id", "%q is in use by a server of the other kind", id)
		}
	}
	server := s.editServer(id)
	if server.Instance != instance {
		// What an operator wanted of the last run does not apply to its replacement.
		server.Draining, server.DrainOrdered, server.Announcement, server.LockRequests = false, false, nil, nil
	}
	server.Draining, server.Private, server.OnDemand = server.Draining || reg.Draining, reg.Private, reg.OnDemand
	server.Role, server.Instance, server.GoneAt = reg.Role, instance, 0
	server.Address, server.Region, server.Build = reg.Address, reg.Region, reg.Build
	server.Capacity, server.Modes = reg.Capacity, reg.Modes
	for _, match := range reg.Running {
		if returning && reg.Role == wirev1.Role_ROLE_ARENA && holdOf(server, match) == nil && len(server.Holds) < wire.MaxSlots {
			addHold(server, &storev1.Hold{Match: match, State: running, Written: s.Now})
		}
	}
	return nil
}

// Leave takes a server out of the fleet, at its agent's wish or for its silence. Its holds fall due,
// and its tickets lapse as they are next looked at.
func (s *Step) Leave(id string, instance uint64, gameLost bool) {
	if old := s.server(id); old.GetInstance() != instance || old.GetGoneAt() != 0 && !gameLost || old == nil {
		return
	}
	server := s.editServer(id)
	server.GoneAt = s.Now
	for _, hold := range server.Holds {
		hold.Due, hold.Lost = s.Now, hold.Lost || gameLost
	}
}

// Drain closes a server to new matches and players at once, and asks it to move out those that it has.
func (s *Step) Drain(id string) error {
	server, err := s.registered(id)
	if err == nil && !server.DrainOrdered {
		server = s.editServer(id)
		server.Draining, server.DrainOrdered = true, true
		s.hintServer(id)
	}
	return err
}

// Announce tells a server of a planned restart, in place of any earlier one. Nil withdraws it.
func (s *Step) Announce(id string, announcement *musterv1.Announcement) error {
	if _, err := s.registered(id); err != nil {
		return err
	}
	server := s.editServer(id)
	server.Announcement, server.Announced = announcement, max(s.Now, server.Announced+1)
	server.RestartAt = s.Now + int64(announcement.GetInSeconds()*1000)
	s.hintServer(id)
	return nil
}

func (s *Step) registered(id string) (*storev1.Server, error) {
	if s.gone(id) {
		return nil, wire.Errorf(wirev1.Fault_FAULT_NOT_FOUND, "server: no server %q is registered", id)
	}
	return s.server(id), nil
}

// gone reports whether a server has left. Tickets end on the answer, so a yes is confirmed.
func (s *Step) gone(id string) bool {
	if server := s.server(id); server != nil && server.GoneAt == 0 {
		return false
	}
	s.Tx.Confirm(record.ServerKey(id))
	return true
}
