package match

import (
	"cmp"
	"math"
	"slices"

	"google.golang.org/protobuf/types/known/structpb"
)

const (
	// exactTickets is the most tickets whose every split into teams is compared. More are split
	// greedily and then improved by swaps.
	exactTickets = 12
	// refineSteps is the budget for bettering a legal split.
	refineSteps = 600
)

// seating splits a match's tickets into teams: as evenly filled as can be, and then as evenly rated.
type seating struct {
	mode  *Mode
	sides []side
	waits waits
	// order is the tickets, the hardest to place first.
	order []*Ticket
	mean  float64
	// owed is how many players the teams still need, and unseated how many are left.
	owed, unseated int
	steps, budget  int
	swapped        bool

	found    bool
	best     proposal
	uneven   int // of best
	obstacle obstacle

	// Scratch for rules, plug-ins and swaps.
	teams   [][]*Ticket
	trial   proposal
	entries []Entry
	spare   []side
}

// side is a team being filled.
type side struct {
	tickets     []*Ticket // the largest party first
	players     int
	lean        float64 // the sum of its players' ratings, each less the match's mean
	least, most int
}

func newSeating(m *Mode) seating {
	return seating{mode: m, sides: make([]side, len(m.Teams)), spare: make([]side, len(m.Teams))}
}

// shape sets the teams' size ranges for a match of this many players, and reports whether they can add
// up to it. It comes before run.
func (s *seating) shape(players int, w waits) bool {
	m, n := s.mode, len(s.sides)
	slack := int(min(m.SizeGap.most(w), float64(m.largestTeam))) * (n - 1)
	s.waits, s.unseated, s.owed = w, players, 0
	room := 0
	for k := range s.sides {
		side := &s.sides[k]
		side.least = max(m.minSize(k, w), m.roundUp(max(0, players-slack+n-1)/n))
		side.most = min(m.Teams[k].Size, (players+slack)/n) / m.MultipleOf * m.MultipleOf
		if side.least > side.most {
			return false
		}
		s.owed += side.least
		room += side.most
	}
	return s.owed <= players && players <= room && players%m.MultipleOf == 0
}

// run reports whether it found a legal split. It sets the tickets, gap and cost of s.best, whose region
// and spread the caller has set.
func (s *seating) run(tickets []*Ticket, budget int) bool {
	s.order = append(s.order[:0], tickets...)
	// Summed from one of the ratings, the mean of equal ratings is exact.
	base, sum := tickets[0].rating, 0.0
	for _, t := range tickets {
		sum += (t.rating - base) * float64(t.players)
	}
	s.mean = base + sum/float64(s.unseated)
	slices.SortStableFunc(s.order, func(a, b *Ticket) int {
		if a.players != b.players || a.choices != b.choices {
			return cmp.Or(int(b.players)-int(a.players), int(a.choices)-int(b.choices))
		}
		return cmp.Compare(math.Abs(b.rating-s.mean), math.Abs(a.rating-s.mean))
	})
	for k := range s.sides {
		side := &s.sides[k]
		side.tickets, side.players, side.lean = side.tickets[:0], 0, 0
	}
	s.steps, s.budget = 0, max(budget/2, refineSteps)+4*len(tickets)
	s.found, s.swapped, s.obstacle = false, false, obstacle{stage: stageBound}
	s.best.waits = s.waits
	s.seat(0)
	return s.found
}

// seat tries order[i] in each team, the most promising first.
func (s *seating) seat(i int) {
	if i == len(s.order) {
		s.complete()
		return
	}
	t := s.order[i]
	first := s.emptiest(t)
	s.tryIn(first, i)
	for k := 0; k < len(s.sides) && s.steps < s.budget; k++ {
		if k != first && !s.repeats(k) {
			s.tryIn(k, i)
		}
	}
}

// emptiest is the team with the most room, and among those the one that t would pull towards the mean.
func (s *seating) emptiest(t *Ticket) int {
	best, pull := 0, t.rating-s.mean
	for k := 1; k < len(s.sides); k++ {
		a, b := &s.sides[k], &s.sides[best]
		if more := (a.most - a.players) - (b.most - b.players); more > 0 || more == 0 && a.lean*pull < b.lean*pull {
			best = k
		}
	}
	return best
}

// repeats reports whether team k is empty, like an earlier team that is interchangeable with it.
func (s *seating) repeats(k int) bool {
	if s.sides[k].players > 0 || len(s.mode.Plugins) > 0 { // a plug-in may tell any two teams apart
		return false
	}
	twin := s.mode.twin
	for j := k - 1; j >= twin[k]; j-- {
		if twin[j] == twin[k] && s.sides[j].players == 0 {
			return true
		}
	}
	return false
}

func (s *seating) tryIn(k, i int) {
	m, t, side := s.mode, s.order[i], &s.sides[k]
	n := t.Players()
	if side.players+n > side.most {
		return
	}
	s.steps++
	needs := func(players int) int { return max(side.least, m.roundUp(players)) - players }
	owed := s.owed - needs(side.players) + needs(side.players+n)
	if owed > s.unseated-n {
		return
	}
	if c := firstRefusal(m.teamRules[k], side.tickets, t, side.most, s.waits); c != nil {
		s.obstacle.raise(obstacle{stage: stageTeamRule, rule: c})
		return
	}
	owed, s.owed = s.owed, owed
	lean := side.lean
	side.tickets = append(side.tickets, t)
	side.players += n
	side.lean += (t.rating - s.mean) * float64(n)
	s.unseated -= n

	s.seat(i + 1)

	s.unseated += n
	side.tickets = side.tickets[:len(side.tickets)-1]
	side.players -= n
	side.lean, s.owed = lean, owed
}

