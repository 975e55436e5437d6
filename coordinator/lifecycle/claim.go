package lifecycle

import (
	"cmp"
	"errors"
	"hash/maphash"
	"maps"
	"math"
	"slices"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/mustermm/muster/coordinator/record"
	"github.com/mustermm/muster/internal/wire"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

var (
	// ErrNoRoom means that the chosen server, or the match to be filled, cannot take the players after all.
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
	// Spread and TeamGap are its quality.
	Spread, TeamGap float64
	// Server is empty until one has been reserved.
	Server string
	// Fill says that ID names a running match, whose roster was read at Revision.
	Fill     bool
	Revision int32
}

// Entry is one ticket's place in a Proposal.
type Entry struct {
	Ticket  record.Key
	Attempt uint32
	// Party is the Fingerprint of the request that the matcher saw.
	Party uint64
	Team  string
	Roles []string
}

var fingerprintSeed = maphash.MakeSeed()

// Fingerprint tells apart, within one process, two parties that raced for one ticket id.
func Fingerprint(req *musterv1.EnqueueRequest) uint64 {
	sum := maphash.String(fingerprintSeed, req.Mode)
	for _, player := range req.Players {
		sum = 31*sum + maphash.String(fingerprintSeed, player.Id) + math.Float64bits(player.Rating)
	}
	return sum
}

// Claim makes the match out of every ticket of the proposal, or makes nothing and returns the
// indexes of the entries that are no longer waiting.
func (s *Step) Claim(p *Proposal) (spoiled []int, err error) {
	for i, entry := range p.Entries {
		t := s.ticket(entry.Ticket)
		if t.GetPhase() != queued || t.Attempt != entry.Attempt || Fingerprint(t.Request) != entry.Party || s.lapse(entry.Ticket, t) != nil {
			spoiled = append(spoiled, i)
		}
	}
	if spoiled != nil {
		for _, i := range spoiled {
			s.Look(p.Entries[i].Ticket, false)
		}
		return spoiled, nil
	}
	if p.Fill {
		return nil, s.fill(p)
	}
	if p.Server != "" && !hasSlot(s.server(p.Server)) {
		return nil, ErrNoRoom
	}

	m, policy := s.editMatch(p.ID), s.Env.Policy(p.Mode)
	m.Phase, m.Mode, m.Region, m.Build, m.Attributes = claimed, p.Mode, p.Region, p.Build, p.Attributes
	m.Spread, m.TeamGap, m.Backfill = p.Spread, p.TeamGap, policy.Backfill
	s.seatTickets(p.ID, m, p.Entries)
	if p.Server != "" {
		s.place(p.ID, m, p.Server)
		return nil, nil
	}
	m.Reserver, m.Accepting = s.Self, policy.ReadyCheck > 0
	m.Deadline = s.after(cmp.Or(policy.ReadyCheck, policy.ReserveTimeout))
	for _, entry := range p.Entries {
		s.writePlayers(entry.Ticket, s.editTicket(entry.Ticket))
		s.emit(HintTicket, entry.Ticket, entry.Attempt)
	}
	return nil, nil
}

// seatTickets takes waiting tickets into a match, and returns their parties.
func (s *Step) seatTickets(id string, m *storev1.Match, entries []Entry) []*storev1.Party {
	before := len(m.Parties)
	m.Parties = slices.Grow(m.Parties, len(entries))
	for _, entry := range entries {
		t := s.take(entry.Ticket, id)
		t.Fills = m.Fills
		party := seatParty(entry, t.Request)
		m.Numbered++
		party.Number, party.Waited, party.Trace = m.Numbered, t.LeftAt-t.Since, t.Trace
		m.Parties = append(m.Parties, party)
	}
	return m.Parties[before:]
}

// take makes a ticket follow a match or a move.
func (s *Step) take(key record.Key, id string) *storev1.Ticket {
	t := s.editTicket(key)
	if t.Phase == queued {
		t.Unspent = t.Deadline - s.Now
	}
	t.Phase, t.Match, t.LeftAt, t.Fills = matched, id, waitedUntil(t, s.Now), 0
	return t
}

// Assign gives a claimed match the server that was reserved for it.
func (s *Step) Assign(id, server string) error {
	m := s.match(id)
	switch {
	case m.GetServer() == server:
		return nil
	case m.GetPhase() != claimed || m.Accepting:
		return ErrServerUnused
	case !hasSlot(s.server(server)):
		return ErrNoRoom
	}
	m = s.editMatch(id)
	m.Deadline, m.Reserver = 0, ""
	s.place(id, m, server)
	return nil
}

// Dissolve gives back the tickets of a match for which no server was found.
func (s *Step) Dissolve(id string) {
	if m := s.match(id); m.GetPhase() == claimed && !m.Accepting {
		s.abort(id, musterv1.Reason_REASON_NO_CAPACITY, "")
	}
}

// Lapse ends a claimed match that has not been accepted, or has found no server, in time.
func (s *Step) Lapse(id string) {
	switch m := s.match(id); {
	case m.GetPhase() != claimed || s.Now < m.Deadline:
	case m.Accepting:
		s.failReadyCheck(id, musterv1.Reason_REASON_NOT_ACCEPTED, func(_ *storev1.Party, seat *storev1.Seat) bool { return !seat.Accepted })
	default:
		s.Dissolve(id)
	}
}

// place takes room on a server and opens the seats. It alone gives a match its destination.
func (s *Step) place(id string, m *storev1.Match, serverID string) {
	server := s.editServer(serverID)
	m.Server, m.Address, m.Region = serverID, server.Address, server.Region
	hold := &storev1.Hold{Match: id, State: reserved, Written: s.Now}
	addHold(server, hold)
	hold.Due = s.openSeats(id, m, m.Parties, hold)
	if !isMove(m) {
		claimedAt := s.ticket(ticketKey(m.Parties[0])).GetLeftAt()
		s.logRoster(musterv1.HistoryKind_HISTORY_KIND_MATCH_MADE, id, m, m.Parties, hold).WaitSeconds = float64(max(0, s.Now-claimedAt)) / 1000
	}
}

// openSeats gives parties their access codes, and returns their deadline. The hold covers their tickets from now on.
func (s *Step) openSeats(id string, m *storev1.Match, parties []*storev1.Party, hold *storev1.Hold) int64 {
	deadline := s.after(s.Env.Policy(m.Mode).ArrivalTimeout)
	m.Phase = gathering
	for _, party := range parties {
		for _, seat := range party.Seats {
			seat.Secret, seat.Deadline = s.Env.Secret(), deadline
		}
		if isMove(m) {
			hold.Seats += int32(len(party.Seats))
		}
		if party.Ticket != "" {
			key := ticketKey(party)
			t := s.ticket(key)
			hold.Written = min(hold.Written, t.GetWritten())
			s.emit(Retire, key, t.GetAttempt())
			s.emit(HintTicket, key, t.GetAttempt())
		}
	}
	s.hintMatch(id, m)
	return deadline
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
	return server != nil && server.GoneAt == 0 && !server.Draining && server.Address != "" && len(server.Holds) < wire.MaxSlots
}

func hasSlot(server *storev1.Server) bool {
	return Open(server) && server.Role == wirev1.Role_ROLE_ARENA && len(server.Holds) < int(server.Capacity)
}
