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
	commonOptions = []string{"name", "until", "by"}
	// attributeOptions are for the rules that name one attribute.
	attributeOptions = []string{"per", "teams", "party"}
	testOptions      = []string{"is", "is_not", "at_least", "at_most"}
	ruleKinds        = map[string]*ruleKind{
		"same":      {match.Same, []match.Type{match.Text, match.Number}, nil},
		"different": {match.Different, []match.Type{match.Text, match.Number}, nil},
		"distance":  {match.Distance, []match.Type{match.Number}, []string{"max"}},
		"overlap":   {match.Overlap, []match.Type{match.List}, []string{"min", "max"}},
		"block":     {match.Block, []match.Type{match.List}, nil},
		"require":   {match.Require, []match.Type{match.Text, match.Number, match.List}, testOptions},
		"count":     {match.Count, []match.Type{match.Text, match.Number, match.List}, append([]string{"min", "max"}, testOptions...)},
		"roles":     {match.Roles, []match.Type{match.List}, []string{"need"}},
		"shares":    {match.Shares, []match.Type{match.List, match.Text}, []string{"with", "min", "max"}},
		"compare":   {match.Compare, nil, []string{"to", "must_be", "min", "max", "party"}},
		"any":       {match.Any, nil, nil},
		"all":       {match.All, nil, nil},
		"none":      {match.None, nil, nil},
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
	if rating := mode.get("rating"); rating != nil {
		spec.Rating = spec.Attributes[r.attribute(rating, spec, match.Number)].Name
	}
	for _, n := range mode.get("rules").all() {
		r.rule(n, spec, teamsByName, nesting{})
	}
}

// nesting says what a rule is a part of.
type nesting struct{ nested, negated bool }

// rule adds a rule to the spec, after its parts.
func (r *reader) rule(n *node, spec *match.Spec, teamsByName map[string][]int, in nesting) {
	head := r.ruleHead(n)
	if head == nil || r.problem != nil {
		return
	}
	kind := ruleKinds[head.key]
	c := match.Constraint{
		Name: cmp.Or(n.get("name").text(), strings.TrimSuffix(head.key+": "+head.text(), ": ")), Kind: kind.kind, Attribute: -1,
		Until: r.duration(n.get("until"), 0, time.Millisecond), By: pick[match.Clock](n.get("by"), clocks),
		Min: r.limit(n.get("min"), falls), Max: r.limit(n.get("max"), rises),
		Party: match.Pooling(1 + slices.Index(poolings, n.get("party").text())), Nested: in.nested,
	}
	switch c.Kind {
	case match.Any, match.All, match.None:
		for _, part := range head.all() {
			r.rule(part, spec, teamsByName, nesting{true, in.negated || c.Kind == match.None})
			c.Parts = append(c.Parts, len(spec.Constraints)-1)
		}
	case match.Compare:
		c.Comparison = r.comparison(n, spec, teamsByName)
		r.checkRange(n, &c)
		r.checkPooling(n, c.Party, match.Number)
	default:
		c.Attribute = r.attribute(head, spec, assumedFirst(n, kind.types)...)
		r.options(n, &c, spec, r.scope(n, &c, spec, teamsByName))
		pooled := spec.Attributes[c.Attribute].Type
		if c.Kind == match.Shares { // either of its attributes may be the list
			pooled = match.List
		}
		r.checkPooling(n, c.Party, pooled)
	}
	switch {
	case in.negated && (c.Until > 0 || len(c.Min.Stages) > 1 || len(c.Max.Stages) > 1):
		r.fail(n, "keep its limits fixed", "a rule under none cannot widen, since that would tighten the mode")
	case in.nested && c.Kind == match.Roles:
		r.fail(n, "make it a rule of its own", "roles cannot be a part of another rule")
	case len(spec.Constraints) == maxRules:
		r.fail(n, "use fewer", "a mode has at most %d rules, with those inside others", maxRules)
	}
	spec.Constraints = append(spec.Constraints, c)
}

func (r *reader) checkPooling(rule *node, how match.Pooling, of match.Type) {
	if how == match.Unpooled || of == match.Number && how < match.PoolUnion || of == match.List && how >= match.PoolUnion {
		return
	}
	r.fail(rule.get("party"), "numbers take mean, highest or lowest, and lists union or intersection", "does not apply to a %s", of)
}

