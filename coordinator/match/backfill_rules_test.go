package match_test

import (
	"testing"

	"google.golang.org/protobuf/types/known/structpb"

	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

func TestBackfillJudgesTheWholeMatchWhereARuleNeedsIt(t *testing.T) {
	seated := func(id, team string, level int, maps ...any) *musterv1.Seat {
		s := seat(id, team, 1500)
		s.Player.Attributes = map[string]*structpb.Value{"level": valueOf(level), "maps": valueOf(maps)}
		return s
	}
	for _, rule := range []string{
		"{compare: {mean: level, per: team}, to: {mean: level}, max: 1}",
		"{compare: {highest: level, teams: blue}, to: {lowest: level, teams: red}, must_be: at_most}",
		"{any: [{same: flag}, {distance: level, max: 1, per: team}]}",
		"{none: [{count: level, at_least: 9, min: 1}]}",
		"{overlap: maps, min: 0, max: 1}",
		"{shares: maps, with: {everyone: maps}, max: 1}",
	} {
		r := newRig(t, modeOf(t, "teams: [{name: red, size: 1}, {name: blue, size: 2}], backfill: {}, attributes: {flag: {type: text, default: a}}, rules: ["+rule+"]"))
		r.running(seated("a", "red", 5, "x", "y"), seated("b", "blue", 5, "x", "y"))
		r.add(with(with(with(party("breaks", 1500), "level", 9), "maps", []any{"x", "y"}), "flag", "b"))
		r.add(with(with(party("fits", 1500), "level", 5), "maps", []any{"x"}))
		r.want("fits")
	}
}
