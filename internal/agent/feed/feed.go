// Package feed holds the events that a game has yet to acknowledge, and serves them by cursor.
// It does no I/O and is not safe for concurrent use.
package feed

import (
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

const (
	// Capacity is the most entries that wait for a game. Past it the oldest go, and their reader must catch up.
	Capacity = 1 << 17
	// MaxReplyEvents bounds one Page.
	MaxReplyEvents = 1000
	// MaxReplyBytes ends a Page with the event that passes it.
	MaxReplyBytes = 1 << 20
)

// Entry is an event, or the id of an order. An order is looked up as it is read, so it is never out of date.
type Entry struct {
	Event   *musterv1.Event
	OrderID string
}

// news reports whether nothing outstanding could stand in for this entry.
func (e Entry) news() bool {
	switch e.Event.GetKind().(type) {
	case *musterv1.Event_Ticket, *musterv1.Event_Withdrawal, *musterv1.Event_MoveFailed, *musterv1.Event_Kick,
		*musterv1.Event_SessionLost, *musterv1.Event_Closed:
		return true
	default:
		return false
	}
}

// Source is the state behind a feed.
type Source interface {
	// Outstanding lists what a game that knows nothing must act on.
	Outstanding() []Entry
	// Give hands an order to the game, or returns nil if there is no longer anything to give.
	Give(orderID string) *musterv1.Teleport
}

// Feed serves one game.
type Feed struct {
	run     uint64
	source  Source
	entries []Entry
	first   uint64 // the number of entries[0]

	catchUp   []Entry // the latest one
	catchUpID uint64
}

// New makes a feed. Its run, which must not be zero, tells its cursors from those of any other feed.
func New(run uint64, source Source) *Feed { return &Feed{run: run, source: source} }

// Add appends an entry.
func (f *Feed) Add(entry Entry) {
	if len(f.entries) == Capacity {
		f.drop(1)
	}
	f.entries = append(f.entries, entry)
}

func (f *Feed) drop(n int) {
	clear(f.entries[:n])
	f.entries = f.entries[n:]
	f.first += uint64(n)
}

func (f *Feed) end() uint64 { return f.first + uint64(len(f.entries)) }

// Page is one reply.
type Page struct {
	Events  []*musterv1.Event
	Next    Cursor
	Resumed bool

	bytes int
}

// Read acknowledges everything before the cursor and returns what follows it. A cursor that the feed cannot
// follow starts a catch-up: what is outstanding, then the news that nobody has acknowledged.
func (f *Feed) Read(cursor Cursor) Page {
	page := Page{Next: cursor}
	if !f.follows(cursor) {
		f.beginCatchUp()
		page = Page{Next: Cursor{run: f.run, next: f.end(), catchUp: f.catchUpID}, Resumed: true}
	}
	next := &page.Next
	if next.catchUp != 0 {
		if next.read += f.fill(&page, f.catchUp[next.read:]); next.read < uint64(len(f.catchUp)) {
			return page
		}
		next.catchUp, next.read = 0, 0
	} else {
		f.drop(int(next.next - f.first))
		f.catchUp, f.catchUpID = nil, f.catchUpID+1
	}
	next.next += f.fill(&page, f.entries[next.next-f.first:])
	return page
}

func (f *Feed) follows(c Cursor) bool {
	return c.run == f.run && f.first <= c.next && c.next <= f.end() &&
		(c.catchUp == 0 || c.catchUp == f.catchUpID && c.read <= uint64(len(f.catchUp)))
}

func (f *Feed) beginCatchUp() {
	f.catchUpID++
	f.catchUp = f.source.Outstanding()
	for _, entry := range f.entries {
		if entry.news() {
			f.catchUp = append(f.catchUp, entry)
		}
	}
}

// fill adds entries to the page until it is full, and returns how many it used up.
func (f *Feed) fill(page *Page, entries []Entry) (used uint64) {
	if page.Events == nil && len(entries) > 0 {
		page.Events = make([]*musterv1.Event, 0, min(len(entries), MaxReplyEvents))
	}
	for _, entry := range entries {
		if len(page.Events) == MaxReplyEvents || page.bytes >= MaxReplyBytes {
			break
		}
		used++
		event := entry.Event
		if event == nil {
			order := f.source.Give(entry.OrderID)
			if order == nil {
				continue
			}
			event = &musterv1.Event{Kind: &musterv1.Event_Teleport{Teleport: order}}
		}
		page.Events = append(page.Events, event)
		page.bytes += event.SizeVT()
	}
	return used
}
