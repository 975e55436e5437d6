package coordinator

import (
	"slices"
	"time"

	"github.com/mustermm/muster/coordinator/lifecycle"
	"github.com/mustermm/muster/coordinator/match"
	"github.com/mustermm/muster/coordinator/record"
	"github.com/mustermm/muster/coordinator/shard"
	"github.com/mustermm/muster/coordinator/store"
	"github.com/mustermm/muster/internal/ctxtime"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
)

// waiter is a ticket that this coordinator holds. It may have ended since: the claim checks.
type waiter struct {
	key     record.Key
	ticket  *match.Ticket
	shard   *heldShard
	receipt store.Receipt // empty until its queue message is delivered
	party   uint64        // its lifecycle.Fingerprint
	attempt uint32
	place   place
	// committed is false while the write that queues the ticket may still fail.
	committed bool

	// offered says that other coordinators may have it as a guest. offerAt and serial place it among the offerTimers.
	offered bool
	offerAt int64
	serial  uint64
}

// guest reports whether another coordinator holds the ticket's shard, and has offered it here.
func (w *waiter) guest() bool { return w.shard == w.shard.queue.guests }

// place is where a waiter is.
type place uint8

const (
	inPool     place = iota
	inProposal       // taken from the pool for a claim or an expiry that is not yet committed
	inClaim          // in a match that has no server yet
	unpooled
)

// surelyWaits reports whether a ticket is in a pool here and in no other, so that a routine look need not read it.
// If the news of a change was lost too, the look that posts it again finds out.
func (l *loop) surelyWaits(key record.Key, attempt uint32) bool {
	w := l.waiting[key]
	return w != nil && w.attempt == attempt && w.place == inPool && w.committed && !w.offered && !w.guest() && !w.shard.queue.paused
}

// poolTentatively lets the tickets that a job has queued, in memory so far, be matched in the same round.
func (l *loop) poolTentatively(j *job, drafts record.Reader) {
	for _, effect := range j.step.Effects {
		key := record.TicketKey(effect.Server, effect.ID)
		if effect.Kind != lifecycle.Post || l.waiting[key] != nil {
			continue
		}
		t := record.Get[*storev1.Ticket](drafts, key)
		if t.Phase != storev1.TicketPhase_TICKET_PHASE_QUEUED {
			continue
		}
		if ticket := l.matchable(t, j.arrival); ticket != nil {
			if held := l.cells[cellOf(t, ticket)]; held != nil {
				j.tentative = append(j.tentative, l.pool(key, t, ticket, held))
			}
		}
	}
}

// dropTentative lets go of those that the job did not queue after all.
func (l *loop) dropTentative(j *job) {
	for _, w := range j.tentative {
		if !w.committed {
			l.unpool(w)
		}
	}
	j.tentative = nil
}

// post has a ticket's queue message published if it still needs one, and reports whether it does.
func (l *loop) post(key record.Key, j *job, r record.Reader) bool {
	t, w := record.Get[*storev1.Ticket](r, key), l.waiting[key]
	if w != nil && w.attempt == t.Attempt {
		w.committed = true
	}
	if !lifecycle.InQueue(r, t) {
		return false
	}
	ticket := l.matchable(t, j.arrival)
	if ticket == nil {
		return false
	}
	l.out.postings = append(l.out.postings, store.Posting{
		Cell:   cellOf(t, ticket),
		Ticket: &storev1.Queued{Lobby: key.Lobby, Ticket: key.ID, Attempt: t.Attempt, Version: t.Version},
	})
	l.out.posters = append(l.out.posters, j)
	return true
}

// matchable is the matcher's form of a ticket, or nil if the rules have no place for it.
func (l *loop) matchable(t *storev1.Ticket, made *arrival) *match.Ticket {
	// What was made to check the request will do, unless the ticket turned out to be older.
	if made != nil && made.ticket != nil && made.rules == l.rules && t.Since >= made.ticket.Since().UnixMilli() && t.Attempt == 0 {
		return made.ticket
	}
	ticket, _ := l.rules.ticket(t.Request, time.UnixMilli(t.Since), time.UnixMilli(t.Deadline))
	return ticket
}

func cellOf(t *storev1.Ticket, ticket *match.Ticket) shard.Cell {
	return shard.Cell{Mode: t.Request.Mode, Region: ticket.Region(), Index: shard.CellIndex(ticket.Rating())}
}

// pool makes a waiter of a ticket.
func (l *loop) pool(key record.Key, t *storev1.Ticket, ticket *match.Ticket, held *heldShard) *waiter {
	w := &waiter{key: key, ticket: ticket, shard: held, party: lifecycle.Fingerprint(t.Request), attempt: t.Attempt}
	ticket.Owner = w
	l.waiting[key] = w
	now, _ := l.clock.read()
	if w.guest() {
		held.queue.pool.AddGuest(ticket, now)
		return w
	}
	held.arrivals++
	held.queue.byLobby[key.Lobby]++
	held.queue.pool.Add(ticket, now)
	l.scheduleOffer(w, now)
	return w
}

