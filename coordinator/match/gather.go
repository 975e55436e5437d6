package match

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// candidate is a ticket near the anchor, with what the search reads most copied beside it.
type candidate struct {
	ticket  *Ticket
	rating  float64
	wait    time.Duration
	players int
	// The players, and the seconds waited, in the candidates before this one.
	before       int
	waitedBefore float64
}

// gather lists the tickets of the lane that are nearest the anchor and could share a match with it, by
// rating and then by turn. On each side and shelf it reads up to look tickets, and keeps up to keep players.
func (s *search) gather(look, keep int) {
	s.near, s.inRange = s.near[:0], s.anchor.Players()
	sorted := len(s.lane.shelves) == 1
	for i := range s.lane.shelves {
		shelf := &s.lane.shelves[i].tickets
		own := rankOf(s.anchor.rating, s.anchor)
		at, start := shelf.seek(own), len(s.near)
		s.walk(shelf, at, false, look, keep)
		slices.Reverse(s.near[start:])
		if s.truncated && start < len(s.near) && s.near[start].rating == own.key {
			// The anchor is deep in a crowd of equals. Those at its head have the first turn.
			head := shelf.seek(rank[float64]{key: own.key, priority: math.MaxInt32, since: math.MinInt64})
			s.walk(shelf, head, true, look, keep)
			s.walk(shelf, head, false, look, keep)
			sorted = false
		}
		s.walk(shelf, at, true, look, keep)
	}
	if !sorted {
		slices.SortFunc(s.near, func(a, b candidate) int {
			if a.rating != b.rating || a.ticket == b.ticket {
				return cmp.Compare(a.rating, b.rating)
			}
			if x, y := rankOf(a.rating, a.ticket), rankOf(b.rating, b.ticket); x.before(&y) {
				return -1
			}
			return 1
		})
		s.near = slices.CompactFunc(s.near, func(a, b candidate) bool { return a.ticket == b.ticket })
	}
	s.supply, s.below = 0, 0
	waited, eldest, lastCall := 0.0, s.anchor.wait(s.now), s.anchor.lastCall()
	for i := range s.near {
		c := &s.near[i]
		c.before, c.waitedBefore = s.supply, waited
		waited += float64(c.wait) * 1e-9
		lastCall = min(lastCall, c.ticket.lastCall())
		s.supply += c.players
		eldest = max(eldest, c.wait)
		if c.rating < s.anchor.rating {
			s.below++
		}
	}
	s.pressed = lastCall <= s.now || eldest >= s.patience.longestHold
}

func (s *search) walk(shelf *ordered[float64], at cursor, up bool, look, keep int) {
	m, anchor := s.mode, s.anchor
	w := waits{forever, anchor.wait(s.now)}
	reach := m.Spread.most(w)
	for ; ; look-- {
		it := shelf.step(&at, up)
		if it == nil || math.Abs(it.key-anchor.rating) > reach {
			return
		}
		if look <= 0 || keep <= 0 {
			s.truncated = true
			return
		}
		t := it.ticket
		s.steps += s.stepCost
		if t == anchor || t.expires <= s.now {
			continue
		}
		s.inRange += t.Players()
		wait := t.wait(s.now)
		if c := firstRefusal(m.matchRules, s.chosen[:1], t, m.maxPlayers, waits{w.oldest, min(w.newest, wait)}); c != nil {
			s.blame(obstacle{stage: stageRule, rule: c})
			continue
		}
		s.near = append(s.near, candidate{ticket: t, rating: it.key, wait: wait, players: t.Players()})
		keep -= t.Players()
	}
}

// listElders finds the candidates whose wait has earned wider limits than the anchor's.
func (s *search) listElders() {
	m, own := s.mode, s.anchor.wait(s.now)
	s.elders = s.elders[:0]
	for i := range s.near {
		c := &s.near[i]
		if c.wait > own && m.widensBetween(own, c.wait) && m.Spread.allows(math.Abs(c.rating-s.anchor.rating), waits{c.wait, own}) {
			s.elders = append(s.elders, i)
		}
	}
	slices.SortFunc(s.elders, func(a, b int) int { return cmp.Or(cmp.Compare(s.near[b].wait, s.near[a].wait), a-b) })
}

