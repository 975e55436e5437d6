package agent

import (
	"errors"
	"strconv"
	"time"

	"github.com/mustermm/muster/internal/agent/feed"
	"github.com/mustermm/muster/internal/agent/link"
	"github.com/mustermm/muster/internal/agent/teleport"
	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// TripOwner is the Owner of every teleport.Trip.
type TripOwner interface {
	// Travel passes a report about the trip's seats to a coordinator.
	Travel(report *wirev1.Travel)
	// Departed says that a player has gone, though the game reported no leave.
	Departed(player string)
	// Failed says that players are certainly still here, and that nothing more will be tried.
	Failed(players []string, reason musterv1.Reason)
	// Finished says that no order of the trip can still be carried out.
	Finished(trip *teleport.Trip)
}

// carryOut does what the tracker asks.
func (c *Core) carryOut(e teleport.Effect) {
	switch e.Kind {
	case teleport.Ordered:
		c.add(feed.Entry{OrderID: e.OrderID})
	case teleport.Withdrawn:
		c.Emit(&musterv1.Event{Kind: &musterv1.Event_Withdrawal{
			Withdrawal: &musterv1.Withdrawal{OrderId: e.OrderID, PlayerIds: e.Players, Reason: e.Reason},
		}})
	case teleport.Searching:
		c.search(e.Trip.Owner.(*move), e.Search)
	case teleport.Loading, teleport.Unseated:
		e.Trip.Owner.(TripOwner).Travel(&wirev1.Travel{RouteId: e.RouteID, PlayerIds: e.Players, Failure: e.Reason})
	case teleport.Failed:
		e.Trip.Owner.(TripOwner).Failed(e.Players, e.Reason)
	case teleport.Departed:
		for _, player := range e.Players {
			e.Trip.Owner.(TripOwner).Departed(player)
		}
	case teleport.Finished:
		e.Trip.Owner.(TripOwner).Finished(e.Trip)
		c.Unsettle()
	}
}

// TellMoveFailed tells the game that players could not be sent on.
func (c *Core) TellMoveFailed(players []string, reason musterv1.Reason) {
	c.Emit(&musterv1.Event{Kind: &musterv1.Event_MoveFailed{MoveFailed: &musterv1.MoveFailed{PlayerIds: players, Reason: reason}}})
}

// Move sends parties to any lobby with room.
type Move struct {
	Parties [][]string
	// MatchID is the match on this server that seated them.
	MatchID string
	// Prefer is the lobby to use if it has room.
	Prefer string
	// Coordinator is the one to ask first.
	Coordinator string
	// OnDeparted and OnFinished are as in TripOwner. Without OnDeparted, a departure is a leave.
	OnDeparted func(player string)
	OnFinished func()

	// The rest is for Resettle.

	// Build is what the players must land on, if it is not this server's choice.
	Build string
	// Tickets, if set, names the live tickets of players for whom seats are about to be asked.
	Tickets func(parties []*musterv1.Party) []string
	// Patience is how long they may wait for room, if it is not this server's choice.
	Patience time.Duration
}

type move struct {
	Move
	core *Core
	trip teleport.Trip
}

// StartMove begins a move. It must name at least one player.
func (c *Core) StartMove(m Move) { c.startMove(m, teleport.Trip{}) }

func (c *Core) startMove(m Move, trip teleport.Trip) *move {
	started := &move{m, c, trip}
	started.trip.Owner = started
	c.Tracker.Place(c.Now, &started.trip, m.Parties)
	return started
}

func (m *move) Travel(report *wirev1.Travel) {
	op := &link.Op{Policy: link.Owed, Target: m.Coordinator, Done: func(link.Answer) {}}
	m.core.Link.Submit(op, &wirev1.Op{Kind: &wirev1.Op_Travel{Travel: report}})
}

func (m *move) Departed(player string) {
	if m.OnDeparted != nil {
		m.OnDeparted(player)
	} else {
		m.core.playersLeft([]string{player})
	}
}

func (m *move) Failed(players []string, reason musterv1.Reason) {
	if m.trip.Migration {
		m.core.migrationFailed(players, reason)
	} else {
		m.core.TellMoveFailed(players, reason)
	}
}

func (m *move) Finished(*teleport.Trip) {
	m.core.endIdleTrial()
	if m.OnFinished != nil {
		m.OnFinished()
	}
}

func (c *Core) search(m *move, search *teleport.Search) {
	// A hall's own players have been through a hall already.
	c.askForSeats(m, search, m.trip.Migration && c.config.Shutdown.NoDirectHop && c.config.Role != wirev1.Role_ROLE_HALL)
}

func (c *Core) askForSeats(m *move, search *teleport.Search, inHall bool) {
	c.lastMove++
	request := &wirev1.Move{
		Id: c.prefix + strconv.FormatUint(c.lastMove, 10), MatchId: m.MatchID,
		Parties: search.Parties(), Prefer: m.Prefer, Avoid: search.Avoid(), Migration: m.trip.Migration, Hall: inHall,
	}
	if m.trip.Migration {
		request.Build = c.buildFor(m)
	}
	if m.Tickets != nil {
		request.TicketIds = m.Tickets(request.Parties)
	}
	c.Link.Submit(&link.Op{Policy: link.UntilAnswered, Target: m.Coordinator, Done: func(answer link.Answer) {
		refusal, _ := errors.AsType[*wire.Error](answer.Err)
		switch {
		case answer.Err == nil:
			m.found(search, answer)
		case refusal.Fault == wirev1.Fault_FAULT_WRONG_STATE: // Their tickets are on the way somewhere, for now.
			c.Tracker.NoRoom(c.Now, search, 0)
			return
		case refusal.Fault != wirev1.Fault_FAULT_BUSY:
			c.Log.Warn("a move to a lobby was refused", "match", m.MatchID, "error", answer.Err)
			c.reserved(m, answer.Err)
			c.Tracker.Refused(search)
		case !inHall && m.trip.Migration && (c.config.Role != wirev1.Role_ROLE_HALL || c.Draining()):
			c.askForSeats(m, search, true)
		default:
			c.reserved(m, answer.Err)
			c.Tracker.NoRoom(c.Now, search, refusal.RetryAfter)
		}
	}}, &wirev1.Op{Kind: &wirev1.Op_Move{Move: request}})
}

func (m *move) found(search *teleport.Search, answer link.Answer) {
	c, route := m.core, answer.Result.GetRoute()
	m.Coordinator = answer.Coordinator
	c.Tracker.Found(c.Now, search, route)
	if m.trip.Migration {
		m.Prefer = route.GetServer() // One who is retried alone follows the rest of their party.
		c.reserved(m, nil)
	}
}
