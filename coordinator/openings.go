package coordinator

import (
	"github.com/mustermm/muster/coordinator/fleet"
	"github.com/mustermm/muster/coordinator/lifecycle"
	"github.com/mustermm/muster/coordinator/match"
	"github.com/mustermm/muster/coordinator/record"
	"github.com/mustermm/muster/coordinator/shard"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// opening is a running match with empty seats, at a rating and in a region that this coordinator holds.
type opening struct {
	fleet.Opening
	id    string
	queue *queue
	// offered is nil until the roster has been read.
	offered *match.Opening
}

// followOpenings takes up what the servers' records say about their matches' empty seats.
func (l *loop) followOpenings() {
	for id, wanted := range l.fleet.ChangedOpenings() {
		old := l.openings[id]
		held := l.cells[shard.Cell{Mode: wanted.Mode, Region: wanted.Region, Index: shard.CellIndex(wanted.Rating)}]
		if old != nil && held != nil && old.Opening == wanted && old.queue == held.queue {
			continue
		}
		if old != nil && old.offered != nil {
			old.queue.pool.Close(old.offered)
		}
		if delete(l.openings, id); held != nil {
			l.openings[id] = &opening{Opening: wanted, id: id, queue: held.queue}
			l.readOpening(l.openings[id])
		}
	}
}

// readOpening offers the seats that are empty in the match's roster, unless the opening has changed meanwhile.
func (l *loop) readOpening(o *opening) {
	key := record.MatchKey(o.id)
	var m *storev1.Match
	var roster *musterv1.Match
	j := l.newJob(upkeep, costOfRead, []record.Key{key}, func(s *lifecycle.Step) error {
		if m = record.Get[*storev1.Match](s.Tx, key); m.GetRevision() != o.Revision || m == nil {
			s.Tx.Confirm(key)
		} else {
			roster = lifecycle.Roster(s.Tx, o.id)
		}
		return nil
	})
	j.Relaxed = true
	j.done = func(_ record.Reader, err error) {
		switch {
		case l.openings[o.id] != o:
		case err != nil:
			l.inbox.submit(j)
		case roster != nil && roster.Revision == o.Revision:
			if o.offered, err = o.queue.mode.Rules.NewOpening(roster, m.Build); err != nil {
				l.log.Info("a match cannot be filled", "match", o.id, "error", err)
				return
			}
			o.offered.Owner = o
			o.queue.pool.Open(o.offered)
		}
	}
	l.inbox.submit(j)
}

// reopen offers the seats again after a claim on them fell through. If the roster has changed, it is the next opening's turn.
func (l *loop) reopen(o *opening, rosterChanged bool) {
	if l.openings[o.id] == o && !rosterChanged {
		o.queue.pool.Open(o.offered)
	}
}
