// Package match forms matches from waiting tickets. It is pure: time is an argument and it does no I/O.
package match

import (
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// Team is one side of a match.
type Team struct {
	Name string
	Size int
}

// Mode is the rules of one game mode.
type Mode struct {
	Regions []string
	Teams   []Team
	Spread  float64
}

// Rule is a studio's own rule.
type Rule interface {
	Judge(m *Match) (cost float64, ok bool)
}

// Ticket is a party that waits for a match.
type Ticket struct {
	ID    string
	Owner any

	since, expires time.Time
	rating         float64
	players        int
	region, build  string
}

// Match is a set of tickets, placed in teams.
type Match struct {
	Region, Build   string
	Entries         []Entry
	Attributes      map[string]*structpb.Value
	Spread, TeamGap float64
}

// Entry is a ticket's place in a match.
type Entry struct {
	Ticket *Ticket
	Team   string
	Roles  []string
}

// Expiry is a ticket whose time ran out.
type Expiry struct {
	Ticket *Ticket
	Why    *musterv1.Waiting
}

// NewTicket checks a request against the mode.
func (m *Mode) NewTicket(id string, req *musterv1.EnqueueRequest, since, expires time.Time) (*Ticket, error) {
	t := &Ticket{ID: id, since: since, expires: expires, players: len(req.Players), region: m.Regions[0], build: req.Build}
	if !slices.ContainsFunc(m.Teams, func(team Team) bool { return team.Size >= t.players }) {
		return nil, wire.Invalid("players", "a party of %d is larger than any team", t.players)
	}
	if req.Region != "" {
		if !slices.Contains(m.Regions, req.Region) {
			return nil, wire.Invalid("region", "%q is not a region", req.Region)
		}
		t.region = req.Region
	}
	for _, p := range req.Players {
		t.rating += p.Rating / float64(t.players)
	}
	return t, nil
}

// Since is when the ticket began to wait.
func (t *Ticket) Since() time.Time { return t.since }

// Expires is when the ticket's time runs out.
func (t *Ticket) Expires() time.Time { return t.expires }

// Rating is the party's rating.
func (t *Ticket) Rating() float64 { return t.rating }

// Players is the party's size.
func (t *Ticket) Players() int { return t.players }

// Region is the ticket's best region.
func (t *Ticket) Region() string { return t.region }

// Reach gives the ratings and regions that t could be matched with now.
func (m *Mode) Reach(t *Ticket, _ time.Time) (low, high float64, regions []string) {
	return t.rating - m.Spread, t.rating + m.Spread, []string{t.region}
}

// Pool holds the waiting tickets of one mode.
type Pool struct {
	mode    *Mode
	hasRoom func(region, build string) bool
	waiting []*Ticket
}

// NewPool makes an empty pool.
func NewPool(m *Mode, hasRoom func(region, build string) bool) *Pool {
	return &Pool{mode: m, hasRoom: hasRoom}
}

// Add takes an arrival.
func (p *Pool) Add(t *Ticket, _ time.Time) { p.waiting = append(p.waiting, t) }

// Restore takes back a ticket of a match that fell through.
func (p *Pool) Restore(t *Ticket, _ time.Time) { p.waiting = slices.Insert(p.waiting, 0, t) }

// Remove takes a ticket out, if it is there.
func (p *Pool) Remove(t *Ticket) {
	if i := slices.Index(p.waiting, t); i >= 0 {
		p.waiting = slices.Delete(p.waiting, i, i+1)
	}
}

// Next gives the next match to make now, and removes its tickets.
func (p *Pool) Next(time.Time) (Match, bool) {
	for i, first := range p.waiting {
		if !p.hasRoom(first.region, first.build) {
			continue
		}
		m := Match{Region: first.region, Build: first.build}
		seated, full := make([]int, len(p.mode.Teams)), 0
		low, high := math.Inf(1), math.Inf(-1)
		for _, t := range p.waiting[i:] {
			if t.region != m.Region || t.build != m.Build || max(high, t.rating)-min(low, t.rating) > p.mode.Spread {
				continue
			}
			for k, team := range p.mode.Teams {
				if seated[k]+t.players > team.Size {
					continue
				}
				low, high = min(low, t.rating), max(high, t.rating)
				m.Entries = append(m.Entries, Entry{Ticket: t, Team: team.Name})
				if seated[k] += t.players; seated[k] == team.Size {
					full++
				}
				break
			}
			if full == len(seated) {
				for _, e := range m.Entries {
					p.Remove(e.Ticket)
				}
				m.Spread = high - low
				return m, true
			}
		}
	}
	return Match{}, false
}

// Expired removes and returns tickets whose time has run out.
func (p *Pool) Expired(now time.Time, most int) (gone []Expiry) {
	for _, t := range p.waiting {
		if len(gone) < most && !now.Before(t.expires) {
			gone = append(gone, Expiry{t, p.Explain(t, now)})
		}
	}
	for _, e := range gone {
		p.Remove(e.Ticket)
	}
	return gone
}

// Wake is when Next or Expired could next give something without an arrival.
func (p *Pool) Wake() (at time.Time, ok bool) {
	for _, t := range p.waiting {
		if !ok || t.expires.Before(at) {
			at, ok = t.expires, true
		}
	}
	return at, ok
}

// RoomChanged says that capacity has appeared. Call Next after it.
func (p *Pool) RoomChanged() {}

// Explain says what holds a ticket back.
func (p *Pool) Explain(t *Ticket, _ time.Time) *musterv1.Waiting {
	if !p.hasRoom(t.region, t.build) {
		return &musterv1.Waiting{Cause: musterv1.WaitingFor_WAITING_FOR_CAPACITY, Detail: "no server has room"}
	}
	return &musterv1.Waiting{Cause: musterv1.WaitingFor_WAITING_FOR_PLAYERS, Detail: "too few players are in range"}
}

// Size counts what waits.
func (p *Pool) Size() (tickets, players int) {
	for _, t := range p.waiting {
		players += t.players
	}
	return len(p.waiting), players
}
