package store

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/mustermm/muster/coordinator/record"
)

// How a Committer's cache learns what is stored.

// load reads the wanted records, and reports whether any differs from what the draft assumed.
func (c *Committer) load(ctx context.Context) (news bool, err error) {
	d := &c.draft
	if len(d.wanted) == 0 {
		return false, nil
	}
	// The records that the batch in flight has used must stay as they are until its callers are answered.
	if c.flight != nil && slices.ContainsFunc(d.wanted, func(e *entry) bool { return e.base() != nil }) {
		return false, errMustLand
	}
	// A single server serves no read while it stores a batch, and all else on the connection would wait behind this one.
	if c.flight != nil && !c.bucket.replicated {
		_ = c.flight.wait() // Send or Land sees to a failure
	}
	floor := c.floor
	if d.fence {
		if floor, err = c.bucket.Fence(ctx); err != nil {
			return false, err
		}
	}
	subjects := make([]string, len(d.wanted))
	for i, e := range d.wanted {
		subjects[i] = e.subject
	}
	found, err := c.bucket.Read(ctx, subjects, floor)
	if err != nil {
		// After a power loss the stream can be shorter than it was.
		c.floor, c.latest = 0, 0
		return false, err
	}
	stored := make(map[string]*Stored, len(found))
	for i := range found {
		stored[found[i].Subject] = &found[i]
	}

	c.loads++
	current := d.fence || !c.bucket.replicated
	for _, e := range d.wanted {
		var value record.Value
		var revision uint64
		if s := stored[e.subject]; s != nil {
			if value, revision = e.value, s.Revision; revision != e.revision {
				value = e.key.Kind.New()
				if err := value.UnmarshalVT(s.Data); err != nil {
					return false, fmt.Errorf("record %s: %w", e.key, err)
				}
			}
		}
		if current {
			e.confirm = d.round
		}
		if e.known, e.wanted = true, false; revision != e.revision {
			news, e.changed = true, c.loads
			c.set(e, value, revision)
		}
	}
	clear(d.wanted)
	d.wanted, d.fence = d.wanted[:0], false
	return news, nil
}

// readAhead reads the new records of the next group before this one's batch is committed. The server answers
// no read while it stores a batch, so one made afterwards would keep the two from working at once.
func (c *Committer) readAhead(ctx context.Context, upcoming []*Txn) {
	d := &c.draft
	before := len(d.absent)
	for _, key := range c.keysOf(upcoming) {
		if c.cache.find(key) == nil {
			d.want(d.add(key))
		}
	}
	_, _ = c.load(ctx) // what is still unknown is read in its own round
	d.ahead, d.absent = append(d.ahead, d.absent[before:]...), d.absent[:before]
}

// set takes a record that someone else wrote.
func (c *Committer) set(e *entry, value record.Value, revision uint64) {
	if e.key.Kind == record.Server && e.value != nil {
		e.rivalled = time.Now()
	}
	c.cache.mu.Lock()
	e.value, e.revision = value, revision
	c.cache.keep(e)
	c.cache.mu.Unlock()
	if value == nil {
		c.draft.absent = append(c.draft.absent, e)
	}
	if e.key.Kind == record.Server {
		c.hooks.Server(e.key.ID, value, revision, false)
	}
}

// Learn takes a server's record from elsewhere, if it is newer than the one at hand.
func (c *Committer) Learn(id string, value record.Value, revision uint64) {
	key := record.ServerKey(id)
	e := c.cache.find(key)
	if e == nil {
		e = &entry{key: key, subject: Subject(key), known: true}
	}
	// A write of the record that is in flight settles which is newer.
	if revision > e.revision && e.sent == nil {
		c.set(e, value, revision)
	}
}

// Presume takes a record to be absent for this round without reading it, since its key was just made up.
// Its write is conditional like any other.
func (c *Committer) Presume(key record.Key) {
	if c.cache.find(key) == nil {
		c.draft.add(key).known = true
	}
}

// Doubt has a record read again when it is next needed.
func (c *Committer) Doubt(key record.Key) {
	if e := c.cache.find(key); e != nil {
		e.known = false
	}
}

// Evict forgets a server that is no longer stored.
func (c *Committer) Evict(id string) {
	c.cache.mu.Lock()
	defer c.cache.mu.Unlock()
	if key := record.ServerKey(id); c.cache.find(key) != nil && c.cache.find(key).sent == nil {
		c.cache.drop(key)
	}
}
