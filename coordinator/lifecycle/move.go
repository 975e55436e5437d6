package lifecycle

import (
	"crypto/sha256"
	"encoding/base32"
	"iter"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/mustermm/muster/coordinator/record"
	"github.com/mustermm/muster/internal/wire"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// Destination is a lobby or hall that may have room, with what its last heartbeat said.
type Destination struct {
	ID   string
	Beat *wirev1.Beat
}

// MoveID is the id of the record that a server's move makes, however often it is sent.
func MoveID(source, move string) string {
	sum := sha256.Sum256([]byte(wire.Token(source) + "." + move))
	return base32.StdEncoding.EncodeToString(sum[:15])
}

// Move reserves seats on the first of the destinations that has room for the first party, for as many
// parties as fit. A lobby or hall is trusted to say who is on it. An arena can move only players whom
// it admitted to one of its matches.
func (s *Step) Move(source string, move *wirev1.Move, destinations iter.Seq[Destination]) error {
	id := MoveID(source, move.Id)
	if s.match(id) != nil {
		return nil
	}
	groups, err := s.groupsOf(source, move)
	if err != nil {
		return err
	}
	for destination := range destinations {
		server := s.server(destination.ID)
		room := Room(server, destination.Beat)
		var parties []*storev1.Party
		for _, group := range groups {
			if room -= group.size; room < 0 {
				break
			}
			parties = append(parties, group.parties...)
		}
		if parties == nil {
			continue
		}
		m := s.editMatch(id)
		m.Parties, m.Build, m.Migration, m.Hall = parties, move.Build, move.Migration, server.Role == wirev1.Role_ROLE_HALL
		for _, party := range parties {
			if party.Ticket != "" {
				s.carry(ticketKey(party), id)
			}
		}
		s.place(id, m, destination.ID)
		return nil
	}
	return wire.Busy(time.Second, "no server has room for a party of %d", groups[0].size)
}

// group is players who move together. Those who share a ticket are one party within it.
type group struct {
	parties []*storev1.Party
	size    int
}

func (s *Step) groupsOf(source string, move *wirev1.Move) (groups []group, err error) {
	var from *storev1.Match
	if s.server(source).GetRole() == wirev1.Role_ROLE_ARENA {
		if from = s.placed(source, move.MatchId); from == nil {
			return nil, wire.Errorf(wirev1.Fault_FAULT_NOT_FOUND, "matchId: this server has no match %q", move.MatchId)
		}
	}
	ticketOf, away := s.carriedTickets(source, move)
	for i, members := range move.Parties {
		var g group
		for _, player := range members.PlayerIds {
			if _, seat := seatOf(from, player); from != nil && (seat == nil || !hasArrived(nil, seat)) {
				return nil, wire.Errorf(wirev1.Fault_FAULT_DENIED, "parties: %q was not admitted to match %q", player, move.MatchId)
			}
			if away[player] {
				continue
			}
			at := slices.IndexFunc(g.parties, func(party *storev1.Party) bool { return party.Ticket == ticketOf[player] })
			if at < 0 {
				at, g.parties = len(g.parties), append(g.parties, &storev1.Party{Source: source, Ticket: ticketOf[player], Number: int32(i + 1)})
			}
			g.parties[at].Seats = append(g.parties[at].Seats, &storev1.Seat{Player: &musterv1.Player{Id: player}, State: expected})
			g.size++
		}
		if g.size == 0 {
			continue
		}
		if from != nil {
			g.parties[0].Requeue = s.requeue(move.MatchId, from, g.parties[0])
		}
		groups = append(groups, g)
	}
	if groups == nil {
		return nil, wire.Errorf(wirev1.Fault_FAULT_WRONG_STATE, "parties: every player is already on the way somewhere")
	}
	return groups, nil
}

// carriedTickets says, by player, which of a move's tickets go with it, and who has a destination already.
// A ticket goes only if all its players are in one party.
func (s *Step) carriedTickets(source string, move *wirev1.Move) (ticketOf map[string]string, away map[string]bool) {
	ticketOf, away = map[string]string{}, map[string]bool{}
	partyOf := map[string]int{}
	for i, party := range move.Parties {
		for _, player := range party.PlayerIds {
			partyOf[player] = i + 1
		}
	}
	for _, id := range move.TicketIds {
		key := record.TicketKey(source, id)
		t := s.ticket(key)
		if s.Tx.Confirm(key); !s.live(key, t) {
			continue
		}
		players := t.Request.Players
		placed := t.Phase == matched && s.match(t.Match).GetPhase() != claimed
		apart := slices.ContainsFunc(players, func(p *musterv1.Player) bool { return partyOf[p.Id] != partyOf[players[0].Id] })
		for _, player := range players {
			if away[player.Id] = placed; !placed && !apart {
				ticketOf[player.Id] = id
			}
		}
	}
	return ticketOf, away
}

// carry takes a ticket out of the queue, and out of a match that has no server, to travel with its players.
func (s *Step) carry(key record.Key, id string) {
	claim := s.ticket(key).Match
	s.take(key, id)
	if claim != "" && s.match(claim).GetPhase() == claimed {
		s.abort(claim, musterv1.Reason_REASON_MATCH_DISSOLVED, "")
	}
}

// handOver makes a ticket the property of the server that its players have all reached. It keeps its
// id, unless that server has used the same one for something else.
func (s *Step) handOver(id string, m *storev1.Match, party *storev1.Party) {
	from, to := ticketKey(party), record.TicketKey(m.Server, party.Ticket)
	if other := s.ticket(to); other != nil && other.Phase != moved {
		to.ID = id + "-" + strconv.Itoa(slices.Index(m.Parties, party))
	}
	party.HandedOver = to.ID

	old, t := s.editTicket(from), s.editTicket(to)
	version := max(t.Version, old.Version)
	t.Reset()
	proto.Merge(t, old)
	t.Version, t.Request.TicketId, t.Reason, t.Detail = version, to.ID, musterv1.Reason_REASON_MOVED, ""
	s.returnTo(to, t)

	old.Phase, old.Match, old.MovedTo, old.Reason, old.Detail = moved, "", m.Server, musterv1.Reason_REASON_MOVED, ""
	old.Ended, old.LeftAt = s.Now, s.Now
	s.emit(HintTicket, from, old.Attempt)
}

// Dropped records players whom a closing server or a hall could not pass on.
func (s *Step) Dropped(server string, report *wirev1.Dropped) {
	for _, player := range report.PlayerIds {
		s.Tx.Log(&musterv1.HistoryEvent{
			Kind: musterv1.HistoryKind_HISTORY_KIND_PLAYER_DROPPED, PlayerId: player, Server: server, Reason: report.Reason,
		})
	}
}

// requeue is the ticket that takes up the wait of a whole party that leaves a match aborted before its start.
func (s *Step) requeue(id string, from *storev1.Match, leaving *storev1.Party) *musterv1.EnqueueRequest {
	if from.Phase != aborted || from.Started {
		return nil
	}
	seated, _ := seatOf(from, leaving.Seats[0].Player.Id)
	if len(seated.Seats) != len(leaving.Seats) {
		return nil
	}
	for _, seat := range leaving.Seats {
		if party, _ := seatOf(from, seat.Player.Id); party != seated {
			return nil
		}
	}
	t := s.ticket(ticketKey(seated))
	if t.GetMatch() != id || t.Unwanted {
		return nil
	}
	req := t.Request.CloneVT()
	req.TicketId = id + "-" + strconv.Itoa(int(seated.Number))
	return req
}

// takeUpWait gives a party that is back from an aborted match its new ticket, unless a player has another.
func (s *Step) takeUpWait(server string, party *storev1.Party) {
	key := record.TicketKey(server, party.Requeue.TicketId)
	if s.ticket(key) != nil || s.Enqueue(server, party.Requeue, "", nil) != nil {
		return
	}
	t := s.editTicket(key)
	// The configuration may have changed since it accepted the request.
	t.Config, t.Reason, t.Unspent = 0, musterv1.Reason_REASON_MATCH_ABORTED, t.Deadline-s.Now
	s.returnTo(key, t)
	party.HandedOver = key.ID
}

// Room is how many more players a lobby or hall can be sent.
func Room(server *storev1.Server, beat *wirev1.Beat) int {
	if !Open(server) || server.Private || !(Lobby | Hall).Has(server.Role) {
		return 0
	}
	return int(server.Capacity - Taken(server, beat))
}

// Taken is the players on a lobby or hall and those on their way to it. A reserved seat counts until
// the server's own heartbeat counts its player.
func Taken(server *storev1.Server, beat *wirev1.Beat) int32 {
	taken := beat.GetPopulation()
	for _, hold := range server.Holds {
		taken += max(0, hold.Seats-beat.GetAdmitted()[hold.Match])
	}
	return taken
}
