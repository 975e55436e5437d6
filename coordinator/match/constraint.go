package match

import (
	"math"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// Kind is what a Constraint asks of an attribute.
type Kind int

// The kinds of Constraint.
const (
	Same      Kind = iota // all players have one value
	Different             // no two players have the same value
	Distance              // the parties' numbers are within Max of each other
	Overlap               // from Min to Max items are on every player's list
	Block                 // nobody's list holds the id of a player in another party
	Require               // every player passes Test
	Count                 // from Min to Max players pass Test
	Roles                 // each of Roles has its players, who list that role
	Shares                // each player's list has from Min to Max items of Stock
	Compare               // the two sides of Comparison stand in its relation
	Any                   // at least one of Parts holds
	All                   // all of Parts hold
	None                  // none of Parts holds; their limits must not widen
)

// MaxRoles is the most roles that one constraint may name.
const MaxRoles = 8

// Constraint is a rule on attributes.
type Constraint struct {
	// Name is how explanations refer to the rule.
	Name string
	Kind Kind
	// Attribute is an index into the mode's Attributes. It is negative for Compare, Any, All and None.
	Attribute int
	// Party, if set, gives every player their party's value in place of their own.
	Party Pooling
	// PerTeam applies the rule in each of Teams, or in every team if that is empty, and not to the match
	// as a whole. Require and Roles are always per team.
	PerTeam bool
	Teams   []int
	// Until, if not zero, is the wait at which the rule is dropped.
	Until      time.Duration
	By         Clock
	Min, Max   Limit
	Test       Test
	Roles      []Role
	Stock      Stock
	Comparison Comparison
	// Parts are indexes into the mode's Constraints. Each of them is Nested: it does not apply on its own.
	Parts  []int
	Nested bool

	index     int
	parts     []*Constraint
	everyTeam bool // it applies in each of the mode's teams
}

// Test is a condition on one player's value.
type Test struct {
	// The value, or an item of its list, is one of Any, if there are some, and none of None. See Words.
	Any, None []string
	// A number is from AtLeast to AtMost, where they are set.
	AtLeast, AtMost *float64
}

// Role is a number of seats in a team.
type Role struct {
	Name  string
	Seats int
}

func (t *Test) passes(v *structpb.Value) bool {
	words, number := wordSet(Words(v)), v.GetNumberValue()
	held := func(word string) bool { return has(words, word) }
	return (len(t.Any) == 0 || slices.ContainsFunc(t.Any, held)) && !slices.ContainsFunc(t.None, held) &&
		(t.AtLeast == nil || number >= *t.AtLeast) && (t.AtMost == nil || number <= *t.AtMost)
}

// fact is what one constraint needs to know of a party.
type fact struct {
	number float64         // Distance: the party's. Require, Count: how many players pass
	words  []string        // a word set: the players' values; for Overlap, the items that they share
	ids    []string        // Block: the players, as a word set
	roles  []uint8         // Roles: for each player, a bit for each role they accept
	value  *structpb.Value // Same
	each   *perPlayer      // Shares, Compare
}

type perPlayer struct {
	lists   [][]string   // word sets
	numbers [2][]float64 // for each side of the comparison
}

// read takes a party's fact from its players' values of each attribute.
func (c *Constraint) read(attributes []Attribute, players []*musterv1.Player, all [][]*structpb.Value) fact {
	var f fact
	var values []*structpb.Value
	if c.Attribute >= 0 {
		values = c.Party.apply(all[c.Attribute])
	}
	switch c.Kind {
	case Same, Different, Block:
		for i, v := range values {
			f.words = appendWords(f.words, v)
			if c.Kind == Block {
				f.ids = append(f.ids, strings.Clone(players[i].Id))
			}
		}
		f.words, f.ids = wordSet(f.words), wordSet(f.ids)
		if c.Kind == Same {
			f.value = proto.CloneOf(values[0])
		}
	case Distance:
		f.number = attributes[c.Attribute].Party.of(len(values), func(i int) float64 { return values[i].GetNumberValue() })
	case Overlap:
		f.words = intersection(values)
	case Shares:
		f.words, f.each = c.brought(players, all), &perPlayer{}
		for _, v := range values {
			f.each.lists = append(f.each.lists, wordSet(Words(v)))
		}
	case Compare:
		f.each = &perPlayer{numbers: [2][]float64{c.measured(0, all), c.measured(1, all)}}
	case Any, All, None:
	case Require, Count:
		for _, v := range values {
			if c.Test.passes(v) {
				f.number++
			}
		}
	case Roles:
		f.roles = make([]uint8, len(values))
		for i, v := range values {
			accepted := Words(v)
			for r, role := range c.Roles {
				if slices.Contains(accepted, role.Name) {
					f.roles[i] |= 1 << r
				}
			}
		}
	}
	return f
}

func (c *Constraint) of(t *Ticket) *fact { return &t.details.facts[c.index] }

// partitions reports whether tickets that differ under c can never meet.
func (c *Constraint) partitions() bool {
	return c.Kind == Same && !c.PerTeam && c.Until == 0 && !c.Nested
}

func (c *Constraint) covers(team int) bool {
	return c.PerTeam && (len(c.Teams) == 0 || slices.Contains(c.Teams, team))
}

func (c *Constraint) dropped(w waits) bool { return c.Until > 0 && w.by(c.By) >= c.Until }

// admits reports whether t may join a group that satisfies c so far and has this many seats in all.
// What it refuses, no further ticket could put right.
func (c *Constraint) admits(group []*Ticket, t *Ticket, seats int, w waits) bool {
	switch {
	case c.dropped(w):
		return true
	case c.Kind == Compare:
		return c.mayCompare(group, t, w)
	case c.Parts != nil:
		return c.partsAdmit(group, t, seats, w, true)
	}
	f := c.of(t)
	switch c.Kind {
	case Same:
		return len(f.words) == 1 && (len(group) == 0 || c.of(group[0]).words[0] == f.words[0])
	case Different:
		return len(f.words) == t.Players() && !slices.ContainsFunc(group, func(o *Ticket) bool { return meet(f.words, c.of(o).words) })
	case Distance:
		return !slices.ContainsFunc(group, func(o *Ticket) bool { return !c.Max.allows(math.Abs(f.number-c.of(o).number), w) })
	case Overlap:
		return c.overlap(group, t, c.Min.least(w)) == c.Min.least(w)
	case Shares:
		return c.mayShare(group, t, w)
	case Block:
		return !slices.ContainsFunc(group, func(o *Ticket) bool { return meet(f.words, c.of(o).ids) || meet(f.ids, c.of(o).words) })
	case Require:
		return int(f.number) == t.Players()
	case Count:
		passing := c.passing(group) + int(f.number)
		return c.Max.allows(float64(passing), w) && passing+seats-headcount(group)-t.Players() >= c.Min.least(w)
	default:
		var cast casting
		return cast.fill(c, group, t) <= seats-headcount(group)-t.Players()
	}
}

// completes reports whether a group that c has admitted needs nobody more.
func (c *Constraint) completes(group []*Ticket, w waits) bool {
	switch {
	case c.dropped(w):
		return true
	case c.Kind == Count:
		return c.passing(group) >= c.Min.least(w)
	case c.Kind == Roles:
		var cast casting
		return cast.fill(c, group, nil) == 0
	case c.Kind == Overlap && len(c.Max.Stages) > 0 && len(group) > 0:
		return c.Max.allows(float64(c.overlap(group[1:], group[0], math.MaxInt)), w)
	case c.Kind == Shares:
		return c.shares(group, w)
	case c.late():
		return c.can(true, group, nil, w)
	default:
		return true
	}
}

// holds checks a whole group.
func (c *Constraint) holds(group []*Ticket, seats int, w waits) bool {
	return (c.late() || c.Kind == Shares || c.admitsAll(group, seats, w)) && c.completes(group, w)
}

func (c *Constraint) admitsAll(group []*Ticket, seats int, w waits) bool {
	switch last := len(group) - 1; {
	case last < 0 || c.dropped(w):
		return true
	case c.Kind == Count, c.Kind == Overlap: // these judge a newcomer together with the whole group
		return c.admits(group[:last], group[last], seats, w)
	case c.Kind == Distance:
		var numbers extent[float64]
		for _, t := range group {
			numbers.add(c.of(t).number)
		}
		return c.Max.allows(numbers.width(), w)
	}
	for i, t := range group {
		if !c.admits(group[:i], t, seats, w) {
			return false
		}
	}
	return true
}

// overlap counts, up to enough, the items that t shares with a group.
func (c *Constraint) overlap(group []*Ticket, t *Ticket, enough int) (n int) {
	words := c.of(t).words
	for i := 0; i < len(words) && n < enough; i++ {
		if c.onEveryList(group, words[i]) {
			n++
		}
	}
	return n
}

func (c *Constraint) passing(group []*Ticket) int {
	n := 0
	for _, t := range group {
		n += int(c.of(t).number)
	}
	return n
}

func (c *Constraint) onEveryList(group []*Ticket, word string) bool {
	return !slices.ContainsFunc(group, func(t *Ticket) bool { return !has(c.of(t).words, word) })
}

// shared is what a whole match has in common under c, or nil.
func (c *Constraint) shared(group []*Ticket) *structpb.Value {
	if c.PerTeam || c.Nested {
		return nil
	}
	first := c.of(group[0])
	if c.Kind == Same && c.holds(group, 0, waits{}) {
		return first.value
	}
	if c.Kind != Overlap {
		return nil
	}
	return listOf(slices.DeleteFunc(slices.Clone(first.words), func(word string) bool { return !c.onEveryList(group[1:], word) }))
}

func headcount(group []*Ticket) int {
	n := 0
	for _, t := range group {
		n += t.Players()
	}
	return n
}
