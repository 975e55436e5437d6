package match_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/mustermm/muster/coordinator/match"
	"github.com/mustermm/muster/internal/config"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

const ttl = 2 * time.Minute

var start = time.Unix(1_800_000_000, 0)

// modeOf compiles a mode from the inside of its YAML map.
func modeOf(tb testing.TB, settings string, regions ...string) *match.Mode {
	tb.Helper()
	text := "modes: {m: {" + settings + "}}"
	if len(regions) > 0 {
		text += "\nregions: [" + strings.Join(regions, ", ") + "]"
	}
	c, err := config.Parse([]byte(text))
	if err != nil {
		tb.Fatal(err)
	}
	return c.Modes["m"].Rules
}

type request = musterv1.EnqueueRequest

// party is a request whose players are called id, id/1, id/2 and so on.
func party(id string, ratings ...float64) *request {
	req := &request{TicketId: id}
	for i, rating := range ratings {
		req.Players = append(req.Players, &musterv1.Player{Id: strings.TrimSuffix(fmt.Sprintf("%s/%d", id, i), "/0"), Rating: rating})
	}
	return req
}

func valueOf(v any) *structpb.Value {
	value, err := structpb.NewValue(v)
	if err != nil {
		panic(err)
	}
	return value
}

func with(req *request, attribute string, value any) *request {
	if req.Attributes == nil {
		req.Attributes = map[string]*structpb.Value{}
	}
	req.Attributes[attribute] = valueOf(value)
	return req
}

func pinging(req *request, pings map[string]float64) *request {
	req.Latency = pings
	return req
}

// rig drives a pool as a coordinator does: it calls only after an arrival and when Wake says so.
type rig struct {
	testing.TB
	mode *match.Mode
	pool *match.Pool
	now  time.Time
	// servers counts the free servers in a region. One that is not listed has plenty.
	servers   map[string]int
	roomAsked int
	matches   []made
	expired   []match.Expiry
	// settled, if set, is called whenever the pool has nothing more to do at r.now.
	settled func()
}

type made struct {
	match.Match
	at time.Time
}

func newRig(tb testing.TB, m *match.Mode) *rig {
	r := &rig{TB: tb, mode: m, now: start, servers: map[string]int{}}
	r.pool = match.NewPool(m, func(region, _ string) bool {
		r.roomAsked++
		free, limited := r.servers[region]
		return !limited || free > 0
	})
	return r
}

func (r *rig) ticket(req *request) *match.Ticket {
	t, err := r.mode.NewTicket(req.TicketId, req, r.now, r.now.Add(ttl))
	if err != nil {
		r.Fatal(err)
	}
	t.Owner = req
	return t
}

// add queues requests one after another, a millisecond apart, and returns the first one's ticket.
func (r *rig) add(requests ...*request) (first *match.Ticket) {
	for i, req := range requests {
		t := r.ticket(req)
		if r.pool.Add(t, r.now); i == 0 {
			first = t
		}
		r.pass(time.Millisecond)
	}
	return first
}

func (r *rig) pass(d time.Duration) {
	end := r.now.Add(d)
	for at, ok := r.pool.Wake(); ok && !at.After(end); at, ok = r.pool.Wake() {
		if at.After(r.now) {
			r.now = at
		}
		for m, ok := r.pool.Next(r.now); ok; m, ok = r.pool.Next(r.now) {
			if _, limited := r.servers[m.Region]; limited {
				r.servers[m.Region]--
			}
			r.matches = append(r.matches, made{m, r.now})
		}
		r.expired = append(r.expired, r.pool.Expired(r.now, 100)...)
		if next, _ := r.pool.Wake(); r.settled != nil && !next.Equal(r.now) {
			r.settled()
		}
	}
	r.now = end
}

func (r *rig) open(region string, servers int) {
	r.servers[region] = servers
	r.pool.RoomChanged()
	r.pass(0)
}

// want checks the matches so far, each spelled as its sorted ticket ids.
func (r *rig) want(matches ...string) {
	r.Helper()
	var got []string
	for _, m := range r.matches {
		var ids []string
		for _, e := range m.Entries {
			ids = append(ids, e.Ticket.ID)
		}
		slices.Sort(ids)
		got = append(got, strings.Join(ids, " "))
	}
	if !slices.Equal(got, matches) {
		r.Fatalf("after %v the matches are %q, want %q", r.now.Sub(start), got, matches)
	}
}

func (r *rig) entry(id string) match.Entry {
	r.Helper()
	for _, m := range r.matches {
		if i := slices.IndexFunc(m.Entries, func(e match.Entry) bool { return e.Ticket.ID == id }); i >= 0 {
			return m.Entries[i]
		}
	}
	r.Fatalf("%s is in no match", id)
	return match.Entry{}
}
