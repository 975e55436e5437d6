package match

import (
	"errors"
	"fmt"
	"hash/fnv"
	"math"
	"slices"
	"time"

	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// Backfill says whether a mode's running matches take more players, and who has first pick of the tickets.
type Backfill int

// The kinds of Backfill.
const (
	NoBackfill    Backfill = iota
	BackfillFirst          // before any new match
	BackfillLast           // only tickets that have no legal new match
)

// Opening is a running match with empty seats, as of one revision of its roster.
type Opening struct {
	// Owner is the caller's.
	Owner any

	// Most tickets are turned away on these three alone, so they lie together.
	middle float64 // of the ratings
	reach  float64 // no wait helps a ticket that is further from the middle
	room   int     // the most empty seats in one team

	region int
	// seated has a ticket for each party that holds a seat, team by team.
	seated []*Ticket
	teams  []seatedTeam
	// known are the players who ever had a seat. None of them is sent back.
	known []uint64
	// shared has, for each Overlap rule, the items that the game was told it could choose from.
	shared map[*Constraint][]string
	// waited is the longest wait that went into the match. The limits that it earned still apply.
	waited  time.Duration
	ratings extent[float64]
	// As it is now. A new player may leave these as they are, even if that is over the limit.
	shape shape

	// marker stands for the opening in its lane.
	marker Ticket
	lane   *lane // nil outside a pool
	group  *group
}

type seatedTeam struct {
	tickets []*Ticket
	players int
	sum     float64 // of the players' ratings
	largest int     // party
}

func (s seatedTeam) with(t *Ticket) seatedTeam {
	s.players, s.sum, s.largest = s.players+t.Players(), s.sum+t.rating*float64(t.players), max(s.largest, t.Players())
	return s
}

// shape is how a match's teams differ from each other.
type shape struct {
	sizeGap, partyGap int
	teamGap           float64
}

// NewOpening reads a match's roster. Its tickets were of the given build.
func (m *Mode) NewOpening(roster *musterv1.Match, build string) (*Opening, error) {
	o := &Opening{region: slices.Index(m.Regions, roster.Region), teams: make([]seatedTeam, len(m.Teams)), shared: map[*Constraint][]string{}}
	if o.region < 0 {
		return nil, m.unknownRegion("region", roster.Region)
	}
	var like *Ticket // a party that new ones must be able to meet
	for rest := roster.Seats; len(rest) > 0; {
		n := slices.IndexFunc(rest, func(seat *musterv1.Seat) bool { return seat.Party != rest[0].Party })
		if n < 0 {
			n = len(rest)
		}
		party := rest[:n]
		rest = rest[n:]
		for _, seat := range party {
			o.known = append(o.known, playerHash(seat.Player.Id))
		}
		present := slices.DeleteFunc(slices.Clone(party), func(seat *musterv1.Seat) bool {
			return seat.State != musterv1.SeatState_SEAT_STATE_EXPECTED && seat.State != musterv1.SeatState_SEAT_STATE_ARRIVED
		})
		if len(present) == 0 {
			// In a match that everyone has left, the last to leave says what kind of match it is.
			if t, err := m.seatedTicket(party, build); err == nil && o.seated == nil && party[0].State == musterv1.SeatState_SEAT_STATE_LEFT {
				like = t
			}
			continue
		}
		t, err := m.seatedTicket(present, build)
		team := slices.IndexFunc(m.Teams, func(team Team) bool { return team.Name == party[0].Team })
		if err != nil {
			return nil, err
		}
		if team < 0 {
			return nil, fmt.Errorf("the mode no longer has the team %q", party[0].Team)
		}
		like, o.seated = t, append(o.seated, t)
		o.teams[team] = o.teams[team].with(t)
		o.teams[team].tickets = append(o.teams[team].tickets, t)
		o.ratings.add(t.rating)
		o.waited = max(o.waited, time.Duration(party[0].WaitSeconds*float64(time.Second)))
	}
	if like == nil {
		return nil, errors.New("nobody is left to say what kind of match it is")
	}
	for _, c := range m.matchRules {
		if c.Kind == Overlap {
			o.shared[c] = Words(roster.Attributes[m.Attributes[c.Attribute].Name])
		}
	}
	slices.Sort(o.known)
	o.shape = o.shapeWith(-1, nil)
	o.marker = Ticket{rating: like.rating, key: like.key, Owner: o}
	if o.seated != nil {
		o.marker.rating = (o.ratings.low + o.ratings.high) / 2
	}
	o.middle, o.reach = o.marker.rating, max(m.Spread.after(forever), o.ratings.width())
	for k, team := range o.teams {
		o.room = max(o.room, m.Teams[k].Size-team.players)
	}
	return o, nil
}

// seatedTicket is a party as the rules see it, each player held to the role that they were given.
func (m *Mode) seatedTicket(party []*musterv1.Seat, build string) (*Ticket, error) {
	req := &musterv1.EnqueueRequest{}
	for _, seat := range party {
		req.Players = append(req.Players, seat.Player)
	}
	t := &Ticket{
		mode: m, players: uint8(len(party)), key: groupKey{build: build},
		rating: m.PartyRating.of(len(party), func(i int) float64 { return party[i].Player.Rating }),
	}
	if len(m.Attributes) == 0 && len(m.Plugins) == 0 {
		return t, nil
	}
	if err := m.readDetails(t, req); err != nil {
		return nil, err
	}
	for k := range m.Constraints {
		c := &m.Constraints[k]
		for i := range c.of(t).roles {
			c.of(t).roles[i] = 0
			if r := slices.IndexFunc(c.Roles, func(role Role) bool { return role.Name == party[i].Role }); r >= 0 {
				c.of(t).roles[i] = 1 << r
			}
		}
	}
	return t, nil
}

func (o *Opening) inReach(t *Ticket) bool { return math.Abs(t.rating-o.middle) <= o.reach }

// knows reports whether any of t's players ever had a seat.
func (o *Opening) knows(t *Ticket) bool {
	return slices.ContainsFunc(t.hashes, func(player uint64) bool { _, known := slices.BinarySearch(o.known, player); return known })
}

func playerHash(id string) uint64 {
	sum := fnv.New64a()
	sum.Write([]byte(id))
	return sum.Sum64()
}

// shapeWith is the match's shape once t has joined a team. An empty team has no rating to compare.
func (o *Opening) shapeWith(joined int, t *Ticket) shape {
	var sizes, parties extent[int]
	var means extent[float64]
	for k, team := range o.teams {
		if k == joined {
			team = team.with(t)
		}
		if sizes.add(team.players); team.players > 0 {
			parties.add(team.largest)
			means.add(team.sum / float64(team.players))
		}
	}
	return shape{sizes.width(), parties.width(), means.width()}
}
