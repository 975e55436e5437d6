package flexmatch

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mustermm/muster/internal/wire"
)

// maxEntries is the most attributes, teams, rules or expansions.
const maxEntries = 200

// The types of attribute.
const (
	numberType = "number"
	stringType = "string"
	listType   = "string_list"
	mapType    = "string_number_map"
)

// ruleSet is the source, with its names resolved.
type ruleSet struct {
	root, algorithm   *node
	attributes, rules []*node
	teams             []team
	// clock is whose wait the expansions follow.
	clock string
	// steps has the expansion of each setting of a rule that has one.
	steps map[*node][]step
	// lastStep is the longest wait in any expansion.
	lastStep time.Duration
}

// team is one team. A definition with a quantity makes several.
type team struct {
	source *node
	// base is the definition's name, and number counts its copies from 1.
	base           string
	number, copies int
	min            limit
	max            int
}

// name is what Muster calls the team.
func (t *team) name() string {
	if t.copies == 1 {
		return t.base
	}
	return t.base + "-" + strconv.Itoa(t.number)
}

func (t *team) fixed() bool { return slices.Equal(t.min, limit{{value: float64(t.max)}}) }

// A limit is a number that changes with the wait. Its first step is at zero.
type limit []step

type step struct {
	after time.Duration
	value float64
}

func (l limit) then(steps []step) limit {
	if len(steps) > 0 && steps[0].after == 0 {
		return steps
	}
	return slices.Concat(l, steps)
}

func (l limit) times(factor float64) limit {
	l = slices.Clone(l)
	for i := range l {
		l[i].value *= factor
	}
	return l
}

// limit reads a rule's setting with its expansion, or gives nil if it is not set.
func (t *translator) limit(setting *node) limit {
	if setting == nil {
		return nil
	}
	return limit{{value: t.number(setting)}}.then(t.steps[setting])
}

func (t *translator) readRuleSet(root *node) {
	t.root, t.algorithm, t.steps = root, root.get("algorithm"), map[*node][]step{}
	t.object(root, "name", "description", "ruleLanguageVersion", "playerAttributes", "algorithm", "teams", "rules", "expansions")
	t.text(root.get("name"))
	if version := t.need(root, "ruleLanguageVersion"); version.text != "1.0" {
		t.fail(version, `ruleLanguageVersion must be "1.0"`)
	}
	t.attributes, t.rules = t.entries(root.get("playerAttributes"), "attribute", "name"), t.entries(root.get("rules"), "rule", "name")
	for _, n := range t.attributes {
		t.readAttribute(n)
	}
	t.readAlgorithm()
	for _, n := range t.entries(t.need(root, "teams"), "team", "name") {
		t.readTeam(n)
	}
	if len(t.teams) == 0 {
		t.fail(root, "it has no teams")
	}
	for _, n := range t.entries(root.get("expansions"), "expansion", "target") {
		t.readExpansion(n)
	}
}

// entries reads a list of objects, each of which has a name of its own under a key.
func (t *translator) entries(list *node, noun, key string) []*node {
	entries := list.list()
	if len(entries) > maxEntries {
		t.fail(list, "%s has %d entries; the limit is %d", list.key, len(entries), maxEntries)
		return nil
	}
	for i, n := range entries {
		n.subject = noun
		name := t.text(t.need(n, key))
		n.subject = fmt.Sprintf("%s %q", noun, name)
		if name == "" {
			t.fail(n, "its %s is empty", key)
		}
		if first := slices.IndexFunc(entries[:i], func(other *node) bool { return other.subject == n.subject }); first >= 0 {
			t.fail(n, "there is already one on line %d", entries[first].line)
		}
	}
	return entries
}

// word is the text of a member, if there is one.
func (n *node) word(key string) string {
	if child := n.get(key); child != nil {
		return child.text
	}
	return ""
}

// find gives the entry with a name. from is the place that refers to it.
func (t *translator) find(entries []*node, noun, name string, from *node) *node {
	i := slices.IndexFunc(entries, func(n *node) bool { return n.word("name") == name })
	if i < 0 {
		t.fail(from, "there is no %s called %q", noun, name)
		return nil
	}
	return entries[i]
}

func (t *translator) attributeType(name string, from *node) string {
	return t.find(t.attributes, "player attribute", name, from).word("type")
}

func (t *translator) readAttribute(n *node) {
	t.object(n, "name", "description", "type", "default")
	of := t.choice(t.need(n, "type"), numberType, stringType, listType, mapType)
	if of == mapType {
		return
	}
	declared := fields{{"type", map[string]string{numberType: "number", stringType: "text", listType: "list"}[of]}}
	if value := n.get("default"); value != nil {
		declared = append(declared, field{"default", t.constant(value, of)})
	}
	t.declared = append(t.declared, setting{source: n, field: field{n.word("name"), declared}})
}

