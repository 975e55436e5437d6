package flexmatch_test

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/mustermm/muster/coordinator/match"
	"github.com/mustermm/muster/internal/config"
	"github.com/mustermm/muster/internal/flexmatch"
	"github.com/mustermm/muster/internal/simulate"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

var regions = []string{"east", "west"}

// trial plays made-up tickets through an imported mode, under the eye of a referee.
type trial struct {
	*testing.T
	*rand.Rand
	referee *referee
	mode    *config.Mode
	players int
	matches int
}

func newTrial(t *testing.T, text []byte) *trial {
	t.Helper()
	imported, err := flexmatch.Import(bytes.NewReader(text), flexmatch.Options{Mode: "m", Regions: regions})
	if err != nil {
		t.Fatal(err)
	}
	c, err := config.Parse(imported)
	if err != nil {
		t.Fatal(err)
	}
	return &trial{T: t, Rand: rand.New(rand.NewPCG(1, 2)), referee: newReferee(t, text), mode: c.Modes["m"]}
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// mentioned gives the values, expanded ones included, that some settings have in the rules that mention a word.
func (t *trial) mentioned(word string, keys ...string) (values []any) {
	for _, rule := range t.referee.Rules {
		for _, key := range keys {
			if !strings.Contains(fmt.Sprint(rule), word) || strings.Contains(fmt.Sprint(rule[key]), "teams[") {
				continue
			}
			for _, t.referee.age = range []float64{0, math.Inf(1)} {
				values = append(values, asList(t.referee.setting(rule, key))...)
			}
		}
	}
	return values
}

// invent gives a way to draw an attribute's values. They lie near each other and the rules' limits.
func (t *trial) invent(a object) func() any {
	name := fmt.Sprint(a["name"])
	known := append(t.mentioned(name, "referenceValue"), asList(a["default"])...)
	switch a["type"] {
	case "number":
		centre, reach := number(pick(t.Rand, append(known, 0)...)), number(pick(t.Rand, append(t.mentioned(name, "minDistance", "maxDistance"), 2)...))
		return func() any {
			return pick(t.Rand, number(pick(t.Rand, append(known, centre)...)), centre+math.Round(reach*t.NormFloat64()), centre+math.Round(reach*t.NormFloat64()))
		}
	case "string":
		return func() any { return pick(t.Rand, append(known, "a", "b", fmt.Sprint("rare", t.IntN(50)))...) }
	case "string_list":
		return func() any {
			items := []any{}
			for _, item := range append(known, "a", "b", fmt.Sprint("p", t.players+t.IntN(40))) {
				if t.IntN(2) == 0 && !slices.Contains(items, item) {
					items = append(items, item)
				}
			}
			return items
		}
	default:
		return func() any { return object{"a": 1} }
	}
}

// lineup makes up teams that may or may not be a legal match. The tickets arrive in the seconds after from.
func (t *trial) lineup(from float64) (sides [][]*ticket) {
	variety, spacing := pick(t.Rand, 0, 0.1, 0.4, 1), pick(t.Rand, 0.01, 1, 20)
	draws, usual := map[string]func() any{}, object{}
	for _, a := range t.referee.PlayerAttributes {
		draws[fmt.Sprint(a["name"])] = t.invent(a)
	}
	ping, fill := number(pick(t.Rand, append(t.mentioned("latency", "maxLatency"), 20)...)), pick(t.Rand, 0, 1, t.Float64())
	for _, team := range t.referee.Teams {
		t.referee.age = math.Inf(1)
		least := number(t.referee.expanded(team["min"], "teams", "minPlayers", team["name"], team["copy"]))
		size := int(math.Round(least + (number(team["max"])-least)*pick(t.Rand, fill, fill, t.Float64())))
		var side []*ticket
		for range size {
			if len(side) == 0 || t.IntN(5) > 0 {
				latency := map[string]float64{"east": ping + pick(t.Rand, 0.0, 0, 0, -5, -10), "west": ping * 2 * t.Float64()}
				side = append(side, &ticket{at: from + math.Round(t.Float64()*spacing*100)/100, latency: latency})
			}
			last, player := side[len(side)-1], object{}
			for _, a := range t.referee.PlayerAttributes {
				name := fmt.Sprint(a["name"])
				if newTeam := len(side) == 1 && len(last.ids) == 0; usual[name] == nil || newTeam && t.IntN(3) == 0 {
					usual[name] = draws[name]()
				}
				if player[name] = usual[name]; t.Float64() < variety {
					player[name] = draws[name]()
				}
				if t.Float64() < variety/20 {
					delete(player, name)
				}
			}
			t.players++
			last.ids, last.players = append(last.ids, fmt.Sprint("p", t.players)), append(last.players, player)
		}
		sides = append(sides, side)
	}
	return sides
}

// play runs the simulator, has the referee judge every match, and gives the time of the first.
func (t *trial) play(tickets []*ticket) (first float64) {
	t.Helper()
	var arrivals []simulate.Arrival
	byID := map[string]*ticket{}
	for _, ticket := range tickets {
		req := &musterv1.EnqueueRequest{TicketId: ticket.ids[0], Mode: "m", Latency: ticket.latency}
		for i, player := range ticket.players {
			attributes, err := structpb.NewStruct(player)
			if err != nil {
				t.Fatal(err)
			}
			req.Players = append(req.Players, &musterv1.Player{Id: ticket.ids[i], Attributes: attributes.Fields})
		}
		byID[req.TicketId] = ticket
		arrivals = append(arrivals, simulate.Arrival{At: time.Duration(math.Round(ticket.at*1000)) * time.Millisecond, Request: req})
	}
	slices.SortStableFunc(arrivals, func(a, b simulate.Arrival) int { return int(a.At - b.At) })
	first = math.Inf(1)
	for _, m := range simulate.Play(t.mode, arrivals).Matches {
		sides := make([][]*ticket, len(t.referee.Teams))
		for _, e := range m.Entries {
			k := slices.IndexFunc(t.mode.Rules.Teams, func(team match.Team) bool { return team.Name == e.Team })
			sides[k] = append(sides[k], byID[e.Ticket.ID])
		}
		if objection := t.referee.objection(sides, m.Region, m.At.Seconds()); objection != "" {
			t.Fatalf("the match at %v breaks %s: %s", m.At, objection, spell(sides))
		}
		t.matches++
		first = min(first, m.At.Seconds())
	}
	return first
}

func spell(sides [][]*ticket) string {
	return fmt.Sprint(mapped(sides, func(side []*ticket) []ticket { return mapped(side, func(t *ticket) ticket { return *t }) }))
}

// legalFrom is the first time at which the referee accepts a lineup.
func (t *trial) legalFrom(sides [][]*ticket) float64 {
	times := mapped(slices.Concat(sides...), func(t *ticket) float64 { return t.at })
	earliest, latest := slices.Min(times), slices.Max(times)
	moments := []float64{latest}
	for _, e := range t.referee.Expansions {
		for _, step := range e.Steps {
			moments = append(moments, max(latest, earliest+number(step.WaitTimeSeconds)), latest+number(step.WaitTimeSeconds))
		}
	}
	slices.Sort(moments)
	for _, now := range moments {
		alive := now < earliest+t.mode.TicketTTL.Seconds()
		if alive && slices.ContainsFunc(regions, func(region string) bool { return t.referee.objection(sides, region, now) == "" }) {
			return now
		}
	}
	return math.Inf(1)
}

// compare checks both directions. Every match that Muster makes is legal, from small pools and from a busy
// queue, and a pool that holds a legal match yields one no later than the rule set allows.
func (t *trial) compare(pools, busy int) (legal int) {
	var queue []*ticket
	for i := range pools {
		sides := t.lineup(float64(i))
		due, made := t.legalFrom(sides), t.play(slices.Concat(sides...))
		if made > due+1e-6 {
			t.Errorf("this is legal at %v, and Muster's first match is at %v: %s", due, made, spell(sides))
		}
		if !math.IsInf(due, 1) {
			legal++
		}
		if i < busy {
			queue = append(queue, slices.Concat(sides...)...)
		}
	}
	t.play(queue)
	return legal
}

func TestAnImportedModeAllowsTheSameMatches(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.json")
	if len(files) == 0 {
		t.Fatal("no rule sets")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			text, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			if legal := newTrial(t, text).compare(400, 30); legal < 5 {
				t.Errorf("only %d pools were legal, too few to prove anything", legal)
			}
		})
	}
}

// Each form is tried alone, so that no other rule hides a mistake in it.
func TestEachFormOfRuleMeansTheSame(t *testing.T) {
	for _, form := range forms {
		t.Run(form, func(t *testing.T) {
			const pools = 100
			legal := 0
			for _, teams := range []string{unevenTeams, evenTeams} {
				legal += newTrial(t, []byte(ruleSet(teams, form))).compare(pools, 10)
			}
			if legal < 3 || legal > 2*pools-10 {
				t.Errorf("%d pools of %d were legal, which proves little", legal, 2*pools)
			}
		})
	}
}
