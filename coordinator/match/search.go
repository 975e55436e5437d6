package match

import (
	"math"
	"math/bits"
)

// effort is the budget of a search in one lane.
type effort struct {
	// look is how many tickets it reads on each side of the anchor, beyond two matches' worth.
	look int
	// steps is how many times it may try a ticket in a match or a team, beyond what a large match needs.
	steps int
	// elders is how many older tickets it tries for their wider limits, each with a quarter of the steps.
	elders int
}

var (
	usualEffort = effort{look: 32, steps: 2_000, elders: 2}
	deepEffort  = effort{look: 256, steps: 10_000, elders: 4}
	lastEffort  = effort{look: 1024, steps: 50_000, elders: 12}
)

type goal int

const (
	wantDue goal = iota // the best match that is due now
	wantAny             // any legal match
)

// search looks for a match that holds one ticket, the anchor. It lays windows over the anchor's
// neighbours in rating, and in each one picks tickets depth first, from the lowest rating up, so that
// the first match it meets is close to the tightest. Given the budget, it tries every combination.
//
// A pool has one search, whose buffers are reused.
type search struct {
	mode     *Mode
	patience *patience
	seating  seating
	// steps counts all work, for the caller to bound; stepCost is the work of trying one ticket.
	steps, stepCost int

	anchor  *Ticket
	now     int64
	regions uint64 // the anchor's lanes to use, a bit each
	goal    goal
	effort  *effort

	// The lane in hand.
	lane    *lane
	region  int
	rate    float64     // of its arrivals; negative until needed
	near    []candidate // by rating
	below   int         // how many of near are rated under the anchor
	supply  int         // players in near
	inRange int         // players within the widest spread, the anchor's included
	pressed bool        // one of near, or the anchor, may be held back no longer
	// truncated says that a larger effort would have tried more.
	truncated bool

	// The pass in hand.
	elders     []int // places in near, the oldest first
	elder      int   // the one that is in every match; negative for none
	minPlayers int
	room       []int    // for each bound
	supplies   []supply // for each bound
	windows    []window

	// The window in hand.
	end    int
	want   int // the fewest players worth having
	left   int // steps
	chosen []*Ticket

	// The outcome.
	best     proposal // the best match that is due; it has no players if there is none
	fullest  int      // players in the fullest match seen, due or not
	due      int64    // when the first match that is held back falls due
	obstacle obstacle
}

// tally sums up the chosen tickets.
type tally struct {
	waits
	players, tickets int
	low, high        float64
	waited           float64 // seconds, in all
	lastCall         int64   // the earliest
}

func (g *tally) with(c *candidate) tally {
	return tally{
		waits:   waits{max(g.oldest, c.wait), min(g.newest, c.wait)},
		players: g.players + c.players, tickets: g.tickets + 1, low: min(g.low, c.rating), high: max(g.high, c.rating),
		waited: g.waited + float64(c.wait)*1e-9, lastCall: min(g.lastCall, c.ticket.lastCall()),
	}
}

// proposal is a legal match.
type proposal struct {
	tickets      []*Ticket // team by team
	teamEnds     []int
	players      int
	region       int
	waits        waits
	spread, gap  float64
	cost, waited float64
}

func newSearch(m *Mode, p *patience) search {
	return search{
		mode: m, patience: p, seating: newSeating(m), stepCost: 1 + len(m.matchRules),
		room: make([]int, len(m.bounds)), supplies: make([]supply, len(m.bounds)),
	}
}

// run searches some of the anchor's lanes, and reports whether s.best is a match.
func (s *search) run(anchor *Ticket, now int64, regions uint64, e *effort, g goal) bool {
	s.anchor, s.now, s.regions, s.effort, s.goal = anchor, now, regions, e, g
	s.best.players, s.fullest, s.due, s.obstacle = 0, 0, never, obstacle{}
	s.chosen = append(s.chosen[:0], anchor)
	fewest, most := s.mode.minPlayers(waits{forever, anchor.wait(now)}), s.mode.maxPlayers
	for ; regions != 0 && !s.satisfied(); regions &= regions - 1 {
		i := bits.TrailingZeros64(regions)
		s.lane, s.region, s.rate, s.truncated = anchor.lane(i), anchor.pings[i].region, -1, false
		if s.lane.players < fewest {
			continue
		}
		// The nearest neighbours nearly always do, unless a plug-in prefers others.
		if len(s.mode.Plugins) == 0 {
			s.searchLane(2*most+1, most, &usualEffort)
			if s.fullest == most || !s.truncated || s.satisfied() {
				continue
			}
		}
		s.searchLane(2*most+e.look, math.MaxInt, e)
	}
	return s.best.players > 0
}

// satisfied reports whether there is no point in looking further.
func (s *search) satisfied() bool {
	if s.goal == wantAny {
		return s.best.players > 0
	}
	return s.best.players == s.mode.maxPlayers && s.best.cost <= s.mode.negligible
}

