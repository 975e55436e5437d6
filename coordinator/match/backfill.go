package match

import (
	"math"
	"slices"
)

// How many neighbours in rating are tried on each side: openings for a ticket, and tickets of each kind for an opening.
const (
	usualOpenings, deepOpenings = 4, 256
	openingLook                 = 256
)

// fill is a legal seat for a ticket in a running match.
type fill struct {
	opening *Opening
	ticket  *Ticket
	team    int
	// cost is what the match's spread and team gap then come to.
	cost, spread, gap float64
}

// Open offers a running match's empty seats. It is offered until Close, or until Next gives a Match
// that fills it; the roster's next revision is a new Opening.
func (p *Pool) Open(o *Opening) {
	if o.lane != nil {
		return
	}
	p.serial++
	o.marker.serial, o.group = p.serial, p.groupOf(&o.marker)
	o.lane = o.group.laneIn(o.region)
	o.lane.openings.insert(o.marker.rating, &o.marker)
	o.group.openings++
	p.opened = append(p.opened, o)
}

// Close withdraws an opening, if it is offered.
func (p *Pool) Close(o *Opening) {
	if o.lane != nil {
		o.lane.openings.delete(o.marker.rating, &o.marker)
		o.group.openings--
		o.lane, o.group = nil, nil
	}
}

// fillOpened looks for a waiting ticket for the oldest opening that has not had its look.
func (p *Pool) fillOpened() (best fill) {
	o := p.opened[0]
	if p.opened[0], p.opened = nil, p.opened[1:]; o.lane == nil {
		return best
	}
	for i := range o.lane.shelves {
		around(&o.lane.shelves[i].tickets, o.marker.rating, openingLook, func(t *Ticket) bool {
			if !o.inReach(t) {
				return false
			}
			if p.mode.Backfill == BackfillLast && (t.holdsOut || t.queue == &p.ready) {
				return true
			}
			// Any legal seat ends a wait, so here the turn goes by waiting time.
			if f := p.seatIn(o, t); f.opening != nil {
				if best.opening == nil || precedes(t, best.ticket) {
					best = f
				}
			}
			return true
		})
	}
	return best
}

func precedes(a, b *Ticket) bool {
	x, y := rankOf[int64](0, a), rankOf[int64](0, b)
	return x.before(&y)
}

// fillWith looks for the opening that suits a ticket best, in the nearest region that has one.
func (p *Pool) fillWith(t *Ticket, e *effort) (best fill) {
	look := deepOpenings
	if e == &usualEffort {
		look = usualOpenings
	}
	for i := 0; i < int(t.lanes) && best.opening == nil; i++ {
		around(&t.lane(i).openings, t.rating, look, func(marker *Ticket) bool {
			o := marker.Owner.(*Opening)
			if !o.inReach(t) {
				return false
			}
			if f := p.seatIn(o, t); f.opening != nil && (best.opening == nil || f.cost < best.cost) {
				best = f
			}
			return true
		})
	}
	return best
}

// around visits up to look members on each side of a rating, the nearest first, until told that a side is done.
func around(set *ordered[float64], rating float64, look int, visit func(*Ticket) bool) {
	if set.len == 0 {
		return
	}
	start := set.seek(rank[float64]{key: rating, priority: math.MaxInt32, since: math.MinInt64})
	for _, up := range [...]bool{true, false} {
		at := start
		for range look {
			if it := set.step(&at, up); it == nil || !visit(it.ticket) {
				break
			}
		}
	}
}

// seatIn finds t's seat in a running match under the mode's rules: in the emptiest team that can take
// it, and among those where it evens the ratings most.
func (p *Pool) seatIn(o *Opening, t *Ticket) (best fill) {
	if p.search.steps++; t.Players() > o.room {
		return best
	}
	m, wait := p.mode, t.wait(p.now)
	w, ratings := waits{max(wait, o.waited), wait}, o.ratings
	if ratings.add(t.rating); ratings.width() > o.ratings.width() && !m.Spread.allows(ratings.width(), w) || t.expires <= p.now {
		return best
	}
	if m.Ping.By != Own && !m.Ping.allows(t.pings[t.pingIndex(o.region)].ms, w) {
		return best
	}
	p.search.steps += len(o.seated) * p.search.stepCost
	if firstRefusal(m.matchRules, o.seated, t, m.maxPlayers, w) != nil {
		return best
	}
	for c, items := range o.shared {
		// Muster does not know which of them the game chose.
		if !c.dropped(w) && slices.ContainsFunc(items, func(item string) bool { return !has(c.of(t).words, item) }) {
			return best
		}
	}
	mostFree := 0
	for k := range o.teams {
		team := &o.teams[k]
		free := m.Teams[k].Size - team.players
		if free < t.Players() || free < mostFree || t.Players()%m.MultipleOf != 0 && team.players%m.MultipleOf == 0 {
			continue
		}
		// Seats are filled one ticket at a time, so even equal teams must be let differ by one.
		now := o.shapeWith(k, t)
		if now.sizeGap > max(o.shape.sizeGap, 1) && !m.SizeGap.allows(float64(now.sizeGap), w) ||
			now.partyGap > o.shape.partyGap && !m.PartyGap.allows(float64(now.partyGap), w) ||
			now.teamGap > o.shape.teamGap && !m.TeamGap.allows(now.teamGap, w) ||
			firstRefusal(m.teamRules[k], team.tickets, t, m.Teams[k].Size, w) != nil || !m.allowsSeat(o.teams, k, t, w) {
			continue
		}
		if o.knows(t) { // Asked late, since it is slow and seldom so.
			return best
		}
		f := fill{opening: o, ticket: t, team: k, spread: ratings.width(), gap: now.teamGap}
		extra, ok := p.judge(&f)
		if f.cost = f.spread + m.gapWeight*f.gap + extra; ok && (free > mostFree || f.cost < best.cost) {
			best, mostFree = f, free
		}
	}
	return best
}

// judge shows the plug-ins the whole match as it would be.
func (p *Pool) judge(f *fill) (cost float64, ok bool) {
	if len(p.mode.Plugins) == 0 {
		return 0, true
	}
	whole := p.mode.describeFill(f)
	cost, refuser := p.mode.askPlugins(&whole)
	return cost, refuser == nil
}

func (m *Mode) describeFill(f *fill) Match {
	p := proposal{region: f.opening.region, spread: f.spread, gap: f.gap}
	for k, team := range f.opening.teams {
		if p.tickets = append(p.tickets, team.tickets...); k == f.team {
			p.tickets = append(p.tickets, f.ticket)
		}
		p.teamEnds = append(p.teamEnds, len(p.tickets))
	}
	return m.describe(&p, nil)
}

// takeFill removes a fill's ticket and opening, and returns it in the caller's terms.
func (p *Pool) takeFill(f *fill) Match {
	match := p.mode.describeFill(f)
	match.Opening = f.opening
	match.Entries = slices.DeleteFunc(match.Entries, func(e Entry) bool { return e.Ticket != f.ticket })
	f.ticket.noteWait(p.now)
	p.Remove(f.ticket)
	p.Close(f.opening)
	return match
}
