package fleet

import (
	"iter"
	"slices"

	"github.com/mustermm/muster/coordinator/lifecycle"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// Destinations yields the lobbies that seem to have room for a move, best first: the one it prefers,
// those in the source's region that take everyone, those that take the first party, and then any region.
func (r *Registry) Destinations(source string, move *wirev1.Move) iter.Seq[lifecycle.Destination] {
	first, everyone := len(move.Parties[0].PlayerIds), 0
	for _, party := range move.Parties {
		everyone += len(party.PlayerIds)
	}
	var region string
	if s := r.servers[source]; s != nil {
		region = s.record.Region
	}
	return func(yield func(lifecycle.Destination) bool) {
		// offer reports whether to go on.
		offer := func(s *server, seats int) bool {
			beat := s.beat.Load()
			if !s.fresh || s.id == source || lifecycle.Room(s.record, beat) < seats || slices.Contains(move.Avoid, s.id) {
				return true
			}
			return yield(lifecycle.Destination{ID: s.id, Beat: beat})
		}
		if s := r.servers[move.Prefer]; s != nil && !offer(s, first) {
			return
		}
		for _, want := range []struct {
			seats    int
			inRegion bool
		}{{everyone, true}, {first, true}, {first, false}} {
			// Carrying on from the last choice skips the lobbies that earlier moves filled.
			for step := range r.lobbies {
				i := (r.nextLobby + step) % len(r.lobbies)
				if s := r.lobbies[i]; (s.record.Region == region) == want.inRegion && !offer(s, want.seats) {
					r.nextLobby = i
					return
				}
			}
		}
	}
}
