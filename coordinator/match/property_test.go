package match_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/mustermm/muster/coordinator/match"
	"github.com/mustermm/muster/internal/config"
)

var seeds = flag.Int("seeds", 600, "how many random modes each property is tried on")

// dice makes up modes and tickets.
type dice struct{ *rand.Rand }

func newDice(seed int) dice { return dice{rand.New(rand.NewPCG(uint64(seed), 0))} }

func (d dice) one(choices ...string) string { return choices[d.IntN(len(choices))] }

func (d dice) some(choices ...any) []any {
	return slices.DeleteFunc(choices, func(any) bool { return d.IntN(5) < 2 })
}

func (d dice) limit(from, to int) string {
	if d.IntN(3) == 0 {
		return fmt.Sprint(from)
	}
	return fmt.Sprintf("{start: %d, after: {%s: %d}%s%s}", from, d.one("10s", "50s", "110s"), to, d.one("", ", steady: true"), d.one("", ", by: oldest", ", by: newest"))
}

func (d dice) measure() string {
	return "{" + d.one("each: level", "mean: level", "mean: level", "highest: level", "lowest: level", "median: level", "sum: level", "count: players") +
		d.one("", "", ", teams: a", ", per: team", ", per: team, across: "+d.one("highest", "mean")) + "}"
}

func (d dice) rule() string {
	switch d.IntN(6) {
	case 0:
		return fmt.Sprintf("{%s: [%s, %s]%s}", d.one("any", "any", "all", "none"), d.rule(), d.rule(), d.one("", "", ", until: 40s"))
	case 1:
		test := d.one("max: "+d.limit(1, 3), "max: "+d.limit(2, 4), "min: "+d.limit(2, 1), "must_be: "+d.one("below", "at_most", "equal", "unequal", "at_least", "above"))
		return fmt.Sprintf("{compare: %s, to: %s, %s%s}", d.measure(), d.one(d.measure(), d.measure(), "4"), test, d.one("", ", party: mean", ", party: lowest"))
	}
	return "{" + d.one(
		"shares: maps, with: "+d.one("[x, y]", "{everyone: maps}", "{anyone: maps}")+d.one(", min: "+d.limit(2, 1), ", max: "+d.limit(1, 2))+d.one("", ", party: union"),
		"shares: foes, with: player_ids, "+d.one("max: 0", "min: 1"), "overlap: maps, min: 0, max: 1, party: "+d.one("union", "intersection"),
		"count: level, at_least: 5, max: 2, party: highest",
		"same: colour", "different: level", "distance: level, max: "+d.limit(2, 5), "overlap: maps, min: "+d.limit(1+d.IntN(2), d.IntN(2)), "block: foes",
		"require: colour, is_not: red, teams: a", "require: level, at_least: 2, at_most: 7", "count: maps, is: x, max: "+d.limit(1, 2),
		"count: colour, is: [red], min: "+d.limit(1, 0), "roles: maps, need: {x: 1}", "roles: maps, need: {x: 1, y: 1}",
	) + d.one("", "", ", per: team") + d.one("", "", "", ", until: 40s", ", until: 100s, by: newest") + "}"
}

// mode draws until it has a valid mode, whose teams have up to largest players.
func (d dice) mode(largest int) (*match.Mode, string) {
	for {
		var teams []string
		for _, name := range []string{"a", "b"}[:1+d.IntN(2)] {
			most := 1 + d.IntN(largest)
			least := 1 + d.IntN(most)
			size := d.one(fmt.Sprint(most), fmt.Sprintf("{min: %s, max: %d}", d.limit(least, 1+d.IntN(least)), most))
			teams = append(teams, fmt.Sprintf("{name: %s, count: %s, size: %s}", name, d.one("1", "1", "2"), size))
		}
		settings := []string{"teams: [" + strings.Join(teams, ", ") + "]", "attributes: {maps: {type: list}, level: {type: number, party: " + d.one("mean", "highest") + "}}"}
		for _, optional := range []string{
			"size_gap: " + d.limit(0, 1), "multiple_of: 2", "party_gap: " + d.limit(0, 1), "team_gap: " + d.limit(30, 90), "spread: " + d.limit(100, 250),
			"ping: " + d.limit(50, 100), "party_rating: " + d.one("highest", "lowest"), "target_wait: " + d.one("1s", "30s"), "rating: level",
		} {
			if d.IntN(3) == 0 {
				settings = append(settings, optional)
			}
		}
		settings = append(settings, "rules: ["+strings.Join([]string{d.rule(), d.rule()}[:d.IntN(3)], ", ")+"]")
		text := "regions: [eu, us]\nmodes: {m: {" + strings.Join(settings, ", ") + "}}"
		if c, err := config.Parse([]byte(text)); err == nil {
			return c.Modes["m"].Rules, text
		}
	}
}

func (d dice) request(n int) *request {
	req := party(fmt.Sprint("t", n), make([]float64, []int{1, 1, 1, 1, 2, 2, 3}[d.IntN(7)])...)
	req.Build, req.Priority = d.one("", "", "", "", "", "", "", "next"), int32(d.IntN(6)/5)
	with(req, "colour", d.one("red", "blue", "blue"))
	for _, p := range req.Players {
		p.Rating = float64(1500 + 25*d.IntN(12))
		p.Attributes = map[string]*structpb.Value{
			"level": valueOf(d.IntN(9)), "maps": valueOf(d.some("x", "y", "z")), "foes": valueOf(d.some(fmt.Sprint("t", n-1), fmt.Sprint("t", n+2))),
		}
	}
	if d.IntN(5) == 0 {
		req.Region = d.one("eu", "us")
		return req
	}
	return pinging(req, map[string]float64{"eu": float64(20 + 10*d.IntN(6)), "us": float64(20 + 20*d.IntN(6))})
}

