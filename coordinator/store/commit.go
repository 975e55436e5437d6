package store

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/mustermm/muster/coordinator/record"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

const (
	// maxTries is how often a transaction may lose a race before its caller is told to come back.
	maxTries = 8
	// maxPasses bounds the rounds of reading for one group. Records point to each other three deep.
	maxPasses = 32
)

// ErrContended means that other coordinators kept changing a record first. Nothing was written.
var ErrContended = errors.New("a record is contended")

// Work is what a transaction does.
type Work interface {
	// Keys appends the records that Run is sure to need, which saves running it just to find out.
	Keys(keys []record.Key) []record.Key
	// Run may be called several times. The last call counts.
	Run(record.Tx) error
	// Done is called once, after the commit. The reader has every record that Run touched.
	// The error is Run's own, or says that the outcome is unknown.
	Done(record.Reader, error)
}

// Txn is a transaction.
type Txn struct {
	Work Work
	// Relaxed lets a successful run that writes nothing rest on records that are a little old.
	Relaxed bool
	// Err is the result of the latest run.
	Err error
}

// Counters say what a Committer has cost.
type Counters struct {
	Commits, Writes, Conflicts atomic.Uint64
}

// Hooks hear what a Committer stores and learns.
type Hooks struct {
	// Server is called for each newer revision of a server. Own says that this Committer wrote it.
	Server func(id string, value record.Value, revision uint64, own bool)
	// History is called with the events of each commit.
	History func([]*musterv1.HistoryEvent)
}

// Committer runs transactions in groups, each stored by one atomic batch. Changes to one record
// within a group fold into one write. One goroutine must own it; only Peek and Counters are for others.
type Committer struct {
	Counters Counters

	bucket *Bucket
	cache  *cache
	draft  draft
	hooks  Hooks

	// A replica must have what this Committer wrote before its cache's oldest record.
	floor, latest uint64
	loads         uint64

	keys    []record.Key
	batch   []Write
	encoded []byte
}

// NewCommitter makes a Committer with an empty cache.
func NewCommitter(bucket *Bucket, hooks Hooks) *Committer {
	c := &Committer{bucket: bucket, cache: newCache(), hooks: hooks}
	c.draft.cache = c.cache
	return c
}

// Commit runs the group and calls Done on each of its transactions, except those that it returns
// because they did not fit one batch. The error says why the store failed, if it did.
//
// Once the group has run in memory, follow may add transactions that build on it. They share its batch.
func (c *Committer) Commit(ctx context.Context, group []*Txn, follow func(ran []*Txn, drafts record.Reader) []*Txn) (rest []*Txn, err error) {
	c.Age()
	c.draft.round++
	defer c.draft.finish()

	n, err := c.prepare(ctx, group, 0)
	group, rest = slices.Clip(group[:n]), group[n:]
	if err == nil && follow != nil {
		group = append(group, follow(group, &c.draft)...)
		n, err = c.prepare(ctx, group, n)
		group, rest = group[:n], slices.Concat(group[n:], rest)
	}
	if err != nil {
		return rest, c.fail(group, err)
	}
	return rest, c.settle(ctx, group, 1)
}

// prepare runs group[from:] on top of the draft until it needs no more reads, and returns how many
// of the group fit one batch.
func (c *Committer) prepare(ctx context.Context, group []*Txn, from int) (int, error) {
	d := &c.draft
	c.keys = c.keys[:0]
	for _, txn := range group[from:] {
		c.keys = txn.Work.Keys(c.keys)
	}
	for _, key := range c.keys {
		d.entry(key)
	}
	for range maxPasses {
		if _, err := c.load(ctx); err != nil {
			return len(group), err
		}
		if from == 0 {
			d.discard()
		}
		fit, err := c.runAll(group, from)
		if err != nil {
			return len(group), err
		}
		if fit < len(group) {
			group, from = group[:fit], 0
			continue
		}
		// A pass stands if all that it lacked was absent, and all that it doubted was current.
		if news, err := c.load(ctx); err != nil || !news {
			return len(group), err
		}
		from = 0
	}
	return len(group), errors.New("the records kept changing while they were read")
}

func (c *Committer) runAll(group []*Txn, from int) (fit int, err error) {
	for i := from; i < len(group); i++ {
		if c.draft.run(group[i]) && group[i].Err != nil && len(c.draft.wanted) == 0 {
			return 0, errors.New("a transaction wrote and then failed: " + group[i].Err.Error())
		}
		if c.draft.size() > MaxBatch && i > 0 {
			return i, nil
		}
	}
	return len(group), nil
}

// load reads the wanted records, and reports whether any differs from what the draft assumed.
func (c *Committer) load(ctx context.Context) (news bool, err error) {
	d := &c.draft
	if len(d.wanted) == 0 {
		return false, nil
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
		// After a power loss the stream can be shorter than it was. A fence finds its new end.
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
			c.set(e, value, revision, false)
		}
	}
	clear(d.wanted)
	d.wanted, d.fence = d.wanted[:0], false
	return news, nil
}

