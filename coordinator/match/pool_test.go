package match_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mustermm/muster/coordinator/match"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

const (
	duel  = "teams: {count: 2, size: 1}, spread: {start: 100, step: 50, every: 10s, cap: 500}"
	arena = "teams: {count: 2, size: 5}, spread: {start: 300, step: 100, every: 10s, cap: 900}"
)

func solos(ids string) (requests []*request) {
	for id := range strings.FieldsSeq(ids) {
		requests = append(requests, party(id, 1500))
	}
	return requests
}

func TestAMatchThatCannotBeBetteredIsMadeAtOnce(t *testing.T) {
	r := newRig(t, modeOf(t, duel+", target_wait: 30s"))
	r.add(solos("a b")...)
	r.want("a b")
}

func TestALooseMatchGivesWayToACloserOne(t *testing.T) {
	r := newRig(t, modeOf(t, duel+", target_wait: 10s"))
	for i := range 200 {
		r.add(party(fmt.Sprint(i), float64(1400+i/2*2)))
	}
	r.matches = nil
	r.add(party("a", 1500), party("loose", 1590))
	r.pass(time.Second)
	r.add(party("close", 1501))
	r.want("a close")
}

func TestTwoPlayersAloneWaitAboutTheTargetAtMost(t *testing.T) {
	for _, rating := range []float64{1505, 1520, 1599} {
		r := newRig(t, modeOf(t, duel+", target_wait: 2s"))
		r.add(party("a", 1500), party("b", rating))
		r.pass(3 * time.Second)
		r.want("a b")
	}
}

func TestLimitsWidenByTheChosenWait(t *testing.T) {
	for limit, want := range map[string]time.Duration{
		"step: 50, every: 10s, cap: 500":             20 * time.Second,
		"step: 50, every: 10s, cap: 500, by: newest": 25 * time.Second,
		"after: {7s: 150, 9s: 200}":                  9 * time.Second,
		"after: {10s: 200}, steady: true":            8 * time.Second,
	} {
		r := newRig(t, modeOf(t, "teams: {count: 2, size: 1}, spread: {start: 100, "+limit+"}"))
		r.add(party("a", 1500))
		r.pass(5*time.Second - time.Millisecond)
		r.add(party("b", 1680))
		r.pass(time.Minute)
		if r.want("a b"); r.matches[0].at.Sub(start) != want {
			t.Errorf("%s: matched after %v, want %v", limit, r.matches[0].at.Sub(start), want)
		}
	}
}

func TestAnArrivalIsMatchedAtOnceUnderAnOlderTicketsLimit(t *testing.T) {
	r := newRig(t, modeOf(t, duel))
	r.add(party("old", 1900))
	r.pass(65 * time.Second)
	r.add(party("new", 1500))
	r.want("new old")
}

func TestTheNewestIsLeftOverWhenTheSizeMustBeEven(t *testing.T) {
	r := newRig(t, modeOf(t, "teams: {count: 1, size: {min: 2, max: 6}}, multiple_of: 2, target_wait: 5s"))
	r.add(solos("a b c d e")...)
	r.pass(ttl)
	r.want("a b c d")
}

func TestPartiesStayWholeInAnEvenSize(t *testing.T) {
	for solo := range 4 {
		r := newRig(t, modeOf(t, "teams: {count: 1, size: {min: 4, max: 8}}, multiple_of: 2, target_wait: 5s"))
		for i, id := range []string{"a", "b", "c", ""} {
			if i == solo {
				r.add(party("solo", 1500))
			}
			if id != "" {
				r.add(party(id, 1500, 1500))
			}
		}
		r.pass(ttl)
		r.want("a b c")
	}
}

func TestThreeSolosMakeOneMatchOfThree(t *testing.T) {
	r := newRig(t, modeOf(t, "teams: {count: 1, size: {min: 2, max: 4}}, target_wait: 119.5s"))
	r.add(party("a", 1500), party("b", 1400), party("c", 1700))
	r.pass(ttl - 2*time.Second)
	r.want()
	r.pass(2 * time.Second)
	r.want("a b c")
}

