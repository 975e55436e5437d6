// Package match forms matches from waiting tickets. A Mode's rules are hard limits; inside them, a Pool
// holds out for a closer match for as long as the mode's target wait allows.
//
// The package is pure: time is an argument, it does no I/O, and the same calls give the same matches.
package match

import (
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/structpb"
)

// Spec is the definition of a game mode. Package config reads and checks one.
type Spec struct {
	Regions []string
	Teams   []Team
	// SizeGap limits the largest team's size minus the smallest's.
	SizeGap Limit
	// MultipleOf divides every team's size. Zero means 1.
	MultipleOf int
	// PartyGap limits how much the teams' largest parties differ in size.
	PartyGap Limit
	// Spread limits the highest ticket rating minus the lowest.
	Spread Limit
	// TeamGap limits the highest team mean minus the lowest.
	TeamGap     Limit
	PartyRating Aggregate
	// Rating, if not empty, names the number among Attributes that stands in for each player's rating.
	Rating string
	// Ping limits each ticket's ping to the match's region, in milliseconds.
	Ping        Limit
	Attributes  []Attribute
	Constraints []Constraint
	Plugins     []Plugin
	// TargetWait is the mean wait that may be spent on closer matches. Zero matches as soon as it is legal.
	TargetWait time.Duration
	Backfill   Backfill
}

// Team is one side of a match.
type Team struct {
	Name string
	// It has from Min to Size players.
	Min  Limit
	Size int
}

// Rule is a studio's own rule or score.
type Rule interface {
	// Judge sees a match that the mode's other rules allow. It forbids the match, or gives it a cost of
	// zero or more, in rating points, which counts like that much more spread. It is called often, must
	// give the same answer for the same match, and must not keep or change m.
	Judge(m *Match) (cost float64, ok bool)
}

// RuleFunc makes a Rule of a function.
type RuleFunc func(m *Match) (cost float64, ok bool)

// Judge calls f.
func (f RuleFunc) Judge(m *Match) (cost float64, ok bool) { return f(m) }

// Plugin is a Rule under the name that the configuration gives it. A nil Rule allows every match.
type Plugin struct {
	Name string
	Rule Rule
}

// Match is a set of tickets, placed in teams.
type Match struct {
	Region, Build string
	// Entries are in the order of the mode's teams.
	Entries []Entry
	// Attributes are what all players share: the value of a Same rule, the list of an Overlap rule.
	Attributes      map[string]*structpb.Value
	Spread, TeamGap float64
	// Opening, if set, is the running match that the one entry joins.
	Opening *Opening
}

// Entry is a ticket's place in a match.
type Entry struct {
	Ticket *Ticket
	Team   string
	// Roles has one role a player, "" in a seat that needs none. It is nil in a team without roles.
	Roles []string
}

// Mode is a Spec made ready for matching. It is safe for concurrent use, and its Spec must not change.
type Mode struct {
	Spec

	maxPlayers, largestTeam int
	// matchRules and teamRules are the constraints that a search has to check, over the whole match and
	// in each team. A lasting Same rule is in neither: it keeps its tickets in separate groups.
	matchRules []*Constraint
	teamRules  [][]*Constraint
	// splitRules are those of matchRules that also depend on how the match is split into teams.
	splitRules []*Constraint
	// seatRules are those that a running match has to be judged by as a whole, for each new ticket.
	seatRules []*Constraint
	// twin is, for each team, the first team that is interchangeable with it.
	twin   []int
	bounds []bound
	// widenings are the waits at which some limit loosens, in order.
	widenings []time.Duration
	steady    bool // some limit also loosens between them
	// onlyRegion has the ping list of a ticket that names each region.
	onlyRegion [][]ping
	// A match costs its spread, plus its team gap and its mean needless ping at these weights.
	gapWeight, pingWeight float64
	// negligible is the cost up to which a match counts as perfect.
	negligible float64
}

