package coordinator

import (
	"crypto/rand"
	"errors"
	"slices"
	"sync"

	"github.com/mustermm/muster/coordinator/fleet"
	"github.com/mustermm/muster/coordinator/lifecycle"
	"github.com/mustermm/muster/coordinator/match"
	"github.com/mustermm/muster/coordinator/record"
	"github.com/mustermm/muster/coordinator/store"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
)

// maxProposed is how many tickets one mode may claim or expire in a round, so that it cannot starve the others.
const maxProposed = 500

// propose asks each pool for the matches to make now and the tickets that have run out.
func (l *loop) propose() (txns []*store.Txn) {
	now, running := l.clock.read()
	if !running {
		return nil
	}
	l.noteRoom()
	for _, q := range l.queues {
		taken := 0
		for taken < maxProposed {
			m, ok := q.pool.Next(now)
			if !ok {
				break
			}
			txns = append(txns, &l.claim(q, &m).Txn)
			taken += len(m.Entries)
		}
		if taken < maxProposed {
			for _, expiry := range q.pool.Expired(now, maxProposed-taken) {
				txns = append(txns, &l.expire(expiry).Txn)
			}
		}
	}
	return txns
}

// noteRoom wakes the tickets that wait for a server, if one has come free.
func (l *loop) noteRoom() {
	if l.fleet.GotRoom() {
		for _, q := range l.queues {
			q.pool.RoomChanged()
		}
	}
}

// claim reserves a server for a match, and returns the job that claims its tickets.
func (l *loop) claim(q *queue, m *match.Match) *job {
	proposal := &lifecycle.Proposal{
		ID: rand.Text()[:16], Mode: q.mode.Name, Region: m.Region, Build: m.Build, Attributes: m.Attributes,
		Entries: make([]lifecycle.Entry, len(m.Entries)), Reserver: l.opts.ID,
	}
	waiters := make([]*waiter, len(m.Entries))
	keys := append(make([]record.Key, 0, len(m.Entries)+1), record.MatchKey(proposal.ID))
	for i, entry := range m.Entries {
		w := entry.Ticket.Owner.(*waiter)
		w.place, waiters[i], keys = inProposal, w, append(keys, w.key)
		proposal.Entries[i] = lifecycle.Entry{Ticket: w.key, Attempt: w.attempt, Team: entry.Team, Roles: entry.Roles}
	}
	reservation := l.reserve(proposal.ID, fleet.Need{Mode: proposal.Mode, Region: m.Region, Build: m.Build})
	proposal.Server = reservation.atOnce()

	var spoiled []int
	j := l.newJob(finishing, len(keys)*costOfWrite, keys, func(s *lifecycle.Step) (err error) {
		spoiled, err = s.Claim(proposal)
		return err
	})
	j.done = func(r record.Reader, err error) {
		made := err == nil && spoiled == nil
		for i, w := range waiters {
			switch {
			case w.place == released:
			case made:
				w.place = inClaim // and if it has a server, retired by the claim's effects
			case err == nil && slices.Contains(spoiled, i):
				l.release(w)
				l.reconcile(w.shard, w.key, w.attempt, w.receipt, r)
			default:
				l.restore(w)
			}
		}
		switch {
		case proposal.Server == "":
			reservation.then(func(server string, err error) { l.assign(proposal.ID, server, err) })
		case err != nil && !errors.Is(err, lifecycle.ErrNoRoom):
			// The claim may have been written, and only the match's record can say.
			l.assign(proposal.ID, proposal.Server, nil)
		default:
			l.allocator.Settle(proposal.ID, proposal.Server, made)
		}
	}
	return j
}

// restore puts a ticket back in its pool, in its old place.
func (l *loop) restore(w *waiter) {
	if w.place == inProposal {
		now, _ := l.clock.read()
		w.place = inPool
		w.shard.queue.pool.Restore(w.ticket, now)
	}
}

func (l *loop) expire(expiry match.Expiry) *job {
	w := expiry.Ticket.Owner.(*waiter)
	w.place = inProposal
	j := l.newJob(finishing, costOfWrite, []record.Key{w.key}, func(s *lifecycle.Step) error {
		s.Expire(w.key, w.attempt, expiry.Why)
		return nil
	})
	j.done = func(_ record.Reader, err error) {
		if err != nil {
			l.restore(w)
		} else if len(j.step.Effects) == 0 {
			l.retire(w.key, w.attempt)
		}
	}
	return j
}

// assign gives a claimed match its server, or dissolves it if there is none. It tries until the store answers.
func (l *loop) assign(id, server string, failure error) {
	l.reserving[id] = true
	var outcome error
	j := l.newJob(finishing, 2*costOfWrite, []record.Key{record.MatchKey(id)}, func(s *lifecycle.Step) error {
		if outcome = failure; outcome == nil {
			outcome = s.Assign(id, server)
		}
		if outcome != nil {
			s.Dissolve(id)
		}
		return nil
	})
	j.done = func(_ record.Reader, err error) {
		if err != nil {
			l.inbox.submit(j)
			return
		}
		delete(l.reserving, id)
		if failure == nil {
			l.allocator.Settle(id, server, outcome == nil)
		}
	}
	l.inbox.submit(j)
}

// adoptClaim goes on reserving for a match whose coordinator has died, or restarted, while doing so.
func (l *loop) adoptClaim(id string, m *storev1.Match) {
	elsewhere := m.Reserver != l.opts.ID &&
		slices.ContainsFunc(l.cluster.Members, func(member *storev1.Member) bool { return member.Id == m.Reserver })
	if !elsewhere && !l.reserving[id] {
		l.reserve(id, fleet.Need{Mode: m.Mode, Region: m.Region, Build: m.Build}).
			then(func(server string, err error) { l.assign(id, server, err) })
	}
}

// reservation is an allocator's answer, which may come at once or from another goroutine.
type reservation struct {
	loop  *loop
	match string

	mu       sync.Mutex
	answered bool
	server   string
	err      error
	next     func(string, error)
}

func (l *loop) reserve(match string, need fleet.Need) *reservation {
	r := &reservation{loop: l, match: match}
	l.allocator.Reserve(match, need, r.answer)
	return r
}

func (r *reservation) answer(server string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answered, r.server, r.err = true, server, err
	if r.next != nil {
		r.loop.inbox.post(func() { r.next(server, err) })
	}
}

// atOnce is the server, if there is one already.
func (r *reservation) atOnce() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.err != nil {
		return ""
	}
	return r.server
}

// then has the loop call next with the answer.
func (r *reservation) then(next func(server string, err error)) {
	r.loop.reserving[r.match] = true
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.next = next; r.answered {
		next(r.server, r.err)
	}
}