func TestAnOutlierIsMatchedOnceTheRulesAllowOrExpiresWithTheReason(t *testing.T) {
	r, d := newRig(t, modeOf(t, duel+", target_wait: 2s")), newDice(1)
	r.add(party("outlier", 1900), party("hopeless", 900))
	for i := range 600 {
		r.add(party(fmt.Sprint(i), float64(1480+d.IntN(40))))
		r.pass(250 * time.Millisecond)
	}
	r.entry("outlier")
	for _, m := range r.matches {
		if wait := m.at.Sub(start); m.Spread > 100 && (wait < 60*time.Second || wait > 62*time.Second) {
			t.Errorf("the outlier was matched after %v; the rules allowed it after 60s", wait)
		}
	}
	if len(r.expired) != 1 || !strings.Contains(r.expired[0].Why.Detail, "needed are queued") && !strings.Contains(r.expired[0].Why.Detail, "spread") {
		t.Errorf("expired: %v", r.expired)
	}
}

func TestWorkStaysBoundedBesideAHundredThousandWhoCannotMatch(t *testing.T) {
	r := newRig(t, modeOf(t, "teams: {count: 2, size: 1}, rules: [{overlap: maps}]"))
	for i := range 100_000 {
		r.pool.Add(r.ticket(with(party("", 1500), "maps", []any{fmt.Sprint(i)})), r.now)
	}
	r.pool.Next(r.now)
	if at, _ := r.pool.Wake(); r.roomAsked > 2000 || !at.Equal(r.now) {
		t.Fatalf("one call searched around %d tickets, and then wants waking at %v", r.roomAsked, at)
	}
	r.pass(0)
	before := r.pool.Steps()
	for range 100 {
		r.add(with(party("a", 1500), "maps", []any{"dust"}), with(party("b", 1500), "maps", []any{"dust"}))
	}
	if steps := (r.pool.Steps() - before) / 200; len(r.matches) != 100 || steps > 500 {
		t.Errorf("200 arrivals made %d matches, at %d steps each", len(r.matches), steps)
	}
}

func TestARareRoleFindsItsTeamBehindACrowdAndTakesTheOldest(t *testing.T) {
	r := newRig(t, modeOf(t, "teams: {count: 1, size: 3}, rules: [{roles: as, need: {tank: 1, healer: 1, damage: 1}}]"))
	r.add(with(party("healer", 1000), "as", []any{"healer"}))
	for i := range 3000 {
		r.pool.Add(r.ticket(with(party(fmt.Sprint("d", i), 1500), "as", []any{"damage"})), r.now)
	}
	r.pass(time.Millisecond)
	r.add(with(party("tank", 1500), "as", []any{"healer", "tank"}))
	r.want("d0 healer tank")
	if roles := r.entry("tank").Roles; len(roles) != 1 || roles[0] != "tank" {
		t.Errorf("the only tank got the roles %q", roles)
	}
}

func TestTeamsAreSplitAsEvenlyAsPossible(t *testing.T) {
	r := newRig(t, modeOf(t, "teams: {count: 2, size: 3}"))
	r.add(party("a", 1000), party("b", 1000), party("c", 1600), party("d", 1100), party("e", 1200), party("f", 1300))
	if r.want("a b c d e f"); r.matches[0].TeamGap > 1e-9 || r.matches[0].Spread != 600 {
		t.Errorf("gap %v and spread %v, want 0 and 600", r.matches[0].TeamGap, r.matches[0].Spread)
	}
}

func TestTwoHundredPlayersAreSeatedUnderATightTeamGap(t *testing.T) {
	for _, teams := range []string{"{count: 2, size: 100}", "{count: 10, size: 20}"} {
		r, d := newRig(t, modeOf(t, "teams: "+teams+", team_gap: 10, rules: [{block: foes}]")), newDice(2)
		for i := 0; len(r.matches) == 0 && i < 160; i++ {
			r.add(d.rated(i, 3))
		}
		if r.checkLegal(teams); len(r.matches) != 1 {
			t.Errorf("%s: no match", teams)
		}
	}
}

func TestSharedChoicesReachTheMatch(t *testing.T) {
	r := newRig(t, modeOf(t, duel+", rules: [{overlap: maps}, {same: crossplay}]"))
	r.add(with(with(party("a", 1500), "maps", []any{"mill", "dock", "fort"}), "crossplay", true))
	r.add(with(with(party("b", 1500), "maps", []any{"fort", "mill", "cave"}), "crossplay", true))
	r.want("a b")
	got := r.matches[0].Attributes
	if fmt.Sprint(got["maps"].AsInterface()) != "[fort mill]" || !got["crossplay"].GetBoolValue() {
		t.Errorf("attributes: %v", got)
	}
}

