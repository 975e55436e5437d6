package lifecycle

import (
	"crypto/sha256"
	"encoding/base32"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/mustermm/muster/internal/wire"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// Destination is a lobby that may have room, with what its last heartbeat said.
type Destination struct {
	ID   string
	Beat *wirev1.Beat
}

// MoveID is the id of the record that a server's move makes, however often it is sent.
func MoveID(source, move string) string {
	sum := sha256.Sum256([]byte(wire.Token(source) + "." + move))
	return base32.StdEncoding.EncodeToString(sum[:15])
}

// Move reserves seats in the first of the lobbies that has room for the first party, for as many
// parties as fit. An arena can move only players whom it admitted to one of its matches.
func (s *Step) Move(source string, move *wirev1.Move, lobbies iter.Seq[Destination]) error {
	id := MoveID(source, move.Id)
	if s.match(id) != nil {
		return nil
	}
	from := s.match(move.MatchId)
	if from.GetServer() != source || isMove(from) {
		return wire.Errorf(wirev1.Fault_FAULT_NOT_FOUND, "matchId: this server has no match %q", move.MatchId)
	}
	parties := make([]*storev1.Party, len(move.Parties))
	for i, members := range move.Parties {
		parties[i] = &storev1.Party{Source: source}
		for _, player := range members.PlayerIds {
			if _, seat := seatOf(from, player); seat.GetState() != arrived {
				return wire.Errorf(wirev1.Fault_FAULT_DENIED, "parties: %q was not admitted to match %q", player, move.MatchId)
			}
			parties[i].Seats = append(parties[i].Seats, &storev1.Seat{Player: &musterv1.Player{Id: player}, State: expected})
		}
		parties[i].Requeue = s.requeue(move.MatchId, from, parties[i])
	}

	for lobby := range lobbies {
		room, fit := Room(s.server(lobby.ID), lobby.Beat), 0
		for fit < len(parties) && len(parties[fit].Seats) <= room {
			room -= len(parties[fit].Seats)
			fit++
		}
		if fit > 0 {
			m := s.editMatch(id)
			m.Parties = parties[:fit]
			s.place(id, m, lobby.ID, s.Now)
			return nil
		}
	}
	return wire.Busy(time.Second, "no lobby has room for a party of %d", len(parties[0].Seats))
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
	req.TicketId = id + "-" + strconv.Itoa(slices.Index(from.Parties, seated))
	return req
}

// Room is how many more players a lobby can be sent. A reserved seat counts until the lobby's own
// heartbeat counts its player.
func Room(server *storev1.Server, beat *wirev1.Beat) int {
	if !Open(server) || server.Role != wirev1.Role_ROLE_LOBBY {
		return 0
	}
	room := server.Capacity - beat.GetPopulation()
	for _, hold := range server.Holds {
		room -= max(0, hold.Seats-beat.GetAdmitted()[hold.Match])
	}
	return int(room)
}
