package lifecycle

import (
	"errors"
	"maps"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/mustermm/muster/coordinator/record"
	"github.com/mustermm/muster/internal/wire"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

var (
	// ErrNoRoom means that the chosen server cannot take the match after all.
	ErrNoRoom = errors.New("the server has no room")
	// ErrServerUnused means that the match is gone or has another server, so this one must be released.
	ErrServerUnused = errors.New("the match does not need this server")
)

// Proposal is a match that the matcher wants to make.
type Proposal struct {
	ID         string
	Mode       string
	Region     string
	Build      string
	Entries    []Entry
	Attributes map[string]*structpb.Value
	// Server is empty while Reserver, a coordinator, is still looking for one.
	Server   string
	Reserver string
}

// Entry is one ticket's place in a Proposal.
type Entry struct {
	Ticket  record.Key
	Attempt uint32
	Team    string
	Roles   []string
}

// Claim makes the match out of every ticket of the proposal, or makes nothing and returns the
// indexes of the entries that are no longer waiting.
func (s *Step) Claim(p *Proposal) (spoiled []int, err error) {
	for i, entry := range p.Entries {
		t := s.ticket(entry.Ticket)
		if t.GetPhase() != queued || t.Attempt != entry.Attempt || s.lapse(entry.Ticket, t) != nil {
			spoiled = append(spoiled, i)
		}
	}
	if spoiled != nil {
		for _, i := range spoiled {
			s.Look(p.Entries[i].Ticket, false)
		}
		return spoiled, nil
	}
	if p.Server != "" && !hasSlot(s.server(p.Server)) {
		return nil, ErrNoRoom
	}

	m := s.editMatch(p.ID)
	m.Phase, m.Mode, m.Region, m.Build, m.Attributes = claimed, p.Mode, p.Region, p.Build, p.Attributes
	m.Parties = make([]*storev1.Party, len(p.Entries))
	written := s.Now
	for i, entry := range p.Entries {
		t := s.editTicket(entry.Ticket)
		t.Phase, t.Match, t.LeftAt, t.Unspent = matched, p.ID, s.Now, t.Deadline-s.Now
		m.Parties[i] = seatParty(entry, t.Request)
		if p.Server == "" {
			s.writePlayers(entry.Ticket, t)
			s.emit(HintTicket, entry.Ticket, t.Attempt)
		}
		written = min(written, t.Written)
	}
	if p.Server == "" {
		m.Deadline, m.Reserver = s.after(s.Env.Policy(p.Mode).ReserveTimeout), p.Reserver
	} else {
		s.place(p.ID, m, p.Server, written)
	}
	return nil, nil
}

// Assign gives a claimed match the server that was reserved for it.
func (s *Step) Assign(id, server string) error {
	m := s.match(id)
	switch {
	case m.GetServer() == server:
		return nil
	case m.GetPhase() != claimed:
		return ErrServerUnused
	case !hasSlot(s.server(server)):
		return ErrNoRoom
	}
	m = s.editMatch(id)
	written := s.Now
	for _, party := range m.Parties {
		written = min(written, s.ticket(ticketKey(party)).GetWritten())
	}
	m.Deadline, m.Reserver = 0, ""
	s.place(id, m, server, written)
	return nil
}

// Dissolve gives back the tickets of a match for which no server was found.
func (s *Step) Dissolve(id string) {
	if s.match(id).GetPhase() == claimed {
		s.abort(id, musterv1.Reason_REASON_NO_CAPACITY, "")
	}
}

// place takes room on a server and opens the seats. It alone gives a match its destination.
func (s *Step) place(id string, m *storev1.Match, serverID string, written int64) {
	server := s.editServer(serverID)
	m.Phase, m.Server, m.Address, m.Region = gathering, serverID, server.Address, server.Region
	hold := &storev1.Hold{Match: id, State: reserved, Due: s.after(s.Env.Policy(m.Mode).ArrivalTimeout), Written: written}
	server.Holds = append(server.Holds, hold)
	for _, party := range m.Parties {
		for _, seat := range party.Seats {
			seat.Secret, seat.Deadline = s.Env.Secret(), hold.Due
		}
		if isMove(m) {
			hold.Seats += int32(len(party.Seats))
			continue
		}
		key := ticketKey(party)
		attempt := s.ticket(key).GetAttempt()
		s.emit(Retire, key, attempt)
		s.emit(HintTicket, key, attempt)
	}
	s.hintMatch(id, m)
}

func seatParty(entry Entry, req *musterv1.EnqueueRequest) *storev1.Party {
	party := &storev1.Party{Source: entry.Ticket.Lobby, Ticket: entry.Ticket.ID, Team: entry.Team}
	party.Seats = make([]*storev1.Seat, len(req.Players))
	for i, player := range req.Players {
		party.Seats[i] = &storev1.Seat{Player: withShared(player, req.Attributes), State: expected}
		if entry.Roles != nil {
			party.Seats[i].Role = entry.Roles[i]
		}
	}
	return party
}

// withShared gives a player the ticket's attributes, so that the roster needs no ticket.
func withShared(player *musterv1.Player, shared map[string]*structpb.Value) *musterv1.Player {
	if len(shared) == 0 {
		return player
	}
	merged := &musterv1.Player{Id: player.Id, Rating: player.Rating, Attributes: maps.Clone(shared)}
	maps.Copy(merged.Attributes, player.Attributes)
	return merged
}

// Open reports whether a server takes new matches or players at all.
func Open(server *storev1.Server) bool {
	return server != nil && server.GoneAt == 0 && server.Address != "" && len(server.Holds) < wire.MaxSlots
}

func hasSlot(server *storev1.Server) bool {
	return Open(server) && server.Role == wirev1.Role_ROLE_ARENA && len(server.Holds) < int(server.Capacity)
}
