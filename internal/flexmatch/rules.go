package flexmatch

import (
	"fmt"
	"maps"
	"slices"
)

// mode is the translation.
type mode struct {
	declared []setting
	// rating is the attribute that the matcher searches and balances by, if there is a fitting one.
	rating string
	// settings are those that stand for a rule, such as spread, and conditions the other rules.
	settings   []setting
	conditions []condition
	// hints are the parts of the source that only steer FlexMatch's search.
	hints []string
	// latency is the latency rule, if there is one.
	latency *node
}

type setting struct {
	source *node
	field
	note string
}

// A condition is one of Muster's rules.
type condition struct {
	source *node
	// Either it has fields, or it joins parts with any, all or none.
	fields fields
	joiner string
	parts  []condition
	// shortcuts are settings that each say the same, for a rule that applies on its own. The best is first.
	shortcuts []shortcut
	// note explains them.
	note string
}

// A shortcut is a setting such as spread. One that reads ratings says which attribute they have to be, and
// how a party's is taken.
type shortcut struct {
	field
	rating, party string
}

var ruleKeys = map[string][]string{
	"distance":      {"measurements", "referenceValue", "minDistance", "maxDistance", "partyAggregation"},
	"comparison":    {"measurements", "referenceValue", "operation", "partyAggregation"},
	"collection":    {"measurements", "referenceValue", "operation", "minCount", "maxCount", "partyAggregation"},
	"latency":       {"maxLatency", "maxDistance", "distanceReference", "partyAggregation"},
	"batchDistance": {"batchAttribute", "maxDistance", "partyAggregation"},
	"compound":      {"statement"},
	"absoluteSort":  {"sortDirection", "sortAttribute", "mapKey", "partyAggregation"},
	"distanceSort":  {"sortDirection", "sortAttribute", "mapKey", "partyAggregation"},
}

func (t *translator) translateRules() {
	// A rule that a compound rule names does not also apply on its own.
	translated, named := map[*node]condition{}, map[*node]bool{}
	var sorted []*node
	for _, n := range t.rules {
		kind := t.choice(t.need(n, "type"), slices.Sorted(maps.Keys(ruleKeys))...)
		if t.object(n, append([]string{"name", "description", "type"}, ruleKeys[kind]...)...); t.problem != nil {
			return
		}
		switch kind {
		case "absoluteSort", "distanceSort":
			sorted = append(sorted, t.sortRule(n))
		case "compound":
			statement := t.need(n, "statement")
			translated[n] = t.statement(t.parse(statement), statement, translated, named)
		case "latency":
			translated[n] = t.latencyRule(n)
		case "batchDistance":
			translated[n] = t.batchRule(n)
		default:
			translated[n] = t.measuredRule(n, kind)
		}
	}
	for _, name := range append(sorted, t.algorithm.get("sortByAttributes").list()...) {
		if t.attributeType(name.text, name) == numberType {
			t.suggestRating(name.text)
		}
	}
	for _, n := range t.rules {
		if c, ok := translated[n]; ok && !named[n] && t.problem == nil {
			t.apply(c)
		}
	}
}

func (t *translator) suggestRating(attribute string) {
	if t.rating == "" {
		t.rating = attribute
	}
}

// apply adds a condition that has to hold on its own.
func (t *translator) apply(c condition) {
	if c.joiner == "all" {
		for _, part := range c.parts {
			t.apply(part)
		}
		return
	}
	for _, s := range c.shortcuts {
		party := t.setting("party_rating")
		if t.setting(s.key) != nil || s.rating != "" && (s.rating != t.rating || party != nil && party.value != s.party) {
			continue
		}
		if t.settings = append(t.settings, setting{c.source, s.field, c.note}); s.rating != "" && party == nil {
			t.settings = append(t.settings, setting{c.source, field{"party_rating", s.party}, ""})
		}
		return
	}
	t.checkSayable(c)
	t.conditions = append(t.conditions, c)
}

func (t *translator) setting(key string) *setting {
	if i := slices.IndexFunc(t.settings, func(s setting) bool { return s.key == key }); i >= 0 {
		return &t.settings[i]
	}
	return nil
}

func (t *translator) checkSayable(c condition) {
	if c.fields == nil && c.parts == nil {
		t.fail(c.source, "a mode has one limit on ping, which always applies; it cannot be repeated, or stand under or, not or xor")
	}
	for _, part := range c.parts {
		t.checkSayable(part)
	}
}

// join makes one condition of several.
func join(source *node, joiner string, parts ...condition) condition {
	if len(parts) == 1 && joiner != "none" {
		return parts[0]
	}
	joined := condition{source: source, joiner: joiner}
	for _, part := range parts {
		if part.joiner == joiner && joiner != "none" || part.joiner == "any" && joiner == "none" {
			joined.parts = append(joined.parts, part.parts...)
		} else {
			joined.parts = append(joined.parts, part)
		}
	}
	return joined
}

