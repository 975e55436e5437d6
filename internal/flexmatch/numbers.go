package flexmatch

import (
	"slices"
)

var relations = map[string]string{"<": "below", "<=": "at_most", "=": "equal", "!=": "unequal", ">=": "at_least", ">": "above"}

// otherSide reads the referenceValue of a rule on numbers, if it is an expression.
func (t *translator) otherSide(n *node, left measure) (right measure, ok bool) {
	right, ok = t.reference(n)
	switch {
	case !left.numeric():
		t.fail(n.parent, "its measurements must be numbers")
	case ok && (!right.numeric() || !right.single()):
		t.fail(n, "referenceValue must come to one number")
	}
	return right, ok
}

// compare is the general form of a rule on numbers.
func (t *translator) compare(rule *node, left measure, to any, test fields, readsAttributes bool) condition {
	c := condition{source: rule, fields: append(fields{{"compare", t.side(left)}, {"to", to}}, test...)}
	if party := t.party(rule); readsAttributes {
		c.fields = append(c.fields, t.pooled(party)...)
	}
	return c
}

func (t *translator) compareMeasures(rule *node, left, right measure, test fields) condition {
	return t.compare(rule, left, t.side(right), test, left.attribute != "" || right.attribute != "")
}

func (t *translator) distanceRule(rule *node, left measure) condition {
	reference := t.need(rule, "referenceValue")
	least, most := t.limit(rule.get("minDistance")), t.limit(rule.get("maxDistance"))
	if len(least) == 1 && least[0].value == 0 && most != nil {
		least = nil
	}
	test := t.bounds(rule, least, most, "minDistance or maxDistance")
	right, isMeasure := t.otherSide(reference, left)
	if !isMeasure {
		if t.steps[reference] != nil {
			t.fail(reference, "an expansion of a distance rule's referenceValue moves the rule, and Muster's limits can only widen")
		}
		return t.compare(rule, left, t.number(reference), test, left.attribute != "")
	}
	t.suggestRating(left.attribute)
	c := t.compareMeasures(rule, left, right, test)
	if least == nil && left.attribute == right.attribute {
		return t.simplify(c, left, right, most)
	}
	return c
}

// bounds are a rule's min and max, of which it needs one.
func (t *translator) bounds(rule *node, least, most limit, keys string) (test fields) {
	if least != nil {
		test = append(test, field{"min", least})
	}
	if most != nil {
		test = append(test, field{"max", most})
	}
	if test == nil {
		t.fail(rule, "%s is missing", keys)
	}
	return test
}

// simplify finds a plainer way to say that two measures of one attribute, or of team sizes, are within a
// limit of each other.
func (t *translator) simplify(c condition, a, b measure, most limit) condition {
	party := t.party(c.source)
	switch {
	case t.spansTeams(a, b) && a.statistic == "count":
		c.shortcuts = []shortcut{{field: field{"size_gap", most}}}
	case t.spansTeams(a, b) && a.statistic == "mean":
		c.shortcuts = t.teamGap(a.attribute, most, party)
	case t.twoEvenTeams() && t.everyTeam(a) && t.everyTeam(b) && a.statistic == "mean" && !a.single() && b.statistic == "mean" && !b.perTeam:
		c.shortcuts = t.teamGap(a.attribute, most.times(2), party)
		c.note = "Twice maxDistance, which is measured from the match's mean, halfway between the teams."
	case slices.Equal(a.teams, b.teams) && (t.everyTeam(a) || len(a.teams) == 1) && !b.perTeam && a.across == "" &&
		(a.statistic == "" || !a.perTeam) && spans(a.statistic, b.statistic):
		a.perTeam = false
		return t.closeness(c.source, a.attribute, most, party, t.scope(a, c.source))
	}
	return c
}

// spans reports whether the distance between two statistics of some numbers is the highest less the lowest.
func spans(a, b string) bool {
	return (b == "highest" || b == "lowest") && (a == "" || a != b && (a == "highest" || a == "lowest"))
}

// spansTeams reports whether the distance between a and b is that of the highest team from the lowest.
func (t *translator) spansTeams(a, b measure) bool {
	if a.statistic != b.statistic {
		return false
	}
	if len(t.teams) == 2 && len(a.teams) == 1 && len(b.teams) == 1 {
		return a.teams[0] != b.teams[0]
	}
	return t.everyTeam(a) && t.everyTeam(b) && a.perTeam && b.perTeam && spans(a.across, b.across)
}

