package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

// heapRoom is the least garbage that a coordinator's process gathers between two collections. A ticket makes far
// more garbage than it keeps, so by Go's default a small heap is collected many times a second.
const heapRoom = 256 << 20

// leaveHeapRoom holds the process to heapRoom from now on, unless GOGC is set. GOMEMLIMIT still applies.
var leaveHeapRoom = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" {
		adjustCollector(struct{}{})
	}
})

// adjustCollector runs again after each collection.
func adjustCollector(struct{}) {
	sizes := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/gc/scan/globals:bytes"}}
	metrics.Read(sizes)
	var basis uint64
	for _, size := range sizes {
		basis += size.Value.Uint64()
	}
	debug.SetGCPercent(collectorPercent(basis))
	runtime.AddCleanup(new(*byte), adjustCollector, struct{}{})
}

// collectorPercent is the GOGC that leaves heapRoom above a basis, which is what a collection must scan.
func collectorPercent(basis uint64) int {
	// The basis is that of the last collection, and a small one can have grown many times over by the next.
	const leastBasis = heapRoom / 8
	return int(max(100, 100*heapRoom/max(basis, leastBasis)))
}
