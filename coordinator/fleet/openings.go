package fleet

import (
	"github.com/mustermm/muster/coordinator/lifecycle"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
)

// Opening says that a running match wants more players. Its Mode is empty once it no longer does.
type Opening struct {
	Mode, Region string
	Rating       float64
	// Revision is that of the roster that has the empty seats.
	Revision int32
}

func openingOf(server *storev1.Server, hold *storev1.Hold) Opening {
	if hold.Opening == nil || !lifecycle.Fillable(server) {
		return Opening{}
	}
	return Opening{hold.Opening.Mode, server.Region, hold.Opening.Rating, hold.Opening.Revision}
}

// offerSeats reports a server's openings while it is fresh. One that has gone quiet gets no new match either.
func (r *Registry) offerSeats(s *server) {
	now := s.record
	if !s.fresh {
		now = nil
	}
	if now != s.offered {
		r.noteOpenings(s.offered, now)
		s.offered = now
	}
}

// noteOpenings compares two records of a server. Holds are sorted, so one pass pairs them up.
func (r *Registry) noteOpenings(old, now *storev1.Server) {
	olds, nows := old.GetHolds(), now.GetHolds()
	for len(olds)+len(nows) > 0 {
		var id string
		var was, is Opening
		if len(nows) == 0 || len(olds) > 0 && olds[0].Match <= nows[0].Match {
			id, was, olds = olds[0].Match, openingOf(old, olds[0]), olds[1:]
		}
		if len(nows) > 0 && (id == "" || id == nows[0].Match) {
			id, is, nows = nows[0].Match, openingOf(now, nows[0]), nows[1:]
		}
		if is != was {
			r.openings[id] = is
		}
	}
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
		r.noteOpenings(nil, s.offered)
	}
}
