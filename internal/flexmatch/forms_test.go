package flexmatch_test

import (
	"fmt"
	"regexp"
	"strings"
)

const (
	unevenTeams = `{"name": "red", "minPlayers": 1, "maxPlayers": 3}, {"name": "blue", "minPlayers": 2, "maxPlayers": 3}`
	evenTeams   = `{"name": "red", "minPlayers": 2, "maxPlayers": 2}, {"name": "blue", "minPlayers": 2, "maxPlayers": 2}`
)

var shorthand = regexp.MustCompile(`([\w*]+)@(\w+)`)

// ruleSet has a rule called It on line 7, and its expansion on line 8. A form is the rule's settings, then
// perhaps " ~ SETTING VALUE" to expand one. In it, red@elo is short for teams[red].players.attributes[elo].
func ruleSet(teams, form string) string {
	form, expansion, _ := strings.Cut(form, " ~ ")
	if key, value, ok := strings.Cut(expansion, " "); ok {
		expansion = fmt.Sprintf(`{"target": "rules[It].%s", "steps": [{"waitTimeSeconds": 10, "value": %s}]}`, key, value)
	}
	var parts []string
	for _, name := range []string{"Near", "Fair", "Healed", "Alike", "Quick"} {
		if strings.Contains(form, name) {
			parts = append(parts, fmt.Sprintf(`{"name": %q, %s}, `, name, compoundParts[name]))
		}
	}
	return shorthand.ReplaceAllString(`{"ruleLanguageVersion": "1.0",
"playerAttributes": [{"name": "elo", "type": "number", "default": 20}, {"name": "wish", "type": "number", "default": 19},
  {"name": "hero", "type": "string", "default": "a"}, {"name": "weights", "type": "string_number_map", "default": {}},
  {"name": "kit", "type": "string_list", "default": []}, {"name": "liked", "type": "string_list", "default": ["a"]}],
"teams": [`+teams+`],
"rules": [`+strings.Join(parts, "")+`
  {"name": "It", `+form+`}],
"expansions": [`+expansion+`]}`, "teams[$1].players.attributes[$2]")
}

var compoundParts = map[string]string{
	"Near":   distance("max(flatten(*@elo))", `"min(flatten(*@elo))"`, `"maxDistance": 3`),
	"Fair":   distance("avg(red@wish)", `"avg(blue@wish)"`, `"maxDistance": 1`),
	"Healed": collection("contains", "*@kit", `"referenceValue": "heal", "minCount": 1`),
	"Alike":  comparison("flatten(*@hero)", "=", `"a"`),
	"Quick":  `"type": "latency", "maxLatency": 40`,
}

func distance(measurement, reference, rest string) string {
	return fmt.Sprintf(`"type": "distance", "measurements": [%q], "referenceValue": %s, %s`, measurement, reference, rest)
}

func comparison(measurement, operation, reference string) string {
	return strings.TrimSuffix(fmt.Sprintf(`"type": "comparison", "measurements": %q, "operation": %q, "referenceValue": %s`, measurement, operation, reference), `, "referenceValue": `)
}

func collection(operation, measurement, rest string) string {
	return fmt.Sprintf(`"type": "collection", "operation": %q, "measurements": [%q], %s`, operation, measurement, rest)
}

func compound(statement string) string {
	return fmt.Sprintf(`"type": "compound", "statement": %q`, statement)
}

