package store

import "testing"

func FuzzAPositionHasOneSpelling(f *testing.F) {
	for _, id := range []string{"1774", "1774-4", "0", "+1-01", "1-9223372036854775807", "18446744073709551615", "1-2-3"} {
		f.Add(id, uint64(7), uint16(0))
	}
	f.Fuzz(func(t *testing.T, id string, message uint64, index uint16) {
		if p, ok := ParsePosition(id); ok && (p.String() != id || int64(p.Message) <= 0 || p.Index < 0) {
			t.Errorf("%q reads as %+v", id, p)
		}
		for _, want := range []Position{{message>>2 + 1, int(index)}, {message>>2 + 1, wholeMessage}} {
			if got, ok := ParsePosition(want.String()); !ok || got != want {
				t.Errorf("%s reads as %+v, %v", want, got, ok)
			}
		}
	})
}
