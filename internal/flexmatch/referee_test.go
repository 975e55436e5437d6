package flexmatch_test

import (
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tailscale/hujson"
)

// referee judges a match by the FlexMatch rule set itself. It shares no code with the importer: it
// evaluates each expression on the players, as the FlexMatch developer guide describes.
type referee struct {
	PlayerAttributes, Teams, Rules []object
	Algorithm                      struct{ ExpansionAgeSelection string }
	Expansions                     []struct {
		Target string
		Steps  []struct{ WaitTimeSeconds, Value any }
	}

	// The match in hand.
	sides  [][]*ticket
	region string
	age    float64
}

type object = map[string]any

type ticket struct {
	at      float64
	ids     []string
	players []object
	latency map[string]float64
}

// bag is one player's string list, as opposed to a list of players or teams.
type bag []any

func newReferee(t *testing.T, text []byte) *referee {
	t.Helper()
	plain, err := hujson.Standardize(append(slices.Clone(text), '\n'))
	var r referee
	if err == nil {
		err = json.Unmarshal(plain, &r)
	}
	if err != nil {
		t.Fatal(err)
	}
	var teams []object
	for _, team := range r.Teams {
		for i := range max(1, int(number(team["quantity"]))) {
			teams = append(teams, object{"name": team["name"], "copy": fmt.Sprint(team["name"], "_", i+1), "min": team["minPlayers"], "max": team["maxPlayers"]})
		}
	}
	r.Teams = teams
	return &r
}

func number(v any) float64 {
	n, _ := strconv.ParseFloat(fmt.Sprint(v), 64)
	return n
}

func asList(v any) []any {
	switch v := v.(type) {
	case []any:
		return v
	case bag:
		return v
	case nil:
		return nil
	}
	return []any{v}
}

func mapped[A, B any](items []A, f func(A) B) (results []B) {
	for _, item := range items {
		results = append(results, f(item))
	}
	return results
}

func every[A any](items []A, ok func(A) bool) bool {
	return !slices.ContainsFunc(items, func(item A) bool { return !ok(item) })
}

func names(list string, aliases ...any) bool {
	return slices.ContainsFunc(strings.Split(list, ","), func(name string) bool { return name == "*" || slices.Contains(aliases, any(strings.TrimSpace(name))) })
}

var targetSyntax = regexp.MustCompile(`^(\w+)\[(.*)\]\.(\w+)$`)

// expanded is a setting's value at the match's age.
func (r *referee) expanded(value any, section, key string, owner ...any) any {
	for _, e := range r.Expansions {
		if target := targetSyntax.FindStringSubmatch(e.Target); target[1] == section && target[3] == key && names(target[2], owner...) {
			for _, step := range e.Steps {
				if r.age+1e-9 >= number(step.WaitTimeSeconds) {
					value = step.Value
				}
			}
		}
	}
	return value
}

func (r *referee) setting(rule object, key string) any {
	return r.expanded(rule[key], "rules", key, rule["name"])
}

// objection says what is wrong with a match, or nothing.
func (r *referee) objection(sides [][]*ticket, region string, now float64) string {
	all := slices.Concat(sides...)
	ages := mapped(all, func(t *ticket) float64 { return now - t.at })
	if r.sides, r.region, r.age = sides, region, slices.Min(ages); r.Algorithm.ExpansionAgeSelection == "oldest" {
		r.age = slices.Max(ages)
	}
	for k, team := range r.Teams {
		size := float64(len(slices.Concat(mapped(sides[k], func(t *ticket) []string { return t.ids })...)))
		if size < number(r.expanded(team["min"], "teams", "minPlayers", team["name"], team["copy"])) || size > number(team["max"]) {
			return "the size of " + fmt.Sprint(team["copy"])
		}
	}
	for _, a := range r.PlayerAttributes {
		has := func(p object) bool { return p[fmt.Sprint(a["name"])] != nil }
		if a["default"] == nil && !every(all, func(t *ticket) bool { return every(t.players, has) }) {
			return "a missing attribute"
		}
	}
	for _, rule := range r.Rules {
		part := slices.ContainsFunc(r.Rules, func(other object) bool {
			statement, _ := other["statement"].(string)
			return slices.Contains(strings.FieldsFunc(statement, func(r rune) bool { return strings.ContainsRune("(), ", r) }), fmt.Sprint(rule["name"]))
		})
		if !part && !r.passes(rule) {
			return fmt.Sprint(rule["name"])
		}
	}
	return ""
}

func named(entries []object, name string) object {
	return entries[slices.IndexFunc(entries, func(e object) bool { return e["name"] == name })]
}

// values gives each of a ticket's players the party's value.
func (r *referee) values(t *ticket, name string, aggregation any) []any {
	a := named(r.PlayerAttributes, name)
	values := mapped(t.players, func(p object) any {
		if p[name] == nil {
			return a["default"]
		}
		return p[name]
	})
	var party any
	switch a["type"] {
	case "string":
		return values
	case "number":
		how, ok := aggregation.(string)
		if !ok {
			how = "avg"
		}
		party = statistic(how, mapped(values, number))
	default:
		var items bag
		for _, item := range slices.Concat(mapped(values, asList)...) {
			common := every(values, func(v any) bool { return slices.Contains(asList(v), item) })
			if !slices.Contains(items, item) && (common || aggregation != "intersection") {
				items = append(items, item)
			}
		}
		party = items
	}
	return slices.Repeat([]any{party}, len(values))
}

func statistic(function string, numbers []float64) float64 {
	slices.Sort(numbers)
	sum, n := 0.0, len(numbers)
	for _, v := range numbers {
		sum += v
	}
	return map[string]float64{
		"min": numbers[0], "max": numbers[n-1], "sum": sum, "avg": sum / float64(n), "count": float64(n), "median": (numbers[n/2] + numbers[(n-1)/2]) / 2,
	}[function]
}