func (c *Committer) set(e *entry, value record.Value, revision uint64, own bool) {
	c.cache.mu.Lock()
	e.value, e.revision = value, revision
	c.cache.keep(e)
	c.cache.mu.Unlock()
	if value == nil {
		c.draft.added = append(c.draft.added, e)
	}
	if e.key.Kind == record.Server {
		c.hooks.Server(e.key.ID, value, revision, own)
	}
}

// settle writes a prepared group. A conflict does not name its key, so the group's records are read
// again, and the transactions that lost are retried apart from the rest.
func (c *Committer) settle(ctx context.Context, group []*Txn, try int) error {
	err := c.write(ctx)
	if err == nil {
		for _, txn := range group {
			txn.Work.Done(c.cache, txn.Err)
		}
		return nil
	}
	if !errors.Is(err, ErrConflict) {
		return c.fail(group, err)
	}

	c.Counters.Conflicts.Add(1)
	d := &c.draft
	for _, e := range d.dirty {
		d.want(e)
	}
	d.fence = true
	if _, err := c.load(ctx); err != nil {
		return c.fail(group, err)
	}
	var innocent, losers []*Txn
	for i, txn := range group {
		if slices.ContainsFunc(d.writtenBy(i), func(e *entry) bool { return e.changed == c.loads }) {
			losers = append(losers, txn)
		} else {
			innocent = append(innocent, txn)
		}
	}
	if try == maxTries {
		_ = c.fail(group, ErrContended) // the store itself is well
		return nil
	}
	if try > 1 {
		// Two coordinators that retry in step would collide again.
		time.Sleep(rand.N(time.Duration(try) * time.Millisecond))
	}
	if err := c.retry(ctx, innocent, try+1); err != nil {
		return c.fail(losers, err)
	}
	return c.retry(ctx, losers, try+1)
}

func (c *Committer) retry(ctx context.Context, group []*Txn, try int) error {
	for len(group) > 0 {
		n, err := c.prepare(ctx, group, 0)
		if err != nil {
			return c.fail(group, err)
		}
		if err := c.settle(ctx, group[:n], try); err != nil {
			return c.fail(group[n:], err)
		}
		group = group[n:]
	}
	return nil
}

func (c *Committer) write(ctx context.Context) error {
	d := &c.draft
	if d.size() == 0 {
		return nil
	}
	c.batch, c.encoded = c.batch[:0], c.encoded[:0]
	for _, e := range d.dirty {
		start, size := len(c.encoded), e.draft.SizeVT()
		c.encoded = slices.Grow(c.encoded, size)[:start+size]
		if _, err := e.draft.MarshalToSizedBufferVT(c.encoded[start:]); err != nil {
			return fmt.Errorf("record %s: %w", e.key, err)
		}
		c.batch = append(c.batch, Write{Subject: e.subject, Data: c.encoded[start:], Base: e.revision})
	}
	batch, err := c.bucket.appendOutbox(c.batch, d.events)
	if err != nil {
		return err
	}
	c.batch = batch
	first, err := c.bucket.Write(ctx, c.batch)
	if err != nil {
		return err
	}
	c.Counters.Commits.Add(1)
	c.Counters.Writes.Add(uint64(len(c.batch)))
	c.latest = first + uint64(len(c.batch)) - 1

	// Under one lock, so that Peek never sees half a group.
	c.cache.mu.Lock()
	for i, e := range d.dirty {
		if e.value != nil {
			c.cache.keep(e)
		}
		e.value, e.revision, e.confirm = e.draft, first+uint64(i), d.round
	}
	c.cache.mu.Unlock()
	for _, e := range d.dirty {
		if e.key.Kind == record.Server {
			c.hooks.Server(e.key.ID, e.value, e.revision, true)
		}
	}
	c.hooks.History(d.events)
	d.discard()
	return nil
}

// fail ends transactions whose outcome is unknown. What they may have written is read again when next needed.
func (c *Committer) fail(group []*Txn, err error) error {
	for _, e := range c.draft.dirty {
		e.known = false
	}
	c.draft.discard()
	for _, txn := range group {
		txn.Work.Done(c.cache, err)
	}
	return err
}

// Age lets old records leave the cache. Commit calls it too.
func (c *Committer) Age() {
	if c.cache.rotate() {
		c.floor = c.latest
	}
}

// Learn takes a server's record from elsewhere, if it is newer than the one at hand.
func (c *Committer) Learn(id string, value record.Value, revision uint64) {
	key := record.ServerKey(id)
	e := c.cache.find(key)
	if e == nil {
		e = &entry{key: key, subject: Subject(key), known: true}
	}
	if revision > e.revision {
		c.set(e, value, revision, false)
	}
}

// Evict forgets a record, so that it is read when it is next needed.
func (c *Committer) Evict(key record.Key) {
	c.cache.mu.Lock()
	defer c.cache.mu.Unlock()
	c.cache.drop(key)
}

// Peek reads from memory alone, from any goroutine. It reports whether every record asked for was there.
func (c *Committer) Peek(read func(record.Reader)) bool {
	c.cache.mu.RLock()
	defer c.cache.mu.RUnlock()
	p := peek{cache: c.cache}
	read(&p)
	return !p.missed
}