// searchLane first keeps to the limits that the anchor's own wait has earned. Other matches are legal
// only through an older ticket, so it then tries the anchor together with each of the oldest in reach.
func (s *search) searchLane(look, keep int, e *effort) {
	s.gather(look, keep)
	s.pass(-1, e.steps)
	if s.finished() {
		return
	}
	s.listElders()
	s.truncated = s.truncated || len(s.elders) > e.elders
	for _, elder := range s.elders[:min(len(s.elders), e.elders)] {
		if s.pass(elder, e.steps/4); s.finished() {
			return
		}
	}
}

func (s *search) finished() bool { return s.best.players == s.mode.maxPlayers || s.satisfied() }

// pass looks for matches that hold the anchor and, unless elder is negative, near[elder].
func (s *search) pass(elder, steps int) {
	m, anchor := s.mode, s.anchor
	root := tally{waits: waits{0, forever}, low: anchor.rating, high: anchor.rating, lastCall: never}
	root = root.with(&candidate{ticket: anchor, rating: anchor.rating, wait: anchor.wait(s.now), players: anchor.Players()})
	w := root.waits
	if s.elder = elder; elder >= 0 {
		w.oldest = s.near[elder].wait
	}
	if s.minPlayers = m.minPlayers(w); s.supply+anchor.Players() < s.minPlayers {
		return
	}
	s.listWindows(m.Spread.most(w))
	if s.steps += len(s.near); len(s.windows) == 0 {
		s.blame(obstacle{stage: stageSpread})
		return
	}
	if !s.setBounds(w) {
		return
	}
	if elder < 0 {
		s.sweep(&root, steps)
	} else if pair, ok := s.pick(elder, &root); ok {
		s.sweep(&pair, steps)
		s.unpick()
	}
}

// sweep searches the windows in turn. The first few share most of the budget.
func (s *search) sweep(root *tally, steps int) {
	m := s.mode
	// One descent may have to read a whole window, and then seat it.
	descent := 2*len(s.near) + 4*m.maxPlayers
	budget := steps + descent*max(2, m.maxPlayers/(2*s.stepCost*s.stepCost))
	for i, win := range s.windows {
		if budget <= 0 {
			s.truncated = true
		}
		if budget <= 0 || s.satisfied() {
			return
		}
		if s.beaten(win.spread) || s.unripe(&win) {
			continue
		}
		allowance := descent + budget/min(4, len(s.windows)-i)
		if s.fullest == m.maxPlayers {
			allowance = descent
		}
		before := s.steps
		s.end, s.want, s.left = win.end, max(s.minPlayers, s.fullest), allowance
		if win.first == s.below || win.first == s.elder {
			s.extend(win.first, root)
		} else {
			s.include(win.first, root)
		}
		s.truncated = s.truncated || s.left <= 0
		budget -= s.steps - before
	}
}

// beaten reports whether a match this wide would lose to the best so far.
func (s *search) beaten(spread float64) bool {
	return s.best.players == s.mode.maxPlayers && spread > s.best.cost
}

// unripe spares a search that already holds out against a full match from building others that are not
// due either. It judges a window by its tightest run, without picking tickets.
func (s *search) unripe(w *window) bool {
	if s.fullest < s.mode.maxPlayers || w.full == w.first || s.pressed {
		return false
	}
	first, last := &s.near[w.first], &s.near[w.full-1]
	g := tally{
		players: s.mode.maxPlayers, tickets: w.full - w.first + 1, lastCall: never,
		low: s.lowest(w.first), high: s.lowest(w.first) + w.spread,
		waited: last.waitedBefore + last.wait.Seconds() - first.waitedBefore + s.anchor.wait(s.now).Seconds(),
	}
	yardstick := -1.0
	return s.heldBack(&g, w.spread, &yardstick)
}

func (s *search) spend(steps int) {
	s.left -= steps
	s.steps += steps
}

// extend tries the ways to add candidates from near[from] on to those chosen, and then to add none.
func (s *search) extend(from int, g *tally) {
	if g.players < s.mode.maxPlayers {
		last := s.playersBefore(s.end)
		for k := from; k < s.end && s.left > 0; k++ {
			if c := &s.near[k]; g.players+last-c.before < s.want || s.beaten(c.rating-g.low) {
				break
			}
			s.include(k, g)
		}
	}
	if g.players >= s.want && s.left > 0 {
		s.consider(g)
	}
}

// include tries the matches that have near[k] as their next ticket.
func (s *search) include(k int, g *tally) {
	if k == s.elder {
		return
	}
	if next, ok := s.pick(k, g); ok {
		s.extend(k+1, &next)
		s.unpick()
	}
}

// pick adds near[k] to the chosen tickets, unless a rule forbids it.
func (s *search) pick(k int, g *tally) (next tally, ok bool) {
	m, c := s.mode, &s.near[k]
	s.spend(1)
	if g.players+c.players > m.maxPlayers {
		s.blame(obstacle{stage: stageBound})
		return next, false
	}
	next = g.with(c)
	if m.Spread.By == Newest && !m.Spread.allows(next.high-next.low, next.waits) {
		s.blame(obstacle{stage: stageSpread})
		return next, false
	}
	if m.Ping.By != Own && !m.Ping.allows(c.ticket.pings[c.ticket.pingIndex(s.region)].ms, next.waits) {
		s.blame(obstacle{stage: stagePing})
		return next, false
	}
	if rule := firstRefusal(m.matchRules, s.chosen, c.ticket, m.maxPlayers, next.waits); rule != nil {
		s.blame(obstacle{stage: stageRule, rule: rule})
		return next, false
	}
	if ok = s.claim(c.ticket); ok {
		s.chosen = append(s.chosen, c.ticket)
	}
	return next, ok
}

