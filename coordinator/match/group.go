package match

import (
	"maps"
	"slices"
	"time"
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
	players, openings int
	lanes             []*lane // by region; nil until used
}

func (g *group) laneIn(region int) *lane {
	if g.lanes[region] == nil {
		g.lanes[region] = &lane{}
	}
	return g.lanes[region]
}

// A lane is the tickets of a group whose ping lets them play in one region.
type lane struct {
	players int
	shelves []shelf
	traffic traffic
	// openings has the marker of each running match here that has an empty seat.
	openings ordered[float64]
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
		maps.DeleteFunc(p.groups, func(_ groupKey, g *group) bool { return g.players+g.openings == 0 })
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

// pingLimit is the most ping at which t may be in a match after this wait.
func (t *Ticket) pingLimit(wait time.Duration) float64 {
	if t.mode.Ping.By == Oldest { // an older ticket can take it anywhere
		wait = forever
	}
	return t.mode.Ping.after(wait)
}

// enterLanes puts t in the lanes that its wait has opened.
func (t *Ticket) enterLanes(now int64) {
	for most := t.pingLimit(t.wait(now)); int(t.lanes) < len(t.pings) && t.pings[t.lanes].ms <= most; t.lanes++ {
		l := t.group.laneIn(t.pings[t.lanes].region)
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
