package lobbyagent

import (
	"slices"

	"github.com/mustermm/muster/internal/agent/link"
	"github.com/mustermm/muster/internal/agent/teleport"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// travel sends the players who are still expected on their way.
func (t *ticket) travel(route *wirev1.Route) {
	l := t.lobby
	if route.GetId() == t.route {
		if t.moving {
			l.Tracker.Arrived(t.trip, route.GetPlayers())
		}
		return
	}
	if t.cancels > 0 { // If the seats are lost meanwhile, the cancel will succeed.
		return
	}
	t.callOff()
	t.route, t.ordered = route.GetId(), l.Presence.Now()
	var absent []string
	present := route.GetPlayers()
	if !t.everyoneHere() {
		present = slices.DeleteFunc(slices.Clone(present), func(player *musterv1.Traveller) bool {
			if !l.Presence.Here(player.Id) {
				absent = append(absent, player.Id)
			}
			return !l.Presence.Here(player.Id)
		})
	}
	if len(absent) > 0 {
		report := &wirev1.Travel{RouteId: t.route, PlayerIds: absent}
		if !t.inherited { // Otherwise they may have left under an earlier run's order.
			report.Failure = musterv1.Reason_REASON_PLAYER_LEFT
		}
		t.Travel(report)
	}
	t.trip, t.moving = &teleport.Trip{Owner: t, ToMatch: true, Rank: t.number, Inherited: t.inherited}, len(present) > 0
	t.inherited = false
	l.Tracker.Send(l.Now, t.trip, route, present)
}

func (t *ticket) callOff() {
	if t.moving {
		t.lobby.Tracker.Withdraw(t.lobby.Now, t.trip, t.view.Ticket.Reason)
	}
}

// Travel implements agent.TripOwner, as do Departed, Failed and Finished.
func (t *ticket) Travel(report *wirev1.Travel) {
	if !t.ended {
		report.TicketId = t.id
		t.ask(link.Owed, nil, &wirev1.Op{Kind: &wirev1.Op_Travel{Travel: report}}, nil)
	}
}

func (t *ticket) Departed(player string) { t.lobby.Presence.Departed(player, t, t.ordered) }

func (t *ticket) Failed(players []string, _ musterv1.Reason) {
	t.log().Info("a teleport to a match failed for good", "players", len(players))
}

func (t *ticket) Finished(trip *teleport.Trip) {
	if trip == t.trip {
		t.moving = false
		t.reconcile()
	}
}
