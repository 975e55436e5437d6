package store

import (
	"github.com/mustermm/muster/coordinator/record"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// draft is a group of transactions run one after another in memory, each seeing the changes of those
// before it. It is the record.Tx of them all.
//
// A record that is not in the cache reads as absent and is noted as wanted. The results of such a
// pass mean nothing: the Committer reads what is wanted and runs the group again.
type draft struct {
	cache *cache
	round uint64

	changes
	wanted []*entry
	fence  bool     // something wanted must be read past a fence
	absent []*entry // had no stored value at some time in this round
	ahead  []*entry // were first read for the next round

	// What the running transaction has done.
	reads, confirms []*entry
}

// changes are what a group of transactions writes.
type changes struct {
	dirty  []*entry
	events []*musterv1.HistoryEvent
	logged int // the events' size in bytes
	// writes has an entry for each Edit. ends[i] is where the i-th transaction's part ends.
	writes []*entry
	ends   []int
}

// size is the most messages that the batch can have.
func (c *changes) size() int {
	if len(c.events) == 0 {
		return len(c.dirty)
	}
	return len(c.dirty) + 1 + 2*c.logged/maxEventsBytes
}

// writtenBy is what the i-th transaction wrote.
func (c *changes) writtenBy(i int) []*entry {
	if i == 0 {
		return c.writes[:c.ends[0]]
	}
	return c.writes[c.ends[i-1]:c.ends[i]]
}

func (d *draft) entry(key record.Key) *entry {
	e := d.cache.find(key)
	if e == nil {
		e = d.add(key)
	}
	if !e.known {
		d.want(e)
	}
	return e
}

func (d *draft) add(key record.Key) *entry {
	e := &entry{key: key, subject: Subject(key)}
	d.cache.mu.Lock()
	d.cache.keep(e)
	d.cache.mu.Unlock()
	d.absent = append(d.absent, e)
	return e
}

func (d *draft) want(e *entry) {
	if !e.wanted {
		e.wanted = true
		d.wanted = append(d.wanted, e)
	}
}

func (d *draft) Get(key record.Key) record.Value {
	e := d.entry(key)
	d.reads = append(d.reads, e)
	if e.draft != nil {
		return e.draft
	}
	return e.base()
}

func (d *draft) Edit(key record.Key) record.Value {
	e := d.entry(key)
	d.writes = append(d.writes, e)
	if e.draft == nil {
		if base := e.base(); base == nil {
			e.draft = key.Kind.New()
		} else {
			e.draft = base.CloneMessageVT().(record.Value)
		}
		d.dirty = append(d.dirty, e)
	}
	return e.draft
}

func (d *draft) Confirm(key record.Key) { d.confirms = append(d.confirms, d.entry(key)) }

func (d *draft) Log(event *musterv1.HistoryEvent) { d.events = append(d.events, event) }

// run applies one transaction and reports whether it wrote.
func (d *draft) run(txn *Txn) (wrote bool) {
	d.reads, d.confirms = d.reads[:0], d.confirms[:0]
	before, unlogged := len(d.writes), len(d.events)
	if !txn.broken {
		txn.Err = txn.Work.Run(d)
	}
	wrote = len(d.writes) > before || len(d.events) > unlogged
	for _, event := range d.events[unlogged:] {
		d.logged += event.SizeVT()
	}
	d.ends = append(d.ends, len(d.writes))

	// No write will test what this answer rests on, and a refusal built on an old copy can be false.
	if !wrote && (txn.Err != nil || !txn.Relaxed) {
		d.confirmAll(d.reads)
	}
	d.confirmAll(d.confirms)
	return wrote
}

func (d *draft) confirmAll(entries []*entry) {
	for _, e := range entries {
		if e.draft == nil && e.confirm != d.round {
			d.want(e)
			d.fence = true
		}
	}
}

// discard forgets every change.
func (d *draft) discard() {
	for _, e := range d.dirty {
		e.draft = nil
	}
	d.changes = changes{}
}

// take hands over the changes, for a batch that is about to be sent.
func (d *draft) take() changes {
	taken := d.changes
	for _, e := range taken.dirty {
		e.sent = e.draft
	}
	d.discard()
	return taken
}

// begin starts a round.
func (d *draft) begin() {
	d.round++
	d.absent = append(d.absent, d.ahead...)
	clear(d.ahead)
	d.ahead = d.ahead[:0]
}

// finish ends a round. That a record was absent is not remembered, because anyone may create it.
func (d *draft) finish() {
	d.discard()
	d.cache.mu.Lock()
	defer d.cache.mu.Unlock()
	for _, e := range d.wanted {
		e.wanted = false
	}
	for _, e := range d.absent {
		if e.base() == nil && d.cache.lookUp(e.key) == e {
			d.cache.drop(e.key)
		}
	}
	clear(d.absent)
	d.absent, d.wanted, d.fence = d.absent[:0], d.wanted[:0], false
}
