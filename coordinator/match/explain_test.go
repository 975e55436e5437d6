package match_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/mustermm/muster/coordinator/match"
	"github.com/mustermm/muster/internal/wire"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

func TestExplainNamesTheRuleOrShortage(t *testing.T) {
	a := func() *request { return party("a", 1500) }
	b := func() *request { return party("b", 1500) }
	in := func(req *request, region string) *request { req.Region = region; return req }
	for _, c := range []struct {
		mode    string
		tickets []*request
		want    string
	}{
		{arena, solos("a b c"), "PLAYERS: 3 of the 10 players needed"},
		{duel, []*request{a(), party("b", 1700)}, "RULE: spread: too few players are within 100 of rating 1500"},
		{duel + ", team_gap: 20", []*request{a(), party("b", 1550)}, "RULE: team_gap"},
		{duel, []*request{a(), in(b(), "us")}, "RULE: region: 1 of the 2 players needed can play in eu"},
		{duel, []*request{in(a(), "full"), in(b(), "full")}, "CAPACITY: no server has room in full"},
		{duel + ", ping: {start: 50, after: {9s: 99}}", []*request{pinging(a(), map[string]float64{"us": 70})}, "RULE: ping: the best is 70 ms"},
		{duel + ", rules: [{same: pad}]", []*request{with(a(), "pad", true), with(b(), "pad", false)}, "have the same build and pad"},
		{duel + ", rules: [{block: foes, name: feud}]", []*request{a(), with(b(), "foes", []any{"a"})}, `RULE: the rule "feud"`},
		{
			"teams: {count: 1, size: 2}, rules: [{roles: as, need: {tank: 1, healer: 1}}]",
			[]*request{with(a(), "as", []any{"tank"}), with(b(), "as", []any{"tank"})}, "needs more players for healer",
		},
		{"teams: {count: 2, size: 3}", []*request{party("a", 1, 1), party("b", 1, 1), party("c", 1, 1)}, "RULE: teams"},
		{"teams: {count: 2, size: 2}, party_gap: 0", append(solos("a b"), party("c", 1500, 1500)), "RULE: party_gap"},
		{duel + ", custom: [veto]", solos("a b"), `RULE: the custom rule "veto"`},
		{"teams: {count: 1, size: {min: 2, max: 3}}, target_wait: 9s", solos("a b"), "BETTER_MATCH: a match is possible"},
	} {
		r := newRig(t, modeOf(t, c.mode, "eu", "us", "full"))
		for i := range r.mode.Plugins {
			r.mode.Plugins[i].Rule = match.RuleFunc(func(*match.Match) (float64, bool) { return 0, false })
		}
		r.servers["full"] = 0
		for _, req := range c.tickets {
			if req.Region == "" && req.Latency == nil {
				req.Region = "eu"
			}
		}
		why := r.pool.Explain(r.add(c.tickets...), r.now)
		if got := why.Cause.String() + ": " + why.Detail; !strings.Contains(got, c.want) {
			t.Errorf("%s:\n got %s\nwant %s", c.mode, got, c.want)
		}
	}
}

func TestTheEstimateComesTrueWhenNobodyElseArrives(t *testing.T) {
	for _, mode := range []string{duel, "teams: {count: 1, size: {min: 2, max: 3}}, target_wait: 9s"} {
		r := newRig(t, modeOf(t, mode))
		estimate := r.pool.Explain(r.add(party("a", 1500), party("b", 1700)), r.now).GetEstimatedSeconds()
		r.pass(time.Minute)
		if r.want("a b"); math.Abs(r.matches[0].at.Sub(start).Seconds()-estimate) > 0.5 {
			t.Errorf("%s: estimated %v s, matched after %v", mode, estimate, r.matches[0].at.Sub(start))
		}
	}
}

func TestTheEstimateFollowsTheRateOfArrivals(t *testing.T) {
	r := newRig(t, modeOf(t, arena))
	if why := r.pool.Explain(r.add(party("first", 1500)), r.now); why.EstimatedSeconds != nil {
		t.Errorf("an estimate of %v with nothing to go on", why.GetEstimatedSeconds())
	}
	for range 99 {
		r.add(party("", 1500))
		r.pass(time.Second)
	}
	if got := r.pool.Explain(r.add(party("last", 1500)), r.now).GetEstimatedSeconds(); got < 7 || got > 11 {
		t.Errorf("estimated %v s for nine more players at one a second", got)
	}
}

func TestATicketThatCouldNeverMatchIsRefusedByField(t *testing.T) {
	mode := modeOf(t, `teams: {count: 2, size: 2}, ping: {start: 50, after: {9s: 99}},
  attributes: {level: {type: number, default: 1}, hero: {type: text}}, rules: [{different: hero}]`, "eu", "us")
	for want, spoil := range map[string]func(*request){
		"players: a party of 3":                        func(r *request) { r.Players = party("", 1, 2, 3).Players },
		`region: "mars" is not a region`:               func(r *request) { r.Region = "mars" },
		"region: give a region or latency":             func(r *request) { r.Latency = nil },
		`latency: "moon" is not a region`:              func(r *request) { r.Latency["moon"] = 5 },
		"latency: the best ping is 100 ms":             func(r *request) { r.Latency["eu"] = 100 },
		`players[0].attributes["hero"]: is missing`:    func(r *request) { r.Attributes = nil },
		`attributes["hero"]: must be a text`:           func(r *request) { with(r, "hero", 7) },
		`attributes["level"]: must be a finite number`: func(r *request) { with(r, "level", math.NaN()) },
		`attributes["hero"]: this party can never`:     func(r *request) { r.Players = party("", 1, 2).Players },
	} {
		req := pinging(with(party("a", 1500), "hero", "owl"), map[string]float64{"eu": 20})
		spoil(req)
		_, err := mode.NewTicket("a", req, start, start.Add(ttl))
		if wire.FaultOf(err) != wirev1.Fault_FAULT_INVALID || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
