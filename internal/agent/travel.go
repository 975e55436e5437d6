package agent

import (
	"errors"
	"strconv"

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
		if !e.Trip.ToMatch { // A ticket tells its own story.
			c.Emit(&musterv1.Event{Kind: &musterv1.Event_MoveFailed{
				MoveFailed: &musterv1.MoveFailed{PlayerIds: e.Players, Reason: e.Reason},
			}})
		}
	case teleport.Departed:
		for _, player := range e.Players {
			e.Trip.Owner.(TripOwner).Departed(player)
		}
	case teleport.Finished:
		e.Trip.Owner.(TripOwner).Finished(e.Trip)
	}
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
	// OnDeparted and OnFinished are as in TripOwner.
	OnDeparted func(player string)
	OnFinished func()
}

type move struct {
	Move
	core *Core
}

// StartMove begins a move. It must name at least one player.
func (c *Core) StartMove(m Move) {
	c.Tracker.Place(c.Now, &teleport.Trip{Owner: &move{m, c}}, m.Parties)
}

func (m *move) Travel(report *wirev1.Travel) {
	op := &link.Op{Policy: link.Owed, Target: m.Coordinator, Done: func(link.Answer) {}}
	m.core.Link.Submit(op, &wirev1.Op{Kind: &wirev1.Op_Travel{Travel: report}})
}

func (m *move) Departed(player string)  { m.OnDeparted(player) }
func (m *move) Finished(*teleport.Trip) { m.OnFinished() }

func (c *Core) search(m *move, search *teleport.Search) {
	c.lastMove++
	request := &wirev1.Move{
		Id: c.prefix + strconv.FormatUint(c.lastMove, 10), MatchId: m.MatchID,
		Parties: search.Parties(), Prefer: m.Prefer, Avoid: search.Avoid(),
	}
	c.Link.Submit(&link.Op{Policy: link.UntilAnswered, Target: m.Coordinator, Done: func(answer link.Answer) {
		switch refusal, _ := errors.AsType[*wire.Error](answer.Err); {
		case answer.Err == nil:
			m.Coordinator = answer.Coordinator
			c.Tracker.Found(c.Now, search, answer.Result.GetRoute())
		case refusal.Fault == wirev1.Fault_FAULT_BUSY:
			c.Tracker.NoRoom(c.Now, search, refusal.RetryAfter)
		default:
			c.Log.Warn("a move to a lobby was refused", "match", m.MatchID, "error", answer.Err)
			c.Tracker.Refused(search)
		}
	}}, &wirev1.Op{Kind: &wirev1.Op_Move{Move: request}})
}
