package match_test

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/mustermm/muster/coordinator/match"
)

// shared is a mode's tickets in several pools, one for each band, with offers as coordinators make them.
type shared struct {
	*rig
	borders []float64
	pools   []*match.Pool
	waiting []*sharedTicket

	wait, spread, tickets, made float64
}

type sharedTicket struct {
	req     *request
	home    int
	copies  []*match.Ticket // by pool
	offerAt time.Time
	gone    bool
}

func (s *shared) band(rating float64) int {
	i, _ := slices.BinarySearch(s.borders, math.Nextafter(rating, math.Inf(1)))
	return i
}

func (s *shared) arrive(req *request) {
	t := s.ticket(req)
	st := &sharedTicket{req: req, home: s.band(t.Rating()), copies: make([]*match.Ticket, len(s.pools)), offerAt: s.now.Add(10 * time.Millisecond)}
	t.Owner, st.copies[st.home], s.waiting = st, t, append(s.waiting, st)
	s.pools[st.home].Add(t, s.now)
}

func (s *shared) offer(st *sharedTicket) {
	own := st.copies[st.home]
	reach := s.pools[st.home].Reach(own, s.now)
	for i := s.band(reach.Low); i <= s.band(reach.High); i++ {
		if st.copies[i] == nil {
			st.copies[i], _ = s.mode.NewTicket(own.ID, st.req, own.Since(), own.Expires())
			st.copies[i].Owner = st
			s.pools[i].AddGuest(st.copies[i], s.now)
		}
	}
	if st.offerAt = s.now.Add(max(s.now.Sub(own.Since()), time.Second)); !reach.Until.IsZero() && reach.Until.Before(st.offerAt) {
		st.offerAt = reach.Until
	}
}

func (s *shared) take(t *match.Ticket) {
	st := t.Owner.(*sharedTicket)
	st.gone, s.wait, s.tickets = true, s.wait+s.now.Sub(t.Since()).Seconds(), s.tickets+1
	for i, held := range st.copies {
		if held != nil {
			s.pools[i].Remove(held)
		}
	}
}

func (s *shared) step() {
	s.waiting = slices.DeleteFunc(s.waiting, func(st *sharedTicket) bool { return st.gone })
	for _, st := range s.waiting {
		if !st.offerAt.After(s.now) {
			s.offer(st)
		}
	}
	for _, pool := range s.pools {
		for m, ok := pool.Next(s.now); ok; m, ok = pool.Next(s.now) {
			s.spread, s.made = s.spread+m.Spread, s.made+1
			for _, e := range m.Entries {
				s.take(e.Ticket)
			}
		}
		for _, expiry := range pool.Expired(s.now, 100) {
			s.take(expiry.Ticket)
		}
	}
}

func playShared(t *testing.T, settings string, borders []float64, perSecond float64, seed int) (wait, spread float64) {
	t.Helper()
	const tick = 10 * time.Millisecond
	s, d := &shared{rig: newRig(t, modeOf(t, settings)), borders: borders}, newDice(seed)
	for range len(borders) + 1 {
		s.pools = append(s.pools, match.NewPool(s.mode, func(string, string) bool { return true }))
	}
	next := s.now
	for n, ticks := 0, 0; n < max(12_000, int(150*perSecond)); ticks++ {
		if ticks == int(30*time.Second/tick) { // the pools have warmed up
			s.wait, s.spread, s.tickets, s.made = 0, 0, 0, 0
		}
		for s.now = s.now.Add(tick); !next.After(s.now); n++ {
			s.arrive(d.rated(n, min(3, s.mode.LargestTeam())))
			next = next.Add(time.Duration(d.ExpFloat64() / perSecond * float64(time.Second)))
		}
		if s.step(); ticks%int(time.Second/tick) == 0 && len(s.pools) > 1 {
			var tempers []match.Temper
			for _, pool := range s.pools {
				tempers = append(tempers, pool.Temper())
			}
			for i, pool := range s.pools {
				pool.Agree(slices.Delete(slices.Clone(tempers), i, i+1))
			}
		}
	}
	return s.wait / s.tickets, s.spread / s.made
}

func TestFourPoolsWithGuestsMatchAsWellAsOne(t *testing.T) {
	for _, mode := range []string{duel, duel + ", target_wait: 2s", arena, arena + ", target_wait: 3s"} {
		for _, perSecond := range []float64{5, 20, 200} {
			t.Run(fmt.Sprint(mode[:26], mode[len(duel):], " at ", perSecond), func(t *testing.T) {
				wait1, spread1 := playShared(t, mode, nil, perSecond, 1)
				wait4, spread4 := playShared(t, mode, []float64{1200, 1500, 1800}, perSecond, 1)
				t.Logf("wait %.3f s (%+.1f%%), spread %.2f (%+.1f%%)", wait1, 100*(wait4/wait1-1), spread1, 100*(spread4/spread1-1))
				if wait4 > 1.05*wait1 || spread4 > 1.05*spread1 {
					t.Error("four pools are more than 5% worse")
				}
			})
		}
	}
}
