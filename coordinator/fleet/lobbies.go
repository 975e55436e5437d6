package fleet

import (
	"cmp"
	"iter"
	"slices"

	"github.com/mustermm/muster/coordinator/lifecycle"
	"github.com/mustermm/muster/internal/wire"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// rotation is the servers of one role, and the one that last took players.
type rotation struct {
	servers []*server
	last    int
}

func (r *rotation) update(s *server, old *storev1.Server, role wirev1.Role) {
	if was, is := old.GetRole() == role, s.record.GetRole() == role; is && !was {
		r.servers = append(r.servers, s)
	} else if was && !is {
		r.servers = slices.DeleteFunc(r.servers, func(other *server) bool { return other == s })
	}
}

// Destinations yields the lobbies or halls that seem to have room for a move, best first: the one it prefers,
// those in the source's region that take everyone, those that take the first party, and then any region.
func (r *Registry) Destinations(source string, move *wirev1.Move) iter.Seq[lifecycle.Destination] {
	// A migration's build is a fence. Players who go home from a match only prefer it, since nothing would hold them meanwhile.
	among, role, builds := &r.lobbies, wirev1.Role_ROLE_LOBBY, []string{cmp.Or(move.Build, r.target)}
	if move.Hall {
		among, role, builds = &r.halls, wirev1.Role_ROLE_HALL, []string{""}
	} else if !move.Migration && move.Build == "" && r.target != "" {
		builds = append(builds, "")
	}
	first, everyone := len(move.Parties[0].PlayerIds), 0
	for _, party := range move.Parties {
		everyone += len(party.PlayerIds)
	}
	var region string
	var simulated bool
	if s := r.servers[source]; s != nil {
		region, simulated = s.record.Region, wire.Simulated(s.record.Build)
	}
	return func(yield func(lifecycle.Destination) bool) {
		for _, build := range builds {
			// offer reports whether to go on.
			offer := func(s *server, seats int) bool {
				beat := s.beat.Load()
				if !s.fresh || s.id == source || s.record.Role != role || build != "" && s.record.Build != build ||
					wire.Simulated(s.record.Build) != simulated || lifecycle.Room(s.record, beat) < seats || slices.Contains(move.Avoid, s.id) {
					return true
				}
				return yield(lifecycle.Destination{ID: s.id, Beat: beat})
			}
			if s := r.servers[move.Prefer]; s != nil && !offer(s, first) ||
				!among.each(func(s *server) bool { return s.record.Region != region || offer(s, everyone) }) ||
				!among.each(func(s *server) bool { return s.record.Region != region || offer(s, first) }) ||
				!among.each(func(s *server) bool { return s.record.Region == region || offer(s, first) }) {
				return
			}
		}
	}
}

// each visits servers until told to stop, and reports whether it got to the end. Carrying on from
// the last stop skips those that earlier moves filled.
func (r *rotation) each(visit func(*server) bool) bool {
	for step := range r.servers {
		if i := (r.last + step) % len(r.servers); !visit(r.servers[i]) {
			r.last = i
			return false
		}
	}
	return true
}