// playersBefore counts the players in near[:i].
func (s *search) playersBefore(i int) int {
	if i == len(s.near) {
		return s.supply
	}
	return s.near[i].before
}

// supply is how the candidates stand to one bound.
type supply struct {
	// counted is the players who add to its sum, and bound those in their parties.
	counted, bound int
	// yield is the most players that a ticket brings for each unit of the sum.
	yield float64
}

// setBounds fixes the bounds for a pass, and reports whether the candidates could satisfy them all.
func (s *search) setBounds(w waits) bool {
	m, total := s.mode, s.supply+s.anchor.Players()
	clear(s.supplies)
	count := func(t *Ticket) {
		for _, d := range t.demands {
			sup := &s.supplies[d.bound]
			sup.counted += min(int(d.amount), t.Players())
			sup.bound += t.Players()
			sup.yield = max(sup.yield, float64(t.players)/float64(d.amount))
		}
	}
	count(s.anchor)
	for i := range s.near {
		count(s.near[i].ticket)
	}
	for i, sup := range s.supplies {
		b := &m.bounds[i]
		room, others := b.limits(w)
		if b.rule != nil && b.rule.dropped(w) {
			room, others = m.maxPlayers, 0
		}
		attainable := min(total-sup.counted+room, total-sup.bound+int(math.Ceil(float64(room)*sup.yield)))
		if total-sup.counted < others || attainable < s.minPlayers {
			s.blame(b.obstacle(stageSupply))
			return false
		}
		s.room[i] = room
	}
	return s.claim(s.anchor)
}

// claim takes t's share of every bound, or takes nothing and reports that it does not fit.
func (s *search) claim(t *Ticket) bool {
	for _, d := range t.demands {
		if s.room[d.bound] < int(d.amount) {
			s.blame(s.mode.bounds[d.bound].obstacle(stageBound))
			return false
		}
	}
	for _, d := range t.demands {
		s.room[d.bound] -= int(d.amount)
	}
	return true
}

func (s *search) release(t *Ticket) {
	for _, d := range t.demands {
		s.room[d.bound] += int(d.amount)
	}
}

// A window is the candidates for a match whose lowest rating is that of near[first], or the anchor's if
// first is s.below.
type window struct {
	first, end int
	// near[first:full] and the anchor are its tightest run with enough players, and spread is that run's.
	full   int
	spread float64
}

// listWindows finds the windows that hold enough players, the tightest first.
func (s *search) listWindows(reach float64) {
	s.windows = s.windows[:0]
	end, full := len(s.near), len(s.near)
	for first := s.below; first >= 0; first-- {
		low := s.lowest(first)
		if s.anchor.rating-low > reach {
			break
		}
		for end > s.below && s.near[end-1].rating-low > reach {
			end--
		}
		outside := s.playersBefore(first) - s.anchor.Players()
		if s.playersBefore(end)-outside < s.minPlayers || s.elder >= 0 && (s.elder < first || s.elder >= end) {
			continue
		}
		for full = min(full, end); full > s.below && s.playersBefore(full-1)-outside >= s.mode.maxPlayers; {
			full--
		}
		w := window{first, end, full, s.anchor.rating - low}
		if full > s.below {
			w.spread = s.near[full-1].rating - low
		}
		if s.elder >= 0 {
			w.spread = max(w.spread, s.near[s.elder].rating-low)
		}
		s.windows = append(s.windows, w)
	}
	short := func(w window) int {
		return max(0, s.mode.maxPlayers-s.anchor.Players()-s.playersBefore(w.end)+s.playersBefore(w.first))
	}
	slices.SortFunc(s.windows, func(a, b window) int {
		return cmp.Or(short(a)-short(b), cmp.Compare(a.spread, b.spread), a.first-b.first)
	})
}

func (s *search) lowest(first int) float64 {
	if first == s.below {
		return s.anchor.rating
	}
	return s.near[first].rating
}
