package fleet

import (
	"time"

	"github.com/mustermm/muster/coordinator/lifecycle"
	"github.com/mustermm/muster/internal/wire"
)

const (
	// freshFor is how long after its last beat a server is still given players.
	freshFor = 3 * wire.BeatInterval
	// stall is a gap between sweeps that means this coordinator, not the servers, was away.
	stall = 2 * time.Second
	// maxChores bounds one sweep. The rest is still due at the next.
	maxChores = 5000
)

// ChoreKind says what a server needs.
type ChoreKind uint8

// The chores, each named for the lifecycle step that does it.
const (
	Leave ChoreKind = iota + 1
	Tend
	KeepServer
	KeepMatch
)

// Chore is something that has fallen due on one of this coordinator's servers.
type Chore struct {
	Kind     ChoreKind
	Server   string
	Instance uint64
	Match    string
}

// Sweep notes which servers have gone quiet, and returns the chores that are due and the time at
// which the oldest record that any server needs was written. Records from before keepBefore are due
// to be written again.
func (r *Registry) Sweep(now int64, timeout time.Duration, keepBefore int64) (chores []Chore, oldest int64) {
	var away int64
	if r.swept != 0 && now-r.swept > stall.Milliseconds() {
		away = now - r.swept
	}
	r.swept, oldest = now, now
	for _, s := range r.servers {
		if away > 0 {
			s.heard.Store(min(now, s.heard.Load()+away))
		}
		silence := now - s.heard.Load()
		s.proven = s.proven || s.beat.Load() != nil
		if fresh := s.proven && silence < freshFor.Milliseconds(); fresh != s.fresh {
			s.fresh = fresh
			r.index(s)
		}
		if !lifecycle.Needed(s.record) {
			continue
		}
		oldest = min(oldest, s.oldest)
		if s.home && len(chores) < maxChores {
			chores = s.appendChores(chores, now, silence > timeout.Milliseconds(), keepBefore)
		}
	}
	return chores, oldest
}

func (s *server) appendChores(chores []Chore, now int64, silent bool, keepBefore int64) []Chore {
	if silent && s.record.GoneAt == 0 {
		return append(chores, Chore{Kind: Leave, Server: s.id, Instance: s.record.Instance})
	}
	if s.due > now && s.oldest >= keepBefore {
		return chores
	}
	if s.record.Written < keepBefore {
		chores = append(chores, Chore{Kind: KeepServer, Server: s.id})
	}
	for _, hold := range s.record.Holds {
		if hold.Due != 0 && hold.Due <= now {
			chores = append(chores, Chore{Kind: Tend, Server: s.id, Match: hold.Match})
		}
		if hold.Written < keepBefore {
			chores = append(chores, Chore{Kind: KeepMatch, Server: s.id, Match: hold.Match})
		}
	}
	return chores
}
