package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/types/known/timestamppb"

	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// A batch covers one stream, so a commit's events go into the record bucket with the records that they
// describe. The NATS server copies them from there into the history stream, which keeps them for longer.
const (
	historyStream = "MUSTER_HISTORY"
	eventsPrefix  = recordPrefix + "h."
	// maxEventsBytes is where a commit's events are split. One event alone may be larger.
	maxEventsBytes = 256 << 10
	// maxPageBytes ends a Page with the message that passes it, and maxFetchBytes is about as much, compressed.
	maxPageBytes, maxFetchBytes = 1 << 20, 384 << 10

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
	settings.AllowDirect = true
	// One subject for all, so that the stream keeps no index of them.
	settings.Sources = []*jetstream.StreamSource{{
		Name: recordStream, SubjectTransforms: []jetstream.SubjectTransformConfig{{Source: eventsPrefix + "*", Destination: "muster.history"}},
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

func (b *Bucket) appendEvents(writes []Write, events []*musterv1.HistoryEvent) ([]Write, error) {
	for len(events) > 0 {
		n, size := 1, events[0].SizeVT()
		for ; n < len(events); n++ {
			if size += events[n].SizeVT(); size > maxEventsBytes {
				break
			}
		}
		data, err := (&storev1.Events{Events: events[:n]}).MarshalVT()
		if err != nil {
			return nil, err
		}
		writes, events = append(writes, Write{Subject: eventsPrefix + b.uniqueID(), Data: s2.Encode(nil, data)}), events[n:]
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
	next, err := h.records.GetMsg(ctx, copied+1, jetstream.WithGetMsgSubject(eventsPrefix+"*"))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return revision, nil
	}
	if err != nil {
		return 0, err
	}
	return min(revision, next.Sequence), nil
}

// Position is a place in the history: a message, and the index of an event in it or wholeMessage.
type Position struct {
	Message uint64
	Index   int
}

// wholeMessage is the index of a cursor, which tells a reader that has finished a message from one
// that may have lost the rest of it to retention.
const wholeMessage = math.MaxInt

func (p Position) String() string {
	if p.Index == wholeMessage {
		return strconv.FormatUint(p.Message, 10)
	}
	return strconv.FormatUint(p.Message, 10) + "-" + strconv.Itoa(p.Index)
}

// ParsePosition reads an event's id or a cursor.
func ParsePosition(id string) (p Position, ok bool) {
	p.Index = wholeMessage
	_, _ = fmt.Sscanf(id, "%d-%d", &p.Message, &p.Index) // a cursor has no index, and anything else fails below
	return p, p.Message > 0 && p.Message < 1<<63 && p.Index >= 0 && p.String() == id
}

// ErrBeyondHistory means that a position is not from this history.
var ErrBeyondHistory = errors.New("the history has not got that far")

// Page is a stretch of the history.
type Page struct {
	Events []*musterv1.HistoryEvent
	// Last is where to go on from.
	Last Position
	// More says that the stream goes on, and Gap that events before this page may have been dropped.
	More, Gap bool

	bytes int
}

// batchGet is JetStream's direct request for a run of messages, which ends with the one that reaches a limit.
type batchGet struct {
	Seq       uint64    `json:"seq,omitzero"`
	StartTime time.Time `json:"start_time,omitzero"`
	Batch     int       `json:"batch"`
	MaxBytes  int       `json:"max_bytes"`
}

// Read returns the events after a position or, if that is zero, since a time.
func (h *History) Read(ctx context.Context, after Position, since time.Time) (Page, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stream, err := h.js.Stream(ctx, historyStream)
	if err != nil {
		return Page{}, err
	}
	state, page := stream.CachedInfo().State, Page{Last: after}
	get := batchGet{Seq: max(state.FirstSeq, 1), Batch: 1000, MaxBytes: maxFetchBytes}
	switch {
	case after.Message > state.LastSeq:
		return Page{}, ErrBeyondHistory
	case after.Message != 0:
		if page.Gap = after.next() < get.Seq; page.Gap {
			page.Last = Position{get.Seq - 1, wholeMessage}
		}
		get.Seq = page.Last.next()
	case since.After(state.LastTime):
		return page, nil
	case since.After(state.FirstTime):
		get.Seq, get.StartTime = 0, since
	}
	if get.Seq > state.LastSeq {
		return page, nil
	}
	err = h.fetch(ctx, get, page.add)
	// Any replica may have answered. One that is behind gives a short page, never a wrong one.
	page.More = page.Last.Message == 0 || page.Last.next() <= state.LastSeq
	return page, err
}

// next is the first message that has an event after p.
func (p Position) next() uint64 {
	if p.Index == wholeMessage {
		return p.Message + 1
	}
	return p.Message
}

func (p *Page) add(sequence uint64, stored time.Time, compressed []byte) error {
	if p.bytes >= maxPageBytes {
		return nil
	}
	data, err := s2.Decode(nil, compressed)
	var batch storev1.Events
	if err = cmp.Or(err, batch.UnmarshalVT(data)); err != nil {
		return err
	}
	p.bytes += len(data)
	stamp := timestamppb.New(stored)
	for i, event := range batch.Events {
		if sequence != p.Last.Message || i > p.Last.Index {
			event.Id, event.Time = Position{sequence, i}.String(), stamp
			p.Events = append(p.Events, event)
		}
	}
	p.Gap = p.Gap || p.Last.Message != 0 && sequence > p.Last.next()
	p.Last = Position{sequence, wholeMessage}
	return nil
}

// fetch takes one round trip for a page. One for each message could not keep up with a busy cluster.
func (h *History) fetch(ctx context.Context, get batchGet, each func(sequence uint64, stored time.Time, data []byte) error) error {
	request, err := json.Marshal(get)
	if err != nil {
		return err
	}
	nc := h.js.Conn()
	replies, err := nc.SubscribeSync(nc.NewInbox())
	if err != nil {
		return err
	}
	defer replies.Unsubscribe() //nolint:errcheck // it fails only on a closed connection
	if err := nc.PublishRequest("$JS.API.DIRECT.GET."+historyStream, replies.Subject, request); err != nil {
		return err
	}
	for previous := "0"; ; {
		msg, err := replies.NextMsgWithContext(ctx)
		if err != nil {
			return err
		}
		switch status := msg.Header.Get("Status"); {
		case status == "204" || status == "404":
			return nil
		case status != "" || msg.Header.Get(jetstream.LastSequenceHeader) != previous:
			return fmt.Errorf("a read of the history was cut short %s", msg.Header.Get("Description"))
		}
		previous = msg.Header.Get(jetstream.SequenceHeader)
		sequence, badSequence := strconv.ParseUint(previous, 10, 64)
		stored, badTime := time.Parse(time.RFC3339Nano, msg.Header.Get(jetstream.TimeStampHeaer))
		if err := cmp.Or(badSequence, badTime, each(sequence, stored, msg.Data)); err != nil {
			return err
		}
	}
}
