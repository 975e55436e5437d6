package match_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/mustermm/muster/coordinator/match"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// referee judges a match from the Spec and the raw requests. It shares no code with the matcher.
type referee struct {
	spec           *match.Spec
	now            time.Time
	oldest, newest time.Duration
}

// member is a player, with their request.
type member struct {
	*musterv1.Player
	req *request
}

func requestOf(t *match.Ticket) *request {
	req, _ := t.Owner.(*request)
	return req
}

func membersOf(tickets []*match.Ticket) (members []member) {
	for _, t := range tickets {
		for _, p := range requestOf(t).Players {
			members = append(members, member{p, requestOf(t)})
		}
	}
	return members
}

func valueAfter(l match.Limit, wait time.Duration, unset float64) float64 {
	value := unset
	for i, stage := range l.Stages {
		if stage.After <= wait {
			value = stage.Value
		} else if previous := l.Stages[i-1]; l.Steady && previous.After <= wait {
			value += (stage.Value - previous.Value) * (wait - previous.After).Seconds() / (stage.After - previous.After).Seconds()
		}
	}
	return value
}

func (r *referee) wait(by match.Clock) time.Duration {
	if by == match.Newest {
		return r.newest
	}
	return r.oldest
}

func (r *referee) over(v float64, l match.Limit) bool {
	return v > valueAfter(l, r.wait(l.By), math.Inf(1))+1e-7
}

func (r *referee) under(n int, l match.Limit) bool {
	return float64(n) < valueAfter(l, r.wait(l.By), 0)-1e-7
}

func aggregate(how match.Aggregate, values []float64) float64 {
	sum := 0.0
	for _, v := range values {
		sum += v
	}
	return map[match.Aggregate]float64{match.Mean: sum / float64(len(values)), match.Highest: slices.Max(values), match.Lowest: slices.Min(values)}[how]
}

func width(values []float64) float64 { return slices.Max(values) - slices.Min(values) }

func mapped[A, B any](items []A, f func(A) B) (results []B) {
	for _, item := range items {
		results = append(results, f(item))
	}
	return results
}

func (r *referee) rating(req *request) float64 {
	return aggregate(r.spec.PartyRating, mapped(req.Players, func(p *musterv1.Player) float64 {
		if r.spec.Rating != "" {
			return p.Attributes[r.spec.Rating].GetNumberValue()
		}
		return p.Rating
	}))
}

// judge says what is wrong with these teams playing in a region at r.now.
func (r *referee) judge(teams [][]*match.Ticket, region string) error {
	all := slices.Concat(teams...)
	waits := mapped(all, func(t *match.Ticket) time.Duration { return r.now.Sub(t.Since()) })
	r.oldest, r.newest = slices.Max(waits), slices.Min(waits)
	if err := r.judgeTeams(teams); err != nil {
		return err
	}
	for i, t := range all {
		req, wait := requestOf(t), r.wait(r.spec.Ping.By)
		if r.spec.Ping.By == match.Own {
			wait = waits[i]
		}
		ping, measured := req.Latency[region]
		switch {
		case !r.now.Before(t.Expires()), slices.Index(all, t) != i, req.Build != requestOf(all[0]).Build:
			return errors.New("a ticket is expired, repeated or of another build")
		case req.Region != "" && req.Region != region, len(req.Latency) > 0 && !measured, ping > valueAfter(r.spec.Ping, wait, math.Inf(1))+1e-7:
			return errors.New("region")
		}
	}
	if r.over(width(mapped(mapped(all, requestOf), r.rating)), r.spec.Spread) {
		return errors.New("spread")
	}
	for _, c := range r.spec.Constraints {
		if !c.Nested && !r.follows(&c, teams) {
			return errors.New(c.Name)
		}
	}
	return nil
}

func (r *referee) judgeTeams(teams [][]*match.Ticket) error {
	var sizes, parties, means []float64
	for k, team := range teams {
		members := membersOf(team)
		if n := len(members); r.under(n, r.spec.Teams[k].Min) || n > r.spec.Teams[k].Size || n%max(1, r.spec.MultipleOf) != 0 {
			return errors.New("team size")
		}
		sizes = append(sizes, float64(len(members)))
		parties = append(parties, slices.Max(mapped(members, func(m member) float64 { return float64(len(m.req.Players)) })))
		means = append(means, aggregate(match.Mean, mapped(members, func(m member) float64 { return r.rating(m.req) })))
	}
	if r.over(width(sizes), r.spec.SizeGap) || r.over(width(parties), r.spec.PartyGap) || r.over(width(means), r.spec.TeamGap) {
		return fmt.Errorf("teams of sizes %v, largest parties %v and means %v", sizes, parties, means)
	}
	return nil
}

func (r *referee) value(c *match.Constraint, m member) any { return r.pooled(c.Party, c.Attribute, m) }

func (r *referee) ownValue(attribute int, m member) any {
	a := r.spec.Attributes[attribute]
	if v, ok := m.Attributes[a.Name]; ok {
		return v.AsInterface()
	}
	if v, ok := m.req.Attributes[a.Name]; ok {
		return v.AsInterface()
	}
	return a.Default.AsInterface()
}

