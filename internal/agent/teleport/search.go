package teleport

import (
	"cmp"
	"slices"
	"time"

	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// Search asks for a destination for some players of an unpinned trip.
type Search struct {
	trip    *Trip
	members []*traveller
	asked   time.Time
}

// Parties lists who needs a seat. The smallest come first, so that one that fits nowhere holds up no other.
func (s *Search) Parties() []*musterv1.Party {
	slices.SortStableFunc(s.members, func(a, b *traveller) int { return cmp.Compare(a.party, b.party) })
	var parties []*musterv1.Party
	for i, p := range s.members {
		if i == 0 || p.party != s.members[i-1].party {
			parties = append(parties, &musterv1.Party{})
		}
		last := parties[len(parties)-1]
		last.PlayerIds = append(last.PlayerIds, p.id)
	}
	slices.SortStableFunc(parties, func(a, b *musterv1.Party) int { return cmp.Compare(len(a.PlayerIds), len(b.PlayerIds)) })
	return parties
}

// Avoid lists the servers that the game found full or ended on this trip.
func (s *Search) Avoid() []string { return s.trip.avoid }

func (t *Tracker) joinSearch(now time.Time, p *traveller) {
	s := t.searches[p.trip]
	if s == nil {
		s = &Search{trip: p.trip, asked: now}
		t.searches[p.trip] = s
		t.effects = append(t.effects, Effect{Kind: Searching, Trip: p.trip, Search: s})
	}
	// The rest of the party cut their pause short, so that they all get seats on one server.
	for i := range p.trip.travellers {
		member := &p.trip.travellers[i]
		if member == p || member.party == p.party && member.phase == seeking && t.withdrawn[member.id] == nil {
			s.members = append(s.members, member)
			member.phase, member.route, member.notBefore = asking, nil, time.Time{}
			t.timers.set(member, p.trip.Cutoff)
		}
	}
}

// Found answers a search with a route. Those whom it does not name search again.
func (t *Tracker) Found(now time.Time, s *Search, route *wirev1.Route) {
	if len(route.GetPlayers()) == 0 {
		t.NoRoom(now, s, 0)
		return
	}
	codes := make(map[string]string, len(route.Players))
	for _, player := range route.Players {
		codes[player.Id] = player.AccessCode
	}
	for _, p := range s.members {
		code, named := codes[p.id]
		switch waiting := t.answered(now, s, p); {
		case named && waiting:
			p.seat(now, route, code)
		case named:
			t.emit(Effect{Kind: Unseated, Trip: s.trip, RouteID: route.Id, Reason: musterv1.Reason_REASON_PLAYER_LEFT}, p.id)
		}
	}
}

// avoidFor is how long a patient trip keeps away from a server that was full, when no other has room.
const avoidFor = 10 * time.Second

// NoRoom answers a search that may succeed later. The pause costs no attempt. It costs the trip's patience
// or, if the trip has none, budget.
func (t *Tracker) NoRoom(now time.Time, s *Search, retryAfter time.Duration) {
	pause, patience := max(retryAfter, t.config.retryPause()), s.trip.Patience
	if patience > 0 && now.Sub(s.trip.avoidedAt) >= avoidFor {
		s.trip.avoid = nil
	}
	for _, p := range s.members {
		if !t.answered(now, s, p) {
			continue
		}
		if p.notBefore = now.Add(pause); patience == 0 {
			continue
		}
		if p.waited >= patience {
			t.giveUp(p)
		}
		p.waited, p.deadline = p.waited+pause, p.deadline.Add(pause)
	}
}

// Refused answers a search that can never succeed.
func (t *Tracker) Refused(s *Search) {
	for _, p := range s.members {
		if p.phase == asking {
			t.giveUp(p)
		}
	}
}

// answered reports whether p still waited for the search. If so, it gets back the time that took.
func (t *Tracker) answered(now time.Time, s *Search, p *traveller) bool {
	if p.phase != asking {
		return false
	}
	p.phase, p.deadline, p.credited = seeking, p.deadline.Add(now.Sub(s.asked)), now
	t.wake(p)
	return true
}
