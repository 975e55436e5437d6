package match_test

import (
	"fmt"
	"math"
	"slices"

	"github.com/mustermm/muster/coordinator/match"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// follows judges one rule on a match's teams.
func (r *referee) follows(c *match.Constraint, teams [][]*match.Ticket) bool {
	held := mapped(c.Parts, func(part int) bool { return r.follows(&r.spec.Constraints[part], teams) })
	switch {
	case c.Until > 0 && r.wait(c.By) >= c.Until:
		return true
	case c.Kind == match.Any:
		return slices.Contains(held, true)
	case c.Kind == match.All:
		return !slices.Contains(held, false)
	case c.Kind == match.None:
		return !slices.Contains(held, true)
	case c.Kind == match.Compare:
		return r.compares(c, teams)
	case !c.PerTeam:
		return r.obeys(c, membersOf(slices.Concat(teams...)))
	}
	for k, team := range teams {
		if (len(c.Teams) == 0 || slices.Contains(c.Teams, k)) && !r.obeys(c, membersOf(team)) {
			return false
		}
	}
	return true
}

// pooled is the value that a player counts with.
func (r *referee) pooled(how match.Pooling, attribute int, m member) any {
	party := mapped(m.req.Players, func(p *musterv1.Player) any { return r.ownValue(attribute, member{p, m.req}) })
	switch how {
	case match.Unpooled:
		return r.ownValue(attribute, m)
	case match.PoolUnion:
		return itemsOnLists(party, 1)
	case match.PoolIntersection:
		return itemsOnLists(party, len(party))
	default:
		by := map[match.Pooling]match.Aggregate{match.PoolMean: match.Mean, match.PoolHighest: match.Highest, match.PoolLowest: match.Lowest}[how]
		return aggregate(by, mapped(party, func(v any) float64 { return valueOf(v).GetNumberValue() }))
	}
}

// itemsOnLists gives the items that are on at least this many of the lists.
func itemsOnLists(lists []any, least int) []any {
	items, seen := []any{}, map[any]int{}
	for _, list := range lists {
		for _, item := range valueOf(list).GetListValue().AsSlice() {
			if seen[item]++; seen[item] == least {
				items = append(items, item)
			}
		}
	}
	return items
}

func (r *referee) shares(c *match.Constraint, members []member) bool {
	stock := mapped(c.Stock.Items, func(item string) any { return item })
	brought := func(m member) any { return r.pooled(c.Party, c.Stock.Attribute, m) }
	switch c.Stock.Source {
	case match.PlayerIDs:
		stock = mapped(members, func(m member) any { return m.Id })
	case match.Anyones:
		stock = itemsOnLists(mapped(members, brought), 1)
	case match.Everyones:
		stock = itemsOnLists(mapped(members, brought), len(members))
	default:
	}
	return !slices.ContainsFunc(members, func(m member) bool {
		n := len(slices.DeleteFunc(slices.Clone(stock), func(item any) bool { return !r.holds(c, m, fmt.Sprint(item)) }))
		return r.under(n, c.Min) || r.over(float64(n), c.Max)
	})
}

func statistic(s match.Statistic, numbers []float64) []float64 {
	if s == match.Each || len(numbers) == 0 {
		return numbers
	}
	sorted, n, mean := slices.Sorted(slices.Values(numbers)), len(numbers), aggregate(match.Mean, numbers)
	return []float64{map[match.Statistic]float64{
		match.Average: mean, match.Largest: sorted[n-1], match.Smallest: sorted[0], match.Median: (sorted[n/2] + sorted[(n-1)/2]) / 2,
		match.Sum: mean * float64(n), match.Headcount: float64(n),
	}[s]}
}

func (r *referee) measure(c *match.Constraint, of match.Measure, teams [][]*match.Ticket) []float64 {
	if of.Statistic == match.Constant {
		return []float64{of.Value}
	}
	var all, byTeam []float64
	for k, team := range teams {
		if len(of.Teams) == 0 || slices.Contains(of.Teams, k) {
			numbers := mapped(membersOf(team), func(m member) float64 { return valueOf(r.pooled(c.Party, of.Attribute, m)).GetNumberValue() })
			all, byTeam = append(all, numbers...), append(byTeam, statistic(of.Statistic, numbers)...)
		}
	}
	if of.PerTeam {
		return statistic(of.Across, byTeam)
	}
	return statistic(of.Statistic, all)
}

func (r *referee) compares(c *match.Constraint, teams [][]*match.Ticket) bool {
	for _, left := range r.measure(c, c.Comparison.Sides[0], teams) {
		for _, right := range r.measure(c, c.Comparison.Sides[1], teams) {
			d := math.Round((left-right)*1e8) / 1e8
			if !map[match.Relation]bool{
				match.Below: d < 0, match.AtMost: d <= 0, match.Equal: d == 0, match.Unequal: d != 0, match.AtLeast: d >= 0, match.Above: d > 0,
				match.Apart: !r.over(math.Abs(d), c.Max) && math.Abs(d)+1e-7 >= valueAfter(c.Min, r.wait(c.Min.By), 0),
			}[c.Comparison.Relation] {
				return false
			}
		}
	}
	return true
}
