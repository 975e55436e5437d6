package transitagent

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/mustermm/muster/internal/agent"
	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// distrustHints is how long an arena looks for matches more often after it found one that no hint told of.
const distrustHints = time.Minute

// arena is the agent.Role of a reserved server. Everything here runs with the core's mutex held.
type arena struct {
	*agent.Core
	matches   map[string]*match // those that hold a slot or are moving players, or that an op is asking about
	finished  recent
	announced uint64    // how many matches the game has been told of
	missedAt  time.Time // when a match was last found without a hint
	// placer last hinted at a match here. Most likely it placed the next one too, and two coordinators
	// that write one match or server get in each other's way.
	placer string
}

// match returns the match with this id. One that is new must be asked about or reconciled at once.
func (a *arena) match(id string) *match {
	m := a.matches[id]
	if m == nil {
		m = &match{arena: a, id: id, forgotten: a.finished.has(id)}
		if !m.forgotten {
			a.matches[id] = m
		}
	}
	return m
}

func (a *arena) Hint(hint *wirev1.Hint) {
	for _, view := range hint.Matches {
		m := a.match(view.Id)
		a.placer, m.watch.Coordinator = hint.Coordinator, hint.Coordinator
		m.apply(view)
		m.reconcile()
	}
	for _, id := range hint.MatchIds {
		a.placer = hint.Coordinator
		if m := a.match(id); !m.forgotten && m.watch.Hinted(hint.Coordinator) {
			m.look(agent.Hinted, nil)
		}
	}
}

func (a *arena) Sweep() {
	for _, m := range a.matches {
		if m.view != nil && m.watch.Due(a.Core) {
			m.look(agent.Routine, nil)
		}
	}
}

func (a *arena) Server(server *wirev1.ServerView, coordinator string) {
	for _, id := range server.GetMatchIds() {
		if a.matches[id] == nil && !a.finished.has(id) {
			a.missedAt = a.Now
			m := a.match(id)
			m.watch.Coordinator = cmp.Or(a.placer, coordinator)
			m.look(agent.Fresh, nil)
		}
	}
}

func (a *arena) ServerInterval() time.Duration {
	switch {
	case len(a.matches) >= a.Capacity():
		return 2 * wire.BeatInterval
	case a.Now.Sub(a.missedAt) < distrustHints:
		return time.Second
	default:
		return wire.BeatInterval
	}
}

// Recover takes up the matches that hold a slot here.
func (a *arena) Recover(server *wirev1.ServerView, done func()) {
	open := len(server.GetMatchIds()) + 1
	looked := func() {
		if open--; open == 0 {
			done()
		}
	}
	for _, id := range server.GetMatchIds() {
		m := a.match(id)
		m.inherited = true
		m.look(agent.Fresh, looked)
	}
	looked()
}

func (a *arena) Rejoined() {
	for _, m := range a.matches {
		m.watch.Suspect(a.Core)
	}
}

func (a *arena) GameLost() {
	for _, m := range a.matches {
		m.lost = true
	}
}

func (a *arena) Running() (ids []string) {
	for id, m := range a.matches {
		if m.view.GetState() == running && !m.lost && len(ids) < wire.MaxSlots {
			ids = append(ids, id)
		}
	}
	return ids
}

func (a *arena) Live() (tickets, matches int) {
	for _, m := range a.matches {
		if m.view != nil && !m.over() {
			matches++
		}
	}
	return 0, matches
}

func (a *arena) Outstanding() (events []*musterv1.Event) {
	oldestFirst := func(x, y *match) int { return cmp.Compare(x.number, y.number) }
	for _, m := range slices.SortedFunc(maps.Values(a.matches), oldestFirst) {
		if m.roster == nil || !m.view.SlotHeld {
			continue
		}
		events = append(events, m.rosterEvent(m.currentRoster()))
		if event := m.stateEvent(); event != nil {
			events = append(events, event)
		}
	}
	return events
}

// recent remembers the ids of finished matches for longer than a view can be out of date, so that a late
// one cannot revive them. It keeps two generations, and drops the older at each turn.
type recent struct {
	newer, older map[string]struct{}
	turnAt       time.Time
}

const (
	generation     = 15 * time.Second
	generationSize = 16 * wire.MaxSlots
)

func (r *recent) add(now time.Time, id string) {
	if !now.Before(r.turnAt) || len(r.newer) == generationSize {
		r.newer, r.older, r.turnAt = map[string]struct{}{}, r.newer, now.Add(generation)
	}
	r.newer[id] = struct{}{}
}

func (r *recent) has(id string) bool {
	_, inNewer := r.newer[id]
	_, inOlder := r.older[id]
	return inNewer || inOlder
}
