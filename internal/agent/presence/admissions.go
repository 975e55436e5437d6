package presence

import (
	"container/list"
	"slices"
	"time"
)

const (
	// admissionMemory outlasts a coordinator's hold on a route's seats.
	admissionMemory = 3 * time.Minute
	// maxRoutes bounds a heartbeat's size. Forgetting a route early only makes the lobby look fuller.
	maxRoutes = 2048
)

// Admissions remembers who came on each recent route. It is ready to use as it is.
type Admissions struct {
	routes map[string]*list.Element
	byAge  list.List // of *route, the one with the latest admission last
}

type route struct {
	id      string
	players []string
	last    time.Time
}

// Add records an admission. A repeated one counts once.
func (a *Admissions) Add(now time.Time, routeID, player string) {
	element := a.routes[routeID]
	if element == nil {
		if a.routes == nil {
			a.routes = map[string]*list.Element{}
		}
		if len(a.routes) == maxRoutes {
			a.dropOldest()
		}
		element = a.byAge.PushBack(&route{id: routeID})
		a.routes[routeID] = element
	}
	a.byAge.MoveToBack(element)
	r := element.Value.(*route)
	r.last = now
	if !slices.Contains(r.players, player) {
		r.players = append(r.players, player)
	}
}

// Has reports whether a player was admitted on a route.
func (a *Admissions) Has(routeID, player string) bool {
	element := a.routes[routeID]
	return element != nil && slices.Contains(element.Value.(*route).players, player)
}

// Count is how many players were admitted on a route.
func (a *Admissions) Count(routeID string) int {
	if element := a.routes[routeID]; element != nil {
		return len(element.Value.(*route).players)
	}
	return 0
}

// Counts gives the number of players admitted on each route that is still remembered.
func (a *Admissions) Counts(now time.Time) map[string]int32 {
	for len(a.routes) > 0 && now.Sub(a.byAge.Front().Value.(*route).last) > admissionMemory {
		a.dropOldest()
	}
	counts := make(map[string]int32, len(a.routes))
	for id, element := range a.routes {
		counts[id] = int32(len(element.Value.(*route).players))
	}
	return counts
}

func (a *Admissions) dropOldest() {
	delete(a.routes, a.byAge.Remove(a.byAge.Front()).(*route).id)
}
