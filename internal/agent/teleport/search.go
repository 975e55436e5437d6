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

// Parties lists who needs a seat.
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
	s.members = append(s.members, p)
	p.phase, p.route = asking, nil
	t.timers.set(p, p.trip.Cutoff)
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

// NoRoom answers a search that may succeed later. The pause costs budget, but no attempt.
func (t *Tracker) NoRoom(now time.Time, s *Search, retryAfter time.Duration) {
	for _, p := range s.members {
		if t.answered(now, s, p) {
			p.notBefore = now.Add(max(retryAfter, t.config.retryPause()))
		}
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
