// Package teleport tracks every player who is being moved to another server: it groups them into orders,
// retries each alone, and keeps one teleport under way for each. It is pure: time is an argument, and
// Step returns what the caller must do.
package teleport

import (
	"slices"
	"time"

	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

const (
	// GroupSize is the most players in one order.
	GroupSize = 50
	// loadingDelay is how long a departed player may take before the seat is extended, which costs a write.
	loadingDelay = 2 * time.Second
)

// Config holds the tracker's limits. All must be positive.
type Config struct {
	Attempts     int           // orders for one player on one trip
	Timeout      time.Duration // for all of them together
	OrderTimeout time.Duration // for one
	OrderPrefix  string        // keeps order ids apart from those of an earlier run
}

// The pauses shrink with a short budget, so that every attempt still fits in it.
func (c Config) retryPause() time.Duration { return min(500*time.Millisecond, c.Timeout/60) }
func (c Config) floodPause() time.Duration { return 10 * c.retryPause() }

// Counts is what a tracker has seen since it was made.
type Counts struct {
	Orders uint64
	// Results counts players. A leave under an order is a success.
	Results  map[musterv1.TeleportResult]uint64
	Migrated uint64
}

// Tracker is not safe for concurrent use. Call Step after any other method, and again at Next.
type Tracker struct {
	Counts Counts

	config    Config
	active    map[string]*traveller // by player
	withdrawn map[string]*traveller // by player; it holds back that player's next order
	orders    map[string]*order
	lastOrder uint64
	outage    time.Time // when it began; zero if there is none
	cutoff    time.Time // for every trip

	timers   timers
	woken    []*traveller
	effects  []Effect
	groups   map[groupKey]*order // the latest order of each, while it has anyone
	searches map[*Trip]*Search   // those that this Step is filling
}

// New makes an empty tracker.
func New(config Config) *Tracker {
	return &Tracker{
		Counts:    Counts{Results: map[musterv1.TeleportResult]uint64{}},
		config:    config,
		active:    map[string]*traveller{},
		withdrawn: map[string]*traveller{},
		orders:    map[string]*order{},
		groups:    map[groupKey]*order{},
		searches:  map[*Trip]*Search{},
	}
}

// Send starts a trip that is pinned to a route, for these of its players.
func (t *Tracker) Send(now time.Time, trip *Trip, route *wirev1.Route, players []*musterv1.Traveller) {
	trip.pinned = true
	trip.travellers = make([]traveller, len(players))
	for i, player := range players {
		p := &trip.travellers[i]
		t.begin(now, trip, p, player.Id)
		p.seat(now, route, player.AccessCode)
		p.deadline = earlier(p.deadline, p.seatUntil)
	}
}

// Place starts a trip to any server that has room, with each party kept whole.
func (t *Tracker) Place(now time.Time, trip *Trip, parties [][]string) {
	for party, players := range parties {
		for _, id := range players {
			trip.travellers = append(trip.travellers, traveller{id: id, party: party})
		}
	}
	for i := range trip.travellers {
		t.begin(now, trip, &trip.travellers[i], trip.travellers[i].id)
	}
}

// begin replaces any trip that the player is on.
func (t *Tracker) begin(now time.Time, trip *Trip, p *traveller, id string) {
	if old := t.active[id]; old != nil {
		old.succeeded = false // A player who is sent anew has not departed.
		t.withdraw(now, old, musterv1.Reason_REASON_UNSPECIFIED)
	}
	p.id, p.trip, p.credited, p.deadline = id, trip, now, now.Add(t.config.Timeout)
	trip.Cutoff = earlier(trip.Cutoff, t.cutoff)
	trip.open++
	t.active[id] = p
	t.wake(p)
}

func (p *traveller) seat(now time.Time, route *wirev1.Route, code string) {
	p.phase, p.route, p.code = seated, route, code
	p.seatUntil = now.Add(time.Duration(route.RemainingMs) * time.Millisecond)
}

// Left says that a player is no longer on this server. Nothing moves them afterwards.
func (t *Tracker) Left(now time.Time, id string) {
	if p := t.withdrawn[id]; p != nil {
		p.succeeded = false
		t.finish(p)
	}
	p := t.active[id]
	switch {
	case p == nil || p.phase == gone:
	case p.order != nil && p.order.given || p.trip.Inherited && !p.retrying:
		if !p.succeeded {
			p.setOff(now)
			t.Counts.Results[musterv1.TeleportResult_TELEPORT_RESULT_SUCCEEDED]++
		}
		t.countDeparture(p)
		t.leaveOrder(p)
		p.phase, p.succeeded = gone, false
		t.wake(p)
	default:
		t.unseat(p, musterv1.Reason_REASON_PLAYER_LEFT)
		t.finish(p)
	}
}

// setOff asks for loading time after a short while, and in good time before the seat lapses.
func (p *traveller) setOff(now time.Time) {
	p.loadingAt = now.Add(min(loadingDelay, p.seatUntil.Sub(now)/4))
}

// Returned says that a player has come to this server anew, so any earlier trip from it is over.
func (t *Tracker) Returned(id string) {
	t.drop(t.active[id])
	t.drop(t.withdrawn[id])
}

// Arrived ends the trip of everyone whom the destination no longer expects.
func (t *Tracker) Arrived(trip *Trip, expected []*musterv1.Traveller) {
	for i := range trip.travellers {
		p := &trip.travellers[i]
		if !slices.ContainsFunc(expected, func(e *musterv1.Traveller) bool { return e.Id == p.id }) {
			t.drop(p)
		}
	}
}

func (t *Tracker) drop(p *traveller) {
	if p != nil && p.phase != done {
		p.succeeded = false
		t.finish(p)
	}
}

// Withdraw calls a trip off. It is Done once none of its orders can still be carried out.
func (t *Tracker) Withdraw(now time.Time, trip *Trip, reason musterv1.Reason) {
	for i := range trip.travellers {
		t.withdraw(now, &trip.travellers[i], reason)
	}
}

func (t *Tracker) withdraw(now time.Time, p *traveller, reason musterv1.Reason) {
	if p.phase == done || p.phase == withdrawn {
		return
	}
	if p.order == nil || !p.order.given {
		t.finish(p)
		return
	}
	t.emit(Effect{Kind: Withdrawn, Trip: p.trip, OrderID: p.order.id, Reason: reason}, p.id)
	delete(t.active, p.id)
	p.phase, t.withdrawn[p.id] = withdrawn, p
	t.advance(now, p)
}

// SetOutage says whether destinations are unable to admit anyone. While they are, retries wait, a failure
// costs no attempt, and budgets stand still.
func (t *Tracker) SetOutage(now time.Time, outage bool) {
	switch {
	case outage == !t.outage.IsZero():
	case outage:
		t.outage = now
	default:
		for _, p := range t.active {
			if p.phase != asking { // Its search gives the time back.
				lost := min(now.Sub(t.outage), now.Sub(p.credited))
				p.deadline, p.seatUntil = p.deadline.Add(lost), p.seatUntil.Add(lost)
				t.timers.set(p, now)
			}
		}
		t.outage = time.Time{}
	}
}

// Next is when Step has work to do, or zero.
func (t *Tracker) Next() time.Time {
	if len(t.timers) == 0 {
		return time.Time{}
	}
	return t.timers[0].due
}

// Step does everything that is due and returns the effects since the last Step.
func (t *Tracker) Step(now time.Time) []Effect {
	for len(t.timers) > 0 && !now.Before(t.timers[0].due) {
		t.wake(t.timers[0])
	}
	if len(t.woken) > 0 {
		for i := 0; i < len(t.woken); i++ { // Advancing one traveller can wake another.
			t.advance(now, t.woken[i])
		}
		clear(t.woken)
		clear(t.searches)
		t.woken = t.woken[:0]
	}
	effects := t.effects
	t.effects = nil
	return effects
}

func (t *Tracker) wake(p *traveller) {
	t.timers.set(p, time.Time{})
	t.woken = append(t.woken, p)
}

// advance does what is due for p and sets its timer. It is harmless when nothing is.
func (t *Tracker) advance(now time.Time, p *traveller) {
	switch p.phase {
	case seeking, seated:
		t.tryToStart(now, p)
	case asking:
		if !t.sleep(now, p, p.trip.Cutoff) {
			t.giveUp(p)
		}
	case ordered:
		switch {
		case t.sleep(now, p, p.order.deadline):
		case p.order.given:
			p.phase = underWay
			t.wake(p)
		default: // The game never fetched the order, so this outcome is known.
			t.retry(now, p, 0)
		}
	case underWay, gone:
		t.follow(now, p)
	case withdrawn:
		if !t.sleep(now, p, p.busyUntil) {
			t.finish(p)
		}
	case done:
	}
}

// sleep sets p's timer and reports true, unless the time has come. A zero time never comes.
func (t *Tracker) sleep(now time.Time, p *traveller, until time.Time) bool {
	if !until.IsZero() && !now.Before(until) {
		return false
	}
	t.timers.set(p, until)
	return true
}

func (t *Tracker) tryToStart(now time.Time, p *traveller) {
	switch {
	case !t.outage.IsZero() && p.retrying && t.sleep(now, p, p.trip.Cutoff):
	case !now.Before(p.limit()) || !p.notBefore.Before(p.limit()):
		t.giveUp(p)
	case now.Before(p.notBefore):
		t.timers.set(p, p.notBefore)
	case t.withdrawn[p.id] != nil:
		t.timers.set(p, p.limit())
	case p.phase == seated && now.Before(p.seatUntil):
		t.joinOrder(now, p)
	default:
		t.joinSearch(now, p)
	}
}

// follow watches a player who may be on the way.
func (t *Tracker) follow(now time.Time, p *traveller) {
	if !p.loadingAt.IsZero() {
		if t.sleep(now, p, p.loadingAt) {
			return
		}
		p.loadingAt = time.Time{}
		t.emit(Effect{Kind: Loading, Trip: p.trip, RouteID: p.route.Id}, p.id)
	}
	until := p.deadline
	if !t.outage.IsZero() {
		until = p.trip.Cutoff
	}
	if p.phase == gone || !t.sleep(now, p, until) {
		t.finish(p)
	}
}

// retry follows an order that certainly did not move the player.
func (t *Tracker) retry(now time.Time, p *traveller, pause time.Duration) {
	t.leaveOrder(p)
	p.phase, p.retrying, p.notBefore = seated, true, now.Add(pause)
	if !t.outage.IsZero() {
		p.attempts--
	}
	if p.attempts >= t.config.Attempts {
		t.giveUp(p)
		return
	}
	t.wake(p)
}

func (t *Tracker) giveUp(p *traveller) {
	reason := musterv1.Reason_REASON_TELEPORT_FAILED
	if p.route == nil {
		reason = musterv1.Reason_REASON_NO_CAPACITY
	}
	t.unseat(p, musterv1.Reason_REASON_TELEPORT_FAILED)
	t.emit(Effect{Kind: Failed, Trip: p.trip, Reason: reason}, p.id)
	t.finish(p)
}

func (t *Tracker) unseat(p *traveller, reason musterv1.Reason) {
	if p.route != nil {
		t.emit(Effect{Kind: Unseated, Trip: p.trip, RouteID: p.route.Id, Reason: reason}, p.id)
		p.route = nil
	}
}

func (t *Tracker) finish(p *traveller) {
	if p.succeeded {
		t.countDeparture(p)
		t.emit(Effect{Kind: Departed, Trip: p.trip}, p.id)
	}
	if p.phase == withdrawn {
		delete(t.withdrawn, p.id)
		if next := t.active[p.id]; next != nil {
			t.wake(next)
		}
	} else {
		delete(t.active, p.id)
	}
	t.leaveOrder(p)
	t.timers.set(p, time.Time{})
	p.phase = done
	if p.trip.open--; p.trip.open == 0 {
		t.effects = append(t.effects, Effect{Kind: Finished, Trip: p.trip})
	}
}
