package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// ClusterSubject holds the record that coordinators renew each second, and so always exists.
const ClusterSubject = recordPrefix + "cluster"

// maxRead is the most subjects that one direct read may name, less one for ClusterSubject.
const maxRead = 1023

var errReplicaBehind = errors.New("the replica that answers is behind")

// Stored is a record as it was read.
type Stored struct {
	Subject  string
	Data     []byte
	Revision uint64
}

type pendingRead struct {
	found []Stored
	upTo  uint64
	err   error
	done  chan struct{}
}

// Read returns those of the records that exist, from a replica that has reached the floor revision.
func (b *Bucket) Read(ctx context.Context, subjects []string, floor uint64) (found []Stored, err error) {
	for chunk := range slices.Chunk(subjects, maxRead) {
		read, err := b.readCurrent(ctx, chunk, floor)
		if err != nil {
			return nil, err
		}
		found = append(found, read.found...)
	}
	return found, nil
}

func (b *Bucket) readCurrent(ctx context.Context, subjects []string, floor uint64) (*pendingRead, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// A replica says how far it has got only when it finds something.
	witness := b.replicated && !slices.Contains(subjects, ClusterSubject)
	if witness {
		subjects = append(slices.Clip(subjects), ClusterSubject)
	}
	request, err := json.Marshal(map[string][]string{"multi_last": subjects})
	if err != nil {
		return nil, err
	}
	for pause := 100 * time.Microsecond; ; pause = min(2*pause, 50*time.Millisecond) {
		read, err := b.readOnce(ctx, request)
		if err != nil {
			return nil, err
		}
		if !b.replicated || read.upTo >= floor {
			if witness {
				read.found = slices.DeleteFunc(read.found, func(s Stored) bool { return s.Subject == ClusterSubject })
			}
			return read, nil
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, errReplicaBehind
		}
	}
}

func (b *Bucket) readOnce(ctx context.Context, request []byte) (*pendingRead, error) {
	read := &pendingRead{done: make(chan struct{})}
	b.mu.Lock()
	b.readSeq++
	inbox := b.inbox + strconv.FormatUint(b.readSeq, 36)
	b.reads[inbox] = read
	b.mu.Unlock()
	defer func() {
		b.mu.Lock()
		delete(b.reads, inbox)
		b.mu.Unlock()
	}()

	if err := b.nc.PublishRequest("$JS.API.DIRECT.GET."+recordStream, inbox, request); err != nil {
		return nil, err
	}
	select {
	case <-read.done:
		return read, read.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (b *Bucket) onReadReply(msg *nats.Msg) {
	b.mu.Lock()
	defer b.mu.Unlock()
	read := b.reads[msg.Subject]
	if read == nil {
		return
	}
	number := func(header string) uint64 {
		n, _ := strconv.ParseUint(msg.Header.Get(header), 10, 64) // a missing header reads as zero
		return n
	}
	// Each reply names the one before it. A gap would make a record look absent.
	previous := uint64(0)
	if n := len(read.found); n > 0 {
		previous = read.found[n-1].Revision
	}
	switch status, description := msg.Header.Get("Status"), msg.Header.Get("Description"); {
	case number(jetstream.LastSequenceHeader) != previous:
		read.err = errors.New("part of a read was lost")
	case status == "":
		read.found = append(read.found, Stored{msg.Header.Get(jetstream.SubjectHeader), msg.Data, number(jetstream.SequenceHeader)})
		return
	case status == "204" && number("Nats-Num-Pending") == 0:
		read.upTo = number("Nats-UpTo-Sequence")
	case status == "404" && description == "No Results":
	case status == "503":
		read.err = nats.ErrNoResponders
	default:
		read.err = fmt.Errorf("a read was cut short: %s %s", status, description)
	}
	delete(b.reads, msg.Subject)
	close(read.done)
}
