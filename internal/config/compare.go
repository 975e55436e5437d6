package config

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mustermm/muster/coordinator/match"
)

func (r *reader) comparison(rule *node, spec *match.Spec, teamsByName map[string][]int) match.Comparison {
	relation, distance := rule.get("must_be"), cmp.Or(rule.get("min"), rule.get("max"))
	switch {
	case rule.get("to") == nil:
		r.fail(rule, "add the other side, such as `to: {mean: level}`", "to is missing")
	case (relation == nil) == (distance == nil):
		r.fail(rule, "write `must_be: at_least`, or limit the difference with `max: 10`", "needs either must_be, or min or max")
	}
	return match.Comparison{
		Sides:    [2]match.Measure{r.measure(rule.get("compare"), spec, teamsByName), r.measure(rule.get("to"), spec, teamsByName)},
		Relation: match.Relation(1 + slices.Index(relations, relation.text())),
	}
}

func (r *reader) measure(n *node, spec *match.Spec, teamsByName map[string][]int) match.Measure {
	m := match.Measure{Statistic: match.Constant, Value: n.number()}
	if n == nil || n.kind != "object" {
		return m
	}
	heads := slices.DeleteFunc(slices.Clone(n.children), func(child *node) bool { return !slices.Contains(statistics, child.key) })
	if len(heads) != 1 {
		r.fail(n, "give one of "+strings.Join(statistics, ", "), "has %d statistics", len(heads))
		return m
	}
	if m.Statistic = match.Statistic(slices.Index(statistics, heads[0].key)); m.Statistic != match.Headcount {
		m.Attribute = r.attribute(heads[0], spec, match.Number)
	}
	m.Teams, m.PerTeam = r.namedTeams(n.get("teams"), teamsByName), n.get("per").text() == "team"
	if m.Across = pick[match.Statistic](n.get("across"), statistics); m.Across != match.Each && !m.PerTeam {
		r.fail(n.get("across"), "add `per: team`, or remove it", "applies only to a number for each team")
	}
	return m
}
