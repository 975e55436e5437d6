package teleport

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// order is one group of players on one route. It is kept while any of them can still be reported on.
type order struct {
	id       string
	number   uint64
	key      groupKey
	rank     uint64 // the lowest of its trips'
	made     time.Time
	deadline time.Time
	given    bool
	members  []*traveller // includes those who have moved on, whose order is no longer this one
	open     int
}

type groupKey struct {
	route   string
	attempt int
}

// takesMore reports whether another player can share the order. The tickets of one match are assigned moments
// apart, and one who joined any later would lose much of their time to the order's deadline.
func (t *Tracker) takesMore(now time.Time, o *order) bool {
	return o != nil && !o.given && len(o.members) < GroupSize &&
		now.Before(o.deadline) && now.Sub(o.made) <= t.config.OrderTimeout/100
}

func (t *Tracker) joinOrder(now time.Time, p *traveller) {
	p.attempts++
	key := groupKey{p.route.Id, p.attempts}
	o := t.groups[key]
	if !t.takesMore(now, o) {
		t.lastOrder++
		t.Counts.Orders++
		o = &order{
			id:       t.config.OrderPrefix + strconv.FormatUint(t.lastOrder, 10),
			number:   t.lastOrder,
			key:      key,
			rank:     p.trip.Rank,
			made:     now,
			deadline: now.Add(t.config.OrderTimeout),
		}
		t.groups[key], t.orders[o.id] = o, o
		t.effects = append(t.effects, Effect{Kind: Ordered, OrderID: o.id})
	}
	o.rank = min(o.rank, p.trip.Rank)
	o.open++
	if limit := earlier(p.limit(), p.seatUntil); limit.Before(o.deadline) {
		o.deadline = limit
		for _, member := range o.members {
			if member.order == o {
				member.busyUntil = limit
				t.timers.set(member, limit)
			}
		}
	}
	at := len(o.members)
	for at > 0 && o.members[at-1].trip.Rank > p.trip.Rank {
		at--
	}
	o.members = slices.Insert(o.members, at, p)
	p.phase, p.order, p.busyUntil = ordered, o, o.deadline
	t.timers.set(p, o.deadline)
}

func (t *Tracker) leaveOrder(p *traveller) {
	if o := p.order; o != nil {
		p.order = nil
		if o.open--; o.open == 0 {
			delete(t.orders, o.id)
			if t.groups[o.key] == o {
				delete(t.groups, o.key)
			}
		}
	}
}

// Give returns an order as it stands now, and records that the game has it. It returns nil if the order is
// overdue, or nobody in it is left to send.
func (t *Tracker) Give(now time.Time, orderID string) *musterv1.Teleport {
	o := t.orders[orderID]
	if o == nil || !now.Before(o.deadline) {
		return nil
	}
	var given *musterv1.Teleport
	for _, p := range o.members {
		if p.order != o || p.phase != ordered {
			continue
		}
		if given == nil {
			given = &musterv1.Teleport{
				OrderId:         o.id,
				Address:         p.route.Address,
				DeadlineSeconds: o.deadline.Sub(now).Truncate(time.Millisecond).Seconds(),
				Attempt:         int32(o.key.attempt),
			}
			if p.trip.ToMatch {
				given.MatchId = p.route.Id
			}
		}
		given.Players = append(given.Players, &musterv1.Traveller{Id: p.id, AccessCode: p.code})
		o.given, p.trip.given = true, true
	}
	return given
}

// Orders lists the orders that Give may still return, by rank and then oldest first.
func (t *Tracker) Orders() []string {
	orders := slices.SortedFunc(maps.Values(t.orders), func(a, b *order) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.number, b.number))
	})
	ids := make([]string, len(orders))
	for i, o := range orders {
		ids[i] = o.id
	}
	return ids
}

// Report takes the game's word on an order, for these players or, if none is named, for all. It changes
// nothing for a player who has since left, arrived or been given another order.
func (t *Tracker) Report(now time.Time, orderID string, players []string, result musterv1.TeleportResult) {
	o := t.orders[orderID]
	if o == nil || !o.given {
		return
	}
	for _, p := range o.members {
		if p.order == o && (len(players) == 0 || slices.Contains(players, p.id)) {
			t.report(now, p, result)
		}
	}
}

func (t *Tracker) report(now time.Time, p *traveller, result musterv1.TeleportResult) {
	t.Counts.Results[result]++
	succeeded := result == musterv1.TeleportResult_TELEPORT_RESULT_SUCCEEDED
	if succeeded || result == musterv1.TeleportResult_TELEPORT_RESULT_UNKNOWN {
		if succeeded && !p.succeeded {
			p.succeeded = true
			p.setOff(now)
		}
		// The game has begun, so the order's own deadline no longer bounds it.
		p.busyUntil = p.deadline
		if p.phase != withdrawn {
			p.phase = underWay
		}
		t.wake(p)
		return
	}
	p.succeeded, p.loadingAt = false, time.Time{}
	elsewhere := result == musterv1.TeleportResult_TELEPORT_RESULT_FULL ||
		result == musterv1.TeleportResult_TELEPORT_RESULT_ENDED
	switch {
	case p.phase == withdrawn:
		t.finish(p)
	case result == musterv1.TeleportResult_TELEPORT_RESULT_FAILED:
		t.retry(now, p, t.config.retryPause())
	case result == musterv1.TeleportResult_TELEPORT_RESULT_FLOODED:
		t.retry(now, p, t.config.floodPause())
	case elsewhere && !p.trip.pinned:
		if p.trip.avoidedAt = now; !slices.Contains(p.trip.avoid, p.route.Server) {
			p.trip.avoid = append(p.trip.avoid, p.route.Server)
		}
		if t.retry(now, p, 0); p.phase == seated {
			t.unseat(p, musterv1.Reason_REASON_TELEPORT_FAILED)
			p.phase = seeking
		}
	default:
		t.giveUp(p)
	}
}
