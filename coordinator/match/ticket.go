package match

import (
	"cmp"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// lastCallLead is how long before it expires a ticket gets its last and deepest search: time enough to
// claim the match that it finds.
const lastCallLead = time.Second

// Ticket is a party that waits for a match. It is in at most one Pool at a time, a pool of its own Mode.
type Ticket struct {
	rating         float64
	since, expires int64 // Unix nanoseconds, like every int64 time in this package
	players        uint8
	// kind separates tickets that can fill different seats, so that a common kind never hides a rare one.
	kind uint8
	// choices is lower for a ticket that fits fewer seats.
	choices  uint8
	priority int32
	demands  []demand
	details  *details // nil in a mode without attributes and plug-ins
	pings    []ping   // best first, and within the limit's cap
	hashes   []uint64 // of the players' ids, in a mode with backfill
	standing
	guest bool

	mode *Mode
	key  groupKey

	// ID and Owner are the caller's.
	ID    string
	Owner any
}

type details struct {
	facts []fact // one a constraint
	party []*musterv1.Player
}

type ping struct {
	region int
	ms     float64
}

// NewTicket checks a request, which has passed wire.CheckEnqueue, against the mode. It refuses one that
// no wait could ever match. The ticket keeps no part of req.
func (m *Mode) NewTicket(id string, req *musterv1.EnqueueRequest, since, expires time.Time) (*Ticket, error) {
	n := len(req.Players)
	if n > m.largestTeam {
		return nil, wire.Invalid("players", "a party of %d is larger than any team of this mode; the limit is %d", n, m.largestTeam)
	}
	pings, err := m.readPings(req)
	if err != nil {
		return nil, err
	}
	t := &Ticket{
		ID: id, mode: m, since: since.UnixNano(), expires: expires.UnixNano(), pings: pings,
		players: uint8(n), priority: req.Priority, key: groupKey{build: strings.Clone(req.Build)},
		rating: m.PartyRating.of(n, func(i int) float64 { return req.Players[i].Rating }),
	}
	if len(m.Attributes) > 0 || len(m.Plugins) > 0 {
		if err := m.readDetails(t, req); err != nil {
			return nil, err
		}
		if err := m.checkAlone(t); err != nil {
			return nil, err
		}
	}
	t.demands = m.demands(t)
	for i := 0; m.Backfill != NoBackfill && i < n; i++ {
		t.hashes = append(t.hashes, playerHash(req.Players[i].Id))
	}
	return t, nil
}

func (m *Mode) readPings(req *musterv1.EnqueueRequest) ([]ping, error) {
	named := slices.Index(m.Regions, req.Region)
	if req.Region != "" && named < 0 {
		return nil, m.unknownRegion("region", req.Region)
	}
	if len(req.Latency) == 0 {
		if named < 0 && len(m.Regions) > 1 {
			return nil, wire.Invalid("region", "give a region or latency; the regions are %s", strings.Join(m.Regions, ", "))
		}
		return m.onlyRegion[max(named, 0)], nil
	}
	pings := make([]ping, 0, len(req.Latency))
	for r, region := range m.Regions {
		if ms, ok := req.Latency[region]; ok {
			pings = append(pings, ping{r, ms})
		}
	}
	if len(pings) < len(req.Latency) {
		unknown := slices.DeleteFunc(slices.Collect(maps.Keys(req.Latency)), func(r string) bool { return slices.Contains(m.Regions, r) })
		return nil, m.unknownRegion("latency", slices.Min(unknown))
	}
	if named >= 0 {
		pings = append(pings[:0], ping{named, req.Latency[req.Region]})
	}
	slices.SortStableFunc(pings, func(a, b ping) int { return cmp.Compare(a.ms, b.ms) })
	most := m.Ping.most(loosest)
	if best := pings[0]; best.ms > most {
		return nil, wire.Invalid("latency", "the best ping is %g ms, to %s; this mode allows at most %g", best.ms, m.Regions[best.region], most)
	}
	return slices.DeleteFunc(pings, func(p ping) bool { return p.ms > most }), nil
}

func (m *Mode) unknownRegion(field, region string) error {
	return wire.Invalid(field, "%q is not a region; the regions are %s", region, strings.Join(m.Regions, ", "))
}

func (m *Mode) readDetails(t *Ticket, req *musterv1.EnqueueRequest) error {
	values := make([][]*structpb.Value, len(m.Attributes))
	for i := range m.Attributes {
		var err error
		if values[i], err = m.Attributes[i].values(req); err != nil {
			return err
		}
		if m.Attributes[i].Name == m.Rating {
			t.rating = m.PartyRating.of(len(req.Players), func(p int) float64 { return values[i][p].GetNumberValue() })
		}
	}
	t.details = &details{facts: make([]fact, len(m.Constraints))}
	for i := range m.Constraints {
		c := &m.Constraints[i]
		f := c.read(m.Attributes, req.Players, values)
		t.details.facts[i] = f
		if c.partitions() {
			t.key.same += strconv.Quote(f.words[0])
		}
		t.classify(c)
	}
	if len(m.Plugins) == 0 {
		return nil
	}
	for i, player := range req.Players {
		attributes := map[string]*structpb.Value{}
		maps.Copy(attributes, req.Attributes)
		maps.Copy(attributes, player.Attributes)
		for a := range m.Attributes {
			attributes[m.Attributes[a].Name] = values[a][i]
		}
		t.details.party = append(t.details.party, proto.CloneOf(&musterv1.Player{Id: player.Id, Rating: player.Rating, Attributes: attributes}))
	}
	return nil
}

// classify folds the seats that c lets t fill into its kind and choices.
func (t *Ticket) classify(c *Constraint) {
	const kindBits = 5
	var seats uint8
	switch f := c.of(t); c.Kind {
	case Require, Count:
		if int(f.number) == t.Players() {
			seats = 1
		}
		t.kind <<= 1
	case Roles:
		for _, accepts := range f.roles {
			seats |= accepts
		}
		t.kind <<= len(c.Roles)
	default:
		return
	}
	t.kind |= seats
	t.kind = (t.kind ^ t.kind>>kindBits) % (1 << kindBits)
	t.choices += uint8(bits.OnesCount8(seats))
}

// checkAlone refuses a party that breaks a lasting rule by itself, whichever team it joins.
func (m *Mode) checkAlone(t *Ticket) error {
	refuse := func(c *Constraint) error {
		field := "attributes"
		if c.Attribute >= 0 {
			field = fmt.Sprintf("attributes[%q]", m.Attributes[c.Attribute].Name)
		}
		return wire.Invalid(field, "this party can never satisfy the rule %q", c.Name)
	}
	for i := range m.Constraints {
		if c := &m.Constraints[i]; !c.PerTeam && !c.Nested && !c.admits(nil, t, m.maxPlayers, loosest) {
			return refuse(c)
		}
	}
	var broken *Constraint
	for k, team := range m.Teams {
		if team.Size >= t.Players() {
			if broken = firstRefusal(m.teamRules[k], nil, t, team.Size, loosest); broken == nil {
				return nil
			}
		}
	}
	return refuse(broken)
}

func firstRefusal(rules []*Constraint, group []*Ticket, t *Ticket, seats int, w waits) *Constraint {
	for _, c := range rules {
		if !c.admits(group, t, seats, w) {
			return c
		}
	}
	return nil
}

// Since is when the ticket began to wait.
func (t *Ticket) Since() time.Time { return time.Unix(0, t.since) }

// Expires is when the ticket's time runs out. From then on it is in no match.
func (t *Ticket) Expires() time.Time { return time.Unix(0, t.expires) }

// Rating is the party's rating.
func (t *Ticket) Rating() float64 { return t.rating }

// Players is the party's size.
func (t *Ticket) Players() int { return int(t.players) }

// Region is the ticket's best region.
func (t *Ticket) Region() string { return t.mode.Regions[t.pings[0].region] }

// Party gives a plug-in the players, with the ticket's attributes and the mode's defaults filled in.
// It is nil in a mode without plug-ins.
func (t *Ticket) Party() []*musterv1.Player {
	if t.details == nil {
		return nil
	}
	return t.details.party
}

func (t *Ticket) wait(now int64) time.Duration { return time.Duration(max(0, now-t.since)) }

func (t *Ticket) lastCall() int64 {
	return t.expires - min(int64(lastCallLead), (t.expires-t.since)/10)
}

// pingIndex is where a region stands in t.pings, or -1.
func (t *Ticket) pingIndex(region int) int {
	return slices.IndexFunc(t.pings, func(p ping) bool { return p.region == region })
}
