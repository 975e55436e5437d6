package agent

import (
	"cmp"
	"time"

	"github.com/mustermm/muster/internal/agent/link"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

const (
	firstLook = time.Second
	// LookInterval is the longest that something which is expected to change goes unread.
	LookInterval = 5 * time.Second
	// maxRoutinePending keeps routine looks from crowding out the game's own calls.
	maxRoutinePending = 10_000
)

// Watch times the looks at one ticket or match: one at a time, after a hint, or routinely in case hints are lost.
type Watch struct {
	// Coordinator last hinted or answered about it.
	Coordinator string

	due      time.Time
	interval time.Duration
	looking  bool
	hinted   string // who sent a hint during the look
}

// Heard puts off the next routine look. The pause starts short after a change, and doubles up to longest.
func (w *Watch) Heard(c *Core, changed bool, longest time.Duration) {
	if changed {
		w.interval = 0
	}
	w.interval = min(max(2*w.interval, firstLook), longest)
	w.due = c.Now.Add(w.interval)
	c.SweepBy(w.due)
}

// Suspect makes a routine look due.
func (w *Watch) Suspect(c *Core) {
	w.due = c.Now
	c.SweepBy(w.due)
}

// Due is for Role.Sweep. It reports whether to make a routine look now, and if not, asks for another sweep.
func (w *Watch) Due(c *Core) bool {
	if w.looking || c.Now.Before(w.due) || c.Link.Pending() >= maxRoutinePending {
		c.SweepBy(w.due)
		return false
	}
	return true
}

// Hinted reports whether to look now. If a look is under way, End asks for another.
func (w *Watch) Hinted(coordinator string) bool {
	if w.Coordinator = coordinator; w.looking {
		w.hinted = coordinator
	}
	return !w.looking
}

// Looking reports whether a look is under way.
func (w *Watch) Looking() bool { return w.looking }

// Begin marks the start of a look.
func (w *Watch) Begin() { w.looking = true }

// End marks the end of a look, and reports whether a hint came meanwhile. After a refusal, the routine takes over.
func (w *Watch) End(c *Core, answer link.Answer) (again bool) {
	if answer.Err != nil {
		w.Heard(c, false, LookInterval)
	}
	if again = w.hinted != ""; again {
		w.Coordinator = w.hinted
	}
	w.looking, w.hinted = false, ""
	return again
}

// Answered notes who has the ticket or match in memory.
func (w *Watch) Answered(answer link.Answer) {
	if answer.Err == nil {
		w.Coordinator = cmp.Or(answer.Result.GetHolder(), answer.Coordinator)
	}
}

// Short names for the freshness of a look.
const (
	Fresh   = wirev1.Freshness_FRESHNESS_UNSPECIFIED
	Hinted  = wirev1.Freshness_FRESHNESS_HINTED
	Routine = wirev1.Freshness_FRESHNESS_ROUTINE
)
