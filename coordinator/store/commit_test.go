package store_test

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mustermm/muster/coordinator/record"
	"github.com/mustermm/muster/coordinator/store"
	"github.com/mustermm/muster/internal/natsx/natstest"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// onBoth runs subtests against one replica and against three, where conflicts and reads differ.
func onBoth(t *testing.T, tests map[string]func(*testing.T, *natstest.NATS)) {
	t.Helper()
	for _, start := range []func(testing.TB) *natstest.NATS{natstest.Server, natstest.Cluster} {
		nats := start(t)
		// A running cluster always has this record, and reads on replicas rely on it.
		if _, err := open(t, nats).Records.Write(t.Context(), []store.Write{{Subject: store.ClusterSubject}}); err != nil {
			t.Fatal(err)
		}
		for name, test := range tests {
			t.Run(fmt.Sprintf("R%d/%s", nats.Replicas(), name), func(t *testing.T) { test(t, nats) })
		}
	}
}

func open(t *testing.T, nats *natstest.NATS) *store.Store {
	t.Helper()
	s, err := store.Open(t.Context(), nats.Connect(t), store.Options{Replicas: nats.Replicas()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

func committer(t *testing.T, nats *natstest.NATS) *store.Committer {
	t.Helper()
	return store.NewCommitter(open(t, nats).Records, store.Hooks{History: func([]*musterv1.HistoryEvent) {}})
}

type work struct {
	keys []record.Key
	run  func(record.Tx) error
	err  error
	done int
}

func (w *work) Keys(keys []record.Key) []record.Key { return append(keys, w.keys...) }
func (w *work) Run(tx record.Tx) error              { return w.run(tx) }
func (w *work) Done(_ record.Reader, err error)     { w.err = err; w.done++ }

// upcoming is a Sequel that only knows the next group.
type upcoming []*store.Txn

func (upcoming) Follow([]*store.Txn, record.Reader) []*store.Txn { return nil }
func (u upcoming) Upcoming() []*store.Txn                        { return u }

// commit runs the functions as one group, and returns the outcome of each.
func commit(t *testing.T, c *store.Committer, runs ...func(record.Tx) error) []error {
	t.Helper()
	var group []*store.Txn
	for _, run := range runs {
		group = append(group, &store.Txn{Work: &work{run: run}})
	}
	for rest := group; len(rest) > 0; {
		var err error
		if rest, err = c.Send(t.Context(), rest, nil); err != nil {
			t.Error(err)
		}
	}
	if err := c.Land(t.Context()); err != nil {
		t.Error(err)
	}
	errs := make([]error, len(group))
	for i, txn := range group {
		w := txn.Work.(*work)
		if errs[i] = w.err; w.done != 1 {
			t.Errorf("transaction %d was finished %d times", i, w.done)
		}
	}
	return errs
}

func key(t *testing.T, id string) record.Key { return record.TicketKey(t.Name(), id) }

func add(keys ...record.Key) func(record.Tx) error {
	return func(tx record.Tx) error {
		for _, key := range keys {
			tx.Edit(key).(*storev1.Ticket).Version++
		}
		return nil
	}
}

var errTaken = errors.New("taken")

// claim takes all the tickets for a match, or none.
func claim(match string, keys ...record.Key) func(record.Tx) error {
	return func(tx record.Tx) error {
		for _, key := range keys {
			if record.Get[*storev1.Ticket](tx, key).GetMatch() != "" {
				return errTaken
			}
		}
		for _, key := range keys {
			tx.Edit(key).(*storev1.Ticket).Match = match
		}
		return nil
	}
}

func read(t *testing.T, c *store.Committer, key record.Key) (ticket *storev1.Ticket) {
	t.Helper()
	if err := commit(t, c, func(tx record.Tx) error { ticket = record.Get[*storev1.Ticket](tx, key); return nil })[0]; err != nil {
		t.Fatal(err)
	}
	return ticket
}

func TestCommitter(t *testing.T) {
	onBoth(t, map[string]func(*testing.T, *natstest.NATS){
		"changes to one record fold into one write": func(t *testing.T, nats *natstest.NATS) {
			c, a := committer(t, nats), key(t, "a")
			commit(t, c, add(a), add(a), add(a))
			if writes, version := c.Counters.Writes.Load(), read(t, committer(t, nats), a).GetVersion(); writes != 1 || version != 3 {
				t.Errorf("%d writes gave version %d", writes, version)
			}
		},
		"a claim on a ticket that another worker took fails whole, and the innocent go through": func(t *testing.T, nats *natstest.NATS) {
			one, two := committer(t, nats), committer(t, nats)
			a, b, c, d := key(t, "a"), key(t, "b"), key(t, "c"), key(t, "d")
			commit(t, one, add(a, b, c, d))
			commit(t, two, claim("theirs", a))
			errs := commit(t, one, claim("ours", a, b), claim("innocent", c, d))
			if !errors.Is(errs[0], errTaken) || errs[1] != nil || one.Counters.Conflicts.Load() == 0 {
				t.Errorf("got %v after %d conflicts", errs, one.Counters.Conflicts.Load())
			}
			for key, want := range map[record.Key]string{a: "theirs", b: "", c: "innocent", d: "innocent"} {
				if got := read(t, two, key).GetMatch(); got != want {
					t.Errorf("%s is in match %q, want %q", key, got, want)
				}
			}
		},
		"an answer that writes nothing sees every earlier write": func(t *testing.T, nats *natstest.NATS) {
			writer, readers, a := committer(t, nats), []*store.Committer{committer(t, nats), committer(t, nats)}, key(t, "a")
			for version := uint32(1); version <= 100; version++ {
				commit(t, writer, add(a))
				if got := read(t, readers[version%2], a).GetVersion(); got != version {
					t.Fatalf("read version %d after %d was written", got, version)
				}
			}
		},
		"racing workers lose no update": func(t *testing.T, nats *natstest.NATS) {
			shared := key(t, "shared")
			var racers sync.WaitGroup
			for i := range 4 {
				c, own := committer(t, nats), key(t, fmt.Sprint(i))
				racers.Go(func() {
					for won := 0; won < 15; {
						if err := commit(t, c, add(shared, own))[0]; err == nil {
							won++
						} else if !errors.Is(err, store.ErrContended) {
							t.Error(err)
							return
						}
					}
				})
			}
			racers.Wait()
			c := committer(t, nats)
			if all, one := read(t, c, shared).GetVersion(), read(t, c, key(t, "0")).GetVersion(); all != 60 || one != 15 {
				t.Errorf("versions are %d and %d", all, one)
			}
		},
		"a group that was prepared on top of a batch that then conflicts is run again": func(t *testing.T, nats *natstest.NATS) {
			one, two := committer(t, nats), committer(t, nats)
			a, b, c := key(t, "a"), key(t, "b"), key(t, "c")
			commit(t, one, add(a, b, c))
			commit(t, two, claim("theirs", a))
			first := &work{run: claim("first", a, b)}
			if _, err := one.Send(t.Context(), []*store.Txn{{Work: first}}, nil); err != nil {
				t.Fatal(err)
			}
			errs := commit(t, one, add(b), claim("second", b, c), add(a))
			if !errors.Is(first.err, errTaken) || errors.Join(errs...) != nil {
				t.Errorf("got %v and then %v", first.err, errs)
			}
			if a, b := read(t, two, a), read(t, two, b); a.Match != "theirs" || a.Version != 2 || b.Match != "second" || b.Version != 2 {
				t.Errorf("got %v and %v", a, b)
			}
		},
		"batches that are given up half sent leave room for others": func(t *testing.T, nats *natstest.NATS) {
			one, two, shared := committer(t, nats), committer(t, nats), key(t, "shared")
			const rounds = 60 // more than a stream keeps open
			for i := range rounds {
				own := key(t, fmt.Sprint(i))
				commit(t, one, add(shared, own))
				commit(t, two, add(shared))
				_, err := one.Send(t.Context(), []*store.Txn{{Work: &work{run: add(shared)}}}, nil)
				if err := errors.Join(err, commit(t, one, add(own, shared))[0]); err != nil {
					t.Fatal(err)
				}
			}
			if got := read(t, two, shared).GetVersion(); got != 4*rounds {
				t.Errorf("the version is %d", got)
			}
		},
		"a record that was read ahead and has changed since is not overwritten": func(t *testing.T, nats *natstest.NATS) {
			one, two := committer(t, nats), committer(t, nats)
			made, taken, free := key(t, "made"), key(t, "taken"), key(t, "free")
			commit(t, two, add(taken))
			var next upcoming
			for _, k := range []record.Key{made, taken, free} {
				next = append(next, &store.Txn{Work: &work{keys: []record.Key{k}, run: claim("ours", k)}})
			}
			_, err := one.Send(t.Context(), []*store.Txn{{Work: &work{run: add(key(t, "first"))}}}, next)
			commit(t, two, claim("theirs", made, taken))
			_, again := one.Send(t.Context(), next, nil)
			if err := errors.Join(err, again, one.Land(t.Context())); err != nil {
				t.Fatal(err)
			}
			for i, want := range []string{"theirs", "theirs", "ours"} {
				w := next[i].Work.(*work)
				if got := read(t, committer(t, nats), w.keys[0]).GetMatch(); got != want || (w.err == nil) != (want == "ours") {
					t.Errorf("%s is %s, and its claim got %v", w.keys[0], got, w.err)
				}
			}
		},
		"batches that follow each other closely lose no update to a rival": func(t *testing.T, nats *natstest.NATS) {
			shared := key(t, "shared")
			var racers sync.WaitGroup
			var won atomic.Uint32
			for i := range 2 {
				c := committer(t, nats)
				racers.Go(func() {
					works := make([]*work, 40)
					for n := range works {
						works[n] = &work{run: add(shared, key(t, fmt.Sprint(i, "-", n)))}
						if _, err := c.Send(t.Context(), []*store.Txn{{Work: works[n]}}, nil); err != nil {
							t.Error(err)
						}
					}
					commit(t, c)
					for _, w := range works {
						if w.done == 1 && w.err == nil {
							won.Add(1)
						}
					}
				})
			}
			racers.Wait()
			if got := read(t, committer(t, nats), shared).GetVersion(); got != won.Load() || got < 40 {
				t.Errorf("%d updates went through, and the version is %d", won.Load(), got)
			}
		},
		"a group beyond one batch is cut between transactions": func(t *testing.T, nats *natstest.NATS) {
			c := committer(t, nats)
			limit := open(t, nats).Records.MaxBatch()
			if want := map[int]int{1: 4000, 3: 1000}[nats.Replicas()]; limit != want {
				t.Errorf("a batch may have %d records, want %d", limit, want)
			}
			var runs []func(record.Tx) error
			for i := range limit * 7 / 10 {
				runs = append(runs, add(key(t, fmt.Sprint("a", i)), key(t, fmt.Sprint("b", i)), key(t, fmt.Sprint("c", i))))
			}
			if err := errors.Join(commit(t, c, runs...)...); err != nil {
				t.Fatal(err)
			}
			ids, err := open(t, nats).Records.List(t.Context(), record.Ticket, t.Name())
			if err != nil || len(ids) != 3*len(runs) || c.Counters.Commits.Load() != 3 {
				t.Errorf("%d records in %d commits: %v", len(ids), c.Counters.Commits.Load(), err)
			}
		},
		"a transaction that writes and then fails stores nothing, and harms no other": func(t *testing.T, nats *natstest.NATS) {
			c, a := committer(t, nats), key(t, "a")
			errs := commit(t, c, add(a), func(tx record.Tx) error { _ = add(a)(tx); return errTaken }, add(a))
			if version := read(t, c, a).GetVersion(); errs[0] != nil || !errors.Is(errs[1], errTaken) || errs[2] != nil || version != 2 {
				t.Errorf("got %v and version %d", errs, version)
			}
		},
	})
}
