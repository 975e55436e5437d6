package match

import (
	"math"
	"slices"

	"google.golang.org/protobuf/types/known/structpb"
)

// rounding is the error forgiven in a mean or a sum.
const rounding = 1e-9

// Statistic is what a Measure makes of some numbers.
type Statistic int

// The statistics.
const (
	Each      Statistic = iota // all of them, as they are
	Average                    // their mean
	Largest                    // the highest
	Smallest                   // the lowest
	Median                     // the middle one, or the mean of the two in the middle
	Sum                        // their total
	Headcount                  // how many players there are; it reads no attribute
	Constant                   // the measure's Value; it reads no players
)

// Measure is one number or more, taken from a match.
type Measure struct {
	Statistic Statistic
	// Attribute is an index into the mode's Attributes.
	Attribute int
	Value     float64
	// Teams, if not empty, are the only ones that it reads. PerTeam takes the statistic in each team, and
	// Across is then applied to the results.
	Teams   []int
	PerTeam bool
	Across  Statistic
}

// Relation is how every number on the left of a comparison must stand to every number on its right.
type Relation int

// The relations.
const (
	Apart Relation = iota // by the constraint's Min to Max
	Below
	AtMost
	Equal
	Unequal
	AtLeast
	Above
)

// Comparison relates two measures.
type Comparison struct {
	Sides    [2]Measure
	Relation Relation
}

// apply replaces numbers, in place, with their statistic.
func (s Statistic) apply(numbers []float64) []float64 {
	n := len(numbers)
	if s == Each || n == 0 {
		return numbers
	}
	at := func(i int) float64 { return numbers[i] }
	switch s {
	case Average:
		numbers[0] = Mean.of(n, at)
	case Largest:
		numbers[0] = slices.Max(numbers)
	case Smallest:
		numbers[0] = slices.Min(numbers)
	case Median:
		slices.Sort(numbers)
		numbers[0] = (at((n-1)/2) + at(n/2)) / 2
	default:
		for _, number := range numbers[1:] {
			numbers[0] += number
		}
	}
	return numbers[:1]
}

func (m *Measure) covers(team int) bool { return len(m.Teams) == 0 || slices.Contains(m.Teams, team) }

func (m *Measure) readsTeams() bool { return len(m.Teams) > 0 || m.PerTeam }

// measured is each player's number for one side of a comparison.
func (c *Constraint) measured(side int, values [][]*structpb.Value) (numbers []float64) {
	m := &c.Comparison.Sides[side]
	if m.Statistic == Headcount || m.Statistic == Constant {
		return nil
	}
	for _, v := range c.Party.apply(values[m.Attribute]) {
		numbers = append(numbers, v.GetNumberValue())
	}
	return numbers
}

// measure takes one side of a comparison, into an empty buffer.
func (c *Constraint) measure(side int, teams [][]*Ticket, numbers []float64) []float64 {
	m := &c.Comparison.Sides[side]
	if m.Statistic == Constant {
		return append(numbers, m.Value)
	}
	for k, team := range teams {
		if !m.covers(k) {
			continue
		}
		start := len(numbers)
		switch m.Statistic {
		case Headcount:
			numbers = append(numbers, float64(headcount(team)))
		case Sum: // an empty team, in a running match, has a sum and no other statistic
			numbers = append(numbers, 0)
			fallthrough
		default:
			for _, t := range team {
				numbers = append(numbers, c.of(t).each.numbers[side]...)
			}
		}
		if m.PerTeam {
			numbers = numbers[:start+len(m.Statistic.apply(numbers[start:]))]
		}
	}
	if m.PerTeam {
		return m.Across.apply(numbers)
	}
	return m.Statistic.apply(numbers)
}

// compares checks a comparison on whole teams.
func (c *Constraint) compares(teams [][]*Ticket, w waits) bool {
	var buffers [2][40]float64
	rights := c.measure(1, teams, buffers[1][:0])
	for _, left := range c.measure(0, teams, buffers[0][:0]) {
		for _, right := range rights {
			if !c.relates(left, right, w) {
				return false
			}
		}
	}
	return true
}

func (c *Constraint) relates(left, right float64, w waits) bool {
	above, below := left-right > rounding, right-left > rounding
	switch c.Comparison.Relation {
	case Below:
		return below
	case AtMost:
		return !above
	case Equal:
		return !above && !below
	case Unequal:
		return above || below
	case AtLeast:
		return !below
	case Above:
		return above
	default:
		distance := math.Abs(left - right)
		return c.Max.allows(distance-rounding, w) && (len(c.Min.Stages) == 0 || distance+rounding >= c.Min.after(w.by(c.Min.By)))
	}
}

// mayCompare is admits for a comparison. Most can be judged only on a whole match, since a later ticket
// moves a mean. But where every player is measured, a player can fail against a constant alone, and two
// players cannot both be near one number if they are far from each other.
func (c *Constraint) mayCompare(group []*Ticket, t *Ticket, w waits) bool {
	left, right := &c.Comparison.Sides[0], &c.Comparison.Sides[1]
	if left.Statistic != Each || left.readsTeams() {
		return true
	}
	for _, own := range c.of(t).each.numbers[0] {
		if right.Statistic == Constant && !c.relates(own, right.Value, w) {
			return false
		}
		for _, o := range group {
			if !c.Max.allows(math.Abs(own-c.of(o).each.numbers[0][0])/2-rounding, w) {
				return false
			}
		}
	}
	return true
}