func (r *referee) holds(c *match.Constraint, m member, word string) bool {
	if list, ok := r.value(c, m).([]any); ok {
		return slices.Contains(list, any(word))
	}
	return fmt.Sprint(r.value(c, m)) == word
}

func (r *referee) passes(c *match.Constraint, m member) bool {
	held := func(word string) bool { return r.holds(c, m, word) }
	number, _ := r.value(c, m).(float64)
	return (c.Test.Any == nil || slices.ContainsFunc(c.Test.Any, held)) && !slices.ContainsFunc(c.Test.None, held) &&
		(c.Test.AtLeast == nil || number >= *c.Test.AtLeast) && (c.Test.AtMost == nil || number <= *c.Test.AtMost)
}

func (r *referee) obeys(c *match.Constraint, members []member) bool {
	anyPair := func(bad func(a, b member) bool) bool {
		return slices.ContainsFunc(members, func(a member) bool {
			return slices.ContainsFunc(members, func(b member) bool { return a != b && bad(a, b) })
		})
	}
	switch c.Kind {
	case match.Same, match.Different:
		return !anyPair(func(a, b member) bool { return (r.value(c, a) == r.value(c, b)) == (c.Kind == match.Different) })
	case match.Block:
		return !anyPair(func(a, b member) bool { return a.req != b.req && r.holds(c, a, b.Id) })
	case match.Distance:
		return !r.over(width(mapped(members, func(m member) float64 {
			return aggregate(r.spec.Attributes[c.Attribute].Party, mapped(m.req.Players, func(p *musterv1.Player) float64 {
				number, _ := r.value(c, member{p, m.req}).(float64)
				return number
			}))
		})), c.Max)
	case match.Overlap:
		list, _ := r.value(c, members[0]).([]any)
		shared := len(slices.DeleteFunc(list, func(item any) bool {
			return slices.ContainsFunc(members, func(m member) bool { return !r.holds(c, m, fmt.Sprint(item)) })
		}))
		return !r.under(shared, c.Min) && !r.over(float64(shared), c.Max)
	case match.Shares:
		return r.shares(c, members)
	case match.Roles:
		var seats []string
		for _, role := range c.Roles {
			seats = append(seats, slices.Repeat([]string{role.Name}, role.Seats)...)
		}
		return r.canFill(c, seats, members)
	default:
		passing := len(slices.DeleteFunc(slices.Clone(members), func(m member) bool { return !r.passes(c, m) }))
		if c.Kind == match.Require {
			return passing == len(members)
		}
		return !r.under(passing, c.Min) && !r.over(float64(passing), c.Max)
	}
}

func (r *referee) canFill(c *match.Constraint, seats []string, members []member) bool {
	for i, m := range members {
		if len(seats) > 0 && r.holds(c, m, seats[0]) && r.canFill(c, seats[1:], slices.Delete(slices.Clone(members), i, i+1)) {
			return true
		}
	}
	return len(seats) == 0
}

// judgeMade also checks what a match says of itself.
func (r *referee) judgeMade(m made) error {
	r.now = m.at
	teams := make([][]*match.Ticket, len(r.spec.Teams))
	roles := make([][]string, len(teams))
	for _, e := range m.Entries {
		k := slices.IndexFunc(r.spec.Teams, func(team match.Team) bool { return team.Name == e.Team })
		teams[k], roles[k] = append(teams[k], e.Ticket), append(roles[k], e.Roles...)
	}
	if err := r.judge(teams, m.Region); err != nil {
		return err
	}
	if spread := width(mapped(mapped(slices.Concat(teams...), requestOf), r.rating)); math.Abs(spread-m.Spread) > 1e-6 {
		return fmt.Errorf("the spread is %v, not %v", spread, m.Spread)
	}
	for _, c := range r.spec.Constraints {
		for _, k := range c.Teams {
			for _, role := range c.Roles {
				filled := 0
				for i, member := range membersOf(teams[k]) {
					if roles[k][i] == role.Name && r.holds(&c, member, role.Name) {
						filled++
					}
				}
				if filled != role.Seats && c.Until == 0 {
					return fmt.Errorf("team %d has the roles %q", k, roles[k])
				}
			}
		}
	}
	return nil
}

// findMatch tries every way to put the others in a team or leave them out. It returns a legal match that
// holds the ticket, if there is one.
func (r *referee) findMatch(t *match.Ticket, others []*match.Ticket) (found [][]string) {
	tickets := append([]*match.Ticket{t}, others...)
	teams, sizes := make([][]*match.Ticket, len(r.spec.Teams)), make([]int, len(r.spec.Teams))
	var place func(i int) bool
	place = func(i int) bool {
		if i == len(tickets) {
			return !slices.Contains(sizes, 0) && slices.ContainsFunc(r.spec.Regions, func(region string) bool { return r.judge(teams, region) == nil })
		}
		for k, team := range teams {
			if n := tickets[i].Players(); sizes[k]+n <= r.spec.Teams[k].Size {
				teams[k], sizes[k] = append(team, tickets[i]), sizes[k]+n
				if place(i + 1) {
					return true
				}
				teams[k], sizes[k] = team, sizes[k]-n
			}
		}
		return i > 0 && place(i+1)
	}
	if !place(0) {
		return nil
	}
	return mapped(teams, func(team []*match.Ticket) []string { return mapped(team, func(t *match.Ticket) string { return t.ID }) })
}
