package match

import (
	"math/bits"
	"slices"
)

// place is where a match needs a server.
type place struct {
	region int
	build  string
}

// A line is the tickets that had a match in a place without room, by turn. They cost nothing until the
// place has room again.
type line struct {
	place   place
	tickets ordered[int64]
}

// RoomChanged says that capacity has appeared somewhere. Call Next after it.
func (p *Pool) RoomChanged() { p.roomChanged = len(p.lines) > 0 }

func (p *Pool) roomAt(at place) bool { return p.hasRoom(p.mode.Regions[at.region], at.build) }

func (t *Ticket) place(i int) place { return place{t.pings[i].region, t.key.build} }

// park puts t in line for its i-th best region.
func (p *Pool) park(t *Ticket, i int) {
	if t.parked&(1<<i) != 0 {
		return
	}
	l := p.lines[t.place(i)]
	if l == nil {
		l = &line{place: t.place(i)}
		p.lines[l.place] = l
	}
	l.tickets.insert(0, t)
	if t.parked == 0 && !t.guest {
		p.parked++
	}
	t.parked |= 1 << i
}

// unpark takes t out of line for the regions in a set like t.parked.
func (p *Pool) unpark(t *Ticket, regions uint64) {
	if regions &= t.parked; regions == 0 {
		return
	}
	if t.parked &^= regions; t.parked == 0 && !t.guest {
		p.parked--
	}
	for ; regions != 0; regions &= regions - 1 {
		l := p.lines[t.place(bits.TrailingZeros64(regions))]
		if l.tickets.delete(0, t); l.tickets.len == 0 {
			delete(p.lines, l.place)
		}
	}
}

// nextInTurn is the first ticket that is ready or in a line that has room, or nil.
func (p *Pool) nextInTurn() *Ticket {
	if p.roomChanged {
		p.roomChanged, p.moving = false, p.moving[:0]
		for _, l := range p.lines {
			p.moving = append(p.moving, l)
		}
	}
	p.moving = slices.DeleteFunc(p.moving, func(l *line) bool { return l.tickets.len == 0 || !p.roomAt(l.place) })
	first := p.ready.first()
	for _, l := range p.moving {
		if head := l.tickets.first(); first == nil || head.before(&first.rank) {
			first = head
		}
	}
	if first == nil {
		return nil
	}
	return first.ticket
}
