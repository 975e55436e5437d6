package config

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/mustermm/muster/coordinator/match"
)

// maxRules is the most rules, attributes or custom rules in a mode.
const maxRules = 32

// ruleKind is one of the keys that start a rule.
type ruleKind struct {
	kind match.Kind
	// types are those of the attributes that it can read. The first is assumed for one that is not declared.
	types   []match.Type
	options []string
}

var (
	commonOptions = []string{"name", "per", "teams", "until", "by"}
	testOptions   = []string{"is", "is_not", "at_least", "at_most"}
	ruleKinds     = map[string]ruleKind{
		"same":      {match.Same, []match.Type{match.Text, match.Number}, nil},
		"different": {match.Different, []match.Type{match.Text, match.Number}, nil},
		"distance":  {match.Distance, []match.Type{match.Number}, []string{"max"}},
		"overlap":   {match.Overlap, []match.Type{match.List}, []string{"min"}},
		"block":     {match.Block, []match.Type{match.List}, nil},
		"require":   {match.Require, []match.Type{match.Text, match.Number, match.List}, testOptions},
		"count":     {match.Count, []match.Type{match.Text, match.Number, match.List}, append([]string{"min", "max"}, testOptions...)},
		"roles":     {match.Roles, []match.Type{match.List}, []string{"need"}},
	}
)

func (r *reader) rules(mode *node, spec *match.Spec, teamsByName map[string][]int) {
	for _, n := range mode.get("attributes").all() {
		a := match.Attribute{Name: n.key, Type: pick[match.Type](n.get("type"), types), Party: pick[match.Aggregate](n.get("party"), aggregates)}
		if value := n.get("default"); value != nil {
			a.Default = r.value(value, a.Type)
		}
		if party := n.get("party"); party != nil && a.Type != match.Number {
			r.fail(party, "remove it", "applies only to a number")
		}
		spec.Attributes = append(spec.Attributes, a)
	}
	hasRoles := map[int]bool{}
	for _, n := range mode.get("rules").all() {
		head := r.ruleHead(n)
		if head == nil || r.problem != nil {
			return
		}
		c := match.Constraint{
			Name: cmp.Or(n.get("name").text(), head.key+": "+head.text()), Kind: ruleKinds[head.key].kind,
			Attribute: r.attribute(n, head, spec),
			Until:     r.duration(n.get("until"), 0, time.Millisecond), By: pick[match.Clock](n.get("by"), clocks),
			Min: r.limit(n.get("min"), falls), Max: r.limit(n.get("max"), rises),
		}
		seats := r.scope(n, &c, spec, teamsByName)
		r.options(n, &c, &spec.Attributes[c.Attribute], seats)
		for _, team := range c.Teams {
			if c.Kind == match.Roles && hasRoles[team] {
				r.fail(n, "list all of a team's roles in one rule", "team %q already has roles", spec.Teams[team].Name)
			}
			hasRoles[team] = hasRoles[team] || c.Kind == match.Roles
		}
		spec.Constraints = append(spec.Constraints, c)
	}
}

// ruleHead finds the key that says what kind of rule n is, and checks that the others suit it.
func (r *reader) ruleHead(n *node) *node {
	i := slices.IndexFunc(n.children, func(child *node) bool { return ruleKinds[child.key].types != nil })
	if i < 0 {
		r.fail(n, "start it with one of "+strings.Join(slices.Sorted(maps.Keys(ruleKinds)), ", "), "this rule does not say what it checks")
		return nil
	}
	head := n.children[i]
	options := slices.Concat(ruleKinds[head.key].options, commonOptions)
	for _, child := range n.children {
		switch {
		case child == head || slices.Contains(options, child.key):
		case ruleKinds[child.key].types != nil:
			r.fail(child, "start each rule with its own dash", "this is already a %s rule", head.key)
		default:
			r.fail(child, "its options are "+strings.Join(options, ", "), "does not apply to a %s rule", head.key)
		}
	}
	if by := n.get("by"); by != nil && n.get("until") == nil {
		r.fail(by, "to make min or max follow another wait, put `by` inside it", "applies only together with until")
	}
	return head
}

