package flexmatch_test

import (
	"errors"
	"os"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/mustermm/muster/internal/config"
	"github.com/mustermm/muster/internal/flexmatch"
)

func mustImport(t *testing.T, text string) string {
	t.Helper()
	imported, err := flexmatch.Import(strings.NewReader(text), flexmatch.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return string(imported)
}

func mustRead(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func TestTheManualShowsTheRealOutput(t *testing.T) {
	imported, err := flexmatch.Import(strings.NewReader(mustRead(t, "testdata/heist.json")), flexmatch.Options{Regions: []string{"eu", "us"}})
	if err != nil || !strings.Contains(mustRead(t, "../../docs/flexmatch.md"), string(imported)) {
		t.Errorf("docs/flexmatch.md should show this (%v):\n%s", err, imported)
	}
}

func TestTheOutputSaysWhatDiffers(t *testing.T) {
	output := strings.ReplaceAll(mustImport(t, mustRead(t, "testdata/regatta.json")), "\n# ", " ")
	for _, want := range []string{`rule "Wind" (absoluteSort by winds, descending)`, "default to: winds", "ticket_ttl: 180s", "# backfill: {order: last}"} {
		if !strings.Contains(output, want) {
			t.Errorf("%q is not in\n%s", want, output)
		}
	}
}

func TestWindowsFilesReadTheSame(t *testing.T) {
	text := mustRead(t, "testdata/heist.json")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	for _, variant := range []string{"\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"), wide, text + "// no end of line"} {
		if mustImport(t, variant) != mustImport(t, text) {
			t.Errorf("%.20q gave another result", variant)
		}
	}
}

func TestNamesAndDescriptionsStayText(t *testing.T) {
	const odd = `no: \"x\" # {y}\n\u2028spread: 0`
	text := ruleSet(evenTeams, comparison("flatten(*@hero)", "=", `"`+odd+`", "description": "`+odd+`"`))
	c, err := config.Parse([]byte(mustImport(t, strings.Replace(text, "{", `{"name": "true", `, 1))))
	if err != nil {
		t.Fatal(err)
	}
	if rules := c.Modes["true"].Rules; rules.Constraints[0].Test.Any[0] != "no: \"x\" # {y}\n\u2028spread: 0" || rules.Spread.Stages != nil {
		t.Errorf("got %+v", rules.Spec)
	}
}

func TestWhatCannotBeCarriedOverIsNamedWithItsLine(t *testing.T) {
	rule := func(form string) string { return ruleSet(evenTeams, form) }
	fair := distance("avg(*@elo)", `"avg(flatten(*@elo))"`, `"maxDistance": 5`)
	changed := func(from, to string) string { return strings.Replace(rule(fair+" ~ maxDistance 9"), from, to, 1) }
	for _, c := range []struct{ text, want string }{
		{changed(`"steps"`, "\n"+`"target": "teams[red].minPlayers", "steps"`), `line 9: rule set: the key "target" is repeated from line 8`},
		{changed(`"1.0"`, `"2.0"`), `line 1: rule set: ruleLanguageVersion must be`},
		{changed(`"expansions"`, `"expansion"`), `line 8: rule set: unknown key "expansion"`},
		{changed(`"maxDistance": 5`, `"maxDistance": 5, "minDistanse": 1`), `line 7: rule "It": unknown key "minDistanse"`},
		{changed(`"maxDistance": 5`, `"maxDistance": "1,5"`), `line 7: rule "It": maxDistance must be a number`},
		{changed(`"maxDistance": 5`, `"maxDistance": "NaN"`), `line 7: rule "It": maxDistance must be a number`},
		{changed(`"value": 9`, `"value": 2`), `line 7: rule "It": Muster cannot carry this over: going from 10 to 4 would tighten`},
		{changed(`rules[It].maxDistance`, `rules[It].minDistance`), `line 8: expansion "rules[It].minDistance": the rule must have a minDistance`},
		{changed(`rules[It].maxDistance`, `teams[red].maxPlayers`), `line 8: expansion "teams[red].maxPlayers": Muster can widen only`},
		{changed(`9}]`, `9}, {"waitTimeSeconds": 10, "value": 20}]`), `line 8: expansion "rules[It].maxDistance": waitTimeSeconds must rise`},
		{changed(`"minPlayers": 2`, `"minPlayers": 0`), `line 5: team "red": Muster cannot carry this over: a team cannot be empty`},
		{changed(`"blue"`, `"red"`), `line 5: team "red": there is already one on line 5`},
		{changed(`"default": "a"`, `"default": ["a"]`), `line 3: attribute "hero": default must be a string`},
		{rule(distance("stddev(*@elo)", "0", `"maxDistance": 5`)), `line 7: rule "It": Muster has nothing for stddev(`},
		{rule(distance("avg(*@elo", "0", `"maxDistance": 5`)), `line 7: rule "It": cannot read measurements: expected ")" at the end`},
		{rule(distance("avg(green@elo)", "0", `"maxDistance": 5`)), `line 7: rule "It": there is no team called "green"`},
		{rule(distance("avg(*@mmr)", "0", `"maxDistance": 5`)), `line 7: rule "It": there is no player attribute called "mmr"`},
		{rule(distance("*@weights", "0", `"maxDistance": 5`)), `line 7: rule "It": Muster's rules cannot read the map`},
		{rule(distance("*@elo", `"avg(*@elo)"`, `"maxDistance": 5`)), `line 7: rule "It": referenceValue must come to one number`},
		{rule(distance("*@elo", `3`, `"maxDistance": 5 ~ referenceValue 4`)), `line 7: rule "It": an expansion of a distance rule's referenceValue`},
		{rule(comparison("*@elo", ">=", `3 ~ referenceValue 4`)), `line 7: rule "It": going from 3 to 4 does not loosen it`},
		{rule(comparison("*@hero", "<", `"m"`)), `line 7: rule "It": Muster compares a string only`},
		{rule(collection("contains", "*@kit", `"referenceValue": "a"`)), `line 7: rule "It": minCount or maxCount is missing`},
		{rule(collection("reference_intersection_count", "red@kit", `"referenceValue": "flatten(blue@kit)", "maxCount": 0`)), `line 7: rule "It": referenceValue must be one collection`},
		{rule(`"type": "latency", "maxLatency": 90, "maxDistance": 20, "distanceReference": "min"`), `line 7: rule "It": Muster limits each ticket's ping, but not`},
		{rule(compound("or(Quick, Near)")), `line 6: rule "Quick": a mode has one limit on ping`},
		{rule(compound("and(Near, It)")), `line 7: rule "It": "It" must be defined before`},
		{rule(compound("nand(Near, Fair)")), `line 7: rule "It": nand(Near, Fair) is not one of`},
		{rule(compound(strings.Repeat("xor(Near, ", 25) + "Fair" + strings.Repeat(")", 25))), `line 7: rule "It": it comes to more than`},
		{strings.Replace(rule(compound("not(Near)")+" ~ maxDistance 9"), "rules[It]", "rules[Near]", 1), `line 6: rule "Near": Muster cannot carry this over: a rule under none cannot widen`},
	} {
		output, err := flexmatch.Import(strings.NewReader(c.text), flexmatch.Options{})
		if _, ok := errors.AsType[*flexmatch.Error](err); !ok || !strings.HasPrefix(err.Error(), c.want) || output != nil {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

func TestAFileThatIsNoRuleSetIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"":                        "not valid JSON",
		"{\n\"name\": 'x'}":       "line 2",
		"[]":                      "must be an object",
		"{\"name\": \"caf\xe9\"}": "UTF-8",
		strings.Repeat(" ", flexmatch.MaxBytes+1):         "over the limit",
		strings.Repeat("[", 50) + strings.Repeat("]", 50): "nests",
	} {
		if _, err := flexmatch.Import(strings.NewReader(text), flexmatch.Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q gave %v, want %s", text, err, want)
		}
	}
}

func FuzzAnyRuleImportsOrIsRefusedWithALine(f *testing.F) {
	for _, form := range forms {
		f.Add(form)
	}
	f.Fuzz(func(t *testing.T, form string) {
		_, err := flexmatch.Import(strings.NewReader(ruleSet(unevenTeams, form)), flexmatch.Options{})
		if refusal, ok := errors.AsType[*flexmatch.Error](err); ok && (refusal.Line < 1 || strings.Contains(refusal.Message, "not valid YAML")) {
			t.Fatal(err)
		}
	})
}
