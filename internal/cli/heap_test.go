package cli

import "testing"

func TestASmallHeapGetsRoomAndALargeOneGosDefault(t *testing.T) {
	for basis, want := range map[uint64]int{0: 800, 32 << 20: 800, 128 << 20: 200, 256 << 20: 100, 8 << 30: 100} {
		if got := collectorPercent(basis); got != want {
			t.Errorf("%d MiB: got %d%%, want %d%%", basis>>20, got, want)
		}
	}
}
