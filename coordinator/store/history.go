package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/types/known/timestamppb"

	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// A batch covers one stream, so a commit's events go into the record bucket with the records that they
// describe. The NATS server copies them from there into the history stream, which keeps them for longer.
const (
	historyStream = "MUSTER_HISTORY"
	outboxPrefix  = recordPrefix + "h."
	// maxOutboxBytes is where a commit's events are split. One event alone may be larger.
	maxOutboxBytes = 256 << 10

	// DefaultHistoryAge is how long events are kept, unless the stream reaches its size first.
	DefaultHistoryAge = 7 * 24 * time.Hour
)

// History is the durable stream of events.
type History struct {
	js              jetstream.JetStream
	stream, records jetstream.Stream
}

func openHistory(ctx context.Context, js jetstream.JetStream, follow, asked Options) (jetstream.Stream, error) {
	settings := baseSettings(historyStream, "", follow)
	settings.Subjects, settings.MaxMsgsPerSubject, settings.Discard = nil, -1, jetstream.DiscardOld
	settings.MaxBytes, settings.MaxAge = settings.MaxBytes/2, cmp.Or(asked.HistoryAge, DefaultHistoryAge)
	// One subject for all, so that the stream keeps no index of them.
	settings.Sources = []*jetstream.StreamSource{{
		Name: recordStream, SubjectTransforms: []jetstream.SubjectTransformConfig{{Source: outboxPrefix + "*", Destination: "muster.history"}},
	}}
	stream, err := provision(ctx, js, settings, Options{Replicas: asked.Replicas})
	if err != nil {
		return nil, err
	}
	if have := stream.CachedInfo().Config; asked.HistoryAge != 0 && have.MaxAge != asked.HistoryAge {
		have.MaxAge = asked.HistoryAge
		return js.UpdateStream(ctx, have)
	}
	return stream, nil
}

func (b *Bucket) appendOutbox(writes []Write, events []*musterv1.HistoryEvent) ([]Write, error) {
	for len(events) > 0 {
		n, size := 1, events[0].SizeVT()
		for ; n < len(events); n++ {
			if size += events[n].SizeVT(); size > maxOutboxBytes {
				break
			}
		}
		data, err := (&storev1.Events{Events: events[:n]}).MarshalVT()
		if err != nil {
			return nil, err
		}
		writes, events = append(writes, Write{Subject: outboxPrefix + b.uniqueID(), Data: data}), events[n:]
	}
	return writes, nil
}

// CopiedBelow lowers a revision of the record bucket until every event below it is in the history.
func (h *History) CopiedBelow(ctx context.Context, revision uint64) (uint64, error) {
	var copied uint64
	last, err := h.stream.GetLastMsgForSubject(ctx, "muster.history")
	if err == nil {
		// The header is the source's name, the message's sequence there, and more.
		if fields := strings.Fields(last.Header.Get("Nats-Stream-Source")); len(fields) > 1 {
			copied, err = strconv.ParseUint(fields[1], 10, 64)
		}
	}
	if err != nil && !errors.Is(err, jetstream.ErrMsgNotFound) {
		return 0, err
	}
	if copied >= revision {
		return revision, nil
	}
	next, err := h.records.GetMsg(ctx, copied+1, jetstream.WithGetMsgSubject(outboxPrefix+"*"))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return revision, nil
	}
	if err != nil {
		return 0, err
	}
	return min(revision, next.Sequence), nil
}

// Position is the place of an event in the history: its message, and its index in that.
type Position struct {
	Message uint64
	Index   int
}

func (p Position) String() string { return fmt.Sprintf("%d-%d", p.Message, p.Index) }

// ParsePosition reads an event's id.
func ParsePosition(id string) (p Position, ok bool) {
	_, err := fmt.Sscanf(id, "%d-%d", &p.Message, &p.Index)
	return p, err == nil && p.Index >= 0 && p.Message < 1<<63 && p.String() == id
}

// Page is a stretch of the history.
type Page struct {
	Events []*musterv1.HistoryEvent
	// Last is where to go on from.
	Last Position
	// More says that the stream goes on, and Gap that events before this page had been dropped.
	More, Gap bool
}

// A page ends with the message that takes it past either limit.
const (
	pageMessages = 1000
	pageBytes    = 1 << 20
)

// Read returns the events after a position or, if that is zero, since a time.
func (h *History) Read(ctx context.Context, after Position, since time.Time) (Page, error) {
	stream, err := h.js.Stream(ctx, historyStream)
	if err != nil {
		return Page{}, err
	}
	state := stream.CachedInfo().State
	page := Page{Last: after, Gap: after.Message != 0 && after.Message+1 < state.FirstSeq}
	next := max(after.Message, state.FirstSeq, 1)
	if after.Message == 0 && !since.IsZero() {
		if next, err = firstSince(ctx, stream, next, state.LastSeq, since); err != nil {
			return Page{}, err
		}
	}
	for start, size := next, 0; next <= state.LastSeq; next++ {
		if page.More = next-start >= pageMessages || size >= pageBytes; page.More {
			break
		}
		msg, err := stream.GetMsg(ctx, next)
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			page.Gap = page.Gap || next != after.Message
			continue
		}
		var batch storev1.Events
		if err = cmp.Or(err, ctx.Err()); err == nil {
			size, err = size+len(msg.Data), batch.UnmarshalVT(msg.Data)
		}
		if err != nil {
			return Page{}, err
		}
		stamp := timestamppb.New(msg.Time)
		for i, event := range batch.Events {
			if next != after.Message || i > after.Index {
				page.Last = Position{next, i}
				event.Id, event.Time = page.Last.String(), stamp
				page.Events = append(page.Events, event)
			}
		}
	}
	return page, nil
}

// firstSince bisects the messages from first to last for the first that is not older than a time.
func firstSince(ctx context.Context, stream jetstream.Stream, first, last uint64, since time.Time) (uint64, error) {
	for end := last + 1; first < end; {
		middle := first + (end-first)/2
		switch msg, err := stream.GetMsg(ctx, middle); {
		case errors.Is(err, jetstream.ErrMsgNotFound) || err == nil && msg.Time.Before(since):
			first = middle + 1
		case err != nil:
			return 0, err
		default:
			end = middle
		}
	}
	return first, nil
}
