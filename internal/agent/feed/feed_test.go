package feed

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// orders is a Source whose outstanding orders are its elements.
type orders []string

func (o *orders) Outstanding() (entries []Entry) {
	for _, id := range *o {
		entries = append(entries, Entry{OrderID: id})
	}
	return entries
}

func (o *orders) Give(id string) *musterv1.Teleport {
	if !slices.Contains(*o, id) {
		return nil
	}
	return &musterv1.Teleport{OrderId: id}
}

func ticket(id string) Entry {
	return Entry{Event: &musterv1.Event{Kind: &musterv1.Event_Ticket{Ticket: &musterv1.Ticket{Id: id}}}}
}

func ids(page Page) (ids []string) {
	for _, event := range page.Events {
		ids = append(ids, event.GetTicket().GetId()+event.GetTeleport().GetOrderId())
	}
	return ids
}

// read passes the cursor through its text, as a game would.
func read(t *testing.T, f *Feed, cursor Cursor, resumed bool, want ...string) Cursor {
	t.Helper()
	parsed, err := ParseCursor(cursor.String())
	if err != nil {
		t.Fatal(err)
	}
	page := f.Read(parsed)
	if page.Resumed != resumed || !slices.Equal(ids(page), want) {
		t.Fatalf("got %v, resumed %v; want %v, resumed %v", ids(page), page.Resumed, want, resumed)
	}
	return page.Next
}

func TestALostReplyIsReadAgainAndAnAcknowledgedOneIsNot(t *testing.T) {
	f := New(1, &orders{})
	start := read(t, f, Cursor{}, true)
	f.Add(ticket("a"))
	read(t, f, start, false, "a")
	f.Add(ticket("b"))
	next := read(t, f, start, false, "a", "b")
	read(t, f, next, false)
	read(t, f, Cursor{}, true)
	if len(f.entries) != 0 {
		t.Fatalf("%d acknowledged entries are kept", len(f.entries))
	}
}

func TestCatchingUpGivesOutstandingOrdersThenUnacknowledgedNews(t *testing.T) {
	source := &orders{"o1", "o2"}
	f := New(1, source)
	stale := read(t, f, Cursor{}, true, "o1", "o2")
	f.Add(ticket("old"))
	read(t, f, read(t, f, stale, false, "old"), false)
	f.Add(ticket("new"))
	f.Add(Entry{OrderID: "o3"})
	*source = orders{"o2", "o3"}

	otherRun := New(2, source).Read(Cursor{}).Next
	for _, cursor := range []Cursor{{}, stale, otherRun, {run: 1, next: 99}, {run: 1, next: 1, catchUp: 99}} {
		read(t, f, cursor, true, "o2", "o3", "new")
	}
}

func TestAnOrderThatIsNoLongerOutstandingIsSkipped(t *testing.T) {
	f := New(1, &orders{})
	cursor := read(t, f, Cursor{}, true)
	f.Add(Entry{OrderID: "withdrawn"})
	f.Add(ticket("a"))
	read(t, f, cursor, false, "a")
}

func TestALongCatchUpIsPagedWithoutLossOrRepeats(t *testing.T) {
	f := New(1, &orders{"o1"})
	want := []string{"o1"}
	for i := range 2*MaxReplyEvents + 10 {
		want = append(want, fmt.Sprint(i))
		f.Add(ticket(fmt.Sprint(i)))
	}
	cursor := read(t, f, Cursor{}, true, want[:MaxReplyEvents]...)
	f.Add(ticket("late"))
	cursor = read(t, f, cursor, false, want[MaxReplyEvents:2*MaxReplyEvents]...)
	last := slices.Concat(want[2*MaxReplyEvents:], []string{"late"})
	read(t, f, cursor, false, last...)
	read(t, f, read(t, f, cursor, false, last...), false)
}

func TestLargeEventsEndAReplyEarly(t *testing.T) {
	f := New(1, &orders{})
	for range 5 {
		f.Add(ticket(strings.Repeat("x", MaxReplyBytes/2)))
	}
	if page := f.Read(Cursor{}); len(page.Events) != 2 {
		t.Fatalf("a reply holds %d events of half the limit each", len(page.Events))
	}
}

func TestAReaderWhoFallsTooFarBehindIsTold(t *testing.T) {
	f := New(1, &orders{})
	cursor := read(t, f, Cursor{}, true)
	for i := range Capacity + 1 {
		f.Add(ticket(fmt.Sprint(i)))
	}
	if page := f.Read(cursor); !page.Resumed || ids(page)[0] != "1" || len(f.entries) != Capacity {
		t.Fatalf("resumed %v at %s, with %d entries kept", page.Resumed, ids(page)[0], len(f.entries))
	}
}

func FuzzAnyCursorIsRefusedOrServed(f *testing.F) {
	for _, seed := range []string{"", "garbage", Cursor{1, 1, 1, 1}.String(), Cursor{1, 1, 1, 1 << 63}.String()} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		cursor, err := ParseCursor(text)
		if err != nil {
			if wire.FaultOf(err) != wirev1.Fault_FAULT_INVALID {
				t.Fatal(err)
			}
			return
		}
		feed := New(1, &orders{"o1"})
		feed.Add(ticket("a"))
		feed.Read(Cursor{})
		if page := feed.Read(cursor); feed.Read(page.Next).Resumed {
			t.Fatalf("the cursor that followed %q is stale", text)
		}
	})
}
