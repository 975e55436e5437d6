package config

import (
	"cmp"
	"math"
	"strconv"
	"strings"

	"github.com/mustermm/muster/coordinator/match"
	"github.com/mustermm/muster/internal/wire"
)

// teams reads a mode's teams and the rules on their sizes. It returns the teams that each name stands for.
func (r *reader) teams(mode *node, spec *match.Spec) map[string][]int {
	spec.MultipleOf = mode.get("multiple_of").intOr(1)
	byName := map[string][]int{}
	claim := func(n *node, name string, teams []int) {
		if byName[name] != nil {
			r.fail(n, "give each team its own name", "there is already a team called %q", name)
		}
		byName[name] = teams
	}
	players, largestMin, smallestMax := 0, 0, math.MaxInt
	for _, n := range mode.get("teams").list() {
		team, least, most := r.team(n, spec.MultipleOf)
		count := n.get("count").intOr(1)
		if players += count * team.Size; players > wire.MaxMatchPlayers {
			r.fail(n, "use fewer or smaller teams", "a match would hold %d players; the limit is %d", players, wire.MaxMatchPlayers)
			break
		}
		largestMin, smallestMax = max(largestMin, least), min(smallestMax, most)
		base := team.Name
		var indexes []int
		for i := range count {
			if indexes = append(indexes, len(spec.Teams)); count > 1 || base == "" {
				team.Name = strings.TrimPrefix(base+"-", "-") + strconv.Itoa(i+1)
				claim(n, team.Name, []int{len(spec.Teams)})
			}
			spec.Teams = append(spec.Teams, team)
		}
		if base != "" {
			claim(n, base, indexes)
		}
	}

	gap, equal := mode.get("size_gap"), mode.get("equal_sizes")
	if spec.SizeGap = r.limit(gap, rises); equal.isTrue() {
		if spec.SizeGap = match.Fixed(0); gap != nil {
			r.fail(gap, "equal_sizes is the same as `size_gap: 0`; keep one", "cannot be used together with equal_sizes")
		}
	}
	if float64(largestMin-smallestMax) > loosest(spec.SizeGap, math.Inf(1)) {
		r.fail(cmp.Or(gap, equal), "remove it, or change the sizes",
			"no match is possible: one team needs %d players and another holds %d", largestMin, smallestMax)
	}
	return byName
}

// team reads one entry, and gives the least and the most players that such a team can ever have.
func (r *reader) team(n *node, multiple int) (team match.Team, least, most int) {
	size := n.get("size")
	minimum := cmp.Or(size.get("min"), size)
	team = match.Team{Name: n.get("name").text(), Min: r.limit(minimum, falls), Size: cmp.Or(size.get("max"), size).intOr(0)}
	least, most = int(math.Ceil(loosest(team.Min, 0)/float64(multiple)))*multiple, team.Size/multiple*multiple
	switch first := team.Min.Stages[0].Value; {
	case first > float64(team.Size):
		r.fail(minimum, "lower min or raise max", "the minimum of %v is above the maximum of %d", first, team.Size)
	case loosest(team.Min, 0) < 1:
		r.fail(minimum, "keep the minimum at 1 or more", "a team cannot be empty")
	case least > most:
		r.fail(size, "change the size or multiple_of", "no match is possible: no size here is a multiple of %d", multiple)
	}
	team.Size = most
	return team, least, most
}
