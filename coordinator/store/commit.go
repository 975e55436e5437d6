package store

import (
	"context"
	"errors"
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

// Peek reads from memory alone, from any goroutine. It reports whether every record asked for was there.
func (c *Committer) Peek(read func(record.Reader)) bool {
	c.cache.mu.RLock()
	defer c.cache.mu.RUnlock()
	p := peek{cache: c.cache}
	read(&p)
	return !p.missed
}
