package presence

import (
	"fmt"
	"maps"
	"testing"
	"time"
)

type holder struct{ told int }

func (h *holder) PlayerLeft() { h.told++ }

func TestAnImpliedPlayerGoesWithTheLastHolderAndAListedOneStays(t *testing.T) {
	var r Roster
	first, second := &holder{}, &holder{}
	r.Join("listed")
	for _, h := range []*holder{first, second} {
		r.Hold("listed", h, true)
		r.Hold("implied", h, true)
	}
	r.Release("implied", first)
	if !r.Here("implied") {
		t.Fatal("gone while a holder remains")
	}
	r.Release("implied", second)
	r.Release("listed", first)
	r.Release("listed", second)
	if !r.Here("listed") || r.Population() != 1 || len(r.players) != 1 {
		t.Fatalf("population %d, remembered %v", r.Population(), r.players)
	}
}

func TestHoldersHearOfALeaveOnce(t *testing.T) {
	var r Roster
	h := &holder{}
	r.Hold("ana", h, true)
	r.Leave("ana")
	r.Leave("ana")
	if h.told != 1 || r.MayBeHere("ana") || !r.MayBeHere("stranger") {
		t.Fatalf("told %d times; roster %v", h.told, r.players)
	}
}

func TestOldNewsOfADepartureSparesAPlayerWhoIsBack(t *testing.T) {
	var r Roster
	old := &holder{}
	for _, id := range []string{"gone", "rejoined", "requeued"} {
		r.Join(id)
		r.Hold(id, old, true)
	}
	since := r.Now()
	r.Replace([]string{"gone", "rejoined", "requeued"}) // A roster that is merely sent again is no join.
	r.Join("rejoined")
	r.Hold("requeued", &holder{}, true)
	for id, want := range map[string]bool{"gone": false, "rejoined": true, "requeued": true} {
		r.Departed(id, old, since)
		if r.Release(id, old); r.Here(id) != want {
			t.Errorf("%s: here is %v", id, r.Here(id))
		}
	}
}

func TestADeclaredPartyJoinsTheTicketsThatItSpans(t *testing.T) {
	var r Roster
	r.Replace([]string{"a", "b", "c", "d"})
	r.Group([]string{"b", "d"})
	if got := fmt.Sprint(r.Merge([][]string{{"a", "b"}, {"c"}, {"d"}})); got != "[[a b d] [c]]" {
		t.Fatal(got)
	}
}

func TestAdmissionsCountEachPlayerOnceAndLapse(t *testing.T) {
	var a Admissions
	now := time.Unix(0, 0)
	a.Add(now, "slow", "ana")
	a.Add(now, "old", "ben")
	a.Add(now.Add(time.Minute), "slow", "ana")
	a.Add(now.Add(time.Minute), "slow", "cho")
	if got := a.Counts(now.Add(admissionMemory + time.Second)); !maps.Equal(got, map[string]int32{"slow": 2}) {
		t.Fatal(got)
	}
	for i := range 2 * maxRoutes {
		a.Add(now, fmt.Sprint(i), "ana")
	}
	if got := len(a.Counts(now)); got != maxRoutes {
		t.Fatalf("%d routes are remembered", got)
	}
}
