package match

import (
	"math"
	"time"
)

// Several pools can share a mode's tickets by rating and region. Each holds its own, and copies of the
// others' that could meet them: guests. All of them then see the same match at the same moment, so the
// pool that owns its newest ticket makes it, and the others do so only if it is still there a little later.
const (
	// deference is that while. It outlasts a claim and the news of it.
	deference = 100 * time.Millisecond
	// reachMargin is how far beyond the cost that is acceptable now a ticket is offered.
	reachMargin = 2
)

// AddGuest takes a ticket that another pool owns. It is matched like any other, but is not in Size, and
// its wait is not this pool's to steer.
func (p *Pool) AddGuest(t *Ticket, now time.Time) {
	t.guest = true
	p.Add(t, now)
}

// defers reports whether the match that was just found around t is better left to another pool for now.
func (p *Pool) defers(t *Ticket) bool {
	newest := t
	for _, member := range p.search.best.tickets {
		if member.since > newest.since || member.since == newest.since && member.ID > newest.ID {
			newest = member
		}
	}
	if !newest.guest || newest.deferredTo != 0 && p.now >= newest.deferredTo {
		return false
	}
	if newest.deferredTo == 0 {
		newest.deferredTo = p.now + int64(deference)
	}
	t.moveTo(&p.asleep, min(newest.deferredTo, t.expires))
	return true
}

// Reach is where a ticket could find a match.
type Reach struct {
	// Low and High are infinite when nothing limits the rating.
	Low, High float64
	Regions   []string
	// Until is when it next grows, or zero if it never does.
	Until time.Time
}

// Reach says which other pools need t as a guest now. An older ticket may reach further, and is offered by its own reach.
func (p *Pool) Reach(t *Ticket, now time.Time) Reach {
	m, wait := p.mode, t.wait(now.UnixNano())
	width, until := m.Spread.after(wait), m.nextWidening(wait)
	// Where arrivals are many, a young ticket takes only close matches.
	if narrowFor := 2 * m.TargetWait; wait < narrowFor && t.lanes > 0 {
		tr := &t.lane(0).traffic
		alone := tally{players: 1, tickets: 1, low: t.rating, high: t.rating}
		acceptable := p.patience.yardstick(tr, tr.rate(now.UnixNano(), p.patience.horizon), &alone, now.UnixNano()) * math.Pow(2, p.patience.growth)
		if narrow := max(reachMargin*acceptable, m.negligible); narrow < width {
			width, until = narrow, min(until, narrowFor)
		}
	}
	reach := Reach{Low: t.rating - width, High: t.rating + width}
	for _, ping := range t.pings {
		if ping.ms <= t.pingLimit(wait) {
			reach.Regions = append(reach.Regions, m.Regions[ping.region])
		}
	}
	if until != forever {
		reach.Until = time.Unix(0, t.since+int64(until))
	}
	return reach
}

// Temper is how patient a pool has learned to be.
type Temper struct {
	Level, Debt, Memory, Usual, Seen float64
}

// Temper is for the other pools of the mode to agree with.
func (p *Pool) Temper() Temper {
	s := &p.patience
	return Temper{Level: s.level, Debt: s.debt, Memory: s.memory, Usual: s.usual, Seen: s.seen * min(1, s.samples)}
}

// Agree moves the pool's temper halfway to that of all the mode's pools together. Left alone, a pool of
// rare ratings would meet the target wait by itself, with matches far looser than one pool would make.
func (p *Pool) Agree(others []Temper) {
	var sum Temper
	for _, t := range append(others, p.Temper()) {
		sum = Temper{sum.Level + t.Level*t.Memory, sum.Debt + t.Debt, sum.Memory + t.Memory, sum.Usual + t.Usual*t.Seen, sum.Seen + t.Seen}
	}
	s := &p.patience
	s.level = (s.level + sum.Level/sum.Memory) / 2
	s.debt = (s.debt + sum.Debt/sum.Memory*s.memory) / 2
	if sum.Seen > 0 {
		s.usual, s.share = (s.usual+sum.Usual/sum.Seen)/2, min(max(s.seen/sum.Seen, 0.01), 1)
	}
}
