package flexmatch

import (
	"slices"
	"strings"
)

// Types beside those of attributes.
const (
	playerType = "player"
	idType     = "player id"
)

// A measure is what a property expression reads: a value of each player in some teams, perhaps made into
// a statistic.
type measure struct {
	teams []int
	// perTeam says that it has a list, or a statistic, for each team.
	perTeam bool
	// of is the type of each player's value.
	of, attribute string
	// statistic, if any, is taken over the players, and across then over the teams. Both are in Muster's words.
	statistic, across string
}

// Statistics of lists, beside those of numbers.
const (
	anyone   = "anyone"
	everyone = "everyone"
)

var statistics = map[string]string{"avg": "mean", "max": "highest", "min": "lowest", "median": "median", "sum": "sum"}

func (m *measure) numeric() bool { return m.of == numberType || m.statistic == "count" }

// single reports whether a numeric measure is one number.
func (m *measure) single() bool { return m.statistic != "" && (!m.perTeam || m.across != "") }

func (t *translator) measure(n *node) measure {
	if e := t.parse(n); e != nil {
		return t.evaluate(e, n)
	}
	return measure{}
}

func (t *translator) evaluate(e *expression, from *node) measure {
	if e.function == "" {
		return t.readPath(e, from)
	}
	if len(e.arguments) != 1 {
		t.fail(from, "%s takes one argument", e.function)
	}
	m, statistic := t.evaluate(e.arguments[0], from), statistics[e.function]
	switch {
	case e.function == "flatten" && m.perTeam && m.statistic == "":
		m.perTeam = false
	case e.function == "flatten" && m.of == listType && m.statistic == "":
		m.statistic = anyone
	case e.function == "flatten" && (m.statistic == "" || m.numeric() && !m.single()): // it is flat already
	case e.function == "set_intersection" && m.of == listType && m.statistic == "":
		m.statistic = everyone
	case e.function == "count" && m.of != listType && m.statistic == "":
		m.statistic, m.of, m.attribute = "count", playerType, ""
	case statistic != "" && m.numeric() && m.statistic == "":
		m.statistic = statistic
	case statistic != "" && m.numeric() && !m.single():
		m.across = statistic
	default:
		t.fail(from, "Muster has nothing for %s", e)
	}
	return m
}

func (t *translator) readPath(e *expression, from *node) (m measure) {
	path := e.path
	if len(path) < 2 || len(path) > 3 || !slices.Contains([]string{"teams", "team"}, path[0].name) || path[1].name != "players" {
		t.fail(from, "%s must start like teams[NAME].players", e)
		return m
	}
	m.teams, m.perTeam = t.selectTeams(path[0].index, from)
	switch index := path[1].index; {
	case len(path) == 2 && index == "":
		m.of = playerType
	case len(path) == 2 && strings.EqualFold(index, "playerId"):
		m.of = idType
	case len(path) == 3 && index == "" && (path[2].name == "attributes" || path[2].name == "playerAttributes"):
		m.attribute = path[2].index
		if m.of = t.attributeType(m.attribute, from); m.of == mapType {
			t.fail(from, "Muster's rules cannot read the map %q", m.attribute)
		}
	default:
		t.fail(from, "%s must end with players, players[playerId] or players.attributes[NAME]", e)
	}
	return m
}

// reference reads a referenceValue that is an expression. For a constant, ok is false.
func (t *translator) reference(n *node) (m measure, ok bool) {
	if n.kind != '"' || !strings.Contains(n.text, "teams[") && !strings.Contains(n.text, "team[") {
		return m, false
	}
	return t.measure(n), true
}

// everyTeam reports whether m reads all the players of a match.
func (t *translator) everyTeam(m measure) bool { return len(m.teams) == len(t.teams) }

// teamNames are the fewest names for some teams.
func (t *translator) teamNames(teams []int) (names []string) {
	for i := 0; i < len(teams); i++ {
		team := &t.teams[teams[i]]
		if last := i + team.copies - 1; team.number == 1 && last < len(teams) && teams[last] == teams[i]+team.copies-1 && t.alike(teams[i]) {
			names, i = append(names, team.base), last
		} else {
			names = append(names, team.name())
		}
	}
	return names
}

// alike reports whether all the copies of team k's definition have the same expansion.
func (t *translator) alike(k int) bool {
	return !slices.ContainsFunc(t.teams, func(other team) bool {
		return other.source == t.teams[k].source && !slices.Equal(other.min, t.teams[k].min)
	})
}

// scope gives the options that apply a rule to the players that m reads.
func (t *translator) scope(m measure, from *node) fields {
	switch {
	case t.everyTeam(m) && (!m.perTeam || len(m.teams) == 1):
		return nil
	case t.everyTeam(m):
		return fields{{"per", "team"}}
	case !m.perTeam && len(m.teams) > 1:
		t.fail(from, "Muster applies this kind of rule to a whole match or to single teams, but not to some teams together")
	}
	return fields{{"teams", t.teamNames(m.teams)}}
}

// side spells a numeric measure as one side of a compare rule.
func (t *translator) side(m measure) fields {
	side := fields{{m.statistic, m.attribute}}
	switch m.statistic {
	case "":
		side[0].key, m.perTeam = "each", false
	case "count":
		side[0].value = "players"
	}
	if !t.everyTeam(m) {
		side = append(side, field{"teams", t.teamNames(m.teams)})
	}
	if m.perTeam {
		side = append(side, field{"per", "team"})
	}
	if m.across != "" {
		side = append(side, field{"across", m.across})
	}
	return side
}
