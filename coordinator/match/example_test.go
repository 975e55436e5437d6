package match_test

import (
	"fmt"
	"log"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/mustermm/muster/coordinator/match"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// rivals forbids a duel within a clan, and would rather give up 50 rating points than pair two countries.
type rivals struct{}

func (rivals) Judge(m *match.Match) (cost float64, ok bool) {
	a, b := m.Entries[0].Ticket.Party()[0].Attributes, m.Entries[1].Ticket.Party()[0].Attributes
	if a["country"].GetStringValue() != b["country"].GetStringValue() {
		cost = 50
	}
	return cost, a["clan"].GetStringValue() != b["clan"].GetStringValue()
}

// In production, a mode says `custom: [rivals]` and the coordinator is given the rule under that name.
// Here a pool is driven by hand, which is also the way to test a rule.
func ExampleRule() {
	mode := match.Compile(match.Spec{
		Regions: []string{"eu"},
		Teams:   []match.Team{{Name: "red", Min: match.Fixed(1), Size: 1}, {Name: "blue", Min: match.Fixed(1), Size: 1}},
		Plugins: []match.Plugin{{Name: "rivals", Rule: rivals{}}},
	})
	pool := match.NewPool(mode, func(_, _ string) bool { return true })
	now := time.Now()
	queue := func(id string, rating float64, clan, country string) {
		player := &musterv1.Player{Id: id, Rating: rating, Attributes: map[string]*structpb.Value{
			"clan": structpb.NewStringValue(clan), "country": structpb.NewStringValue(country),
		}}
		ticket, err := mode.NewTicket(id, &musterv1.EnqueueRequest{Players: []*musterv1.Player{player}}, now, now.Add(time.Minute))
		if err != nil {
			log.Fatal(err)
		}
		pool.Add(ticket, now)
	}
	queue("first", 1500, "owls", "se")
	queue("clanmate", 1501, "owls", "se")
	queue("foreigner", 1510, "foxes", "pt")
	queue("compatriot", 1520, "bears", "se")

	for m, ok := pool.Next(now); ok; m, ok = pool.Next(now) {
		fmt.Println(m.Entries[0].Ticket.ID, "against", m.Entries[1].Ticket.ID)
	}
	// Output:
	// first against compatriot
	// clanmate against foreigner
}