func (s *search) unpick() {
	last := len(s.chosen) - 1
	s.release(s.chosen[last])
	s.chosen = s.chosen[:last]
}

// consider weighs the chosen tickets as a match.
func (s *search) consider(g *tally) {
	m, spread := s.mode, g.high-g.low
	s.spend(1)
	if !m.Spread.allows(spread, g.waits) {
		s.blame(obstacle{stage: stageSpread})
		return
	}
	if !s.seating.shape(g.players, g.waits) {
		s.blame(obstacle{stage: stageBound})
		return
	}
	region, needless := s.bestRegion(g)
	if region < 0 {
		s.blame(obstacle{stage: stagePing})
		return
	}
	cost := spread + m.pingWeight*needless
	if g.players == s.best.players && cost > s.best.cost {
		s.settle(g)
		return
	}
	// Seating is the dear part, and it only adds to the cost: leave it until the match could be due.
	yardstick := -1.0
	if s.heldBack(g, cost, &yardstick) {
		return
	}
	for _, c := range m.matchRules {
		if s.spend(len(s.chosen)); !c.holds(s.chosen, m.maxPlayers, g.waits) {
			s.blame(obstacle{stage: stageRule, rule: c})
			return
		}
	}
	draft := &s.seating.best
	draft.region, draft.spread, draft.players, draft.waited = region, spread, g.players, g.waited
	seated := s.seating.run(s.chosen, s.left)
	if s.spend(s.seating.steps); !seated {
		s.blame(s.seating.obstacle)
		return
	}
	if draft.cost += cost; s.heldBack(g, draft.cost, &yardstick) {
		return
	}
	if b := &s.best; g.players > b.players || draft.cost < b.cost || draft.cost == b.cost && draft.waited > b.waited {
		*b, *draft = *draft, *b
	}
	s.settle(g)
}

// heldBack reports whether a match of this cost is not due yet, and then notes when it will be.
func (s *search) heldBack(g *tally, cost float64, yardstick *float64) bool {
	if s.goal == wantAny || s.mode.TargetWait == 0 {
		return false
	}
	if *yardstick < 0 && cost > s.mode.negligible {
		if s.rate < 0 {
			s.rate = s.lane.traffic.rate(s.now, s.patience.horizon)
		}
		*yardstick = s.patience.yardstick(&s.lane.traffic, s.rate, g, s.now)
	}
	due := s.patience.due(s.now, g, cost, *yardstick)
	if due <= s.now {
		return false
	}
	s.due = min(s.due, due)
	if g.players > s.best.players {
		s.best.players = 0 // a fuller match is worth the wait
	}
	s.settle(g)
	return true
}

// settle narrows the window's search once it has a match: to fuller ones, or to none.
func (s *search) settle(g *tally) {
	s.fullest = max(s.fullest, g.players)
	switch {
	case s.satisfied():
		s.left = 0
	case g.players < s.mode.maxPlayers:
		s.want = g.players + 1
	case len(s.mode.Plugins) == 0:
		s.left = 0
	default: // a wider match may score better
		s.left = min(s.left, usualEffort.steps/10)
	}
}

// bestRegion is the usable region with the least ping for the chosen players, or -1. needless is how much
// more that is for the mean player than their own best region, unless the anchor's is closed.
func (s *search) bestRegion(g *tally) (region int, needless float64) {
	m := s.mode
	if len(m.Regions) == 1 && m.Ping.By == Own {
		return 0, 0
	}
	region, needless = -1, math.Inf(1)
	for set := s.regions; set != 0; set &= set - 1 {
		r := s.anchor.pings[bits.TrailingZeros64(set)].region
		if excess := s.excessPing(r, g.waits); excess < needless {
			region, needless = r, excess
		}
	}
	if s.regions&1 == 0 {
		return region, 0
	}
	return region, needless / float64(g.players)
}

// excessPing sums over the chosen players, and is infinite if one of them may not play in the region.
func (s *search) excessPing(region int, w waits) (excess float64) {
	limit := &s.mode.Ping
	for _, t := range s.chosen {
		i := t.pingIndex(region)
		if i < 0 || i >= int(t.lanes) || limit.By != Own && !limit.allows(t.pings[i].ms, w) {
			return math.Inf(1)
		}
		excess += (t.pings[i].ms - t.pings[0].ms) * float64(t.players)
	}
	return excess
}

// match is s.best in the caller's terms.
func (s *search) match() Match {
	return s.mode.describe(&s.best, make([]Entry, 0, len(s.best.tickets)))
}
