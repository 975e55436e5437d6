package teleport

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// world plays a careless game against a tracker, and judges the tracker only by what a game could see.
type world struct {
	*Tracker
	t    *testing.T
	rand *rand.Rand
	now  time.Time

	trips    []*Trip
	finished map[*Trip]int
	searches []*Search
	orders   []string
	routes   int
	outage   bool

	tripOf   map[string]*Trip // the trip that may move each player; nil once they leave or it is called off
	attempts map[string]int   // orders on that trip that no outage excuses
	live     map[string]given // the order that may still move each player
}

type given struct {
	id    string
	until time.Time
}

var cast = []string{"ana", "ben", "cho", "dee", "eli"}

func pick[T any](w *world, from []T) T { return from[w.rand.IntN(len(from))] }

func (w *world) route(players []string) string {
	w.routes++
	return fmt.Sprint("r", w.routes, players)
}

func (w *world) start() {
	players := slices.DeleteFunc(slices.Clone(cast), func(string) bool { return w.rand.IntN(2) == 0 })
	if len(players) == 0 {
		return
	}
	trip := &Trip{}
	if w.rand.IntN(4) == 0 {
		trip.Cutoff = w.now.Add(time.Duration(w.rand.IntN(20)) * time.Second)
	}
	w.trips = append(w.trips, trip)
	for _, player := range players {
		w.tripOf[player], w.attempts[player] = trip, 0
	}
	if route := routeTo(w.route(players), players...); w.rand.IntN(2) == 0 {
		w.Send(w.now, trip, route, route.Players)
	} else {
		w.Place(w.now, trip, [][]string{players[:1], players[1:]})
	}
}

func (w *world) fetch(id string) {
	order := w.Give(w.now, id)
	for _, player := range order.GetPlayers() {
		trip, last := w.tripOf[player.Id], w.live[player.Id]
		switch {
		case last.id == id:
			continue
		case trip == nil:
			w.t.Fatalf("%s was ordered after leaving, or after the trip was called off", player.Id)
		case w.now.Before(last.until):
			w.t.Fatalf("%s got %s while %s could still be carried out", player.Id, id, last.id)
		case !trip.Cutoff.IsZero() && !w.now.Before(trip.Cutoff):
			w.t.Fatalf("%s was ordered after the cutoff", player.Id)
		case w.attempts[player.Id] == testConfig.Attempts:
			w.t.Fatalf("%s got too many orders", player.Id)
		}
		w.attempts[player.Id]++
		w.live[player.Id] = given{id, w.now.Add(time.Duration(order.DeadlineSeconds * float64(time.Second)))}
	}
}

func (w *world) report() {
	player, result := pick(w, cast), musterv1.TeleportResult(1+w.rand.IntN(8))
	id := w.live[player].id
	if w.rand.IntN(4) == 0 {
		id = pick(w, w.orders)
	}
	if w.Report(w.now, id, []string{player}, result); id == w.live[player].id && result != succeeded && result != unknown {
		delete(w.live, player)
		if w.outage {
			w.attempts[player]--
		}
	}
}

func (w *world) answer(search *Search) {
	switch parties := search.Parties(); w.rand.IntN(6) {
	case 0:
		w.Refused(search)
	case 1, 2:
		w.NoRoom(w.now, search, time.Second)
	default:
		w.Found(w.now, search, routeTo(w.route(parties[0].PlayerIds), parties[0].PlayerIds...))
	}
}

func (w *world) act() {
	switch player, n := pick(w, cast), w.rand.IntN(20); {
	case n < 2 || len(w.orders) == 0 && len(w.searches) == 0:
		w.start()
	case n < 5 && len(w.searches) > 0:
		w.answer(w.searches[0])
		w.searches = w.searches[1:]
	case n < 10 && len(w.orders) > 0:
		w.fetch(w.orders[max(0, len(w.orders)-1-w.rand.IntN(3))])
	case n < 14 && len(w.orders) > 0:
		w.report()
	case n == 14:
		w.Left(w.now, player)
		delete(w.tripOf, player)
		delete(w.live, player)
	case n == 15 && w.tripOf[player] != nil:
		trip := w.tripOf[player]
		w.Withdraw(w.now, trip, musterv1.Reason_REASON_NO_SHOW)
		for _, other := range cast {
			if w.tripOf[other] == trip {
				delete(w.tripOf, other)
			}
		}
	case n == 16:
		w.outage = w.rand.IntN(3) == 0
		w.SetOutage(w.now, w.outage)
	default:
		w.now = w.now.Add(time.Duration(w.rand.IntN(4000)) * time.Millisecond)
	}
}

func (w *world) step() {
	for _, e := range w.Step(w.now) {
		switch e.Kind {
		case Ordered:
			w.orders = append(w.orders, e.OrderID)
		case Searching:
			w.searches = append(w.searches, e.Search)
		case Finished:
			w.finished[e.Trip]++
		case Failed:
			for _, player := range e.Players {
				if w.tripOf[player] == e.Trip && w.attempts[player] > 0 && w.live[player].id != "" {
					w.t.Fatalf("%s was failed though the outcome of %s is unknown", player, w.live[player].id)
				}
			}
		default:
		}
	}
}

func TestAnyHistoryKeepsOneTeleportAPlayerAndLeavesNothingBehind(t *testing.T) {
	for seed := range uint64(400) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := &world{
				Tracker: New(testConfig), t: t, rand: rand.New(rand.NewPCG(seed, 0)), now: epoch,
				finished: map[*Trip]int{}, tripOf: map[string]*Trip{}, attempts: map[string]int{}, live: map[string]given{},
			}
			for range 300 {
				w.act()
				w.step()
			}
			w.SetOutage(w.now, false)
			for range 1000 {
				for _, search := range w.searches {
					w.NoRoom(w.now, search, time.Second)
				}
				w.searches = nil
				if w.step(); len(w.searches) == 0 && w.Next().After(w.now) {
					w.now = w.Next()
				}
			}
			for _, trip := range w.trips {
				if w.finished[trip] != 1 || !trip.Done() {
					t.Fatalf("a trip finished %d times", w.finished[trip])
				}
			}
			if left := len(w.active) + len(w.withdrawn) + len(w.Tracker.orders) + len(w.timers); left > 0 {
				t.Fatalf("%d things are left in the tracker", left)
			}
		})
	}
}
