package store

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/semaphore"

	"github.com/mustermm/muster/coordinator/record"
	"github.com/mustermm/muster/internal/wire"
)

const (
	// usualBatch is the most records that JetStream takes in one atomic batch by default.
	usualBatch = 1000
	// largeBatch is used where a single server allows it. Each batch costs such a server several fsyncs.
	largeBatch = 4000

	fenceSubject = recordPrefix + "fence"

	errBatchIncomplete jetstream.ErrorCode = 10176
	errBatchTooLarge   jetstream.ErrorCode = 10199
)

// ErrConflict means that a record had changed, or was being changed, and nothing was written.
var ErrConflict = errors.New("a record changed meanwhile")

// Bucket reads and writes the record bucket. It is safe for concurrent use.
type Bucket struct {
	nc         *nats.Conn
	stream     jetstream.Stream
	listing    *semaphore.Weighted // for Info, which writes the handle
	replicated bool

	batchPrefix string
	batches     atomic.Uint64
	large       atomic.Bool // the server takes a largeBatch

	inbox   string
	replies *nats.Subscription
	mu      sync.Mutex
	reads   map[string]*pendingRead
	readSeq uint64
}

func newBucket(ctx context.Context, nc *nats.Conn, stream jetstream.Stream) (*Bucket, error) {
	b := &Bucket{
		nc: nc, stream: stream, listing: semaphore.NewWeighted(1), replicated: stream.CachedInfo().Config.Replicas > 1,
		batchPrefix: rand.Text()[:8], inbox: nc.NewInbox() + ".", reads: map[string]*pendingRead{},
	}
	b.large.Store(!b.replicated && b.takesLargeBatch(ctx))
	var err error
	b.replies, err = nc.Subscribe(b.inbox+"*", b.onReadReply)
	return b, err
}

// takesLargeBatch sends the last message of a batch that was never begun. It stores nothing, and the refusal tells.
func (b *Bucket) takesLargeBatch(ctx context.Context) bool {
	_, err := b.publish(ctx, &nats.Msg{Subject: fenceSubject, Header: nats.Header{
		batchIDHeader: {b.uniqueID()}, batchPositionHeader: {strconv.Itoa(largeBatch)},
	}})
	return errorCode(err) == errBatchIncomplete
}

// MaxBatch is the most records that one Write may have.
func (b *Bucket) MaxBatch() int {
	if b.large.Load() {
		return largeBatch
	}
	return usualBatch
}

func (b *Bucket) close() { _ = b.replies.Unsubscribe() } // it fails only on a closed connection

// Subject is where a record is stored.
func Subject(key record.Key) string {
	var buf [128]byte
	return string(key.Append(append(buf[:0], recordPrefix...)))
}

func (b *Bucket) uniqueID() string { return b.batchPrefix + strconv.FormatUint(b.batches.Add(1), 36) }

// Fence returns a revision that every write acknowledged so far lies below. On replicas only a write
// proves that, since a leader can be deposed without knowing it.
func (b *Bucket) Fence(ctx context.Context) (uint64, error) {
	if !b.replicated {
		return 0, nil
	}
	return b.publish(ctx, &nats.Msg{Subject: fenceSubject})
}

// errWriteInFlight is the conflict that a replicated stream reports for a write that is not yet applied.
const errWriteInFlight jetstream.ErrorCode = 10164

func (b *Bucket) publish(ctx context.Context, msg *nats.Msg) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	reply, err := b.nc.RequestMsgWithContext(ctx, msg)
	if err != nil {
		return 0, err
	}
	var ack struct {
		Sequence uint64              `json:"seq"`
		Error    *jetstream.APIError `json:"error"`
	}
	switch err := json.Unmarshal(reply.Data, &ack); {
	case err != nil:
		return 0, fmt.Errorf("JetStream's answer to a write: %w", err)
	case ack.Error == nil:
		return ack.Sequence, nil
	case ack.Error.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence || ack.Error.ErrorCode == errWriteInFlight:
		return 0, ErrConflict
	default:
		return 0, ack.Error
	}
}

// List returns the sorted ids of the records of a kind, and for tickets of one lobby.
func (b *Bucket) List(ctx context.Context, kind record.Kind, lobby string) ([]string, error) {
	return b.list(ctx, Subject(record.Key{Kind: kind, Lobby: lobby}), "")
}

// LobbiesOf returns the lobbies that have a ticket with the id.
func (b *Bucket) LobbiesOf(ctx context.Context, ticket string) ([]string, error) {
	return b.list(ctx, recordPrefix+string(record.Ticket)+".", "."+wire.Token(ticket))
}

// list returns the sorted texts of the tokens that lie between a prefix and a suffix.
func (b *Bucket) list(ctx context.Context, prefix, suffix string) ([]string, error) {
	if err := b.listing.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer b.listing.Release(1)
	info, err := b.stream.Info(ctx, jetstream.WithSubjectFilter(prefix+"*"+suffix))
	if err != nil {
		return nil, err
	}
	texts := make([]string, 0, len(info.State.Subjects))
	for subject := range info.State.Subjects {
		if text, ok := wire.ParseToken(subject[len(prefix) : len(subject)-len(suffix)]); ok {
			texts = append(texts, text)
		}
	}
	slices.Sort(texts)
	return texts, nil
}

// Forget drops every record whose revision is below the given one.
func (b *Bucket) Forget(ctx context.Context, below uint64) error {
	// To JetStream, zero means everything.
	if below <= 1 {
		return nil
	}
	return b.stream.Purge(ctx, jetstream.WithPurgeSequence(below))
}
