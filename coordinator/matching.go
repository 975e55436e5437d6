package coordinator

import (
	"crypto/rand"
	"errors"
	"slices"

	"github.com/mustermm/muster/coordinator/fleet"
	"github.com/mustermm/muster/coordinator/lifecycle"
	"github.com/mustermm/muster/coordinator/match"
	"github.com/mustermm/muster/coordinator/record"
	"github.com/mustermm/muster/coordinator/store"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// propose asks each pool for the matches to make now and the tickets that have run out.
func (l *loop) propose() (txns []*store.Txn) {
	now, running := l.clock.read()
	if !running {
		return nil
	}
	l.noteRoom()
	// What one mode may claim or expire in a round is limited, so that it cannot starve the others.
	maxProposed := l.store.Records.MaxBatch() / 2
	for _, q := range l.queues {
		// A paused mode's tickets still expire, as their lobbies look at them.
		if q.paused {
			continue
		}
		taken := 0
		for taken < maxProposed {
			m, ok := q.pool.Next(now)
			if !ok {
				break
			}
			txns = append(txns, &l.claimJob(q, &m).Txn)
			taken += len(m.Entries)
		}
		if taken < maxProposed {
			for _, expiry := range q.pool.Expired(now, maxProposed-taken) {
				if w := expiry.Ticket.Owner.(*waiter); w.guest() {
					l.unpool(w)
				} else {
					txns = append(txns, &l.expiryJob(w, expiry.Why).Txn)
				}
			}
		}
	}
	return txns
}

// noteRoom wakes the tickets that wait for a server, if one has come free.
func (l *loop) noteRoom() {
	if elsewhere := l.allocators.tend(); l.fleet.GotRoom() || elsewhere {
		l.tendClaims(l.clock.millis()) // they have waited longest
		for _, q := range l.queues {
			q.pool.RoomChanged()
		}
	}
}

// claimJob reserves a server for a match, and returns the job that claims its tickets.
func (l *loop) claimJob(q *queue, m *match.Match) *job {
	proposal := &lifecycle.Proposal{
		ID: rand.Text()[:16], Mode: q.mode.Name, Region: m.Region, Build: m.Build, Attributes: m.Attributes,
		Entries: make([]lifecycle.Entry, len(m.Entries)), Spread: m.Spread, TeamGap: m.TeamGap,
	}
	var fills *opening
	if m.Opening != nil {
		fills = m.Opening.Owner.(*opening)
		proposal.ID, proposal.Fill, proposal.Revision = fills.id, true, fills.Revision
	} else {
		l.committer.Presume(record.MatchKey(proposal.ID))
	}
	waiters := make([]*waiter, len(m.Entries))
	keys := append(make([]record.Key, 0, len(m.Entries)+1), record.MatchKey(proposal.ID))
	for i, entry := range m.Entries {
		w := entry.Ticket.Owner.(*waiter)
		w.place, waiters[i], keys = inProposal, w, append(keys, w.key)
		proposal.Entries[i] = lifecycle.Entry{Ticket: w.key, Attempt: w.attempt, Party: w.party, Team: entry.Team, Roles: entry.Roles}
	}
	// With a ready check, no server is reserved until everyone has accepted.
	var pending *claim
	if fills == nil && l.rules.Policy(proposal.Mode).ReadyCheck == 0 {
		pending = l.reserve(proposal.ID, fleet.Need{Mode: proposal.Mode, Region: m.Region, Build: m.Build})
		proposal.Server = pending.atOnce()
	}

	var spoiled []int
	j := l.newJob(finishing, len(keys)*costOfWrite, keys, func(s *lifecycle.Step) (err error) {
		spoiled, err = s.Claim(proposal)
		return err
	})
	j.done = func(r record.Reader, err error) {
		made := err == nil && spoiled == nil
		for i, w := range waiters {
			switch {
			case w.place == unpooled:
			case made && w.guest() && proposal.Server == "" && fills == nil:
				l.unpool(w)
			case made:
				w.place = inClaim // and if it has a server, retired by the claim's effects
			case err == nil && slices.Contains(spoiled, i):
				if l.unpool(w); !w.guest() {
					l.reconcile(w.shard, w.key, w.attempt, w.receipt, r)
				}
			default:
				l.restore(w)
			}
		}
		switch {
		case fills != nil:
			if !made {
				l.reopen(fills, errors.Is(err, lifecycle.ErrNoRoom))
			}
		case pending == nil:
			if made {
				l.advanceClaim(proposal.ID, record.Get[*storev1.Match](r, keys[0]))
			}
		case proposal.Server == "" || err != nil && !errors.Is(err, lifecycle.ErrNoRoom):
			// After an unknown outcome too, since only the match's record can say whether it took the server.
			l.await(pending)
		default:
			pending.allocator.Settle(proposal.ID, proposal.Server, made)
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

func (l *loop) expiryJob(w *waiter, why *musterv1.Waiting) *job {
	w.place = inProposal
	j := l.newJob(finishing, costOfWrite, []record.Key{w.key}, func(s *lifecycle.Step) error {
		s.Expire(w.key, w.attempt, why)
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