// constant reads a value of an attribute's type.
func (t *translator) constant(n *node, of string) any {
	switch of {
	case numberType:
		return t.number(n)
	case listType:
		items := []string{}
		for _, item := range n.list() {
			items = append(items, t.text(item))
		}
		return items
	default:
		return t.text(n)
	}
}

func (t *translator) readAlgorithm() {
	n := t.algorithm
	if n != nil {
		n.subject = "algorithm"
	}
	t.object(n, "strategy", "batchingPreference", "sortByAttributes", "balancedAttribute", "backfillPriority", "expansionAgeSelection")
	t.clock = t.choice(n.get("expansionAgeSelection"), "newest", "oldest")
	t.choice(n.get("strategy"), "exhaustiveSearch", "balanced")
	t.choice(n.get("batchingPreference"), "random", "sorted", "largestPopulation", "fastestRegion")
	t.choice(n.get("backfillPriority"), "normal", "high", "low")
	for _, name := range n.get("sortByAttributes").list() {
		t.attributeType(t.text(name), name)
	}
	if name := n.get("balancedAttribute"); name != nil {
		if t.rating = t.text(name); t.attributeType(t.rating, name) != numberType {
			t.fail(name, "balancedAttribute must be a number")
		}
	}
}

func (t *translator) readTeam(n *node) {
	t.object(n, "name", "description", "minPlayers", "maxPlayers", "quantity")
	least, most, copies := t.headcount(t.need(n, "minPlayers")), t.headcount(t.need(n, "maxPlayers")), 1
	if quantity := n.get("quantity"); quantity != nil {
		copies = t.headcount(quantity)
	}
	if copies == 0 || len(t.teams)+copies > wire.MaxMatchPlayers {
		t.fail(n, "quantity must be 1 or more, and a match has at most %d teams", wire.MaxMatchPlayers)
		return
	}
	for i := range copies {
		t.teams = append(t.teams, team{n, n.word("name"), i + 1, copies, limit{{value: float64(least)}}, most})
	}
}

// selectTeams resolves what stands in teams[...]: a star, or names. Several teams are a list, and so is a
// star over one.
func (t *translator) selectTeams(index string, from *node) (selected []int, list bool) {
	for name := range strings.SplitSeq(index, ",") {
		name, found := strings.TrimSpace(name), false
		for k, team := range t.teams {
			if name == "*" || name == team.base || team.source.get("quantity") != nil && name == team.base+"_"+strconv.Itoa(team.number) {
				selected, found = append(selected, k), true
			}
		}
		if !found {
			t.fail(from, "there is no team called %q", name)
		}
		slices.Sort(selected)
		selected = slices.Compact(selected)
	}
	return selected, index == "*" || len(selected) > 1
}

func (t *translator) readExpansion(n *node) {
	t.object(n, "target", "description", "steps")
	var steps []step
	for i, s := range t.need(n, "steps").list() {
		t.object(s, "waitTimeSeconds", "value")
		seconds := t.number(t.need(s, "waitTimeSeconds"))
		next := step{time.Duration(seconds * float64(time.Second)).Round(time.Millisecond), t.number(t.need(s, "value"))}
		if seconds < 0 || next.after >= time.Hour || i > 0 && next.after <= steps[i-1].after {
			t.fail(s, "waitTimeSeconds must rise from step to step, and stay under an hour")
		}
		steps, t.lastStep = append(steps, next), max(t.lastStep, next.after)
	}
	target := t.need(n, "target")
	e := t.parse(target)
	if e == nil || len(e.path) != 2 || e.path[1].index != "" {
		t.fail(target, "the target must look like rules[NAME].maxDistance or teams[NAME].minPlayers")
		return
	}
	switch owner, key := e.path[0], e.path[1].name; {
	case owner.name == "teams" && key == "minPlayers":
		selected, _ := t.selectTeams(owner.index, target)
		for _, k := range selected {
			team := &t.teams[k]
			if len(team.min) > 1 {
				t.fail(target, "team %q already has an expansion", team.base)
			}
			team.min = team.min.then(steps)
		}
	case owner.name == "rules" && slices.Contains([]string{"maxDistance", "minDistance", "maxCount", "minCount", "maxLatency", "referenceValue"}, key):
		for name := range strings.SplitSeq(owner.index, ",") {
			setting := t.find(t.rules, "rule", strings.TrimSpace(name), target).get(key)
			if setting == nil || t.steps[setting] != nil {
				t.fail(target, "the rule must have a %s, and only one expansion of it", key)
				return
			}
			t.number(setting)
			t.steps[setting] = steps
		}
	default:
		t.fail(target, "Muster can widen only a team's minPlayers, and a rule's distances, counts, maxLatency and referenceValue")
	}
}