// twoEvenTeams reports whether every match has two teams of one fixed size.
func (t *translator) twoEvenTeams() bool {
	return len(t.teams) == 2 && t.teams[0].max == t.teams[1].max && t.teams[0].fixed() && t.teams[1].fixed()
}

func (t *translator) teamGap(attribute string, most limit, party string) []shortcut {
	shortcuts := []shortcut{{field{"spread", most}, attribute, party}, {field{"team_gap", most}, attribute, party}}
	if t.pooled(party) != nil { // the two are the same only where every team is one player
		return shortcuts[1:]
	}
	return shortcuts
}

func (t *translator) comparisonRule(rule *node, left measure) condition {
	operation, reference := t.choice(t.need(rule, "operation"), "=", "!=", "<", "<=", ">", ">="), rule.get("referenceValue")
	t.party(rule)
	if reference == nil {
		return t.comparePlayers(rule, left, operation)
	}
	if _, isMeasure := t.reference(reference); left.of == stringType && !isMeasure {
		test := map[string]string{"=": "is", "!=": "is_not"}[operation]
		if test == "" || t.steps[reference] != nil {
			t.fail(rule, "Muster compares a string only with = or != to a fixed value")
		}
		return t.require(rule, left, fields{{test, t.item(reference)}})
	}
	right, isMeasure := t.otherSide(reference, left)
	if !isMeasure {
		return t.compareToLimit(rule, left, operation, t.limit(reference))
	}
	c := t.compareMeasures(rule, left, right, fields{{"must_be", relations[operation]}})
	if operation == "=" && left.statistic == "count" {
		return t.simplify(c, left, right, limit{{}})
	}
	return c
}

// item reads a string that may have been written as a number.
func (t *translator) item(n *node) string {
	if n.kind == '0' {
		return n.text
	}
	return t.text(n)
}

func (t *translator) require(rule *node, m measure, test fields) condition {
	c := condition{source: rule, fields: append(fields{{"require", m.attribute}}, test...)}
	if !t.everyTeam(m) {
		c.fields = append(c.fields, field{"teams", t.teamNames(m.teams)})
	}
	if m.of == numberType {
		c.fields = append(c.fields, t.pooled(t.party(rule))...)
	}
	return c
}

// compareToLimit makes a rule for each step of the reference. Each lasts until the next, looser one is due.
func (t *translator) compareToLimit(rule *node, left measure, operation string, reference limit) condition {
	var parts []condition
	for i, s := range reference {
		c := t.compare(rule, left, s.value, fields{{"must_be", relations[operation]}}, left.attribute != "")
		if left.statistic == "" {
			c = t.require(rule, left, map[string]fields{
				"=": {{"is", s.value}}, "!=": {{"is_not", s.value}}, "<=": {{"at_most", s.value}}, ">=": {{"at_least", s.value}},
				"<": {{"at_most", s.value}, {"is_not", s.value}}, ">": {{"at_least", s.value}, {"is_not", s.value}},
			}[operation])
		}
		if i+1 < len(reference) {
			next := reference[i+1]
			if loosens := operation[0] == '<' && next.value >= s.value || operation[0] == '>' && next.value <= s.value; !loosens {
				t.fail(rule, "going from %v to %v does not loosen it, and Muster's limits can only widen", s.value, next.value)
			}
			c.fields = append(c.fields, field{"until", next.after}, field{"by", t.clock})
		}
		parts = append(parts, c)
	}
	return join(rule, "all", parts...)
}

// comparePlayers translates a comparison of the measurements with each other.
func (t *translator) comparePlayers(rule *node, m measure, operation string) condition {
	kind := map[string]string{"=": "same", "!=": "different"}[operation]
	switch {
	case kind == "":
		t.fail(rule, "without a referenceValue, the operation must be = or !=")
	case m.statistic == "" && m.of == stringType:
		return condition{source: rule, fields: append(fields{{kind, m.attribute}}, t.scope(m, rule)...)}
	case m.statistic == "" && m.of == numberType:
		return condition{source: rule, fields: slices.Concat(fields{{kind, m.attribute}}, t.scope(m, rule), t.pooled(t.party(rule)))}
	case m.numeric() && !m.single() && operation == "=":
		lowest := m
		lowest.across = "lowest"
		return t.simplify(t.compareMeasures(rule, m, lowest, fields{{"must_be", "equal"}}), m, lowest, limit{{}})
	default:
		t.fail(rule, "without a referenceValue, Muster compares the players' strings or numbers, or a number of each team with =")
	}
	return condition{}
}
