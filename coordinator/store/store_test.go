package store_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/mustermm/muster/coordinator/shard"
	"github.com/mustermm/muster/coordinator/store"
	"github.com/mustermm/muster/internal/natsx/natstest"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
)

func TestCoordinatorsThatStartTogetherShareOneStore(t *testing.T) {
	nats := natstest.Cluster(t)
	var starting sync.WaitGroup
	for range 4 {
		nc := nats.Connect(t)
		starting.Go(func() {
			// As a coordinator does, try again after anything that is not final.
			for t.Context().Err() == nil {
				if s, err := store.Open(t.Context(), nc, store.Options{}); err == nil {
					s.Close()
					return
				} else if errors.Is(err, store.ErrUnusable) {
					t.Error(err)
					return
				}
			}
		})
	}
	starting.Wait()
	if _, err := store.Open(t.Context(), nats.Connect(t), store.Options{Replicas: 3}); err != nil {
		t.Errorf("a cluster's default is three copies: %v", err)
	}
}

func TestAStoreThatDiffersIsRefusedAndLeftAlone(t *testing.T) {
	for want, tc := range map[string]struct {
		change func(*jetstream.StreamConfig)
		opts   store.Options
	}{
		"format 2":     {change: func(c *jetstream.StreamConfig) { c.Metadata["muster.format"] = "2" }},
		"allow_atomic": {change: func(c *jetstream.StreamConfig) { c.AllowAtomicPublish = false }},
		"max_age":      {change: func(c *jetstream.StreamConfig) { c.MaxAge = time.Hour }},
		"discard":      {change: func(c *jetstream.StreamConfig) { c.Discard = jetstream.DiscardOld }},
		"num_replicas": {change: func(*jetstream.StreamConfig) {}, opts: store.Options{Replicas: 3}},
		"max_bytes":    {change: func(*jetstream.StreamConfig) {}, opts: store.Options{Limit: 1 << 30}},
	} {
		t.Run(want, func(t *testing.T) {
			nats := natstest.Server(t)
			open(t, nats)
			js, _ := jetstream.New(nats.Connect(t))
			stream, err := js.Stream(t.Context(), "KV_muster")
			if err != nil {
				t.Fatal(err)
			}
			settings := stream.CachedInfo().Config
			tc.change(&settings)
			if _, err := js.UpdateStream(t.Context(), settings); err != nil {
				t.Fatal(err)
			}
			// Twice, since the first refusal must not have repaired it.
			for range 2 {
				if _, err := store.Open(t.Context(), nats.Connect(t), tc.opts); !errors.Is(err, store.ErrUnusable) || !strings.Contains(err.Error(), want) {
					t.Fatalf("got %v", err)
				}
			}
		})
	}
}

func TestAStoreThatCannotBeMadeSaysWhy(t *testing.T) {
	for want, opts := range map[string]store.Options{"need a cluster": {Replicas: 3}, "max_file_store": {Limit: 1 << 50}} {
		if _, err := store.Open(t.Context(), natstest.Server(t).Connect(t), opts); !errors.Is(err, store.ErrUnusable) || !strings.Contains(err.Error(), want) {
			t.Errorf("with %+v: %v", opts, err)
		}
	}
}

type delivery struct {
	ticket  string
	receipt store.Receipt
}

func consume(t *testing.T, q *store.Queue, s shard.Shard, ackWait time.Duration) (deliveries <-chan delivery, stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	out, done := make(chan delivery, 100), make(chan struct{})
	go func() {
		defer close(done)
		for ctx.Err() == nil {
			_ = q.Consume(ctx, store.Intake{Shard: s, AckWait: ackWait, Most: 100, Deliver: func(ticket *storev1.Queued, r store.Receipt) {
				out <- delivery{ticket.Ticket, r}
			}})
		}
	}()
	stop = func() { cancel(); <-done }
	t.Cleanup(stop)
	return out, stop
}

func post(t *testing.T, q *store.Queue, mode string, cell int, ticket string) {
	t.Helper()
	posting := store.Posting{Cell: shard.Cell{Mode: mode, Region: "eu.*", Index: cell}, Ticket: &storev1.Queued{Lobby: ">", Ticket: ticket}}
	if err := q.Post([]store.Posting{posting})[0]; err != nil {
		t.Fatal(err)
	}
}

func expect(t *testing.T, deliveries <-chan delivery, ticket string) store.Receipt {
	t.Helper()
	select {
	case d := <-deliveries:
		if d.ticket != ticket {
			t.Fatalf("got ticket %q, want %q", d.ticket, ticket)
		}
		return d.receipt
	case <-time.After(30 * time.Second):
		t.Fatalf("ticket %q was not delivered", ticket)
		return ""
	}
}

func TestQueue(t *testing.T) {
	onBoth(t, map[string]func(*testing.T, *natstest.NATS){
		"a ticket posted twice is there once, and comes back if it is not retired": func(t *testing.T, nats *natstest.NATS) {
			q := open(t, nats).Queue
			post(t, q, "twice", 15, "a")
			post(t, q, "twice", 15, "a")
			post(t, q, "twice", 15, "b")
			deliveries, _ := consume(t, q, shard.Split("twice", "eu.*", nil)[0], time.Second)
			q.Retire(expect(t, deliveries, "a"))
			expect(t, deliveries, "b")
			expect(t, deliveries, "b")
		},
		"a delivery that went astray comes again without waiting out the ack wait": func(t *testing.T, nats *natstest.NATS) {
			q, whole := open(t, nats).Queue, shard.Split("astray", "eu.*", nil)[0]
			post(t, q, "astray", 15, "first")
			deliveries, _ := consume(t, q, whole, time.Hour)
			expect(t, deliveries, "first")
			// A rival's pull stands in for a dead link: it takes one delivery and says nothing.
			js, _ := jetstream.New(nats.Connect(t))
			consumer, err := js.Consumer(t.Context(), "MUSTER_QUEUE", whole.Name())
			if err != nil {
				t.Fatal(err)
			}
			rival, err := consumer.Fetch(1)
			if err != nil {
				t.Fatal(err)
			}
			for n, taken := 0, false; !taken; n++ {
				post(t, q, "astray", 15, fmt.Sprint(n))
				select {
				case <-rival.Messages():
					taken = true
					post(t, q, "astray", 15, "last")
					for expect(t, deliveries, "last"); (<-deliveries).ticket != fmt.Sprint(n); {
						continue
					}
				case <-deliveries:
				}
			}
		},
		"a new holder gets the waiting tickets at once, also from a band that was split": func(t *testing.T, nats *natstest.NATS) {
			q := open(t, nats).Queue
			post(t, q, "split", 14, "low")
			post(t, q, "split", 15, "high")
			whole := shard.Split("split", "eu.*", nil)[0]
			for range 2 {
				deliveries, stop := consume(t, q, whole, time.Hour)
				expect(t, deliveries, "low")
				expect(t, deliveries, "high")
				stop()
			}
			for i, band := range shard.Split("split", "eu.*", []int{1500}) {
				deliveries, _ := consume(t, q, band, time.Hour)
				expect(t, deliveries, []string{"low", "high"}[i])
			}
		},
	})
}
