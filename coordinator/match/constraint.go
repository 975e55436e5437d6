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
	Overlap               // at least Min items are on every player's list
	Block                 // nobody's list holds the id of a player in another party
	Require               // every player passes Test
	Count                 // from Min to Max players pass Test
	Roles                 // each of Roles has its players, who list that role
)

// MaxRoles is the most roles that one constraint may name.
const MaxRoles = 8

// Constraint is a rule on one attribute.
type Constraint struct {
	// Name is how explanations refer to the rule.
	Name string
	Kind Kind
	// Attribute is an index into the mode's Attributes.
	Attribute int
	// PerTeam applies the rule in each of Teams, or in every team if that is empty, and not to the match
	// as a whole. Require and Roles are always per team.
	PerTeam bool
	Teams   []int
	// Until, if not zero, is the wait at which the rule is dropped.
	Until    time.Duration
	By       Clock
	Min, Max Limit
	Test     Test
	Roles    []Role

	index int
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
}

func (c *Constraint) read(a *Attribute, players []*musterv1.Player, values []*structpb.Value) fact {
	var f fact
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
		f.number = a.Party.of(len(values), func(i int) float64 { return values[i].GetNumberValue() })
	case Overlap:
		f.words = wordSet(Words(values[0]))
		for _, v := range values[1:] {
			theirs := wordSet(Words(v))
			f.words = slices.DeleteFunc(f.words, func(word string) bool { return !has(theirs, word) })
		}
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
func (c *Constraint) partitions() bool { return c.Kind == Same && !c.PerTeam && c.Until == 0 }

func (c *Constraint) covers(team int) bool {
	return c.PerTeam && (len(c.Teams) == 0 || slices.Contains(c.Teams, team))
}

func (c *Constraint) dropped(w waits) bool { return c.Until > 0 && w.by(c.By) >= c.Until }

// admits reports whether t may join a group that satisfies c so far and has this many seats in all.
// What it refuses, no further ticket could put right.
func (c *Constraint) admits(group []*Ticket, t *Ticket, seats int, w waits) bool {
	if c.dropped(w) {
		return true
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
		missing := c.Min.least(w)
		for i := 0; i < len(f.words) && missing > 0; i++ {
			if c.onEveryList(group, f.words[i]) {
				missing--
			}
		}
		return missing <= 0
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
	default:
		return true
	}
}

// holds checks a whole group.
func (c *Constraint) holds(group []*Ticket, seats int, w waits) bool {
	for i, t := range group {
		if !c.admits(group[:i], t, seats, w) {
			return false
		}
	}
	return c.completes(group, w)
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
	if c.PerTeam {
		return nil
	}
	first := c.of(group[0])
	if c.Kind == Same && c.holds(group, 0, waits{}) {
		return first.value
	}
	if c.Kind != Overlap {
		return nil
	}
	list := &structpb.ListValue{}
	for _, word := range first.words {
		if c.onEveryList(group[1:], word) {
			list.Values = append(list.Values, structpb.NewStringValue(word))
		}
	}
	return structpb.NewListValue(list)
}

func headcount(group []*Ticket) int {
	n := 0
	for _, t := range group {
		n += t.Players()
	}
	return n
}