func (c *condition) size() int {
	size := 1
	for i := range c.parts {
		size += c.parts[i].size()
	}
	return size
}

// statement translates the logic of a compound rule, and notes the rules that it names.
func (t *translator) statement(e *expression, from *node, earlier map[*node]condition, named map[*node]bool) (c condition) {
	if t.problem != nil {
		return c
	}
	if e.function == "" {
		rule := t.find(t.rules, "rule", e.String(), from)
		c, named[rule] = earlier[rule], true
		if c.source == nil {
			t.fail(from, "%q must be defined before this rule, and must not be a sort rule", e)
		}
		return c
	}
	var parts []condition
	for _, argument := range e.arguments {
		parts = append(parts, t.statement(argument, from, earlier, named))
	}
	switch rule := from.parent; {
	case t.problem != nil:
	case e.function == "and":
		c = join(rule, "all", parts...)
	case e.function == "or":
		c = join(rule, "any", parts...)
	case e.function == "not" && len(parts) == 1:
		c = join(rule, "none", parts...)
	case e.function == "xor" && len(parts) == 2:
		c = join(rule, "all", join(rule, "any", parts...), join(rule, "none", join(rule, "all", parts...)))
	default:
		t.fail(from, "%s is not one of and(A, B), or(A, B), xor(A, B) and not(A)", e)
	}
	if c.size() > maxEntries {
		t.fail(from, "it comes to more than %d rules", maxEntries)
	}
	return c
}

// party reads how a rule takes a party's number.
func (t *translator) party(rule *node) string {
	return statistics[t.choice(rule.get("partyAggregation"), "avg", "min", "max")]
}

// pooled is the option that gives each player their party's value, where there can be parties.
func (t *translator) pooled(how string) fields {
	if !slices.ContainsFunc(t.teams, func(team team) bool { return team.max > 1 }) {
		return nil
	}
	return fields{{"party", how}}
}

// sortRule notes a sort rule as a hint, and gives its attribute.
func (t *translator) sortRule(n *node) *node {
	attribute := t.need(n, "sortAttribute")
	t.party(n)
	t.choice(n.get("mapKey"), "minValue", "maxValue")
	t.hints = append(t.hints, fmt.Sprintf("%s (%s by %s, %s)",
		n.subject, n.word("type"), t.text(attribute), t.choice(t.need(n, "sortDirection"), "ascending", "descending")))
	return attribute
}

func (t *translator) latencyRule(n *node) condition {
	if distance := n.get("maxDistance"); distance != nil {
		t.fail(distance, "Muster limits each ticket's ping, but not how far pings differ; keep only maxLatency")
	}
	t.party(n)
	t.latency = n
	return condition{source: n, shortcuts: []shortcut{{field: field{"ping", t.limit(t.need(n, "maxLatency"))}}}}
}

func (t *translator) batchRule(n *node) condition {
	name, most, party := t.need(n, "batchAttribute"), t.limit(n.get("maxDistance")), t.party(n)
	switch of := t.attributeType(t.text(name), name); {
	case of == stringType && most == nil:
		return condition{source: n, fields: fields{{"same", name.text}}}
	case of == numberType && most != nil:
		t.suggestRating(name.text)
		return t.closeness(n, name.text, most, party, nil)
	default:
		t.fail(n, "batchAttribute must be a number with a maxDistance, or a string without one")
		return condition{}
	}
}

// closeness is the condition that the highest and the lowest value in a scope are within a limit.
func (t *translator) closeness(rule *node, attribute string, most limit, party string, scope fields) condition {
	c := condition{source: rule, fields: slices.Concat(fields{{"distance", attribute}, {"max", most}}, scope, t.pooled(party))}
	if scope == nil {
		c.shortcuts = []shortcut{{field{"spread", most}, attribute, party}}
	}
	return c
}

// measuredRule translates a rule that has measurements. It holds when it holds for each of them.
func (t *translator) measuredRule(n *node, kind string) condition {
	translate := map[string]func(*node, measure) condition{"distance": t.distanceRule, "comparison": t.comparisonRule, "collection": t.collectionRule}[kind]
	measurements := t.need(n, "measurements").list()
	if len(measurements) == 0 || len(measurements) > maxEntries {
		t.fail(n, "it must have from 1 to %d measurements", maxEntries)
	}
	var parts []condition
	for _, measurement := range measurements {
		if m := t.measure(measurement); t.problem == nil {
			parts = append(parts, translate(n, m))
		}
	}
	return join(n, "all", parts...)
}
