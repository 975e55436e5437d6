package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"
)

const (
	// heapRoom is the least garbage that a coordinator's process gathers between two collections. A ticket makes far
	// more garbage than it keeps, so by Go's default a small heap is collected many times a second.
	heapRoom = 256 << 20
	// While collections come closer together than busyCycle, even a large heap gets twice the usual room.
	busyCycle = 10 * time.Second
)

// leaveHeapRoom holds the process to those from now on, unless GOGC is set. GOMEMLIMIT still applies.
var leaveHeapRoom = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" {
		adjustCollector(time.Time{})
	}
})

// adjustCollector runs again after each collection, with the time of the one before.
func adjustCollector(last time.Time) {
	sizes := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/gc/scan/globals:bytes"}}
	metrics.Read(sizes)
	var basis uint64
	for _, size := range sizes {
		basis += size.Value.Uint64()
	}
	debug.SetGCPercent(collectorPercent(basis, time.Since(last)))
	runtime.AddCleanup(new(*byte), adjustCollector, time.Now())
}

// collectorPercent is the GOGC for a basis, which is what a collection must scan, after a cycle of that length.
func collectorPercent(basis uint64, cycle time.Duration) int {
	// The basis is that of the last collection, and a small one can have grown many times over by the next.
	const leastBasis = heapRoom / 8
	least := 100
	if cycle < busyCycle {
		least = 200
	}
	return max(least, int(100*heapRoom/max(basis, leastBasis)))
}
