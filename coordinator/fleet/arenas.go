package fleet

import (
	"math/rand/v2"
	"slices"

	"github.com/tidwall/btree"

	"github.com/mustermm/muster/coordinator/lifecycle"
	"github.com/mustermm/muster/internal/wire"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// arenaGroup holds the arenas of one region that have room and are interchangeable, busiest first.
// Matches pack onto few machines that way, and idle ones can be turned off.
type arenaGroup struct {
	region, build string
	modes         []string
	home          bool
	open          *btree.BTreeG[*server]
}

func busier(a, b *server) bool {
	if a.used != b.used {
		return a.used > b.used
	}
	return a.id < b.id
}

func (g *arenaGroup) suits(need Need) bool {
	runs := need.Build == g.build || need.Build == "" && !wire.Simulated(g.build)
	return runs && (len(g.modes) == 0 || slices.Contains(g.modes, need.Mode))
}

// index puts a server where its record and health say that it belongs.
func (r *Registry) index(s *server) {
	r.offerSeats(s)
	old := s.group
	if old != nil {
		old.open.Delete(s)
		s.group = nil
	}
	s.used = len(s.record.GetHolds()) + s.promised
	if s.fresh && lifecycle.Open(s.record) && !s.record.OnDemand && s.record.Role == wirev1.Role_ROLE_ARENA && s.used < int(s.record.Capacity) {
		s.group = r.groupFor(s)
		s.group.open.Set(s)
		r.gotRoom = r.gotRoom || s.group != old
	}
	if old != nil && old.open.Len() == 0 {
		r.arenas[old.region] = slices.DeleteFunc(r.arenas[old.region], func(g *arenaGroup) bool { return g == old })
	}
}

func (r *Registry) groupFor(s *server) *arenaGroup {
	region := s.record.Region
	for _, g := range r.arenas[region] {
		if g.home == s.home && g.build == s.record.Build && slices.Equal(g.modes, s.record.Modes) {
			return g
		}
	}
	g := &arenaGroup{
		region: region, build: s.record.Build, modes: s.record.Modes, home: s.home,
		open: btree.NewBTreeGOptions(busier, btree.Options{NoLocks: true}),
	}
	r.arenas[region] = append(r.arenas[region], g)
	return g
}

// HasRoom implements Allocator.
func (r *Registry) HasRoom(need Need) bool {
	return slices.ContainsFunc(r.arenas[need.Region], func(g *arenaGroup) bool { return g.suits(need) })
}

// Reserve implements Allocator. It answers at once, and the write that claims the match takes the slot.
func (r *Registry) Reserve(_ string, need Need, done func(server string, err error)) {
	var best *server
	for _, g := range r.arenas[need.Region] {
		if !g.suits(need) {
			continue
		}
		if s, _ := g.open.Min(); best == nil || r.better(s, best) {
			best = s
		}
	}
	if best == nil {
		done("", ErrNoServer)
		return
	}
	if !best.home {
		// Its own coordinator is filling the busiest, and the other borrowers would choose that too.
		if r.borrowed == nil || r.borrowed.group != best.group {
			r.borrowed, _ = best.group.open.GetAt(rand.IntN(best.group.open.Len()))
		}
		best = r.borrowed
	}
	best.promised++
	r.index(best)
	done(best.id, nil)
}

func (r *Registry) better(a, b *server) bool {
	if onTarget := a.record.Build == r.target; r.target != "" && onTarget != (b.record.Build == r.target) {
		return onTarget
	}
	if a.home != b.home {
		return a.home
	}
	return busier(a, b)
}

// Settle implements Allocator.
func (r *Registry) Settle(_, id string, _ bool) {
	if s := r.servers[id]; s != nil && s.promised > 0 {
		s.promised--
		r.index(s)
	}
}
