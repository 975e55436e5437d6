package coordinator

import (
	"errors"
	"sync/atomic"
	"time"
)

// coast is how long the clock runs on after the cluster record was last renewed.
const coast = 3 * time.Second

var errOutage = errors.New("the coordinator cannot reach its store")

// clock keeps cluster time, on which every deadline is set. It moves only while the store can be
// written, so an outage is held against nobody. It is carried forward by monotonic clocks, so
// a machine that has the wrong time can move it by no more than coast, as it joins.
type clock struct {
	anchor atomic.Pointer[anchor]
}

type anchor struct{ cluster, local time.Time }

// read returns cluster time, and whether it is moving. Nothing may be decided on a clock that stands.
func (c *clock) read() (now time.Time, running bool) {
	a := c.anchor.Load()
	if a == nil {
		return time.Time{}, false
	}
	elapsed := time.Since(a.local)
	return a.cluster.Add(min(elapsed, coast)), elapsed < coast
}

func (c *clock) millis() int64 {
	now, _ := c.read()
	return now.UnixMilli()
}

// set records that cluster time was confirmed at a local time.
func (c *clock) set(cluster, local time.Time) { c.anchor.Store(&anchor{cluster, local}) }
