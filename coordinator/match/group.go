package match

import (
	"maps"
	"slices"
)

// spareGroups is how many empty groups may be kept for what they know of arrivals.
const spareGroups = 256

// groupKey is what tickets must have in common ever to meet.
type groupKey struct {
	build string
	same  string // the values under the lasting Same rules
}

// A group is the tickets with one key.
type group struct {
	players int
	lanes   []*lane // by region; nil until used
}

// A lane is the tickets of a group whose ping lets them play in one region.
type lane struct {
	players int
	shelves []shelf
	traffic traffic
}

// A shelf is a lane's tickets of one kind, by rating.
type shelf struct {
	kind    uint8
	tickets ordered[float64]
}

func (p *Pool) groupOf(t *Ticket) *group {
	g := p.groups[t.key]
	if g != nil {
		return g
	}
	if len(p.groups) >= p.sweepAt {
		maps.DeleteFunc(p.groups, func(_ groupKey, g *group) bool { return g.players == 0 })
		p.sweepAt = 2*len(p.groups) + spareGroups
	}
	g = &group{lanes: make([]*lane, len(p.mode.Regions))}
	p.groups[t.key] = g
	return g
}

func (l *lane) shelf(kind uint8) *ordered[float64] {
	i := slices.IndexFunc(l.shelves, func(s shelf) bool { return s.kind == kind })
	if i < 0 {
		i, l.shelves = len(l.shelves), append(l.shelves, shelf{kind: kind})
	}
	return &l.shelves[i].tickets
}

// lane is the lane of the ticket's i-th best region.
func (t *Ticket) lane(i int) *lane { return t.group.lanes[t.pings[i].region] }

// enterLanes puts t in the lanes that its wait has opened.
func (t *Ticket) enterLanes(now int64) {
	limit, wait := &t.mode.Ping, t.wait(now)
	if limit.By == Oldest { // an older ticket can take it anywhere
		wait = forever
	}
	for most := limit.after(wait); int(t.lanes) < len(t.pings) && t.pings[t.lanes].ms <= most; t.lanes++ {
		if t.lane(int(t.lanes)) == nil {
			t.group.lanes[t.pings[t.lanes].region] = &lane{}
		}
		l := t.lane(int(t.lanes))
		l.shelf(t.kind).insert(t.rating, t)
		l.players += t.Players()
	}
}

func (t *Ticket) leaveLanes() {
	for i := range int(t.lanes) {
		l := t.lane(i)
		l.shelf(t.kind).delete(t.rating, t)
		l.players -= t.Players()
	}
	t.lanes = 0
}
