package store

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/mustermm/muster/coordinator/shard"
	"github.com/mustermm/muster/internal/wire"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
)

const (
	queuePrefix = "muster.queue."
	// maxPosts is how many queue messages may await their acknowledgement.
	maxPosts = 1 << 16

	errOverlappingFilters jetstream.ErrorCode = 10100
)

const lostDeliveryPause = 2 * time.Second

// errLostDelivery ends a Consume so that the next resets the consumer. A message that was sent into a
// dead link would otherwise be invisible for a whole ack wait.
var errLostDelivery = errors.New("a delivery may have been lost")

// Queue is the work queues: one stream, with a consumer for each shard.
type Queue struct {
	js     jetstream.JetStream
	stream jetstream.Stream
}

// Posting is a ticket and the place where it waits.
type Posting struct {
	Cell   shard.Cell
	Ticket *storev1.Queued
}

// Post publishes the tickets and returns the outcome of each. One that is there already is a success.
func (q *Queue) Post(postings []Posting) []error {
	errs := make([]error, len(postings))
	acks := make([]jetstream.PubAckFuture, len(postings))
	for i, p := range postings {
		// The attempt is in the subject because an acknowledged message lingers on replicas and would block the next.
		subject := cellPrefix(p.Cell) + wire.Token(p.Ticket.Lobby) + "." + wire.Token(p.Ticket.Ticket) + "." + strconv.Itoa(int(p.Ticket.Attempt))
		var data []byte
		if data, errs[i] = p.Ticket.MarshalVT(); errs[i] == nil {
			acks[i], errs[i] = q.js.PublishAsync(subject, data, jetstream.WithRetryAttempts(0))
		}
	}
	for i, ack := range acks {
		if errs[i] != nil {
			continue
		}
		select {
		case <-ack.Ok():
		case err := <-ack.Err():
			// The code for this is shared with a full stream, so only the text tells them apart.
			if !strings.Contains(err.Error(), "maximum messages per subject exceeded") {
				errs[i] = err
			}
		}
	}
	return errs
}

func cellPrefix(cell shard.Cell) string {
	return regionPrefix(cell.Mode, cell.Region) + strconv.Itoa(cell.Index) + "."
}

func regionPrefix(mode, region string) string {
	return queuePrefix + wire.Token(mode) + "." + wire.Token(region) + "."
}

// Receipt stands for one delivery of a queue message.
type Receipt string

// Retire removes the message from its queue. If that is lost, the message comes again.
func (q *Queue) Retire(r Receipt) { _ = q.js.Conn().Publish(string(r), nil) }

// Extend keeps the message from being delivered again for another ack wait. If that is lost, it comes again.
func (q *Queue) Extend(r Receipt) { _ = q.js.Conn().Publish(string(r), []byte("+WPI")) }

// Intake says how to consume a shard.
type Intake struct {
	Shard shard.Shard
	// AckWait is the invisibility timeout.
	AckWait time.Duration
	// Most is how many tickets may be held at once.
	Most int
	// Started, if set, is called each time the consumer has begun to deliver.
	Started func()
	// Deliver is called for each message, one at a time.
	Deliver func(*storev1.Queued, Receipt)
	// Redelivered, if set, counts the messages that come again.
	Redelivered *atomic.Uint64
}

