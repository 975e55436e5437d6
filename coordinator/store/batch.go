package store

import (
	"context"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const batchIDHeader, batchPositionHeader, batchCommitHeader = "Nats-Batch-Id", "Nats-Batch-Sequence", "Nats-Batch-Commit"

// Write is one record of a batch. Base is the revision that it replaces, or zero if it must be new.
type Write struct {
	Subject string
	Data    []byte
	Base    uint64
}

// Write stores all the records or none, and returns the revision of the first; the rest follow in order.
// After any error but ErrConflict they may have been stored.
func (b *Bucket) Write(ctx context.Context, writes []Write) (uint64, error) {
	return b.newBatch(len(writes)).commit(ctx, writes)
}

// batch is an atomic batch that is being sent. Nothing of it is stored, or checked, before its commit.
type batch struct {
	bucket         *Bucket
	msg            nats.Msg
	base, position []string // the values of two of msg's headers
	sent           int
}

func (b *Bucket) newBatch(size int) *batch {
	bt := &batch{bucket: b, base: []string{""}, position: []string{""}}
	bt.msg.Header = nats.Header{jetstream.ExpectedLastSubjSeqHeader: bt.base}
	// One record needs no batch, which spares an embedded server several fsyncs.
	if size > 1 {
		bt.msg.Header[batchIDHeader], bt.msg.Header[batchPositionHeader] = []string{b.uniqueID()}, bt.position
	}
	return bt
}

func (bt *batch) next(write Write) *nats.Msg {
	bt.sent++
	bt.msg.Subject, bt.msg.Data = write.Subject, write.Data
	bt.base[0], bt.position[0] = strconv.FormatUint(write.Base, 10), strconv.Itoa(bt.sent)
	return &bt.msg
}

func (bt *batch) add(writes []Write) error {
	for _, write := range writes {
		if err := bt.bucket.nc.PublishMsg(bt.next(write)); err != nil {
			return err
		}
	}
	return nil
}

// commit sends the last records, of which there must be one. Its results are those of Bucket.Write.
func (bt *batch) commit(ctx context.Context, writes []Write) (uint64, error) {
	if err := bt.add(writes[:len(writes)-1]); err != nil {
		return 0, err
	}
	if bt.sent > 0 {
		bt.msg.Header[batchCommitHeader] = []string{"1"}
	}
	last, err := bt.bucket.publish(ctx, bt.next(writes[len(writes)-1]))
	if errorCode(err) == errBatchTooLarge {
		bt.bucket.large.Store(false) // the server has come back with a lower limit
	}
	if err != nil {
		return 0, err
	}
	return last + 1 - uint64(bt.sent), nil
}

// abandon leaves a gap, on which the server drops the batch. Otherwise it would hold one of few places for 10 s.
func (bt *batch) abandon() {
	if bt.sent > 0 {
		bt.sent++
		_ = bt.add([]Write{{Subject: fenceSubject}})
	}
}
