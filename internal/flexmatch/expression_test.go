package flexmatch

import (
	"reflect"
	"strings"
	"testing"
)

func TestAnExpressionMayHoldSpacesAndOddNames(t *testing.T) {
	for text, want := range map[string]string{
		" count (teams[ Team 1 ] . players ) ":     "count(teams[Team 1].players)",
		"teams[a,b].players.attributes[k.d (all)]": "teams[a,b].players.attributes[k.d (all)]",
		"or(low-ping,not( Same Map ))":             "or(low-ping, not(Same Map))",
	} {
		if e, err := parseExpression(text); err != nil || e.String() != want {
			t.Errorf("%q gave %v, %v", text, e, err)
		}
	}
}

func TestAMalformedExpressionIsAnError(t *testing.T) {
	for _, text := range []string{"", "avg()", "avg(a", "a)", "a[", "a[]", "a[b]c", "a.", "f(a,)", "f(a).b", strings.Repeat("f(", 99) + "a" + strings.Repeat(")", 99)} {
		if e, err := parseExpression(text); err == nil {
			t.Errorf("%q gave %v", text, e)
		}
	}
}

func FuzzAnExpressionLosesNothing(f *testing.F) {
	f.Add("max(avg(teams[*].players.attributes[skill]))")
	f.Add("xor(a, not (b-c))")
	f.Fuzz(func(t *testing.T, text string) {
		e, err := parseExpression(text)
		if err != nil {
			return
		}
		squeezed := func(s string) string { return strings.Join(strings.Fields(s), "") }
		if again, err := parseExpression(e.String()); err != nil || !reflect.DeepEqual(again, e) || squeezed(e.String()) != squeezed(text) {
			t.Fatalf("%q was read as %q, and that as %v, %v", text, e, again, err)
		}
	})
}