// ruleHead finds the key that says what kind of rule n is, and checks that the others suit it.
func (r *reader) ruleHead(n *node) *node {
	i := slices.IndexFunc(n.children, func(child *node) bool { return ruleKinds[child.key] != nil })
	if i < 0 {
		r.fail(n, "start it with one of "+strings.Join(slices.Sorted(maps.Keys(ruleKinds)), ", "), "this rule does not say what it checks")
		return nil
	}
	head := n.children[i]
	options := slices.Concat(ruleKinds[head.key].options, commonOptions)
	if ruleKinds[head.key].types != nil {
		options = append(options, attributeOptions...)
	}
	for _, child := range n.children {
		switch {
		case child == head || slices.Contains(options, child.key):
		case ruleKinds[child.key] != nil:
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

// assumedFirst puts Number at the head of the types that a rule reads, if its test names a number.
func assumedFirst(rule *node, readable []match.Type) []match.Type {
	compared := slices.Concat(rule.get("is").list(), rule.get("is_not").list(), rule.get("at_least").list(), rule.get("at_most").list())
	if len(compared) > 0 && (compared[0].kind == "integer" || compared[0].kind == "number") {
		return append([]match.Type{match.Number}, readable...)
	}
	return readable
}

// attribute finds the attribute that a setting names. If the file has not declared it, it gets the first
// of the types that can be read.
func (r *reader) attribute(n *node, spec *match.Spec, readable ...match.Type) int {
	name := n.text()
	i := slices.IndexFunc(spec.Attributes, func(a match.Attribute) bool { return a.Name == name })
	if i < 0 {
		i, spec.Attributes = len(spec.Attributes), append(spec.Attributes, match.Attribute{Name: name, Type: readable[0]})
	}
	a := &spec.Attributes[i]
	if !slices.Contains(readable, a.Type) {
		r.fail(n, "use another attribute, or change its type under attributes", "%q is a %s, and this rule reads a %s", name, a.Type, readable[0])
	}
	if n.key == "block" && a.Default == nil {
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
	seats, c.Teams = math.MaxInt, r.namedTeams(teams, teamsByName)
	for k, team := range spec.Teams {
		if teams == nil {
			c.Teams = append(c.Teams, k)
		}
		if slices.Contains(c.Teams, k) {
			seats = min(seats, team.Size)
		}
	}
	return seats
}

// namedTeams gives the teams that some names stand for, in order.
func (r *reader) namedTeams(names *node, teamsByName map[string][]int) (teams []int) {
	for _, name := range names.list() {
		if teamsByName[name.text()] == nil {
			r.fail(name, suggest(name.text(), slices.Sorted(maps.Keys(teamsByName))), "there is no team called %q", name.text())
		}
		teams = append(teams, teamsByName[name.text()]...)
	}
	slices.Sort(teams)
	return slices.Compact(teams)
}

func (r *reader) options(n *node, c *match.Constraint, spec *match.Spec, seats int) {
	a := spec.Attributes[c.Attribute]
	switch c.Kind {
	case match.Distance:
		if n.get("max") == nil {
			r.fail(n, "add the largest difference allowed, such as `max: 10`", "max is missing")
		}
	case match.Overlap:
		if n.get("min") == nil {
			c.Min = match.Fixed(1)
		}
		r.checkRange(n, c)
	case match.Shares:
		if c.Stock = r.stock(n, spec); n.get("min") == nil && n.get("max") == nil {
			c.Min = match.Fixed(1)
		}
		r.checkRange(n, c)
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
		for _, other := range spec.Constraints {
			if i := slices.IndexFunc(c.Teams, func(k int) bool { return slices.Contains(other.Teams, k) }); other.Kind == match.Roles && i >= 0 {
				r.fail(n, "list all of a team's roles in one rule", "team %q already has roles", spec.Teams[c.Teams[i]].Name)
			}
		}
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

func (r *reader) checkRange(n *node, c *match.Constraint) {
	if least, most := loosest(c.Min, 0), loosest(c.Max, math.Inf(1)); least > most {
		r.fail(n, "lower min or raise max", "no match is possible: min is %v and max is %v", least, most)
	}
}

func (r *reader) stock(rule *node, spec *match.Spec) (stock match.Stock) {
	switch with := rule.get("with"); {
	case with == nil:
		r.fail(rule, "add the items to look for, such as `with: {everyone: liked}`", "with is missing")
	case with.kind == "array":
		for _, item := range with.children {
			stock.Items = append(stock.Items, item.text())
		}
	case with.kind == "string":
		stock.Source = match.PlayerIDs
	default:
		stock.Source, stock.Attribute = match.Anyones, r.attribute(with.children[0], spec, match.List, match.Text)
		if with.get("everyone") != nil {
			stock.Source = match.Everyones
		}
	}
	return stock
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
