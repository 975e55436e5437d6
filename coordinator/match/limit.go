package match

import (
	"math"
	"slices"
	"time"
)

// forever is longer than any wait, and small enough to add to a time.
const forever = 100_000 * time.Hour

// Clock says whose wait a limit follows.
type Clock int

// The waits that a limit can follow.
const (
	Oldest Clock = iota // the match's longest
	Newest              // the match's shortest
	Own                 // each ticket's own; for ping only
)

// waits are the longest and shortest wait among a match's tickets.
type waits struct{ oldest, newest time.Duration }

var loosest = waits{forever, forever}

func (w waits) by(c Clock) time.Duration {
	if c == Newest {
		return w.newest
	}
	return w.oldest
}

// Limit is a bound that loosens with the wait. The zero Limit bounds nothing.
type Limit struct {
	// Stages are in order of time, start at zero, and never tighten.
	Stages []Stage
	// Steady moves evenly from each stage to the next, instead of in a step.
	Steady bool
	By     Clock
}

// Stage is a limit's value from some wait on.
type Stage struct {
	After time.Duration
	Value float64
}

// Fixed is a limit that never changes.
func Fixed(value float64) Limit { return Limit{Stages: []Stage{{Value: value}}} }

func (l *Limit) after(wait time.Duration) float64 {
	if len(l.Stages) == 0 {
		return math.Inf(1)
	}
	i := 1
	for i < len(l.Stages) && l.Stages[i].After <= wait {
		i++
	}
	from := l.Stages[i-1]
	if !l.Steady || i == len(l.Stages) {
		return from.Value
	}
	to := l.Stages[i]
	return from.Value + (to.Value-from.Value)*float64(wait-from.After)/float64(to.After-from.After)
}

// most is the value of an upper limit.
func (l *Limit) most(w waits) float64 { return l.after(w.by(l.By)) }

// allows reports whether an upper limit allows v.
func (l *Limit) allows(v float64, w waits) bool {
	return len(l.Stages) == 0 || v <= l.Stages[0].Value || v <= l.most(w)
}

// least is the value of a lower limit on a count.
func (l *Limit) least(w waits) int {
	if len(l.Stages) == 0 {
		return 0
	}
	return int(math.Ceil(l.after(w.by(l.By))))
}

// scale is the limit's first value, or the fallback if that is zero or absent.
func (l *Limit) scale(fallback float64) float64 {
	if len(l.Stages) == 0 || l.Stages[0].Value == 0 {
		return fallback
	}
	return l.Stages[0].Value
}

// moments are the waits at which to look again. A steady stage is sampled every second, or 30 times.
func (l *Limit) moments() []time.Duration {
	var moments []time.Duration
	for i := 1; i < len(l.Stages); i++ {
		from, to := l.Stages[i-1].After, l.Stages[i].After
		if l.Steady {
			step := max(time.Second, (to-from)/30)
			for at := from + step; at < to; at += step {
				moments = append(moments, at)
			}
		}
		moments = append(moments, to)
	}
	return moments
}

func (l *Limit) equal(other Limit) bool {
	return l.Steady == other.Steady && l.By == other.By && slices.Equal(l.Stages, other.Stages)
}