func TestAMatchGoesToTheBestRegionThatHasRoom(t *testing.T) {
	for _, full := range []string{"", "us"} {
		r := newRig(t, modeOf(t, duel+", ping: 100", "eu", "us", "asia"))
		r.servers[full] = 0
		r.add(pinging(party("a", 1500), map[string]float64{"eu": 30, "us": 40, "asia": 90}))
		r.add(pinging(party("b", 1500), map[string]float64{"eu": 35, "us": 10, "asia": 90}))
		if r.want("a b"); r.matches[0].Region != map[string]string{"": "us", "us": "eu"}[full] {
			t.Errorf("with %q full, the match went to %s", full, r.matches[0].Region)
		}
	}
}

func TestScarceRoomGoesByPriorityAndThenByWait(t *testing.T) {
	r := newRig(t, modeOf(t, duel))
	r.add(party("old", 1000))
	r.servers["default"] = 0
	urgent := party("urgent", 3000)
	urgent.Priority = 1
	r.add(party("a", 2000), party("b", 2000), party("partner", 1000), party("c", 3000), urgent)
	r.open("default", 1)
	r.want("c urgent")
	r.open("default", 1)
	r.want("c urgent", "old partner")
	r.open("default", 1)
	r.want("c urgent", "old partner", "a b")
}

func TestWaitingForRoomCostsNothingAndEndsWithThatReason(t *testing.T) {
	r := newRig(t, modeOf(t, duel))
	r.servers["default"] = 0
	r.add(solos("a b c d e f")...)
	r.pass(2 * time.Second)
	steps := r.pool.Steps()
	for range 100 {
		r.open("elsewhere", 1)
		r.pass(time.Second)
	}
	if r.pool.Steps() != steps {
		t.Errorf("%d steps were spent without room", r.pool.Steps()-steps)
	}
	if r.pass(ttl); len(r.expired) != 6 {
		t.Fatalf("%d tickets expired, want 6", len(r.expired))
	}
	for _, e := range r.expired {
		if e.Why.Cause != musterv1.WaitingFor_WAITING_FOR_CAPACITY {
			t.Errorf("%s: %v", e.Ticket.ID, e.Why)
		}
	}
}

func TestARestoredTicketKeepsItsTurn(t *testing.T) {
	r := newRig(t, modeOf(t, duel))
	first := r.add(solos("a cancelled")...)
	r.matches, r.servers["default"] = nil, 0
	r.add(solos("b c")...)
	r.pool.Restore(first, r.now)
	r.open("default", 5)
	r.want("a b")
}

func TestRemovingAnAbsentTicketIsHarmless(t *testing.T) {
	r := newRig(t, modeOf(t, duel))
	gone, elsewhere := r.add(solos("a b c")...), newRig(t, r.mode).add(party("x", 1500))
	for _, absent := range []*match.Ticket{gone, elsewhere, r.ticket(party("never", 1500))} {
		r.pool.Remove(absent)
	}
	r.add(party("d", 1500))
	r.want("a b", "c d")
}

func TestALateCallerStillLearnsWhyTicketsExpired(t *testing.T) {
	r := newRig(t, modeOf(t, duel))
	r.add(party("a", 1000), party("b", 2000), party("c", 3000))
	gone := r.pool.Expired(r.now.Add(time.Hour), 2)
	if tickets, _ := r.pool.Size(); len(gone) != 2 || tickets != 1 || gone[0].Why.Cause != musterv1.WaitingFor_WAITING_FOR_RULE {
		t.Errorf("expired %v, and %d are left", gone, tickets)
	}
}

func TestReachWidensWithTheWait(t *testing.T) {
	r := newRig(t, modeOf(t, duel+", ping: {start: 50, after: {15s: 100}}", "eu", "us"))
	ticket := r.ticket(pinging(party("a", 1500), map[string]float64{"eu": 90, "us": 20}))
	for wait, want := range map[time.Duration]string{0: "1400 1600 [us] 10s", 20 * time.Second: "1300 1700 [us eu] 30s"} {
		reach := r.pool.Reach(ticket, start.Add(wait))
		if got := fmt.Sprint(reach.Low, reach.High, reach.Regions, reach.Until.Sub(start)); got != want {
			t.Errorf("after %v: %s, want %s", wait, got, want)
		}
	}
}
