package fleet

import (
	"maps"

	"github.com/mustermm/muster/coordinator/lifecycle"
)

// Opening says that a running match wants more players. Its Mode is empty once it no longer does.
type Opening struct {
	Mode, Region string
	Rating       float64
	// Revision is that of the roster that has the empty seats.
	Revision int32
}

func (r *Registry) noteOpenings(s *server) {
	var now map[string]Opening
	for _, hold := range s.record.GetHolds() {
		if hold.Opening == nil || !lifecycle.Fillable(s.record) {
			continue
		}
		if now == nil {
			now = make(map[string]Opening, len(s.openings)+1)
		}
		opening := Opening{hold.Opening.Mode, s.record.Region, hold.Opening.Rating, hold.Opening.Revision}
		if now[hold.Match] = opening; opening != s.openings[hold.Match] {
			r.openings[hold.Match] = opening
		}
	}
	for id := range s.openings {
		if _, open := now[id]; !open {
			r.openings[id] = Opening{}
		}
	}
	s.openings = now
}

// ChangedOpenings returns, by match, the openings that came, changed or went since the last call.
func (r *Registry) ChangedOpenings() map[string]Opening {
	if len(r.openings) == 0 {
		return nil
	}
	changed := r.openings
	r.openings = map[string]Opening{}
	return changed
}

// RepeatOpenings makes every opening count as changed.
func (r *Registry) RepeatOpenings() {
	for _, s := range r.servers {
		maps.Copy(r.openings, s.openings)
	}
}