// unpool forgets a ticket and leaves its queue message alone.
func (l *loop) unpool(w *waiter) {
	if w.place == unpooled {
		return
	}
	q := w.shard.queue
	if w.place == inPool {
		q.pool.Remove(w.ticket)
	}
	if !w.guest() {
		if q.byLobby[w.key.Lobby]--; q.byLobby[w.key.Lobby] == 0 {
			delete(q.byLobby, w.key.Lobby)
		}
	}
	l.offers.stop(w)
	w.place = unpooled
	delete(l.waiting, w.key)
}

// retire forgets a ticket that has left the queue, removes its message, and reports whether no
// other coordinator can have it.
func (l *loop) retire(key record.Key, attempt uint32) bool {
	w := l.waiting[key]
	if w == nil || w.attempt > attempt {
		return false
	}
	l.unpool(w)
	l.out.retire(w.receipt)
	return !w.guest() && !w.offered
}

// deliver takes a queue message. Any message can come twice, or after its ticket has moved on.
func (l *loop) deliver(held *heldShard, queued *storev1.Queued, receipt store.Receipt) {
	key := record.TicketKey(queued.Lobby, queued.Ticket)
	if w := l.waiting[key]; w != nil && w.attempt == queued.Attempt && w.place != inClaim && !w.guest() {
		w.receipt = receipt
	} else if !held.dropped {
		l.recheck(held, key, queued.Attempt, queued.Version, receipt)
	}
}

// recheck reads a ticket that is at least as new as the version, and holds it or retires its message.
func (l *loop) recheck(held *heldShard, key record.Key, attempt, version uint32, receipt store.Receipt) {
	j := l.newJob(upkeep, costOfRead, []record.Key{key}, func(s *lifecycle.Step) error {
		if t := record.Get[*storev1.Ticket](s.Tx, key); t == nil || t.Version < version {
			s.Tx.Confirm(key)
		}
		s.Look(key, false)
		return nil
	})
	j.Relaxed = true
	j.done = func(r record.Reader, err error) {
		if held.dropped {
			return
		}
		if err != nil {
			l.inbox.submit(j)
			return
		}
		l.reconcile(held, key, attempt, receipt, r)
	}
	l.inbox.submit(j)
}

func (l *loop) reconcile(held *heldShard, key record.Key, attempt uint32, receipt store.Receipt, r record.Reader) {
	t := record.Get[*storev1.Ticket](r, key)
	if t.GetAttempt() != attempt || !lifecycle.InQueue(r, t) {
		if w := l.waiting[key]; w != nil && w.attempt == attempt {
			l.unpool(w)
		}
		l.out.retire(receipt)
		return
	}
	if attempt > 0 {
		l.retire(key, attempt-1)
	}
	if t.Phase == storev1.TicketPhase_TICKET_PHASE_MATCHED {
		if w := l.waiting[key]; w != nil && w.place == inPool {
			l.unpool(w)
		}
		// The message stays, and comes again until the match has a server.
		l.advanceClaim(t.Match, record.Get[*storev1.Match](r, record.MatchKey(t.Match)))
		return
	}
	w := l.waiting[key]
	if w != nil && w.guest() && w.shard != held {
		l.unpool(w) // its shard has come here
		w = nil
	}
	if w == nil {
		ticket := l.matchable(t, nil)
		if ticket == nil {
			return // it is from a configuration that has yet to arrive here, and comes again then
		}
		w = l.pool(key, t, ticket, held)
	}
	if w.committed = true; receipt != "" {
		w.receipt = receipt
	}
}

// lapseTicketsOf ends the waiting tickets of lobbies that have gone.
func (l *loop) lapseTicketsOf(servers []string) {
	gone := map[string]bool{}
	for _, q := range l.queues {
		for _, id := range servers {
			if q.byLobby[id] > 0 {
				gone[id] = true
			}
		}
	}
	if len(gone) == 0 {
		return
	}
	for _, w := range l.waiting {
		if gone[w.key.Lobby] && !w.guest() {
			l.recheck(w.shard, w.key, w.attempt, 0, w.receipt)
		}
	}
}

// extendReceipts keeps the waiting tickets invisible to others for as long as this coordinator lives.
func (l *loop) extendReceipts() {
	if time.Since(l.extended) < l.opts.AckWait/3 {
		return
	}
	l.extended = time.Now()
	receipts := make([]store.Receipt, 0, len(l.waiting))
	for _, w := range l.waiting {
		if w.receipt != "" && w.place != inClaim {
			receipts = append(receipts, w.receipt)
		}
	}
	l.background.Go(func() {
		// In small bursts, so that commits on the same connection are not held up.
		for burst := range slices.Chunk(receipts, 1000) {
			for _, receipt := range burst {
				l.store.Queue.Extend(receipt)
			}
			if !ctxtime.Sleep(l.ctx, 5*time.Millisecond) {
				return
			}
		}
	})
}
