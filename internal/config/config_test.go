package config

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/goccy/go-yaml"
	"golang.org/x/text/encoding/unicode"

	"github.com/mustermm/muster/coordinator/match"
)

func mustParse(t *testing.T, text string) *Config {
	t.Helper()
	c, err := Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func mustRead(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

// withSetting is a 2v2 mode whose settings go on from line 4.
func withSetting(lines string) string {
	return "modes:\n  m:\n    teams: {count: 2, size: 2}\n    " + strings.ReplaceAll(lines, "\n", "\n    ") + "\n"
}

func withTeams(teams string) string { return "modes:\n  m:\n    teams: " + teams + "\n" }

func TestAModeNeedsOnlyItsTeams(t *testing.T) {
	c := mustParse(t, withSetting(""))
	got := *c.Modes["m"]
	got.Rules = nil
	want := Mode{
		Name: "m", TicketTTL: 2 * time.Minute, ArrivalTimeout: 45 * time.Second, LoadTimeout: 2 * time.Minute, StartTimeout: 2 * time.Minute,
		ReserveTimeout: time.Minute, MaxRequeues: 2, MaxTickets: 500_000, Bands: []int{1200, 1500, 1800},
	}
	if !reflect.DeepEqual(got, want) || fmt.Sprint(c.Regions) != "[default]" {
		t.Errorf("got %+v in %v", got, c.Regions)
	}
	if m := mustParse(t, withSetting("bands: []\nmax_requeues: 0")).Modes["m"]; len(m.Bands) != 0 || m.MaxRequeues != 0 {
		t.Errorf("empty and zero settings gave %+v", m)
	}
}

func TestLimitsBecomeStages(t *testing.T) {
	for text, want := range map[string]string{
		"75": "[{0s 75}]",
		"{start: 100, step: 40, every: 10s, cap: 200}":               "[{0s 100} {10s 140} {20s 180} {30s 200}]",
		"{start: 100, step: 40, every: 10s, cap: 200, steady: true}": "[{0s 100} {25s 200}]",
		"{start: 0, after: {5s: 1, 1m30s: 2.5}}":                     "[{0s 0} {5s 1} {1m30s 2.5}]",
	} {
		if got := fmt.Sprint(mustParse(t, withSetting("spread: "+text)).Modes["m"].Rules.Spread.Stages); got != want {
			t.Errorf("%s gave %s, want %s", text, got, want)
		}
	}
}

func TestAnchorsShareSettingsBetweenModes(t *testing.T) {
	c := mustParse(t, "modes:\n  a: &base\n    teams: {count: 2, size: 3}\n    max_requeues: 7\n  b:\n    max_requeues: 1\n    <<: *base\n")
	if b := c.Modes["b"]; b.MaxRequeues != 1 || b.Rules.MaxPlayers() != 6 {
		t.Errorf("got %+v", b)
	}
}

func TestAMistakeHasItsLineAndAHint(t *testing.T) {
	for _, c := range []struct {
		text          string
		line          int
		message, hint string
	}{
		{"# nothing\n", 1, "empty", "modes:"},
		{"modes: {}", 1, "has 0 entries", "1 to 256"},
		{withSetting("spread: [1"), 4, "not valid YAML", "bracket"},
		{withSetting("") + "---\nmodes: {}", 6, "second YAML document", "---"},
		{withSetting("sprad: 100"), 4, "unknown key", "did you mean spread?"},
		{withSetting("targetWait: 1s"), 4, "unknown key", "did you mean target_wait?"},
		{withSetting("spread:\n  start: 1\n  limit: 5"), 6, "unknown key", "the choices are after, by, cap"},
		{withSetting("spread: 1\nping: 2\nspread: 3"), 6, "repeated", "line 4"},
		{withSetting("spread:"), 4, "must be a number or a map, but it is empty", "highest ticket rating"},
		{withSetting("spread: .inf"), 4, "not supported", "finite"},
		{withSetting("spread: -5"), 4, "out of range", "use 0 to"},
		{withSetting("spread: *wide"), 4, "no anchor", "&wide"},
		{withSetting("spread: &s {after: *s}"), 4, "nests", "alias"},
		{withSetting("spread: {start: 100, step: 50, cap: 500}"), 4, "every is missing", "every: 10s"},
		{withSetting("spread: {start: 100, step: 50, every: 1s, cap: 50}"), 4, "tighten", "only rise"},
		{withSetting("spread: {start: 1, step: 1, every: 1s, cap: 500}"), 4, "499 steps", "steady"},
		{withSetting("spread: {start: 1, after: {9s: 2, 3s: 3}}"), 4, "does not come after", "ascending"},
		{withSetting("spread: {start: 1, by: own}"), 4, "only ping", "oldest"},
		{withSetting("target_wait: 5"), 4, "must be a duration", "30s"},
		{withSetting("target_wait: 3m"), 4, "shorter than a ticket's life", "ticket_ttl"},
		{withSetting("ticket_ttl: 2h"), 4, "out of range", "1h"},
		{withSetting("party_rating: hihgest"), 4, "not a choice", "highest"},
		{withSetting("bands: [1250]"), 4, "multiple of 100", "1300"},
		{withSetting("bands:\n- 1500\n- 1200"), 6, "not above", "ascending"},
		{withSetting("multiple_of: 3"), 3, "no match is possible", "multiple_of"},
		{withSetting("rules:\n- {max: 1}"), 5, "does not say what it checks", "overlap"},
		{withSetting("rules:\n- same: a\n  different: b"), 6, "already a same rule", "dash"},
		{withSetting("rules:\n- same: a\n  max: 1"), 6, "does not apply", "until"},
		{withSetting("rules:\n- same: a\n- overlap: a"), 6, "is a text", "type"},
		{withSetting("rules:\n- {require: a}"), 5, "which values", "is_not"},
		{withSetting("rules:\n- {require: a, is: x, teams: blue}"), 5, "no team called", "1, 2"},
		{withSetting("rules:\n- {count: a, is: x, min: 3, per: team}"), 5, "no match is possible", "lower"},
		{withSetting("rules:\n- {roles: a, need: {tank: 1, healer: 2}}"), 5, "3 roles in a team of 2", "fewer"},
		{withSetting("attributes:\n  a: {type: number, default: high}"), 5, "must be a number", "type"},
		{withTeams("{size: 2}"), 3, "count is missing", "add it"},
		{withTeams("{count: 2, size: 1.5}"), 3, "whole number", "Players in the team"},
		{withTeams("{count: 3, size: 100}"), 3, "300 players", "fewer"},
		{withTeams("{count: 1, size: {min: 5, max: 4}}"), 3, "above the maximum", "lower min"},
		{withTeams("\n    - {name: a, size: 1}\n    - {name: a, size: 1}"), 5, "already a team", "own name"},
		{withTeams("[{name: a, size: 5}, {name: b, size: 1}]\n    equal_sizes: true"), 4, "no match is possible", "remove"},
	} {
		for _, text := range []string{c.text, strings.ReplaceAll(c.text, "\n", "\r\n")} {
			_, err := Parse([]byte(text))
			got, ok := errors.AsType[*Error](err)
			if !ok || got.Line != c.line || !strings.Contains(got.Message, c.message) || !strings.Contains(got.Hint, c.hint) {
				t.Errorf("%q:\n got %v\nwant line %d: %s; %s", text, err, c.line, c.message, c.hint)
			}
		}
	}
}

func TestLoadNamesTheFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "modes.yaml")
	if err := os.WriteFile(path, []byte(withSetting("sprad: 1")), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Load(path); err == nil || !strings.HasPrefix(err.Error(), path+": line 4: modes.m.sprad: unknown key") {
		t.Errorf("got %v", err)
	}
}

func TestFilesSavedOnWindowsMeanTheSame(t *testing.T) {
	clean := mustRead(t, "../../examples/modes.yaml")
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	if err != nil {
		t.Fatal(err)
	}
	want := mustParse(t, clean)
	for name, text := range map[string]string{"BOM": "\ufeff" + windows, "UTF-16": wide, "blank lines": strings.ReplaceAll("\n"+clean, "\n", "\n \n\n")} {
		got := mustParse(t, text)
		for mode := range want.Modes {
			if !reflect.DeepEqual(got.Modes[mode].Rules.Spec, want.Modes[mode].Rules.Spec) {
				t.Errorf("%s changes %s", name, mode)
			}
		}
	}
}

func TestBindNeedsEveryNamedRule(t *testing.T) {
	c := mustParse(t, withSetting("custom: [rivals]"))
	if err := c.Bind(nil); err == nil || !strings.Contains(err.Error(), `"rivals"`) {
		t.Errorf("got %v", err)
	}
	rule := match.RuleFunc(func(*match.Match) (float64, bool) { return 0, true })
	if err := c.Bind(map[string]match.Rule{"rivals": rule}); err != nil || c.Modes["m"].Rules.Plugins[0].Rule == nil {
		t.Errorf("the rule was not bound: %v", err)
	}
}

func TestTheSchemaFileIsCurrent(t *testing.T) {
	want, err := Schema()
	if err != nil || mustRead(t, "../../docs/muster.schema.json") != string(want) {
		t.Errorf("run `go run . check --schema > docs/muster.schema.json` (%v)", err)
	}
}

func TestAStandardValidatorAgreesOnTheExamples(t *testing.T) {
	resolved, err := fileSchema.Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	valid := map[string]bool{string(Builtin): true, withSetting("sprad: 1"): false, withSetting("target_wait: soon"): false}
	readAll := func(pattern string) (texts []string) {
		paths, err := filepath.Glob(pattern)
		if err != nil || paths == nil {
			t.Fatalf("no %s: %v", pattern, err)
		}
		for _, path := range paths {
			texts = append(texts, mustRead(t, path))
		}
		return texts
	}
	for _, text := range readAll("../../examples/*.yaml") {
		valid[text] = true
	}
	for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(strings.Join(readAll("../../docs/*.md"), ""), -1) {
		if text := block[1]; strings.Contains(text, "modes:") {
			valid[text] = true
		} else if strings.HasPrefix(text, "teams:") {
			valid["modes:\n  m:\n    "+strings.ReplaceAll(text, "\n", "\n    ")] = true
		}
	}
	for text, want := range valid {
		var document any
		if err := yaml.Unmarshal([]byte(text), &document); err != nil {
			t.Fatal(err)
		}
		_, ours := Parse([]byte(text))
		if theirs := resolved.Validate(document); (ours == nil) != want || (theirs == nil) != want {
			t.Errorf("%s\nParse: %v\nschema: %v", text, ours, theirs)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(Builtin)
	f.Add([]byte(withSetting("ping: &p {start: 1, after: {1s: 2}}\nspread: *p\nrules: [{count: a, is: [1], max: 1}, {roles: b, need: {x: 1}}]")))
	f.Fuzz(func(t *testing.T, text []byte) {
		c, err := Parse(text)
		if problem, ok := errors.AsType[*Error](err); err != nil && (!ok || problem.Hint == "") || err == nil && !bytes.Equal(c.Text, text) {
			t.Errorf("got %v", err)
		}
	})
}
