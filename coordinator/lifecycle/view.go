package lifecycle

import (
	"math"

	"github.com/mustermm/muster/coordinator/record"
	"github.com/mustermm/muster/internal/wire"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

var stateOfPhase = [...]musterv1.TicketState{
	queued:    musterv1.TicketState_TICKET_STATE_QUEUED,
	returned:  musterv1.TicketState_TICKET_STATE_QUEUED,
	matched:   musterv1.TicketState_TICKET_STATE_ARRIVED, // unless its match says otherwise
	cancelled: musterv1.TicketState_TICKET_STATE_CANCELLED,
	expired:   musterv1.TicketState_TICKET_STATE_EXPIRED,
	failed:    musterv1.TicketState_TICKET_STATE_FAILED,
	moved:     musterv1.TicketState_TICKET_STATE_QUEUED,
}

// TicketView is a ticket as its own lobby may see it, access codes included.
// It is nil if there is no such ticket, or if its record and its match's are from different times.
func TicketView(r record.Reader, key record.Key, now int64) *wirev1.TicketView {
	t := record.Get[*storev1.Ticket](r, key)
	if t == nil {
		return nil
	}
	until := t.LeftAt
	switch {
	case t.Phase == returned && t.Reason != musterv1.Reason_REASON_MOVED:
		// Its game is told this wait, and a step from just before now may be on its way to end it.
		until = waitedUntil(t, t.Written)
	case t.Phase == queued || t.Phase == returned:
		until = waitedUntil(t, now)
	}
	ticket := &musterv1.Ticket{
		Id: key.ID, State: stateOfPhase[t.Phase], Mode: t.Request.GetMode(), MatchId: t.Match,
		Reason: t.Reason, Detail: t.Detail, Requeues: int32(t.Requeues), MovedTo: t.MovedTo,
		WaitSeconds: float64(max(0, until-t.Since)) / 1000,
		PlayerIds:   make([]string, len(t.Request.GetPlayers())),
	}
	for i, player := range t.Request.GetPlayers() {
		ticket.PlayerIds[i] = player.Id
	}
	view := &wirev1.TicketView{Ticket: ticket, Version: uint64(t.Version) << 32, Attempt: t.Attempt, Returned: t.Phase == returned}
	if t.Phase != matched {
		return view
	}

	m := record.Get[*storev1.Match](r, record.MatchKey(t.Match))
	if m == nil {
		view.Version |= math.MaxUint32
		return view
	}
	view.Version |= uint64(m.Version)
	switch party := partyOf(m, key); {
	case outgrown(m, key) || m.Fills < t.Fills:
		return nil
	case isMove(m):
		ticket.State, ticket.MatchId, view.Moving = musterv1.TicketState_TICKET_STATE_QUEUED, "", true
		ticket.WaitSeconds = float64(waitedUntil(t, now)-t.Since) / 1000
		ticket.Waiting = &musterv1.Waiting{Cause: musterv1.WaitingFor_WAITING_FOR_MIGRATION, Detail: "the players are moving to another server"}
	case m.Phase == claimed:
		ticket.State, ticket.ReadyCheck = musterv1.TicketState_TICKET_STATE_CLAIMED, readyCheck(m, party, now)
	case fateOf(party) == travelling:
		ticket.State, view.Route = musterv1.TicketState_TICKET_STATE_ASSIGNED, route(t.Match, m, now, party)
	}
	return view
}

// HandedOver is the ticket that came with a player on a move, once it belongs to the destination.
func HandedOver(r record.Reader, id, player string, now int64) *wirev1.TicketView {
	m := record.Get[*storev1.Match](r, record.MatchKey(id))
	if party, _ := seatOf(m, player); party.GetHandedOver() != "" {
		return TicketView(r, record.TicketKey(m.Server, party.HandedOver), now)
	}
	return nil
}

// Roster is a match as an operator may see it.
func Roster(r record.Reader, id string) *musterv1.Match {
	m := record.Get[*storev1.Match](r, record.MatchKey(id))
	return roster(id, m, m.Parties, holdOf(record.Get[*storev1.Server](r, record.ServerKey(m.Server)), id))
}

// MoveRoute is a move as its source may see it.
func MoveRoute(r record.Reader, id string, now int64) *wirev1.Route {
	m := record.Get[*storev1.Match](r, record.MatchKey(id))
	return route(id, m, now, m.Parties...)
}

func route(id string, m *storev1.Match, now int64, parties ...*storev1.Party) *wirev1.Route {
	r := &wirev1.Route{Id: id, Server: m.Server, Address: m.Address}
	for _, party := range parties {
		for _, seat := range party.Seats {
			if seat.State != expected {
				continue
			}
			if remaining := max(0, seat.Deadline-now); r.Players == nil || remaining < r.RemainingMs {
				r.RemainingMs = remaining
			}
			r.Players = append(r.Players, &musterv1.Traveller{Id: seat.Player.Id, AccessCode: wire.AccessCode(id, seat.Secret)})
		}
	}
	return r
}

// MatchView is a match as its arena may see it. It holds no access code.
func MatchView(r record.Reader, server, id string, withRoster bool) *wirev1.MatchView {
	m := record.Get[*storev1.Match](r, record.MatchKey(id))
	hold := holdOf(record.Get[*storev1.Server](r, record.ServerKey(server)), id)
	// A hold only moves forward, so its progress can share a number with the match's version.
	progress := uint64(over) + 1
	if hold != nil {
		progress = uint64(hold.State)
	}
	view := &wirev1.MatchView{
		Id: id, Version: uint64(m.GetVersion())<<3 | progress,
		State: matchState(m, hold), Reason: m.GetReason(), SlotHeld: hold != nil,
		Revision: m.GetRevision(), Fills: m.GetFills(),
	}
	if m == nil {
		view.Version |= math.MaxUint32 << 3
	}
	if withRoster {
		view.Roster = roster(id, m, m.GetParties(), hold)
	}
	for _, party := range m.GetParties() {
		for _, seat := range party.Seats {
			if seat.State == revoked {
				view.Revoked = append(view.Revoked, &musterv1.SeatRevoked{MatchId: id, PlayerId: seat.Player.Id, Reason: seat.Reason})
			}
		}
	}
	return view
}

func roster(id string, m *storev1.Match, parties []*storev1.Party, hold *storev1.Hold) *musterv1.Match {
	match := &musterv1.Match{
		Id: id, State: matchState(m, hold), Reason: m.GetReason(), Mode: m.GetMode(), Region: m.GetRegion(),
		Attributes: m.GetAttributes(), Revision: m.GetRevision(), Spread: m.GetSpread(), TeamGap: m.GetTeamGap(),
		Backfill: m.GetBackfill(), Seats: make([]*musterv1.Seat, 0, len(parties)),
	}
	for _, party := range parties {
		for _, seat := range party.Seats {
			match.Seats = append(match.Seats, &musterv1.Seat{
				Player: seat.Player, Team: party.Team, Party: party.Number, TicketId: party.Ticket, Role: seat.Role,
				State: seat.State, Reason: seat.Reason, Lobby: party.Source, WaitSeconds: float64(party.Waited) / 1000,
			})
		}
	}
	return match
}

func matchState(m *storev1.Match, hold *storev1.Hold) musterv1.MatchState {
	switch {
	case m.GetPhase() == claimed:
		return musterv1.MatchState_MATCH_STATE_CLAIMED
	case m.GetPhase() == aborted:
		return musterv1.MatchState_MATCH_STATE_ABORTED
	case !playable(hold):
		return musterv1.MatchState_MATCH_STATE_ENDED
	case hold.State == running:
		return musterv1.MatchState_MATCH_STATE_RUNNING
	case m.GetPhase() == assembled:
		return musterv1.MatchState_MATCH_STATE_ASSEMBLED
	default:
		return musterv1.MatchState_MATCH_STATE_GATHERING
	}
}

// ServerView is what an agent needs of its own server's record.
func ServerView(r record.Reader, id string, now int64) *wirev1.ServerView {
	server := record.Get[*storev1.Server](r, record.ServerKey(id))
	view := &wirev1.ServerView{Version: server.GetVersion(), Drain: server.GetDrainOrdered(), AnnouncementId: server.GetAnnounced()}
	if view.Announcement = server.GetAnnouncement().CloneVT(); view.Announcement != nil {
		view.Announcement.InSeconds = float64(max(0, server.RestartAt-now)) / 1000
	}
	view.Arriving = map[string]int32{}
	for _, hold := range server.GetHolds() {
		if server.Role == wirev1.Role_ROLE_ARENA {
			view.MatchIds = append(view.MatchIds, hold.Match)
		} else {
			view.Arriving[hold.Match] = hold.Seats
		}
	}
	for _, request := range server.GetLockRequests() {
		if request.Until > now {
			view.LocksWanted = append(view.LocksWanted, request.Player)
		}
	}
	return view
}

// InQueue reports whether a ticket needs its queue message: it is waiting, or its match has no
// server, and so no hold to find it by after a crash.
func InQueue(r record.Reader, t *storev1.Ticket) bool {
	return t.GetPhase() == queued ||
		t.GetPhase() == matched && record.Get[*storev1.Match](r, record.MatchKey(t.Match)).GetPhase() == claimed
}
