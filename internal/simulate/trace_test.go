package simulate

import (
	"cmp"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/mustermm/muster/internal/config"
)

func FuzzAnyTraceIsRefusedWithALineOrPlays(f *testing.F) {
	c, err := config.Parse([]byte(`{regions: [eu, us], modes: {m: {teams: {count: 2, size: 1}, ping: 90, target_wait: 1s,
  attributes: {n: {type: number, default: 1}}, rules: [{distance: n, max: 5}]}}}`))
	if err != nil {
		f.Fatal(err)
	}
	f.Add(`{"at":2,"id":"a","mode":"m","region":"eu","priority":1,"players":[{"id":"a","rating":1e9,"attributes":{"n":2}}]}
{"at":0.5,"id":"b","mode":"m","latency":{"eu":9},"build":"","attributes":{"n":3},"players":[{"id":"b","rating":-5}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		arrivals, err := ReadTrace(strings.NewReader(text), c)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "line ") && !strings.Contains(err.Error(), "no tickets") {
				t.Fatal(err)
			}
			return
		}
		if arrivals[0].At < 0 || !slices.IsSortedFunc(arrivals, func(a, b Arrival) int { return cmp.Compare(a.At, b.At) }) {
			t.Fatalf("out of order: %v", arrivals)
		}
		if runs, err := PlayAll(c, arrivals); err == nil {
			if err := WriteMatches(io.Discard, runs); err != nil {
				t.Fatal(err)
			}
		}
	})
}