var (
	callSyntax = regexp.MustCompile(`^\s*(\w+)\s*\((.*)\)\s*$`)
	pathSyntax = regexp.MustCompile(`^teams\[(.*?)\]\.players(?:\.attributes\[(.*)\]|\[playerId\])?$`)
)

func (r *referee) evaluate(expression any, rule object) any {
	text, _ := expression.(string)
	if call := callSyntax.FindStringSubmatch(text); call != nil {
		return apply(call[1], asList(r.evaluate(call[2], rule)))
	}
	path := pathSyntax.FindStringSubmatch(text)
	if path == nil {
		return expression
	}
	var teams []any
	for k, team := range r.Teams {
		if !names(path[1], team["name"], team["copy"]) {
			continue
		}
		var players []any
		for _, t := range r.sides[k] {
			if path[2] != "" {
				players = append(players, r.values(t, path[2], rule["partyAggregation"])...)
			} else {
				players = append(players, mapped(t.ids, func(id string) any { return id })...)
			}
		}
		teams = append(teams, players)
	}
	if len(teams) == 1 && path[1] != "*" {
		return teams[0]
	}
	return teams
}

func apply(function string, list []any) any {
	if function == "flatten" {
		return slices.Concat(mapped(list, asList)...)
	}
	if _, nested := list[0].([]any); nested {
		return mapped(list, func(sublist any) any { return apply(function, asList(sublist)) })
	}
	if function == "set_intersection" {
		return slices.DeleteFunc(slices.Clone(asList(list[0])), func(item any) bool {
			return !every(list, func(other any) bool { return slices.Contains(asList(other), item) })
		})
	}
	return statistic(function, mapped(list, number))
}

// innermost gives the lists that hold no further lists.
func innermost(v any) [][]any {
	list := asList(v)
	if len(list) > 0 {
		if _, nested := list[0].([]any); nested {
			return slices.Concat(mapped(list, innermost)...)
		}
	}
	return [][]any{list}
}

func (r *referee) within(n float64, rule object, suffix string) bool {
	least, most := r.setting(rule, "min"+suffix), r.setting(rule, "max"+suffix)
	return (least == nil || n >= number(least)-1e-9) && (most == nil || n <= number(most)+1e-9)
}

func relates(a any, operation any, b any) bool {
	order := strings.Compare(fmt.Sprint(a), fmt.Sprint(b))
	if n, ok := a.(float64); ok {
		order = int(math.Round(max(-1, min(1, (n-number(b))*1e8))))
	}
	return map[any]bool{"<": order < 0, "<=": order <= 0, "=": order == 0, "!=": order != 0, ">=": order >= 0, ">": order > 0}[operation]
}

func (r *referee) passes(rule object) bool {
	all := slices.Concat(r.sides...)
	switch rule["type"] {
	case "absoluteSort", "distanceSort":
		return true
	case "compound":
		return r.logic(fmt.Sprint(rule["statement"]))
	case "latency":
		return every(all, func(t *ticket) bool { return r.within(t.latency[r.region], rule, "Latency") })
	case "batchDistance":
		values := slices.Concat(mapped(all, func(t *ticket) []any {
			return r.values(t, fmt.Sprint(rule["batchAttribute"]), rule["partyAggregation"])
		})...)
		if rule["maxDistance"] == nil {
			return len(slices.Compact(values)) == 1
		}
		return r.within(slices.Max(mapped(values, number))-slices.Min(mapped(values, number)), rule, "Distance")
	}
	reference := r.evaluate(r.setting(rule, "referenceValue"), rule)
	return every(asList(rule["measurements"]), func(measurement any) bool {
		return every(innermost(r.evaluate(measurement, rule)), func(values []any) bool { return r.measures(rule, values, reference) })
	})
}

func (r *referee) measures(rule object, values []any, reference any) bool {
	count := func(items []any, counts func(any) bool) bool {
		return r.within(float64(len(items)-len(slices.DeleteFunc(slices.Clone(items), counts))), rule, "Count")
	}
	switch operation := rule["operation"]; {
	case rule["type"] == "distance":
		return every(values, func(v any) bool { return r.within(math.Abs(number(v)-number(reference)), rule, "Distance") })
	case operation == "intersection":
		return count(asList(apply("set_intersection", values)), func(any) bool { return true })
	case operation == "contains":
		return count(values, func(v any) bool { return slices.Contains(asList(v), reference) })
	case operation == "reference_intersection_count":
		return every(values, func(v any) bool {
			return count(asList(v), func(item any) bool { return slices.Contains(asList(reference), item) })
		})
	case reference != nil:
		return every(values, func(v any) bool { return relates(v, operation, reference) })
	}
	for i, v := range values {
		if !every(values[:i], func(other any) bool { return relates(v, rule["operation"], other) }) {
			return false
		}
	}
	return true
}

func (r *referee) logic(statement string) bool {
	call := callSyntax.FindStringSubmatch(statement)
	if call == nil {
		return r.passes(named(r.Rules, strings.TrimSpace(statement)))
	}
	held, arguments, depth, start := 0, 0, 0, 0
	for i, c := range call[2] + "," {
		if depth += map[rune]int{'(': 1, ')': -1}[c]; c == ',' && depth == 0 {
			if arguments++; r.logic(call[2][start:i]) {
				held++
			}
			start = i + 1
		}
	}
	return map[string]bool{"and": held == arguments, "or": held > 0, "xor": held == 1, "not": held == 0}[call[1]]
}
