package remote

import (
	"maps"
	"time"

	"github.com/mustermm/muster/coordinator/fleet"
)

const (
	firstRest, longestRest = time.Second, 8 * time.Second
	// forgetAfter bounds the table, whose keys include builds that come and go.
	forgetAfter = time.Minute
)

// rests are the needs that lately got no server. Each is refused for a while, and then one match at
// a time tries it, so that a full region does not claim and give back its whole queue again and again.
type rests map[fleet.Need]*rest

type rest struct {
	length time.Duration
	until  time.Time
	// probe is the match that is finding out whether there is room again.
	probe string
}

func (r rests) allow(need fleet.Need, now time.Time) bool {
	rest := r[need]
	return rest == nil || rest.probe == "" && !now.Before(rest.until)
}

func (r rests) asking(need fleet.Need, match string) {
	if rest := r[need]; rest != nil && rest.probe == "" {
		rest.probe = match
	}
}

func (r rests) asked(need fleet.Need, match string, gotServer bool) {
	if gotServer {
		delete(r, need)
	} else if rest := r[need]; rest != nil && rest.probe == match {
		rest.probe = ""
	}
}

// fail reports whether a new rest began. Failures during a rest do not double it, but each leaves
// enough of it for the tickets that are given back to try elsewhere.
func (r rests) fail(need fleet.Need, now time.Time) bool {
	if r[need] == nil {
		maps.DeleteFunc(r, func(_ fleet.Need, old *rest) bool { return old.probe == "" && now.Sub(old.until) > forgetAfter })
		r[need] = &rest{}
	}
	rest := r[need]
	began := !now.Before(rest.until)
	if began {
		rest.length = min(max(2*rest.length, firstRest), longestRest)
	}
	rest.until = now.Add(rest.length)
	return began
}
