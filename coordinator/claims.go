package coordinator

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/mustermm/muster/coordinator/fleet"
	"github.com/mustermm/muster/coordinator/lifecycle"
	"github.com/mustermm/muster/coordinator/record"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
)

// regionPatience is how long an accepted match waits for room in its region, when another might have some.
const regionPatience = 5 * time.Second

// claim is a match without a server that this coordinator is seeing to.
type claim struct {
	id        string
	need      fleet.Need
	allocator fleet.Allocator
	// deadline is set while the claim waits for its players to accept, or having been accepted, for room.
	deadline int64
	// accepted is when its players had all accepted, or zero in a mode that does not ask.
	accepted int64
	players  int

	// The allocator's answer, which may come at once or from another goroutine.
	mu       sync.Mutex
	answered bool
	server   string
	err      error
	notify   func()
}

func (l *loop) reserve(id string, need fleet.Need) *claim {
	c := &claim{id: id, need: need, allocator: l.allocatorFor(l.queues[need.Mode], need.Build)}
	c.allocator.Reserve(id, need, c.answer)
	return c
}

func (c *claim) answer(server string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.answered, c.err = true, err; err == nil {
		c.server = server
	}
	if c.notify != nil {
		c.notify()
	}
}

// atOnce is the server, if there is one already.
func (c *claim) atOnce() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.server
}

// await assigns the match once the allocator has answered.
func (l *loop) await(c *claim) {
	l.claims[c.id] = c
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.notify = func() { l.inbox.post(func() { l.assign(c) }) }; c.answered {
		c.notify()
	}
}

// assign gives a claimed match its server, or dissolves it if there is none. It tries until the store answers.
func (l *loop) assign(c *claim) {
	var outcome error
	var waitUntil int64
	j := l.newJob(finishing, 2*costOfWrite, []record.Key{record.MatchKey(c.id)}, func(s *lifecycle.Step) error {
		if outcome, waitUntil = c.err, 0; outcome == nil {
			outcome = s.Assign(c.id, c.server)
		}
		// Players who have accepted are not asked again just because every server is busy for the moment.
		if c.accepted != 0 && (errors.Is(outcome, fleet.ErrNoServer) || errors.Is(outcome, lifecycle.ErrNoRoom)) {
			waitUntil = record.Get[*storev1.Match](s.Tx, record.MatchKey(c.id)).GetDeadline()
			if len(l.rules.Regions) > 1 {
				waitUntil = min(waitUntil, c.accepted+regionPatience.Milliseconds())
			}
		} else if outcome != nil {
			s.Dissolve(c.id)
		}
		return nil
	})
	j.done = func(r record.Reader, err error) {
		if err != nil {
			l.inbox.submit(j)
			return
		}
		// After a failure here, a coordinator that took the match over may have used what was reserved.
		placed := record.Get[*storev1.Match](r, record.MatchKey(c.id)).GetServer() != ""
		c.allocator.Settle(c.id, c.server, outcome == nil || c.err != nil && placed)
		if c.deadline = waitUntil; waitUntil == 0 {
			delete(l.claims, c.id)
		}
	}
	l.inbox.submit(j)
}

// advanceClaim sees to a claimed match, unless another live coordinator does: it keeps the time of its
// ready check, or reserves its server.
func (l *loop) advanceClaim(id string, m *storev1.Match) {
	if m.GetPhase() != storev1.MatchPhase_MATCH_PHASE_CLAIMED || m.Reserver != l.opts.ID &&
		slices.ContainsFunc(l.cluster.Members, func(member *storev1.Member) bool { return member.Id == m.Reserver }) {
		return
	}
	switch c := l.claims[id]; {
	case m.Accepting:
		l.claims[id] = &claim{id: id, deadline: m.Deadline}
	case c == nil || c.allocator == nil:
		c = l.reserve(id, fleet.Need{Mode: m.Mode, Region: m.Region, Build: m.Build})
		for _, party := range m.Parties {
			if c.players += len(party.Seats); party.Seats[0].Accepted {
				c.accepted = l.clock.millis()
			}
		}
		l.await(c)
	}
}

// tendClaims ends the claims whose time is up, and tries again for those that wait for room, the oldest first.
func (l *loop) tendClaims(now int64) {
	var roomless []*claim
	for id, c := range l.claims {
		switch {
		case c.deadline == 0:
		case now >= c.deadline:
			// If this fails, the lobbies' next look at their tickets does the same.
			delete(l.claims, id)
			l.inbox.submit(l.newJob(upkeep, 8*costOfWrite, []record.Key{record.MatchKey(id)}, func(s *lifecycle.Step) error {
				if c.roomless() {
					s.Dissolve(id)
				} else {
					s.Lapse(id)
				}
				return nil
			}))
		case c.roomless():
			roomless = append(roomless, c)
		}
	}
	slices.SortFunc(roomless, func(a, b *claim) int { return cmp.Compare(a.accepted, b.accepted) })
	for _, c := range roomless {
		if c.allocator.HasRoom(c.need) {
			again := l.reserve(c.id, c.need)
			again.accepted, again.players = c.accepted, c.players
			l.await(again)
		}
	}
}

// roomless reports whether the claim has been accepted, and waits for a server to come free.
func (c *claim) roomless() bool { return c.accepted != 0 && c.deadline != 0 }