// attribute finds the attribute that a rule reads, and declares it if the file has not.
func (r *reader) attribute(rule, head *node, spec *match.Spec) int {
	name, readable := head.text(), ruleKinds[head.key].types
	i := slices.IndexFunc(spec.Attributes, func(a match.Attribute) bool { return a.Name == name })
	if i < 0 {
		a := match.Attribute{Name: name, Type: readable[0]}
		compared := slices.Concat(rule.get("is").list(), rule.get("is_not").list(), rule.get("at_least").list(), rule.get("at_most").list())
		if len(compared) > 0 && (compared[0].kind == "integer" || compared[0].kind == "number") {
			a.Type = match.Number
		}
		i, spec.Attributes = len(spec.Attributes), append(spec.Attributes, a)
	}
	a := &spec.Attributes[i]
	if !slices.Contains(readable, a.Type) {
		r.fail(head, "use another attribute, or change its type under attributes", "%q is a %s, and this rule reads a %s", name, a.Type, readable[0])
	}
	if head.key == "block" && a.Default == nil {
		a.Default = structpb.NewListValue(&structpb.ListValue{})
	}
	return i
}

// scope reads where a rule applies, and gives the seats in the smallest such place.
func (r *reader) scope(n *node, c *match.Constraint, spec *match.Spec, teamsByName map[string][]int) (seats int) {
	per, teams := n.get("per"), n.get("teams")
	c.PerTeam = per.text() == "team" || teams != nil || c.Kind == match.Roles
	if c.PerTeam && per.text() == "match" {
		r.fail(per, "remove it", "roles, and rules that name teams, apply per team")
	}
	if c.PerTeam = c.PerTeam || c.Kind == match.Require; !c.PerTeam {
		for _, team := range spec.Teams {
			seats += team.Size
		}
		return seats
	}
	for _, name := range teams.list() {
		if teamsByName[name.text()] == nil {
			r.fail(name, suggest(name.text(), slices.Sorted(maps.Keys(teamsByName))), "there is no team called %q", name.text())
		}
	}
	seats = math.MaxInt
	for k, team := range spec.Teams {
		if teams == nil || slices.ContainsFunc(teams.list(), func(name *node) bool { return slices.Contains(teamsByName[name.text()], k) }) {
			c.Teams, seats = append(c.Teams, k), min(seats, team.Size)
		}
	}
	return seats
}

func (r *reader) options(n *node, c *match.Constraint, a *match.Attribute, seats int) {
	switch c.Kind {
	case match.Distance:
		if n.get("max") == nil {
			r.fail(n, "add the largest difference allowed, such as `max: 10`", "max is missing")
		}
	case match.Overlap:
		if n.get("min") == nil {
			c.Min = match.Fixed(1)
		}
	case match.Require:
		c.Test = r.test(n, a.Type)
	case match.Count:
		c.Test = r.test(n, a.Type)
		if n.get("min") == nil && n.get("max") == nil {
			r.fail(n, "say how many players, such as `max: 2`", "min or max is missing")
		}
		if least, most := loosest(c.Min, 0), min(loosest(c.Max, math.Inf(1)), float64(seats)); math.Ceil(least) > most {
			r.fail(n.get("min"), "lower it", "no match is possible: it needs %v players where at most %v fit", least, most)
		}
	case match.Roles:
		needed := 0
		for _, role := range n.get("need").all() {
			c.Roles = append(c.Roles, match.Role{Name: role.key, Seats: role.intOr(0)})
			needed += role.intOr(0)
		}
		if needed == 0 {
			r.fail(n, "add the seats of each team, such as `need: {tank: 1, healer: 2}`", "need is missing")
		} else if needed > seats {
			r.fail(n.get("need"), "need fewer, or name the teams that it is for", "no match is possible: %d roles in a team of %d", needed, seats)
		}
	default:
	}
}

func (r *reader) test(n *node, of match.Type) match.Test {
	item := of
	if of == match.List {
		item = match.Text
	}
	words := func(key string) (words []string) {
		for _, value := range n.get(key).list() {
			words = append(words, match.Words(r.value(value, item))...)
		}
		return words
	}
	bound := func(key string) *float64 {
		if n.get(key) == nil {
			return nil
		}
		return new(r.value(n.get(key), of).GetNumberValue())
	}
	t := match.Test{Any: words("is"), None: words("is_not"), AtLeast: bound("at_least"), AtMost: bound("at_most")}
	switch {
	case t.Any == nil && t.None == nil && t.AtLeast == nil && t.AtMost == nil:
		r.fail(n, "add one of "+strings.Join(testOptions, ", "), "this rule does not say which values it means")
	case t.AtLeast != nil && t.AtMost != nil && *t.AtLeast > *t.AtMost:
		r.fail(n.get("at_least"), "swap them", "no number is at least %v and at most %v", *t.AtLeast, *t.AtMost)
	}
	return t
}

func (r *reader) value(n *node, of match.Type) *structpb.Value {
	v, err := structpb.NewValue(n.plain())
	if err == nil {
		err = of.Check(v)
	}
	if err != nil {
		r.fail(n, "the attribute is a "+of.String()+"; change this value, or its type under attributes", "%v", err)
	}
	return v
}
