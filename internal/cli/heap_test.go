package cli

import (
	"testing"
	"time"
)

func TestASmallOrBusyHeapGetsRoomAndAnyOtherGosDefault(t *testing.T) {
	for basis, want := range map[uint64][2]int{0: {800, 800}, 64 << 20: {400, 400}, 256 << 20: {100, 200}, 8 << 30: {100, 200}} {
		if got := [2]int{collectorPercent(basis, time.Minute), collectorPercent(basis, time.Second)}; got != want {
			t.Errorf("%d MiB, quiet and busy: got %d, want %d", basis>>20, got, want)
		}
	}
}
