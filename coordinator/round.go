package coordinator

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/mustermm/muster/coordinator/lifecycle"
	"github.com/mustermm/muster/coordinator/record"
	"github.com/mustermm/muster/coordinator/store"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
)

// round commits the jobs that are waiting, together with the matches that are possible after them.
// A ticket that is matched on arrival is thus written once, already assigned, and needs no queue message.
func (l *loop) round(ctx context.Context) error {
	group := l.upcoming
	if l.upcoming = nil; group == nil {
		group = l.takeRound()
	}
	l.limitArrivals(group)
	rest, err := l.committer.Send(ctx, group, l)
	if rest != nil || err != nil {
		l.inbox.putBack(slices.Concat(rest, l.upcoming))
		l.upcoming = nil
	}
	// With a backlog the next round is prepared while this one's batch travels. Without one, waiting
	// lets more jobs join the next round.
	if l.flying = err == nil && (l.upcoming != nil || l.inbox.backlogged()); !l.flying {
		l.flush()
		err = cmp.Or(l.committer.Land(ctx), err)
	}
	l.flush()
	return err
}

// Follow implements store.Sequel: it adds the matches that the round's jobs have made possible.
func (l *loop) Follow(ran []*store.Txn, drafts record.Reader) []*store.Txn {
	for _, txn := range ran {
		if txn.Err == nil {
			l.poolTentatively(txn.Work.(*job), drafts)
		}
	}
	return l.propose()
}

// Upcoming implements store.Sequel: it takes the next round early, if there is a backlog.
func (l *loop) Upcoming() []*store.Txn {
	if l.inbox.backlogged() {
		l.upcoming = l.takeRound()
	}
	return l.upcoming
}

// takeRound returns the next jobs, less the ops that it can answer at once. Reading the records of those
// that have waited too long would make the rest late as well.
func (l *loop) takeRound() []*store.Txn {
	now, longest := time.Now(), time.Duration(0)
	group := slices.DeleteFunc(l.inbox.takeRound(l.store.Records.MaxBatch()), func(txn *store.Txn) bool {
		j := txn.Work.(*job)
		if j.call == nil {
			return false
		}
		waited := now.Sub(j.call.received)
		longest = max(longest, waited)
		switch {
		case j.needless != nil && j.needless():
			l.dismiss(j, nil)
		case waited > hopelessLag:
			l.dismiss(j, errStaleCall)
		default:
			return false
		}
		return true
	})
	l.lag.Store(int64(longest))
	return group
}

// dismiss answers an op that has not been carried out.
func (l *loop) dismiss(j *job, err error) {
	if l.dropTentative(j); err != nil {
		j.call.fail(j.index, err)
	}
	l.out.answered = append(l.out.answered, j.call)
}

// finish carries out the effects of a committed job, and completes it.
func (l *loop) finish(j *job, r record.Reader, err error) {
	if j.done != nil {
		j.done(r, err)
	}
	posted := false
	for _, effect := range j.step.Effects {
		if err != nil {
			break
		}
		key := record.TicketKey(effect.Server, effect.ID)
		switch effect.Kind {
		case lifecycle.Post:
			posted = l.post(key, j, r) || posted
		case lifecycle.Retire:
			if !l.retire(key, effect.Attempt) {
				l.out.news.Dequeued = append(l.out.news.Dequeued, &storev1.Queued{Lobby: key.Lobby, Ticket: key.ID, Attempt: effect.Attempt})
			}
		case lifecycle.Reserve:
			l.advanceClaim(effect.ID, record.Get[*storev1.Match](r, record.MatchKey(effect.ID)))
		case lifecycle.HintServer:
			l.out.hint(effect)
		case lifecycle.HintTicket, lifecycle.HintMatch:
			if j.call == nil || j.call.server != effect.Server || j.shows != effect.ID {
				l.out.hint(effect)
			}
		}
	}
	l.dropTentative(j)
	if j.call == nil {
		return
	}
	if err != nil {
		j.call.fail(j.index, err)
	}
	// An Enqueue is acknowledged only once its queue message is stored too.
	if !posted {
		l.out.answered = append(l.out.answered, j.call)
	}
}

// turnAway answers the calls that are still waiting, so that their agents try another coordinator at once.
func (l *loop) turnAway() {
	for _, j := range l.inbox.takeAll() {
		if j.call != nil {
			l.dismiss(j, errStopping)
		}
	}
	l.flush()
}
