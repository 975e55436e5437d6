package store

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/mustermm/muster/coordinator/record"
)

// flight is a group whose batch is being sent.
type flight struct {
	changes
	group []*Txn

	// dirty[:early] are sent at once. The rest wait for the batch before, which decides their bases.
	early     int
	lateBases []uint64
	cleared   chan bool // says whether to commit the batch

	done chan struct{}
	// Set before done is closed. First is the revision of dirty[0].
	first, count uint64
	err          error
}

func (f *flight) wait() error {
	<-f.done
	return f.err
}

// stage begins to send the draft, which must not change from here on. What does not rest on the batch in flight
// goes at once, so that the server has its next work at hand. Launch or abandon must follow.
func (c *Committer) stage(ctx context.Context) *flight {
	d := &c.draft
	f := &flight{cleared: make(chan bool, 1), done: make(chan struct{})}
	if d.size() == 0 {
		close(f.done)
		return f
	}
	for i, e := range d.dirty {
		// Replicas gain nothing by it, and a stream has room for only 50 open batches.
		if e.sent == nil && !c.bucket.replicated {
			d.dirty[i], d.dirty[f.early] = d.dirty[f.early], e
			f.early++
		}
	}
	writes, values, events := make([]Write, len(d.dirty)), make([]record.Value, len(d.dirty)), d.events
	for i, e := range d.dirty {
		writes[i], values[i] = Write{Subject: e.subject, Base: e.revision}, e.draft
	}
	go func() {
		defer close(f.done)
		if f.err = encode(writes, values); f.err == nil {
			writes, f.err = c.bucket.appendEvents(writes, events)
		}
		if f.err == nil {
			f.err = f.send(ctx, c.bucket, writes)
		}
	}()
	return f
}

func (f *flight) send(ctx context.Context, bucket *Bucket, writes []Write) (err error) {
	batch, early := bucket.newBatch(len(writes)), min(f.early, len(writes)-1)
	if err = batch.add(writes[:early]); err != nil {
		return err
	}
	if !<-f.cleared {
		batch.abandon()
		return nil
	}
	for i, base := range f.lateBases {
		writes[f.early+i].Base = base
	}
	f.count = uint64(len(writes))
	f.first, err = batch.commit(ctx, writes[early:])
	return err
}

// launch has a staged batch committed. No other may be in flight.
func (c *Committer) launch(f *flight, group []*Txn) *flight {
	f.changes, f.group = c.draft.take(), group
	for _, e := range f.dirty[f.early:] {
		f.lateBases = append(f.lateBases, e.revision)
	}
	f.cleared <- true
	return f
}

func (f *flight) abandon() { f.cleared <- false }

func encode(writes []Write, values []record.Value) error {
	sizes, total := make([]int, len(values)), 0
	for i, value := range values {
		sizes[i] = value.SizeVT()
		total += sizes[i]
	}
	buffer := make([]byte, total)
	for i, value := range values {
		writes[i].Data, buffer = buffer[:sizes[i]], buffer[sizes[i]:]
		if _, err := value.MarshalToSizedBufferVT(writes[i].Data); err != nil {
			return fmt.Errorf("record %s: %w", writes[i].Subject, err)
		}
	}
	return nil
}

// Land waits for the batch in flight, if there is one, and calls Done on its transactions.
// The error says why the store failed, if it did.
func (c *Committer) Land(ctx context.Context) error {
	f := c.flight
	if f == nil {
		return nil
	}
	c.flight = nil
	c.draft.discard()
	defer c.draft.finish()
	return c.settle(ctx, f, 1)
}

// settle sees a batch through. A conflict does not name its key, so the group's records are read
// again, and the transactions that lost are retried apart from the rest.
func (c *Committer) settle(ctx context.Context, f *flight, try int) error {
	err := f.wait()
	if err == nil {
		c.promote(f)
		c.complete(f.group)
		return nil
	}
	d := &c.draft
	for _, e := range f.dirty {
		// Whether or not it was written, only a read can say what the record is now.
		if e.sent, e.known = nil, false; e.value == nil {
			d.absent = append(d.absent, e)
		}
	}
	if !errors.Is(err, ErrConflict) {
		return c.fail(f.group, err)
	}

	c.Counters.Conflicts.Add(1)
	if try == maxTries {
		_ = c.fail(f.group, ErrContended) // the store itself is well
		return nil
	}
	if try > 1 {
		// Two coordinators that retry in step would collide again.
		time.Sleep(rand.N(time.Duration(try) * time.Millisecond))
	}
	// What was confirmed before may not agree with what the winner wrote.
	d.round++
	for _, e := range f.dirty {
		d.want(e)
	}
	d.fence = true
	if _, err := c.load(ctx); err != nil {
		return c.fail(f.group, err)
	}
	found := c.loads
	var innocent, losers []*Txn
	for i, txn := range f.group {
		if slices.ContainsFunc(f.writtenBy(i), func(e *entry) bool { return e.changed == found }) {
			losers = append(losers, txn)
		} else {
			innocent = append(innocent, txn)
		}
	}
	if err := c.retry(ctx, innocent, try+1); err != nil {
		return c.fail(losers, err)
	}
	// Their records are busy ones, and may have changed again meanwhile.
	for _, e := range f.dirty {
		if innocent != nil && e.changed == found {
			e.known = false
		}
	}
	return c.retry(ctx, losers, try+1)
}

func (c *Committer) retry(ctx context.Context, group []*Txn, try int) error {
	for len(group) > 0 {
		n, err := c.prepare(ctx, group, 0)
		if err != nil {
			c.draft.discard()
			return c.fail(group, err)
		}
		if err := c.settle(ctx, c.launch(c.stage(ctx), group[:n]), try); err != nil {
			return c.fail(group[n:], err)
		}
		group = group[n:]
	}
	return nil
}

// promote makes what a batch stored the records' values.
func (c *Committer) promote(f *flight) {
	if f.count == 0 {
		return
	}
	c.Counters.Commits.Add(1)
	c.Counters.Writes.Add(f.count)
	c.latest = f.first + f.count - 1

	// Under one lock, so that Peek never sees half a group.
	c.cache.mu.Lock()
	for i, e := range f.dirty {
		if e.value != nil {
			c.cache.keep(e)
		}
		e.value, e.revision, e.sent = e.sent, f.first+uint64(i), nil
	}
	c.cache.mu.Unlock()
	for _, e := range f.dirty {
		if e.key.Kind == record.Server {
			c.hooks.Server(e.key.ID, e.value, e.revision, true)
		}
	}
	c.hooks.History(f.events)
}

func (c *Committer) complete(group []*Txn) {
	for _, txn := range group {
		txn.Work.Done(c.cache, txn.Err)
	}
}

func (c *Committer) fail(group []*Txn, err error) error {
	for _, txn := range group {
		txn.Work.Done(c.cache, err)
	}
	return err
}
