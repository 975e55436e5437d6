package teleport

import (
	"time"

	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// Trip is a set of players who leave for one reason. Set its fields, then pass it to Send or Place, once.
type Trip struct {
	// Owner is for the caller, to tell whom an Effect concerns.
	Owner any
	// ToMatch makes orders name the route as their match.
	ToMatch bool
	// Rank sorts the players of an order, and Orders. The lowest comes first.
	Rank uint64
	// Inherited says that an earlier run of the agent may have given an order, so any leave is a departure.
	Inherited bool
	// Cutoff, if set, is when the last group may start. Nothing extends it.
	Cutoff time.Time
	// Patience, if set, is how long a player may wait for room, apart from their budget.
	Patience time.Duration
	// Migration makes its departures count as migrated.
	Migration bool

	travellers []traveller
	open       int // travellers who are not done
	pinned     bool
	given      bool
	avoid      []string // servers that turned out to be full or gone
	avoidedAt  time.Time
}

// Given reports whether the game has been handed an order for this trip.
func (t *Trip) Given() bool { return t.given }

// Done reports whether the tracker has finished with every player, so that none of its orders can be carried out.
func (t *Trip) Done() bool { return t.open == 0 }

type phase uint8

const (
	// seeking: has no seat. Left by joining a Search, once any pause is over.
	seeking phase = iota
	// asking: in a Search. Left by its answer. The wait costs no budget.
	asking
	// seated: has a seat and no order. Left by joining an order, once any pause and any withdrawn order are over.
	seated
	// ordered: in an order, which the game may not have fetched yet. Left by a report, a leave or the deadline.
	ordered
	// underWay: may be moving, and is still on this server. Left by a late failure, a leave or the end of the budget.
	underWay
	// gone: left under an order. Kept only to ask for loading time if the arrival is slow.
	gone
	// withdrawn: the trip is off, but the game may yet act on its order. Left by a failure, a leave or busyUntil.
	withdrawn
	done
)

// traveller is one player on one trip.
type traveller struct {
	id    string
	trip  *Trip
	party int
	phase phase

	route     *wirev1.Route
	code      string
	order     *order
	attempts  int  // orders that count against the limit
	retrying  bool // an order has failed
	succeeded bool // the game said so, and has not taken it back

	waited    time.Duration // for room
	credited  time.Time     // time before this is never given back for an outage
	deadline  time.Time     // the end of the budget
	seatUntil time.Time
	notBefore time.Time // the end of a pause
	busyUntil time.Time // until when the order may be carried out
	loadingAt time.Time // when to ask for loading time; zero if there is no need

	due  time.Time
	slot int // one more than the index in the timer heap; 0 outside it
}

// limit is the time from which the traveller gets no new order.
func (p *traveller) limit() time.Time { return earlier(p.deadline, p.trip.Cutoff) }

// earlier takes a zero time as never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// Kind says what an Effect asks of the caller.
type Kind uint8

const (
	// Ordered: offer OrderID to the game. It has no Trip, since trips can share an order.
	Ordered Kind = iota + 1
	// Withdrawn: tell the game that Players must no longer be sent under OrderID.
	Withdrawn
	// Searching: find a destination for Search, and answer with Found, NoRoom or Refused.
	Searching
	// Loading: Players have set off on RouteID and may need longer to arrive.
	Loading
	// Unseated: Players will not take their seats on RouteID.
	Unseated
	// Failed: Players are certainly still here, and nothing more will be tried. An unknown outcome is never Failed.
	Failed
	// Departed: the game reported success for Players, and then neither a leave nor a failure.
	Departed
	// Finished: Trip is done.
	Finished
)

// Effect is one thing for the caller to do.
type Effect struct {
	Kind    Kind
	Trip    *Trip
	OrderID string
	RouteID string
	Players []string
	Reason  musterv1.Reason
	Search  *Search
}

// emit adds player to a recent effect that differs in nothing else, so that a party costs one message.
func (t *Tracker) emit(e Effect, player string) {
	const kindsPerPlayer = 3
	for i := len(t.effects) - 1; i >= max(0, len(t.effects)-kindsPerPlayer); i-- {
		last := &t.effects[i]
		if last.Kind == e.Kind && last.Trip == e.Trip && last.OrderID == e.OrderID &&
			last.RouteID == e.RouteID && last.Reason == e.Reason {
			last.Players = append(last.Players, player)
			return
		}
	}
	e.Players = []string{player}
	t.effects = append(t.effects, e)
}
