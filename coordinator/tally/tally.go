// Package tally counts history events, for the status of the whole cluster. It does no I/O.
package tally

import (
	"cmp"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// Counter gathers one coordinator's counts until they are taken. It is safe for concurrent use.
type Counter struct {
	mu     sync.Mutex
	counts *storev1.Tallies
}

func empty() *storev1.Tallies {
	return &storev1.Tallies{Modes: map[string]*musterv1.Tally{}, Migration: &musterv1.MigrationTally{}}
}

// Count adds the events.
func (c *Counter) Count(events []*musterv1.HistoryEvent) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts == nil {
		c.counts = empty()
	}
	for _, event := range events {
		switch event.Kind {
		case musterv1.HistoryKind_HISTORY_KIND_PLAYER_IN_TRANSIT:
			c.counts.Migration.InTransit++
		case musterv1.HistoryKind_HISTORY_KIND_PLAYER_MIGRATED:
			c.counts.Migration.Migrated++
		case musterv1.HistoryKind_HISTORY_KIND_PLAYER_DROPPED:
			c.counts.Migration.Dropped++
		default:
			if event.Mode != "" {
				count(of(c.counts, event.Mode), event)
			}
		}
	}
}

func of(tallies *storev1.Tallies, mode string) *musterv1.Tally {
	if tallies.Modes[mode] == nil {
		tallies.Modes[mode] = &musterv1.Tally{}
	}
	return tallies.Modes[mode]
}

func count(t *musterv1.Tally, event *musterv1.HistoryEvent) {
	switch event.Kind {
	case musterv1.HistoryKind_HISTORY_KIND_TICKET_QUEUED:
		t.Queued++
	case musterv1.HistoryKind_HISTORY_KIND_TICKET_RETURNED:
		t.Returned++
	case musterv1.HistoryKind_HISTORY_KIND_MATCH_MADE:
		t.Matches, t.Spread, t.TeamGap = t.Matches+1, t.Spread+event.Match.Spread, t.TeamGap+event.Match.TeamGap
	default:
	}
	var party int32
	for _, seat := range event.Match.GetSeats() {
		if seat.Party != party {
			party, t.Assigned, t.WaitSeconds = seat.Party, t.Assigned+1, t.WaitSeconds+seat.WaitSeconds
		}
	}
	switch event.TicketState {
	case musterv1.TicketState_TICKET_STATE_ARRIVED:
		t.Arrived++
	case musterv1.TicketState_TICKET_STATE_CANCELLED:
		t.Cancelled++
	case musterv1.TicketState_TICKET_STATE_EXPIRED:
		t.Expired++
	case musterv1.TicketState_TICKET_STATE_FAILED:
		t.Failed++
	default:
	}
}

// Take returns what has been counted since the last call.
func (c *Counter) Take() *storev1.Tallies {
	c.mu.Lock()
	defer c.mu.Unlock()
	counts := cmp.Or(c.counts, empty())
	c.counts = nil
	return counts
}

// Add returns the sum of two sets of tallies, either of which may be nil.
func Add(a, b *storev1.Tallies) *storev1.Tallies {
	sum := empty()
	for _, part := range []*storev1.Tallies{a, b} {
		for mode, t := range part.GetModes() {
			addScaled(of(sum, mode), t, 1)
		}
		addScaled(sum.Migration, part.GetMigration(), 1)
	}
	return sum
}

// addScaled adds each field of a message of counts to the same field of another.
func addScaled[M proto.Message](to, from M, scale float64) {
	target := to.ProtoReflect()
	from.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		target.Set(field, protoreflect.ValueOfFloat64(target.Get(field).Float()+scale*value.Float()))
		return true
	})
}
