package flexmatch

import "slices"

func (t *translator) collectionRule(rule *node, m measure) condition {
	operation := t.choice(t.need(rule, "operation"), "intersection", "contains", "reference_intersection_count")
	least, most := t.limit(rule.get("minCount")), t.limit(rule.get("maxCount"))
	counts := t.bounds(rule, least, most, "minCount or maxCount")
	party := t.pooled(t.choice(rule.get("partyAggregation"), "union", "intersection"))
	// An item is on the players' joined lists as often as there are players who have it.
	if joined := m.statistic == anyone && operation == "contains"; m.statistic != "" && !joined || m.of != listType && m.of != stringType {
		t.fail(rule, "its measurements must give a string or a string list for each player; on one team's lists, leave out flatten")
	}
	reference := rule.get("referenceValue")
	if t.steps[reference] != nil {
		t.fail(reference, "a collection's referenceValue cannot be expanded")
	}
	var head fields
	switch operation {
	case "intersection":
		if reference != nil || m.of != listType {
			t.fail(rule, "an intersection takes string lists, and no referenceValue")
		}
		if head = (fields{{"overlap", m.attribute}}); least == nil {
			head = append(head, field{"min", 0})
		}
	case "contains":
		reference = t.need(rule, "referenceValue")
		if _, isMeasure := t.reference(reference); isMeasure {
			t.fail(reference, "Muster counts the players who have a fixed value, not that of an expression")
		}
		if head = (fields{{"count", m.attribute}, {"is", t.item(reference)}}); m.of != listType {
			party = nil
		}
	default:
		head = fields{{"shares", m.attribute}, {"with", t.stock(t.need(rule, "referenceValue"), &m)}}
	}
	return condition{source: rule, fields: slices.Concat(head, counts, t.scope(m, rule), party)}
}

// stock translates the reference of reference_intersection_count. Every player is measured alone, so it is
// the reference that says whether m applies in each team.
func (t *translator) stock(reference *node, m *measure) any {
	from, isMeasure := t.reference(reference)
	if m.perTeam = !isMeasure && !t.everyTeam(*m); !isMeasure {
		return t.constant(reference, listType)
	}
	if !slices.Equal(from.teams, m.teams) || from.perTeam && len(from.teams) > 1 {
		t.fail(reference, "referenceValue must be one collection, from the same players as the measurements")
	}
	switch {
	case from.statistic == anyone || from.statistic == everyone:
		return fields{{from.statistic, from.attribute}}
	case from.statistic == "" && from.of == stringType:
		return fields{{anyone, from.attribute}}
	case from.statistic == "" && from.of == idType:
		return "player_ids"
	default:
		t.fail(reference, "referenceValue must come to one list of strings")
		return ""
	}
}
