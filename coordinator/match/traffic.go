package match

import (
	"math"
	"slices"
	"time"
)

// sampleSize is how many recent arrivals describe a lane's ratings.
const sampleSize = 2048

// traffic estimates how many players arrive in a lane, and with what ratings. It assumes no rating
// scale and no distribution.
type traffic struct {
	// players counts arrivals, each fading with the time since; it was last brought up to date at updated.
	players        float64
	first, updated int64
	last           int64 // arrival

	recent []float64 // a ring of ratings
	next   int
	sorted []float64 // recent as it was, stale arrivals ago
	stale  int
	// typical is the median, over the sample, of sparseness.
	typical float64

	// meanWait follows the waits of the tickets matched here, in seconds.
	meanWait float64
	matched  int
}

func (tr *traffic) record(t *Ticket, now int64, horizon time.Duration) {
	if len(tr.recent) == 0 {
		tr.first, tr.updated = now, now
	}
	tr.fade(now, horizon)
	tr.last = now
	tr.players += float64(t.players)
	if len(tr.recent) < sampleSize {
		tr.recent = append(tr.recent, t.rating)
	} else {
		tr.recent[tr.next] = t.rating
		tr.next = (tr.next + 1) % sampleSize
	}
	tr.stale++
}

func (tr *traffic) fade(now int64, horizon time.Duration) {
	if elapsed := now - tr.updated; elapsed > int64(horizon)/256 {
		tr.players *= math.Exp(-float64(elapsed) / float64(horizon))
		tr.updated = now
	}
}

// rate is in players a second. A young lane is taken to have been watched for a tenth of the horizon.
func (tr *traffic) rate(now int64, horizon time.Duration) float64 {
	watched := max(0.1, float64(now-tr.first)/float64(horizon))
	faded := tr.players * math.Exp(-float64(max(0, now-tr.updated))/float64(horizon))
	return faded / (horizon.Seconds() * -math.Expm1(-watched))
}

// refresh sorts the sample again once a quarter of it is new.
func (tr *traffic) refresh() {
	if tr.stale <= len(tr.sorted)/4 {
		return
	}
	tr.sorted, tr.stale = append(tr.sorted[:0], tr.recent...), 0
	slices.Sort(tr.sorted)
	var probes [15]float64
	for i := range probes {
		rating := tr.sorted[(2*i+1)*len(tr.sorted)/(2*len(probes))]
		probes[i] = tr.sparseness(rating)
	}
	slices.Sort(probes[:])
	tr.typical = probes[len(probes)/2]
}

// sparseness is the inverse of the ratings' density around one rating: the width that all arrivals would
// fill if they were everywhere as close together as here.
func (tr *traffic) sparseness(rating float64) float64 {
	n := len(tr.sorted)
	from, to := tr.span(rating, rating)
	margin := 1 + n/20
	from, to = max(0, from-margin), min(n, to+margin)
	return (max(rating, tr.sorted[to-1]) - min(rating, tr.sorted[from])) * float64(n+1) / float64(max(1, to-from-1))
}

// span is the part of the sorted sample from low to high.
func (tr *traffic) span(low, high float64) (from, to int) {
	from, _ = slices.BinarySearch(tr.sorted, low)
	to, _ = slices.BinarySearch(tr.sorted, math.Nextafter(high, math.Inf(1)))
	return from, to
}

// noteWait records the wait of a ticket that has been matched.
func (t *Ticket) noteWait(now int64) {
	const memory = 50
	tr := &t.lane(0).traffic
	tr.matched = min(tr.matched+1, memory)
	tr.meanWait += (t.wait(now).Seconds() - tr.meanWait) / float64(tr.matched)
}
