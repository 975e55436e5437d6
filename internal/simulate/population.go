package simulate

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/mustermm/muster/coordinator/match"
	"github.com/mustermm/muster/internal/config"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// Population describes made-up players.
type Population struct {
	// Rate is in tickets a second.
	Rate     float64
	Duration time.Duration
	// Ratings are normal, with this deviation, around one of Peaks.
	Peaks     []float64
	Deviation float64
	// Parties weighs the parties of 1, 2, 3 and so on. Sizes that fit no team are left out.
	Parties []float64
	Seed    uint64
}

// Check refuses a population that cannot be generated for this many modes. It names fields as flags.
func (p *Population) Check(modes int) error {
	unusable := func(v float64) bool { return !(math.Abs(v) <= 1e6) }
	switch {
	case !(p.Rate > 0) || p.Duration <= 0:
		return errors.New("--rate and --duration must be above zero")
	case p.Rate*p.Duration.Seconds()*float64(modes) > MaxTickets:
		return fmt.Errorf("--rate and --duration make more than the limit of %d tickets", MaxTickets)
	case len(p.Peaks) == 0 || slices.ContainsFunc(p.Peaks, unusable) || unusable(p.Deviation) || p.Deviation < 0:
		return errors.New("--rating and --deviation must be within a million, and --deviation not negative")
	case len(p.Parties) == 0 || p.Parties[0] == 0 || slices.ContainsFunc(p.Parties, func(w float64) bool { return w < 0 || unusable(w) }):
		return errors.New("--parties must be weights from 0 to a million, the first above zero")
	}
	return nil
}

// Generate makes Poisson arrivals for one mode.
func (p *Population) Generate(mode *config.Mode) []Arrival {
	g := generator{Population: p, mode: mode, rng: rand.New(rand.NewPCG(p.Seed, 0))}
	var arrivals []Arrival
	for at := g.rng.ExpFloat64() / p.Rate; at < p.Duration.Seconds(); at += g.rng.ExpFloat64() / p.Rate {
		arrivals = append(arrivals, Arrival{At: time.Duration(at*1e6) * time.Microsecond, Request: g.request(len(arrivals) + 1)})
	}
	return arrivals
}

type generator struct {
	*Population
	mode    *config.Mode
	rng     *rand.Rand
	players int
}

// request draws a ticket, and draws again a few times if the mode would refuse it: a game's own menus
// keep a party from queueing with two tanks.
func (g *generator) request(n int) *musterv1.EnqueueRequest {
	for tries := 1; ; tries++ {
		req := g.draw(fmt.Sprintf("%s-%d", g.mode.Name, n))
		if _, err := g.mode.Rules.NewTicket("", req, epoch, epoch); err == nil || tries == 20 {
			g.players += len(req.Players)
			return req
		}
	}
}

func (g *generator) draw(id string) *musterv1.EnqueueRequest {
	rules := g.mode.Rules
	req := &musterv1.EnqueueRequest{TicketId: id, Mode: g.mode.Name, Latency: map[string]float64{}}
	home, lastMile := g.rng.IntN(len(rules.Regions)), math.Round(10+30*g.rng.Float64())
	for r, region := range rules.Regions {
		req.Latency[region] = lastMile + 70*math.Abs(float64(r-home))
	}
	centre := g.Peaks[g.rng.IntN(len(g.Peaks))] + g.Deviation*g.rng.NormFloat64()
	size := g.partySize()
	for i := range size {
		player := &musterv1.Player{Id: playerID(g.players + i), Rating: centre, Attributes: map[string]*structpb.Value{}}
		if size > 1 {
			player.Rating += g.Deviation / 4 * g.rng.NormFloat64()
		}
		for a, attribute := range rules.Attributes {
			value, shared := g.value(a)
			if shared && i > 0 {
				value = req.Players[0].Attributes[attribute.Name]
			}
			if attribute.Name == rules.Rating {
				value = structpb.NewNumberValue(player.Rating)
			}
			player.Attributes[attribute.Name] = value
		}
		req.Players = append(req.Players, player)
	}
	return req
}

func playerID(n int) string { return "p" + strconv.Itoa(n+1) }

func (g *generator) partySize() int {
	weights := g.Parties[:min(len(g.Parties), g.mode.Rules.LargestTeam())]
	total := 0.0
	for _, w := range weights {
		total += w
	}
	left := total * g.rng.Float64()
	for i, w := range weights {
		if left -= w; left < 0 {
			return i + 1
		}
	}
	return 1
}

// value invents a player's attribute to suit the rules that read it, and says whether a party shares it.
func (g *generator) value(index int) (v *structpb.Value, shared bool) {
	rules := g.mode.Rules
	attribute := rules.Attributes[index]
	// words are what the rules name. Beside them there are some values that no rule names.
	var words []string
	others, items := 1, 1+g.rng.IntN(2)
	for _, c := range rules.Constraints {
		if c.Attribute != index {
			continue
		}
		switch c.Kind {
		case match.Same:
			others, shared = 2, true
		case match.Different:
			others = 4 * rules.MaxPlayers()
		case match.Distance:
			return structpb.NewNumberValue(math.Round(3 * max(1, c.Max.Stages[0].Value) * g.rng.Float64())), true
		case match.Overlap:
			others, items, shared = 5, 3+g.rng.IntN(3), true
		case match.Block:
			others, items, words = 0, g.rng.IntN(10)/9, []string{playerID(max(0, g.players-1-g.rng.IntN(50)))}
		case match.Roles:
			others = 0
			for _, role := range c.Roles {
				words = append(words, slices.Repeat([]string{role.Name}, role.Seats)...)
			}
		case match.Require, match.Count:
			if attribute.Default != nil && g.rng.IntN(2) == 0 {
				return attribute.Default, false
			}
			others, words = 4, append(words, testWords(c.Test)...)
		}
	}
	for i := range others {
		words = append(words, strconv.Itoa(i))
	}
	g.rng.Shuffle(len(words), func(i, j int) { words[i], words[j] = words[j], words[i] })
	switch attribute.Type {
	case match.Number:
		number, _ := strconv.ParseFloat(words[0], 64) // the rules on a number name only numbers
		return structpb.NewNumberValue(number), shared
	case match.Text:
		return structpb.NewStringValue(words[0]), shared
	default:
		list := &structpb.ListValue{}
		for _, word := range words[:min(items, len(words))] {
			list.Values = append(list.Values, structpb.NewStringValue(word))
		}
		return structpb.NewListValue(list), shared
	}
}

func testWords(t match.Test) []string {
	words := slices.Concat(t.Any, t.None)
	for _, bound := range []*float64{t.AtLeast, t.AtMost} {
		if bound != nil {
			words = append(words, fmt.Sprint(*bound))
		}
	}
	return words
}
