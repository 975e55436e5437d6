// Package simulate plays tickets through the production matcher on a virtual clock, and reports on the
// matches. Servers always have room.
package simulate

import (
	"fmt"
	"math"
	"time"

	"github.com/mustermm/muster/coordinator/match"
	"github.com/mustermm/muster/internal/config"
)

// Run is what became of one mode's tickets.
type Run struct {
	Mode    *config.Mode
	Matches []Match
	Expired []match.Expiry
	// Refused counts the tickets that Enqueue would refuse. Refusal is the first one's error.
	Refused int
	Refusal error

	arrivals []Arrival
}

// Match is a match and when it was made.
type Match struct {
	At time.Duration
	match.Match
}

var epoch = time.Unix(0, 0)

func arrivalOf(t *match.Ticket) *Arrival {
	a, _ := t.Owner.(*Arrival)
	return a
}

// PlayAll plays each mode that has arrivals. It fails if a mode refuses all of its own.
func PlayAll(c *config.Config, arrivals []Arrival) ([]*Run, error) {
	byMode := map[string][]Arrival{}
	for _, a := range arrivals {
		byMode[a.Request.Mode] = append(byMode[a.Request.Mode], a)
	}
	var runs []*Run
	for _, name := range c.ModeNames() {
		if len(byMode[name]) == 0 {
			continue
		}
		run := Play(c.Modes[name], byMode[name])
		if run.Refused == len(run.arrivals) {
			return nil, fmt.Errorf("mode %q refuses every ticket; %w", name, run.Refusal)
		}
		runs = append(runs, run)
	}
	return runs, nil
}

// Play drives a pool as a coordinator does, until every ticket is matched or expired. The arrivals are
// in order of time.
func Play(mode *config.Mode, arrivals []Arrival) *Run {
	run := &Run{Mode: mode, arrivals: arrivals}
	pool := match.NewPool(mode.Rules, func(string, string) bool { return true })
	for {
		now, awake := pool.Wake()
		if len(arrivals) > 0 && (!awake || arrivals[0].At <= now.Sub(epoch)) {
			now = epoch.Add(arrivals[0].At)
		} else if !awake {
			return run
		}
		for ; len(arrivals) > 0 && arrivals[0].At == now.Sub(epoch); arrivals = arrivals[1:] {
			run.enqueue(pool, &arrivals[0], now)
		}
		for m, ok := pool.Next(now); ok; m, ok = pool.Next(now) {
			run.Matches = append(run.Matches, Match{now.Sub(epoch), m})
		}
		run.Expired = append(run.Expired, pool.Expired(now, math.MaxInt)...)
	}
}

func (r *Run) enqueue(pool *match.Pool, a *Arrival, now time.Time) {
	t, err := r.Mode.Rules.NewTicket(a.Request.TicketId, a.Request, now, now.Add(r.Mode.TicketTTL))
	if waiting, _ := pool.Size(); err == nil && waiting >= r.Mode.MaxTickets {
		err = fmt.Errorf("the queue is at its max_tickets of %d", waiting)
	}
	if err == nil {
		t.Owner = a
		pool.Add(t, now)
		return
	}
	if r.Refused++; r.Refusal != nil {
		return
	}
	if r.Refusal = fmt.Errorf("ticket %q: %w", a.Request.TicketId, err); a.Line != 0 {
		r.Refusal = fmt.Errorf("line %d: %w", a.Line, r.Refusal)
	}
}

// Point is the outcome of one target wait.
type Point struct {
	Target time.Duration
	Stats
}

// Curve plays the run's tickets again with shorter and longer target waits. Its own is among them.
func (r *Run) Curve() []Point {
	own := r.Mode.Rules.TargetWait
	base := own
	if base == 0 {
		base = 4 * time.Second
	}
	var points []Point
	for _, target := range []time.Duration{0, base / 2, base * 3 / 4, base, base * 3 / 2, base * 2, base * 3, base * 4} {
		if target >= r.Mode.TicketTTL {
			break
		}
		variant := r
		if target != own {
			mode, spec := *r.Mode, r.Mode.Rules.Spec
			spec.TargetWait = target
			mode.Rules = match.Compile(spec)
			variant = Play(&mode, r.arrivals)
		}
		points = append(points, Point{target, variant.Overall()})
	}
	return points
}