// offer queues a random ticket, unless the mode refuses it.
func (d dice) offer(r *rig, n int) []*match.Ticket {
	req := d.request(n)
	t, err := r.mode.NewTicket(req.TicketId, req, r.now, r.now.Add(ttl-time.Duration(d.IntN(3))*20*time.Second))
	if err != nil {
		return nil
	}
	t.Owner = req
	r.pool.Add(t, r.now)
	return []*match.Ticket{t}
}

// churn plays arrivals, cancellations, failed claims and capacity that comes and goes, until the pool is
// empty. It returns the tickets that were not cancelled.
func (d dice) churn(r *rig) (queued []*match.Ticket) {
	for n := range 120 {
		queued = append(queued, d.offer(r, n)...)
		switch d.IntN(12) {
		case 0:
			r.open(d.one("eu", "us"), d.IntN(3))
		case 1:
			if last := len(queued) - 1; last >= 0 && !r.gone(queued[last]) {
				r.pool.Explain(queued[last], r.now)
				r.pool.Remove(queued[last])
				queued = queued[:last]
			}
		case 2:
			if last := len(r.matches) - 1; last >= 0 {
				for _, e := range r.matches[last].Entries {
					r.pool.Restore(e.Ticket, r.now)
				}
				r.matches = r.matches[:last]
			}
		}
		r.pass(time.Duration(d.IntN(3)) * time.Second)
	}
	r.open("eu", 1000)
	r.pass(ttl)
	return queued
}

func (r *rig) outcomes(t *match.Ticket) (n int) {
	for _, m := range r.matches {
		if slices.ContainsFunc(m.Entries, func(e match.Entry) bool { return e.Ticket == t }) {
			n++
		}
	}
	if slices.ContainsFunc(r.expired, func(e match.Expiry) bool { return e.Ticket == t }) {
		n++
	}
	return n
}

func (r *rig) gone(t *match.Ticket) bool { return r.outcomes(t) > 0 }

func (r *rig) checkLegal(context string) {
	r.Helper()
	judge := referee{spec: &r.mode.Spec}
	for i, m := range r.matches {
		if err := judge.judgeMade(m); err != nil {
			r.Fatalf("%s\nmatch %d is illegal: %v", context, i, err)
		}
	}
}

func TestEveryMatchIsLegalAndEveryTicketEndsOnce(t *testing.T) {
	matches := 0
	for seed := range *seeds / 10 {
		d := newDice(seed)
		mode, text := d.mode(2 + seed%7)
		r := newRig(t, mode)
		for _, ticket := range d.churn(r) {
			if n := r.outcomes(ticket); n != 1 {
				t.Fatalf("seed %d: %s ended %d times", seed, ticket.ID, n)
			}
		}
		r.checkLegal(fmt.Sprintf("seed %d: %s", seed, text))
		_, awake := r.pool.Wake()
		if tickets, players := r.pool.Size(); tickets != 0 || players != 0 || awake || r.servers["us"] < 0 {
			t.Fatalf("seed %d: left with %d tickets, %d players, awake %v, servers %v", seed, tickets, players, awake, r.servers)
		}
		matches += len(r.matches)
	}
	if matches < *seeds/2 {
		t.Errorf("only %d matches were made, too few to prove anything", matches)
	}
}

func TestNoLegalMatchIsLeftOverAtTheDeadline(t *testing.T) {
	checked := 0
	for seed := range *seeds {
		d := newDice(seed)
		mode, text := d.mode(3)
		r := newRig(t, mode)
		var queued []*match.Ticket
		r.settled = func() {
			queued = slices.DeleteFunc(queued, r.gone)
			for i, ticket := range queued {
				if ticket.Expires().Sub(r.now) != time.Second {
					continue
				}
				checked++
				judge := referee{spec: &mode.Spec, now: r.now}
				if found := judge.findMatch(ticket, slices.Delete(slices.Clone(queued), i, i+1)); found != nil {
					t.Fatalf("seed %d: %s\n%s is about to expire, though %v is legal", seed, text, ticket.ID, found)
				}
			}
		}
		for n := range 4 + d.IntN(5) {
			queued = append(queued, d.offer(r, n)...)
			r.pass(time.Duration(d.IntN(8)) * time.Second)
		}
		r.pass(ttl)
		r.checkLegal(fmt.Sprintf("seed %d: %s", seed, text))
	}
	if checked < *seeds {
		t.Errorf("only %d tickets reached their deadline, too few to prove anything", checked)
	}
}

func TestTheSameCallsGiveTheSameMatches(t *testing.T) {
	for seed := range 20 {
		play := func() []string {
			d := newDice(seed)
			mode, _ := d.mode(3)
			r := newRig(t, mode)
			d.churn(r)
			return mapped(r.matches, func(m made) string {
				return fmt.Sprint(m.at, m.Region, mapped(m.Entries, func(e match.Entry) string { return e.Ticket.ID + e.Team }))
			})
		}
		if !slices.Equal(play(), play()) {
			t.Fatalf("seed %d gave different matches the second time", seed)
		}
	}
}