// Consume delivers every ticket in a shard, those that an earlier holder had included, until the
// context ends or the consumer fails.
func (q *Queue) Consume(ctx context.Context, in Intake) error {
	consumer, err := q.takeOver(ctx, in)
	if err != nil {
		return err
	}
	failed := make(chan error, 1)
	fail := func(err error) {
		select {
		case failed <- err:
		default:
		}
	}
	var delivered uint64
	consuming, err := consumer.Consume(func(msg jetstream.Msg) {
		if meta, err := msg.Metadata(); err == nil {
			if meta.Sequence.Consumer > delivered+1 {
				fail(errLostDelivery)
			}
			if delivered = meta.Sequence.Consumer; meta.NumDelivered > 1 && in.Redelivered != nil {
				in.Redelivered.Add(1)
			}
		}
		ticket := new(storev1.Queued)
		if ticket.UnmarshalVT(msg.Data()) != nil || ticket.Ticket == "" {
			q.Retire(Receipt(msg.Reply()))
			return
		}
		in.Deliver(ticket, Receipt(msg.Reply()))
	}, jetstream.PullMaxMessages(2000), jetstream.PullExpiry(10*time.Second), jetstream.PullHeartbeat(2*time.Second),
		jetstream.ConsumeErrHandler(func(_ jetstream.ConsumeContext, err error) {
			// The client rides out a change of leader by itself, but not a consumer that is gone.
			if errors.Is(err, jetstream.ErrConsumerDeleted) || errors.Is(err, nats.ErrNoResponders) {
				fail(err)
			} else if errors.Is(err, jetstream.ErrNoHeartbeat) {
				fail(errLostDelivery)
			}
		}))
	if err != nil {
		return err
	}
	defer func() {
		consuming.Stop()
		<-consuming.Closed()
	}()
	if in.Started != nil {
		in.Started()
	}
	select {
	case err := <-failed:
		if errors.Is(err, errLostDelivery) {
			// It also looks like this while a shard changes hands, and two holders must not keep resetting each other.
			select {
			case <-time.After(lostDeliveryPause):
			case <-ctx.Done():
			}
		}
		return err
	case <-consuming.Closed():
		return errors.New("the consumer stopped")
	case <-ctx.Done():
		return ctx.Err()
	}
}

// takeOver makes the shard's consumer if need be, and has it begin again.
func (q *Queue) takeOver(ctx context.Context, in Intake) (jetstream.Consumer, error) {
	// A request that meets an election is never answered, and the next may be.
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	consumer, err := q.consumer(ctx, in)
	if err == nil {
		_, err = q.stream.ResetConsumer(ctx, in.Shard.Name())
	}
	return consumer, err
}

// Reset has every ticket in a shard delivered again, if the shard still exists.
func (q *Queue) Reset(ctx context.Context, s shard.Shard) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// Only this tells a consumer that is gone from one that has no leader.
	_, err := q.stream.Consumer(ctx, s.Name())
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		return nil
	}
	if err == nil {
		_, err = q.stream.ResetConsumer(ctx, s.Name())
	}
	return err
}

func (q *Queue) consumer(ctx context.Context, in Intake) (jetstream.Consumer, error) {
	settings := jetstream.ConsumerConfig{
		Durable: in.Shard.Name(), FilterSubjects: filters(in.Shard),
		AckPolicy: jetstream.AckExplicitPolicy, AckWait: in.AckWait, MaxAckPending: in.Most,
	}
	consumer, err := q.stream.CreateOrUpdateConsumer(ctx, settings)
	if errorCode(err) != errOverlappingFilters {
		return consumer, err
	}
	// The bands have changed. Deleting a work queue's consumer leaves its messages.
	if err := q.deleteConsumers(ctx, func(info *jetstream.ConsumerInfo) bool {
		return info.Name != settings.Durable && slices.ContainsFunc(info.Config.FilterSubjects, func(filter string) bool {
			return slices.Contains(settings.FilterSubjects, filter)
		})
	}); err != nil {
		return nil, err
	}
	return q.stream.CreateOrUpdateConsumer(ctx, settings)
}

// Prune deletes the consumers of shards that no longer exist.
func (q *Queue) Prune(ctx context.Context, exists func(shard string) bool) error {
	return q.deleteConsumers(ctx, func(info *jetstream.ConsumerInfo) bool { return !exists(info.Name) })
}

func (q *Queue) deleteConsumers(ctx context.Context, unwanted func(*jetstream.ConsumerInfo) bool) error {
	list := q.stream.ListConsumers(ctx)
	var errs []error
	for info := range list.Info() {
		if unwanted(info) {
			if err := q.stream.DeleteConsumer(ctx, info.Name); !errors.Is(err, jetstream.ErrConsumerNotFound) {
				errs = append(errs, err)
			}
		}
	}
	return errors.Join(append(errs, list.Err())...)
}

// filters name each cell of a band, so that changing the bands moves no message.
func filters(s shard.Shard) []string {
	subjects := make([]string, 0, s.To-s.From)
	for index := s.From; index < s.To; index++ {
		subjects = append(subjects, cellPrefix(shard.Cell{Mode: s.Mode, Region: s.Region, Index: index})+">")
	}
	return subjects
}
