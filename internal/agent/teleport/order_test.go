package teleport

import (
	"slices"
	"strings"
	"testing"
	"time"
)

// ranked sends one player to a match, a while after the last.
func (s *scene) ranked(after time.Duration, rank uint64, match, player string) {
	s.now = s.now.Add(after)
	route := routeTo(match, player)
	s.Send(s.now, &Trip{ToMatch: true, Rank: rank}, route, route.Players)
	s.Step(s.now)
}

// wantOrders fetches the outstanding orders.
func (s *scene) wantOrders(want ...string) {
	s.t.Helper()
	var got []string
	for _, id := range s.Orders() {
		var players []string
		for _, player := range s.Give(s.now, id).GetPlayers() {
			players = append(players, player.Id)
		}
		got = append(got, strings.Join(players, " "))
	}
	if !slices.Equal(got, want) {
		s.t.Errorf("the orders are %q, want %q", got, want)
	}
}

func TestOrdersAndTheirPlayersComeByRank(t *testing.T) {
	s := newScene(t)
	s.ranked(0, 2, "m2", "cho")
	s.ranked(time.Millisecond, 3, "m1", "ben")
	s.ranked(time.Millisecond, 1, "m1", "ana")
	s.wantOrders("ana ben", "cho")
}

func TestNobodyJoinsAnOrderThatIsGivenOrOld(t *testing.T) {
	s := newScene(t)
	s.ranked(0, 1, "m", "ana")
	s.wantOrders("ana")
	s.ranked(time.Millisecond, 2, "m", "ben")
	s.ranked(time.Second, 3, "m", "cho")
	s.wantOrders("ana", "ben", "cho")
}