// complete judges a split in which everyone has a seat and every team a size in its range.
func (s *seating) complete() {
	m := s.mode
	var sizes, parties, empty extent[int]
	for k := range s.sides {
		side := &s.sides[k]
		sizes.add(side.players)
		parties.add(side.tickets[0].Players())
		empty.add(m.Teams[k].Size - side.players)
		for _, c := range m.teamRules[k] {
			if !c.completes(side.tickets, s.waits) {
				s.obstacle.raise(obstacle{stage: stageTeamRule, rule: c})
				return
			}
		}
	}
	switch {
	case !m.SizeGap.allows(float64(sizes.width()), s.waits):
	case !m.PartyGap.allows(float64(parties.width()), s.waits):
		s.obstacle.raise(obstacle{stage: stagePartyGap})
	case len(s.order) > exactTickets && !s.swapped:
		s.swapped = true
		s.score(s.sides, empty.width())
		s.score(s.balanced(), empty.width())
		if s.found && len(m.Plugins) == 0 {
			s.budget = 0
		}
	default:
		s.score(s.sides, empty.width())
	}
}

// score applies the rules that need the teams' ratings, and keeps the split if it is the best so far.
func (s *seating) score(sides []side, uneven int) {
	m := s.mode
	var means extent[float64]
	for k := range sides {
		means.add(sides[k].mean())
	}
	gap := means.width()
	if !m.TeamGap.allows(gap-rounding, s.waits) {
		s.obstacle.raise(obstacle{stage: stageTeamGap})
		return
	}
	cost := m.gapWeight * gap
	loses := func() bool { return s.found && (uneven > s.uneven || uneven == s.uneven && cost >= s.best.cost) }
	if loses() {
		return
	}
	if len(m.splitRules) > 0 && !s.obeysSplitRules(sides) {
		return
	}
	if len(m.Plugins) > 0 {
		extra, ok := s.askPlugins(sides, gap)
		if cost += extra; !ok || loses() {
			return
		}
	}
	if !s.found {
		s.budget = min(s.budget, s.steps+refineSteps)
	}
	s.found, s.uneven = true, uneven
	s.best.record(sides)
	s.best.gap, s.best.cost = gap, cost
	if uneven <= 1 && cost <= m.negligible/2 {
		s.budget = 0
	}
}

func (s *seating) obeysSplitRules(sides []side) bool {
	s.teams = s.teams[:0]
	for k := range sides {
		s.teams = append(s.teams, sides[k].tickets)
	}
	s.steps += len(s.mode.splitRules)
	c := firstBroken(s.mode.splitRules, s.order, s.teams, s.waits)
	if c != nil {
		s.obstacle.raise(obstacle{stage: stageTeamRule, rule: c})
	}
	return c == nil
}

func (s *seating) askPlugins(sides []side, gap float64) (total float64, ok bool) {
	s.trial.record(sides)
	s.trial.region, s.trial.spread, s.trial.waits, s.trial.gap = s.best.region, s.best.spread, s.waits, gap
	match := s.mode.describe(&s.trial, s.entries[:0])
	s.entries = match.Entries
	s.steps += len(s.entries)
	total, refuser := s.mode.askPlugins(&match)
	if refuser != nil {
		s.obstacle.raise(obstacle{stage: stagePlugin, about: refuser.Name})
	}
	return total, refuser == nil
}

func (s *side) mean() float64 { return s.lean / float64(s.players) }

func (p *proposal) record(sides []side) {
	p.tickets, p.teamEnds = p.tickets[:0], p.teamEnds[:0]
	for k := range sides {
		p.tickets = append(p.tickets, sides[k].tickets...)
		p.teamEnds = append(p.teamEnds, len(p.tickets))
	}
}

// describe makes a Match of a proposal, appending to entries.
func (m *Mode) describe(p *proposal, entries []Entry) Match {
	start := 0
	for k, end := range p.teamEnds {
		for _, t := range p.tickets[start:end] {
			entries = append(entries, Entry{Ticket: t, Team: m.Teams[k].Name})
		}
		for _, c := range m.teamRules[k] {
			if c.Kind == Roles {
				c.assignRoles(p.tickets[start:end], entries[start:])
			}
		}
		start = end
	}
	match := Match{Region: m.Regions[p.region], Build: p.tickets[0].key.build, Entries: entries, Spread: p.spread, TeamGap: p.gap}
	for i := range m.Constraints {
		c := &m.Constraints[i]
		if value := c.shared(p.tickets); value != nil {
			if match.Attributes == nil {
				match.Attributes = map[string]*structpb.Value{}
			}
			match.Attributes[m.Attributes[c.Attribute].Name] = value
		}
	}
	return match
}

// extent is the lowest and highest of some numbers.
type extent[N int | float64] struct {
	low, high N
	any       bool
}

func (e *extent[N]) add(n N) {
	if !e.any || n < e.low {
		e.low = n
	}
	if !e.any || n > e.high {
		e.high = n
	}
	e.any = true
}

func (e *extent[N]) width() N { return e.high - e.low }
