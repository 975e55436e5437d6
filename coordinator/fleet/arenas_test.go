package fleet_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/mustermm/muster/coordinator/fleet"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

var duelInEU = fleet.Need{Mode: "duel", Region: "eu", Build: "1"}

func arena(used, slots int) *storev1.Server {
	holds := make([]*storev1.Hold, used)
	for i := range holds {
		holds[i] = &storev1.Hold{Match: "m"}
	}
	return &storev1.Server{
		Role: wirev1.Role_ROLE_ARENA, Address: "arena:7777", Region: "eu", Build: "1",
		Capacity: int32(slots), Holds: holds,
	}
}

// reserveAll returns the servers that are given, until there is none.
func reserveAll(t *testing.T, r *fleet.Registry) (given []string) {
	t.Helper()
	for r.HasRoom(duelInEU) {
		r.Reserve("m", duelInEU, func(server string, _ error) { given = append(given, server) })
	}
	r.Reserve("m", duelInEU, func(server string, err error) {
		if !errors.Is(err, fleet.ErrNoServer) {
			t.Errorf("with no room got %q, %v", server, err)
		}
	})
	return given
}

func TestMatchesPackOntoTheBusiestServer(t *testing.T) {
	r := fleet.NewRegistry("self")
	for id, used := range map[string]int{"a-idle": 0, "b-busy": 2, "c-quiet": 1, "d-full": 3} {
		r.Observe(id, arena(used, 3), 0)
	}
	if got, want := reserveAll(t, r), []string{"b-busy", "c-quiet", "c-quiet", "a-idle", "a-idle", "a-idle"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAnUnsuitableServerIsNeverChosenHoweverBusy(t *testing.T) {
	for name, spoil := range map[string]func(*storev1.Server){
		"draining":     func(s *storev1.Server) { s.Draining = true },
		"on demand":    func(s *storev1.Server) { s.OnDemand = true },
		"gone":         func(s *storev1.Server) { s.GoneAt = 1 },
		"no address":   func(s *storev1.Server) { s.Address = "" },
		"other region": func(s *storev1.Server) { s.Region = "us" },
		"other build":  func(s *storev1.Server) { s.Build = "2" },
		"other mode":   func(s *storev1.Server) { s.Modes = []string{"race"} },
		"a hall":       func(s *storev1.Server) { s.Role = wirev1.Role_ROLE_HALL },
	} {
		r, spoilt := fleet.NewRegistry("self"), arena(2, 4)
		spoil(spoilt)
		r.Observe("good", arena(0, 1), 0)
		r.Observe("bad", arena(2, 4), 0)
		r.Observe("bad", spoilt, 0)
		if got := reserveAll(t, r); !slices.Equal(got, []string{"good"}) {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestASilentServerIsNotChosenUntilItBeats(t *testing.T) {
	r := fleet.NewRegistry("self")
	r.Observe("a", arena(0, 1), 0)
	if r.Sweep(10_000, time.Minute, 0); r.HasRoom(duelInEU) {
		t.Fatal("a silent server has room")
	}
	r.Beat("a", &wirev1.Beat{}, 10_100)
	if r.Sweep(10_200, time.Minute, 0); !r.HasRoom(duelInEU) {
		t.Fatal("a server that beats has no room")
	}
}

func TestASlotThatWasNotTakenIsFreeAgain(t *testing.T) {
	r := fleet.NewRegistry("self")
	r.Observe("a", arena(0, 1), 0)
	reserveAll(t, r)
	r.GotRoom()
	if r.Settle("m", "a", false); !r.GotRoom() || !slices.Equal(reserveAll(t, r), []string{"a"}) {
		t.Error("the slot was lost")
	}
}

// BenchmarkReserve is a fleet of eight-slot servers at 70% use. In each step some matches, chosen at random,
// end, and as many reserve a slot. Both include observing the record that they write.
func BenchmarkReserve(b *testing.B) {
	const slots, batch = 8, 64
	for _, servers := range []int{100, 10_000} {
		b.Run(fmt.Sprint(servers, "_servers"), func(b *testing.B) {
			r, random := fleet.NewRegistry("self"), rand.New(rand.NewPCG(1, 2))
			// Each has a record of its own, so that the larger fleet pays for its cache misses.
			ids, records := make([]string, servers), make([]*storev1.Server, servers)
			for i := range ids {
				ids[i], records[i] = fmt.Sprintf("arena-%05d", i), arena(slots, slots)
				records[i].Holds = records[i].Holds[:0]
				r.Observe(ids[i], records[i], 0)
			}
			var chosen int
			done := func(id string, _ error) { chosen, _ = strconv.Atoi(id[len("arena-"):]) }
			write := func(server, change int) {
				record := records[server]
				record.Holds = record.Holds[:len(record.Holds)+change]
				r.Observe(ids[server], record, 0)
			}
			reserve := func() int {
				if !r.HasRoom(duelInEU) {
					b.Fatal("no room")
				}
				r.Reserve("m", duelInEU, done)
				write(chosen, +1)
				r.Settle("m", ids[chosen], true)
				return chosen
			}
			matches := make([]int, servers*slots*7/10)
			for i := range matches {
				matches[i] = reserve()
			}
			var reserving, ending time.Duration
			for b.Loop() {
				for i := range batch {
					j := i + random.IntN(len(matches)-i)
					matches[i], matches[j] = matches[j], matches[i]
				}
				began := time.Now()
				for _, server := range matches[:batch] {
					write(server, -1)
				}
				ended := time.Now()
				for i := range batch {
					matches[i] = reserve()
				}
				reserving, ending = reserving+time.Since(ended), ending+ended.Sub(began)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(reserving)/float64(b.N*batch), "ns/reserve")
			b.ReportMetric(float64(ending)/float64(b.N*batch), "ns/end")
		})
	}
}
