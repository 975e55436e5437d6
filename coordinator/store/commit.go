package store

import (
	"context"
	"errors"
	"fmt"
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
	// maxLogged bounds a batch in bytes, since its events repeat its tickets and rosters. A stream drops what
	// comes while 128 MB are waiting.
	maxLogged = 8 << 20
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
	// broken says that it wrote and then failed. It keeps that error and is not run again.
	broken bool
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
// within a group fold into one write. While one batch is in flight the next can be prepared on top of it.
// One goroutine must own a Committer; only Peek and Counters are for others.
type Committer struct {
	Counters Counters

	bucket *Bucket
	cache  *cache
	draft  draft
	flight *flight // nil when no batch is in flight
	hooks  Hooks

	// A replica must have what this Committer wrote before its cache's oldest record.
	floor, latest uint64
	loads         uint64
	keys          []record.Key
}

// NewCommitter makes a Committer with an empty cache.
func NewCommitter(bucket *Bucket, hooks Hooks) *Committer {
	c := &Committer{bucket: bucket, cache: newCache(), hooks: hooks}
	c.draft.cache = c.cache
	return c
}

// Sequel says what comes after a group.
type Sequel interface {
	// Follow is called once the group has run in memory. It may add transactions that build on it, and share its batch.
	Follow(ran []*Txn, drafts record.Reader) []*Txn
	// Upcoming returns the group of the next Send, if that is known.
	Upcoming() []*Txn
}

// errMustLand stops a preparation that cannot go on beside the batch in flight.
var errMustLand = errors.New("the batch in flight must land first")

// Send runs the group and sends its batch. It returns the transactions that did not fit, and why the
// store failed, if it did. Done is called on each of the others by this call, or by the next Send or Land.
// The sequel may be nil.
func (c *Committer) Send(ctx context.Context, group []*Txn, sequel Sequel) (rest []*Txn, err error) {
	if c.cache.due() {
		if err := c.Land(ctx); err != nil {
			return group, err
		}
		c.cache.rotate()
		c.floor = c.latest
	}
	c.draft.begin()
	defer c.draft.finish()

	// fit prepares group[from:], and moves what does not fit to rest.
	fit := func(from int) error {
		n, err := c.prepare(ctx, group, from)
		if errors.Is(err, errMustLand) {
			if err = c.Land(ctx); err == nil {
				n, err = c.prepare(ctx, group, 0)
			}
		}
		group, rest = slices.Clip(group[:n]), slices.Concat(group[n:], rest)
		return err
	}
	if err = fit(0); err == nil && sequel != nil {
		ran := len(group)
		group = append(group, sequel.Follow(group, &c.draft)...)
		err = fit(ran)
	}
	var apart []*Txn
	var shared []*entry
	if err == nil {
		if group, apart, shared = c.setApart(group); apart != nil {
			err = fit(0)
		}
	}
	var next *flight
	if err == nil {
		next = c.stage(ctx)
	}
	if err == nil && c.flight != nil && c.flight.wait() != nil {
		// The draft rests on a batch that failed.
		next.abandon()
		if err = c.Land(ctx); err == nil {
			err = fit(0)
		}
		if err == nil {
			next = c.stage(ctx)
		}
	}
	if err == nil && sequel != nil && rest == nil && apart == nil {
		c.readAhead(ctx, sequel.Upcoming())
	}
	if err != nil {
		c.draft.discard()
		return rest, errors.Join(c.Land(ctx), c.fail(slices.Concat(group, apart), err))
	}

	// The new batch needs the revisions of the last, and can travel while that one's callers are answered.
	landed := c.flight
	if landed != nil {
		c.promote(landed)
	}
	c.flight = c.launch(next, group)
	if landed != nil {
		c.complete(landed.group)
	}
	if apart == nil {
		return rest, nil
	}
	if err := c.Land(ctx); err != nil {
		return rest, c.fail(apart, err)
	}
	for _, e := range shared {
		e.known = false
	}
	return rest, c.retry(ctx, apart, 1)
}

// readAhead reads the new records of the next group before this one's batch is committed. The server answers
// no read while it stores a batch, so one made afterwards would keep the two from working at once.
func (c *Committer) readAhead(ctx context.Context, upcoming []*Txn) {
	d := &c.draft
	before := len(d.absent)
	for _, key := range c.keysOf(upcoming) {
		if c.cache.find(key) == nil {
			d.entry(key)
		}
	}
	_, _ = c.load(ctx) // what is still unknown is read in its own round
	d.ahead, d.absent = append(d.ahead, d.absent[before:]...), d.absent[:before]
}

func (c *Committer) keysOf(group []*Txn) []record.Key {
	c.keys = c.keys[:0]
	for _, txn := range group {
		c.keys = txn.Work.Keys(c.keys)
	}
	return c.keys
}

// rivalry is how long a server counts as shared after another coordinator has written it.
const rivalry = 500 * time.Millisecond

// setApart takes out the transactions that write a shared server. They are likely to lose a race, and
// in a small batch of their own that costs little.
func (c *Committer) setApart(group []*Txn) (safe, apart []*Txn, shared []*entry) {
	recently := time.Now().Add(-rivalry)
	isShared := func(e *entry) bool { return e.key.Kind == record.Server && e.rivalled.After(recently) }
	for _, e := range c.draft.dirty {
		if isShared(e) {
			shared = append(shared, e)
		}
	}
	if shared == nil {
		return group, nil, nil
	}
	for i, txn := range group {
		if slices.ContainsFunc(c.draft.writtenBy(i), isShared) {
			apart = append(apart, txn)
		} else {
			safe = append(safe, txn)
		}
	}
	return safe, apart, shared
}

// prepare runs group[from:] on top of the draft until it needs no more reads, and returns how many
// of the group fit one batch.
func (c *Committer) prepare(ctx context.Context, group []*Txn, from int) (int, error) {
	d := &c.draft
	for _, key := range c.keysOf(group[from:]) {
		d.entry(key)
	}
	for range maxPasses {
		if _, err := c.load(ctx); err != nil {
			return len(group), err
		}
		if from == 0 {
			d.discard()
		}
		if fit, spoiled := c.runAll(group, from); spoiled || fit < len(group) {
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

// runAll reports how many transactions fit, and whether the draft holds the writes of one that failed.
func (c *Committer) runAll(group []*Txn, from int) (fit int, spoiled bool) {
	for i := from; i < len(group); i++ {
		if c.draft.run(group[i]) && group[i].Err != nil {
			// With records still to be read, the failure may mean nothing.
			group[i].broken, spoiled = len(c.draft.wanted) == 0, true
		}
		if (c.draft.size() > c.bucket.MaxBatch() || c.draft.logged > maxLogged) && i > 0 {
			return i, spoiled
		}
	}
	return len(group), spoiled
}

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

// Peek reads from memory alone, from any goroutine. It reports whether every record asked for was there.
func (c *Committer) Peek(read func(record.Reader)) bool {
	c.cache.mu.RLock()
	defer c.cache.mu.RUnlock()
	p := peek{cache: c.cache}
	read(&p)
	return !p.missed
}
