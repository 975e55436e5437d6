package match_test

import (
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/mustermm/muster/coordinator/match"
)

// rated is a party of up to largest players, mostly solo, with a rating from a normal distribution.
func (d dice) rated(n, largest int) *request {
	size := 1
	for size < largest && d.IntN(5) < 2 {
		size++
	}
	return party(fmt.Sprint(n), slices.Repeat([]float64{1500 + 300*d.NormFloat64()}, size)...)
}

func (d dice) equipped(n, largest int) *request {
	req := with(with(d.rated(n, largest), "pad", d.IntN(2) == 0), "maps", append(d.some("a", "b", "c", "d"), d.one("e", "f")))
	first := d.IntN(5)
	for i, p := range req.Players {
		as := []any{"tank", "healer", "healer", "damage", "damage"}
		p.Attributes = map[string]*structpb.Value{"as": valueOf([]any{as[(first+i)%5], as[d.IntN(5)]}), "foes": valueOf([]any{fmt.Sprint(d.IntN(n + 1))})}
	}
	return req
}

func heapBytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func TestAPlainTicketTakesUnder400Bytes(t *testing.T) {
	const n = 50_000
	r, d := newRig(t, modeOf(t, "teams: {count: 2, size: 1}, spread: 0, target_wait: 2s")), newDice(1)
	before := heapBytes()
	for i := range n {
		ticket := r.ticket(d.rated(i, 1))
		ticket.Owner = nil
		r.pool.Add(ticket, r.now)
	}
	r.pass(0)
	each := (heapBytes() - before) / n
	if tickets, _ := r.pool.Size(); each > 400 || tickets != n {
		t.Errorf("%d tickets take %.0f bytes each", tickets, each)
	}
	t.Logf("%.0f bytes a ticket", each)
}

// BenchmarkDrain times a standing pool from the first call of Next until every ticket is matched or
// expired. add-ms is the time to fill the pool beforehand.
func BenchmarkDrain(b *testing.B) {
	const (
		limits = ", spread: 100, target_wait: 2s"
		pairs  = "{same: pad}, {overlap: maps}, {block: foes}"
	)
	for _, c := range []struct {
		name, mode string
		largest    int
		draw       func(d dice, n, largest int) *request
	}{
		{"1v1", "teams: {count: 2, size: 1}", 1, dice.rated},
		{"5v5", "teams: {count: 2, size: 5}", 1, dice.rated},
		{"5v5-parties", "teams: {count: 2, size: 5}", 5, dice.rated},
		{"1v1-attributes", "teams: {count: 2, size: 1}, rules: [" + pairs + "]", 1, dice.equipped},
		{"5v5-attributes", "teams: {count: 2, size: 5}, rules: [" + pairs + ", {roles: as, need: {tank: 1, healer: 2, damage: 2}}]", 3, dice.equipped},
	} {
		for _, size := range []int{10_000, 100_000} {
			b.Run(fmt.Sprintf("%s/%d", c.name, size), func(b *testing.B) {
				mode, d := modeOf(b, c.mode+limits), newDice(1)
				tickets := make([]*match.Ticket, size)
				maker := newRig(b, mode)
				for i := range tickets {
					tickets[i] = maker.ticket(c.draw(d, i, c.largest))
					tickets[i].Owner = nil
				}
				var filling time.Duration
				left := 0
				for b.Loop() {
					b.StopTimer()
					pool, began := match.NewPool(mode, func(string, string) bool { return true }), time.Now()
					for _, t := range tickets {
						pool.Add(t, start)
					}
					filling += time.Since(began)
					b.StartTimer()
					left = drain(pool, start.Add(ttl))
				}
				b.ReportMetric(filling.Seconds()*1000/float64(b.N), "add-ms")
				b.ReportMetric(100*float64(size-left)/float64(size), "%matched")
			})
		}
	}
}

func drain(pool *match.Pool, until time.Time) (expired int) {
	for now, ok := pool.Wake(); ok && !now.After(until); now, ok = pool.Wake() {
		for _, more := pool.Next(now); more; {
			_, more = pool.Next(now)
		}
		expired += len(pool.Expired(now, 1000))
	}
	return expired
}

// BenchmarkArrival times one ticket from NewTicket to its match, in a stream of equal ratings.
func BenchmarkArrival(b *testing.B) {
	for name, mode := range map[string]string{"1v1": duel, "5v5-parties": arena} {
		b.Run(name, func(b *testing.B) {
			r, d := newRig(b, modeOf(b, mode+", target_wait: 2s")), newDice(1)
			requests := make([]*request, 1024)
			for i := range requests {
				requests[i] = party("", slices.Repeat([]float64{1500}, len(d.rated(i, r.mode.LargestTeam()).Players))...)
			}
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				r.now = r.now.Add(30 * time.Microsecond)
				r.pool.Add(r.ticket(requests[i%len(requests)]), r.now)
				drain(r.pool, r.now)
			}
		})
	}
}

// BenchmarkArrivalAmongUnmatchable times a ticket that arrives, finds no match and is cancelled.
func BenchmarkArrivalAmongUnmatchable(b *testing.B) {
	for _, c := range []struct {
		name, mode string
		draw       func(d dice, n int) *request
	}{
		{"spread", "teams: {count: 2, size: 1}, spread: 0", func(d dice, n int) *request { return d.rated(n, 1) }},
		{"maps", duel + ", rules: [{overlap: maps}]", func(d dice, n int) *request { return with(d.rated(n, 1), "maps", []any{fmt.Sprint(n)}) }},
		{"no-tank", arena + ", rules: [{roles: as, need: {tank: 1, damage: 4}}]", func(d dice, n int) *request { return with(d.rated(n, 1), "as", []any{"damage"}) }},
		{"trios", arena, func(d dice, _ int) *request { return party("", 1500+300*d.NormFloat64(), 1500, 1500) }},
	} {
		for _, size := range []int{1000, 100_000} {
			b.Run(fmt.Sprintf("%s/%d", c.name, size), func(b *testing.B) {
				r, d := newRig(b, modeOf(b, c.mode)), newDice(1)
				for i := range size {
					r.pool.Add(r.ticket(c.draw(d, i)), r.now)
				}
				r.pass(0)
				arrivals := make([]*match.Ticket, 4096)
				for i := range arrivals {
					arrivals[i] = r.ticket(c.draw(d, size+i))
				}
				for i := 0; b.Loop(); i++ {
					t := arrivals[i%len(arrivals)]
					r.pool.Add(t, r.now)
					r.pass(0)
					r.pool.Remove(t)
				}
				r.want()
			})
		}
	}
}
