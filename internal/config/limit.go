package config

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/mustermm/muster/coordinator/match"
)

// maxStages is the most steps that a limit may take.
const maxStages = 100

// direction is the way that a limit moves as it loosens.
type direction float64

const (
	rises direction = 1
	falls direction = -1
)

func (r *reader) limit(n *node, way direction) match.Limit { return r.limitBy(n, way, match.Oldest) }

// limitBy reads a limit that follows the usual clock unless it names another.
func (r *reader) limitBy(n *node, way direction, usual match.Clock) match.Limit {
	l := match.Limit{By: usual, Steady: n.get("steady").isTrue()}
	if n == nil {
		return l
	}
	if by := n.get("by"); by != nil {
		if l.By = pick[match.Clock](by, clocks); l.By == match.Own && usual != match.Own {
			r.fail(by, "use oldest or newest", "only ping can follow each ticket's own wait")
		}
	}
	l.Stages = []match.Stage{{Value: cmp.Or(n.get("start"), n).number()}}
	after, stepping := n.get("after"), cmp.Or(n.get("step"), n.get("every"), n.get("cap"))
	switch {
	case after != nil && stepping != nil:
		r.fail(stepping, "widen either with step, every and cap, or with after", "cannot be used together with after")
	case after != nil:
		r.listedStages(after, way, &l)
	case stepping != nil:
		r.regularStages(n, way, &l)
	}
	return l
}

func (r *reader) checkLoosens(n *node, way direction, from, to float64) {
	if (to-from)*float64(way) >= 0 {
		return
	}
	hint := "a maximum can only rise with the wait"
	if way == falls {
		hint = "a minimum can only fall with the wait"
	}
	r.fail(n, hint, "going from %v to %v would tighten the limit", from, to)
}

func (r *reader) listedStages(after *node, way direction, l *match.Limit) {
	for _, n := range after.children {
		stage, last := match.Stage{After: r.parseDuration(n, n.key, time.Millisecond), Value: n.number()}, l.Stages[len(l.Stages)-1]
		if stage.After <= last.After {
			r.fail(n, "list the waits in ascending order", "%v does not come after %v", stage.After, last.After)
		}
		r.checkLoosens(n, way, last.Value, stage.Value)
		l.Stages = append(l.Stages, stage)
	}
}

func (r *reader) regularStages(n *node, way direction, l *match.Limit) {
	needed := []string{"step", "every", "cap"}
	if i := slices.IndexFunc(needed, func(key string) bool { return n.get(key) == nil }); i >= 0 {
		r.fail(n, "write it like {start: 100, step: 50, every: 10s, cap: 500}", "%s is missing", needed[i])
		return
	}
	start, step, end := l.Stages[0].Value, n.get("step").number(), n.get("cap").number()
	every := r.duration(n.get("every"), 0, time.Millisecond)
	r.checkLoosens(n.get("cap"), way, start, end)
	switch steps := math.Abs(end-start) / step; {
	case step == 0:
		r.fail(n.get("step"), "for a limit that stays put, write just the number", "must be above zero")
	case steps == 0:
	case l.Steady && steps*every.Hours() <= 24:
		l.Stages = append(l.Stages, match.Stage{After: max(1, time.Duration(steps*float64(every))), Value: end})
	case steps > maxStages:
		r.fail(n.get("step"), "take larger steps, or add `steady: true`", "it takes %.0f steps to reach cap; the limit is %d", steps, maxStages)
	default:
		last := int(math.Ceil(steps - 1e-9)) // 0.3/0.1 is three steps
		for i := 1; i < last; i++ {
			l.Stages = append(l.Stages, match.Stage{After: time.Duration(i) * every, Value: start + float64(way)*float64(i)*step})
		}
		l.Stages = append(l.Stages, match.Stage{After: time.Duration(max(1, last)) * every, Value: end})
	}
}

// loosest is a limit's last value, or the fallback if there is no limit.
func loosest(l match.Limit, fallback float64) float64 {
	if len(l.Stages) == 0 {
		return fallback
	}
	return l.Stages[len(l.Stages)-1].Value
}