// Compile prepares a valid Spec.
func Compile(spec Spec) *Mode {
	m := &Mode{Spec: spec, teamRules: make([][]*Constraint, len(spec.Teams))}
	m.MultipleOf = max(1, m.MultipleOf)
	m.Constraints = slices.Clone(spec.Constraints)
	for i := range m.Constraints {
		c := &m.Constraints[i]
		c.index, c.parts, c.everyTeam = i, nil, c.PerTeam && (len(c.Teams) == 0 || len(c.Teams) == len(m.Teams))
		for _, part := range c.Parts {
			c.parts = append(c.parts, &m.Constraints[part])
		}
		if c.Nested {
			continue
		}
		if c.late() || c.Kind == Shares || c.Kind == Overlap && len(c.Max.Stages) > 0 {
			m.seatRules = append(m.seatRules, c)
		}
		if !c.PerTeam && !c.partitions() {
			m.matchRules = append(m.matchRules, c)
		}
		for k := range m.Teams {
			if c.covers(k) {
				m.teamRules[k] = append(m.teamRules[k], c)
			}
		}
	}
	m.splitRules = slices.DeleteFunc(slices.Clone(m.matchRules), func(c *Constraint) bool { return !c.readsTeams() })
	for k, team := range m.Teams {
		m.maxPlayers += team.Size
		m.largestTeam = max(m.largestTeam, team.Size)
		m.twin = append(m.twin, m.firstTwin(k))
	}
	for r := range m.Regions {
		m.onlyRegion = append(m.onlyRegion, []ping{{region: r}})
	}
	m.bounds = m.makeBounds()
	m.findWidenings()

	// The first limits say what the designer thinks of as a lot of rating and a lot of ping.
	m.pingWeight = m.Spread.scale(200) / m.Ping.scale(60) / 3
	// With many teams the gap only follows the spread; with two it is what players feel most.
	teams := float64(max(2, len(m.Teams)))
	m.gapWeight = 6.4 / (teams * teams)
	m.negligible = m.Spread.scale(0) / 100 * (1 + m.gapWeight)
	return m
}

// askPlugins returns the cost that the plug-ins add to a match, or the one that forbids it.
func (m *Mode) askPlugins(match *Match) (total float64, refuser *Plugin) {
	for i, plugin := range m.Plugins {
		if plugin.Rule == nil {
			continue
		}
		cost, ok := plugin.Rule.Judge(match)
		if !ok {
			return 0, &m.Plugins[i]
		}
		if cost > 0 { // not NaN either
			total += min(cost, math.MaxFloat32)
		}
	}
	return total, nil
}

// MaxPlayers is the size of a full match.
func (m *Mode) MaxPlayers() int { return m.maxPlayers }

// LargestTeam is the size of the largest team when it is full.
func (m *Mode) LargestTeam() int { return m.largestTeam }

func (m *Mode) firstTwin(k int) int {
	team := m.Teams[k]
	for j, other := range m.Teams[:k] {
		if other.Size == team.Size && other.Min.equal(team.Min) && !slices.ContainsFunc(m.Constraints, func(c Constraint) bool { return c.tellsApart(j, k) }) {
			return j
		}
	}
	return k
}

func (m *Mode) findWidenings() {
	limits := []Limit{m.SizeGap, m.PartyGap, m.Spread, m.TeamGap, m.Ping}
	var moments []time.Duration
	for _, team := range m.Teams {
		limits = append(limits, team.Min)
	}
	for _, c := range m.Constraints {
		limits = append(limits, c.Min, c.Max)
		moments = append(moments, c.Until)
	}
	for _, l := range limits {
		moments = append(moments, l.moments()...)
		m.steady = m.steady || l.Steady
	}
	slices.Sort(moments)
	m.widenings = slices.Compact(moments)
}

// nextWidening is the first wait after this one at which a limit loosens.
func (m *Mode) nextWidening(wait time.Duration) time.Duration {
	if i, _ := slices.BinarySearch(m.widenings, wait+1); i < len(m.widenings) {
		return m.widenings[i]
	}
	return forever
}

func (m *Mode) widensBetween(from, to time.Duration) bool {
	next := m.nextWidening(from)
	return next <= to || m.steady && from < to && next != forever
}

func (m *Mode) minSize(team int, w waits) int {
	return m.roundUp(m.Teams[team].Min.least(w))
}

func (m *Mode) roundUp(size int) int {
	if m.MultipleOf == 1 {
		return size
	}
	return (size + m.MultipleOf - 1) / m.MultipleOf * m.MultipleOf
}

func (m *Mode) minPlayers(w waits) int {
	total := 0
	for k := range m.Teams {
		total += m.minSize(k, w)
	}
	return total
}

// Aggregate is how one number is taken for a party.
type Aggregate int

// The ways to take a party's number.
const (
	Mean Aggregate = iota
	Highest
	Lowest
)

// of aggregates the n numbers that value gives.
func (a Aggregate) of(n int, value func(i int) float64) float64 {
	sum, low, high := 0.0, math.Inf(1), math.Inf(-1)
	for i := range n {
		v := value(i)
		sum, low, high = sum+v, min(low, v), max(high, v)
	}
	switch {
	case a == Highest, low == high: // equal numbers keep their value, free of rounding
		return high
	case a == Lowest:
		return low
	default:
		return sum / float64(n)
	}
}
