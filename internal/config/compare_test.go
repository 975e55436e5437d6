package config

import (
	"strings"
	"testing"
)

func TestARuleOverSeveralValuesIsCheckedWhole(t *testing.T) {
	for rule, want := range map[string]string{
		"{compare: {mean: x}, max: 1}":                        "to is missing",
		"{compare: {mean: x}, to: 1}":                         "needs either must_be",
		"{compare: {mean: x}, to: 1, max: 1, must_be: above}": "needs either must_be",
		"{compare: {mean: x}, to: 1, min: 2, max: 1}":         "no match is possible",
		"{compare: {mean: x, sum: x}, to: 1, max: 1}":         "has 2 statistics",
		"{compare: {mean: x, across: sum}, to: 1, max: 1}":    "a number for each team",
		"{compare: {mean: x}, to: 1, max: 1, per: team}":      "does not apply",
		"{shares: x}":                                                 "with is missing",
		"{overlap: x, party: mean}":                                   "does not apply to a list",
		"{any: [{roles: x, need: {tank: 1}}]}":                        "roles cannot be a part",
		"{none: [{any: [{same: x, until: 5s}]}]}":                     "cannot widen",
		"{any: [" + strings.Repeat("{same: x}, ", 31) + "{same: x}]}": "at most 32 rules",
	} {
		if _, err := Parse([]byte(withSetting("rules: [" + rule + "]"))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %s", rule, err, want)
		}
	}
}