var forms = []string{
	distance("avg(*@elo)", `"avg(flatten(*@elo))"`, `"maxDistance": 1 ~ maxDistance 2`),
	distance("avg(*@elo)", `"avg(flatten(*@elo))"`, `"maxDistance": "1", "partyAggregation": "max"`),
	distance("avg(red@elo)", `"avg(blue@elo)"`, `"maxDistance": 2, "partyAggregation": "min"`),
	distance("avg(red@elo)", `"avg(flatten(*@elo))"`, `"maxDistance": 1`),
	distance("max(avg(*@elo))", `"min(avg(*@elo))"`, `"maxDistance": 2`),
	distance("sum(*@elo)", `"avg(sum(*@elo))"`, `"maxDistance": 2`),
	distance("*@elo", `"median(flatten(*@elo))"`, `"maxDistance": 2`),
	distance("flatten(*@elo)", `"max(flatten(*@elo))"`, `"maxDistance": 3`),
	distance("min(flatten(*@elo))", `"max(flatten(*@elo))"`, `"maxDistance": 3, "partyAggregation": "max" ~ maxDistance 5`),
	distance("max(*@elo)", `"min(flatten(*@elo))"`, `"maxDistance": 3`),
	distance("max(*@elo)", `"max(flatten(*@elo))"`, `"maxDistance": 1`),
	distance("max(blue@elo)", `"min(blue@elo)"`, `"maxDistance": 1`),
	distance("flatten(*@elo)", `20`, `"maxDistance": 4`),
	distance("red@elo", `"avg(blue@wish)"`, `"minDistance": 3, "maxDistance": 20 ~ minDistance 1`),
	distance("max(count(teams[*].players))", `"min(count(teams[*].players))"`, `"maxDistance": 0`),
	comparison("count(teams[red].players)", "=", `"count(teams[blue].players)"`),
	comparison("count(teams[*].players)", "=", ``),
	comparison("count(flatten(teams[*].players))", "<", `5`),
	comparison("avg(*@elo)", "=", ``),
	comparison("avg(red@elo)", ">=", `"max(blue@wish)"`),
	comparison("avg(red@elo)", "!=", `"avg(blue@elo)"`),
	comparison("min(max(*@elo))", ">", `20 ~ referenceValue 19`),
	comparison("red@elo", "<=", `"min(blue@elo)"`),
	comparison("flatten(*@elo)", ">=", `"20", "partyAggregation": "min" ~ referenceValue 18`),
	comparison("blue@elo", "<", `20 ~ referenceValue 21`),
	comparison("red@elo", "=", `20`),
	comparison("red@hero", "!=", `"b"`),
	comparison("flatten(*@hero)", "=", ``),
	comparison("*@hero", "!=", ``),
	comparison("*@elo", "=", ``),
	collection("intersection", "flatten(*@kit)", `"minCount": 2 ~ minCount 1`),
	collection("intersection", "*@kit", `"maxCount": 1, "partyAggregation": "intersection"`),
	collection("contains", "flatten(*@kit)", `"referenceValue": "heal", "minCount": 1, "maxCount": 2 ~ maxCount 3`),
	collection("contains", "flatten(red@kit)", `"referenceValue": "heal", "minCount": 2`),
	collection("contains", "*@hero", `"referenceValue": "b", "maxCount": 1`),
	collection("reference_intersection_count", "flatten(*@kit)", `"referenceValue": "set_intersection(flatten(*@liked))", "minCount": 2 ~ minCount 1`),
	collection("reference_intersection_count", "flatten(*@kit)", `"referenceValue": "set_intersection(flatten(*@liked))", "maxCount": 0`),
	collection("reference_intersection_count", "*@kit", `"referenceValue": "flatten(teams[*].players[playerId])", "maxCount": 0`),
	collection("reference_intersection_count", "red@kit", `"referenceValue": "flatten(red@liked)", "minCount": 1, "partyAggregation": "intersection"`),
	collection("reference_intersection_count", "flatten(*@kit)", `"referenceValue": "flatten(*@hero)", "maxCount": 0`),
	collection("reference_intersection_count", "blue@kit", `"referenceValue": ["a", "heal"], "minCount": 1, "maxCount": 1`),
	`"type": "batchDistance", "batchAttribute": "elo", "maxDistance": "2", "partyAggregation": "min" ~ maxDistance 4`,
	`"type": "batchDistance", "batchAttribute": "hero"`,
	compound("or(Near, and(Healed, Fair))"),
	compound("and(Quick, or(Alike, Near))"),
	compound("xor(Fair, Healed)"),
	compound("and(not(Alike), not(or(Near, not(Fair))))"),
}
