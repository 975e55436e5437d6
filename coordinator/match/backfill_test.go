package match_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/mustermm/muster/coordinator/match"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

const trios = "teams: [{name: red, size: 3}, {name: blue, size: 3}], spread: {start: 100, after: {10s: 300}}"

func seat(id, team string, rating float64) *musterv1.Seat {
	return &musterv1.Seat{Player: &musterv1.Player{Id: id, Rating: rating}, Team: team, State: musterv1.SeatState_SEAT_STATE_ARRIVED}
}

func (r *rig) running(seats ...*musterv1.Seat) *match.Opening {
	r.Helper()
	for i, s := range seats {
		s.Party = int32(i + 1)
	}
	o, err := r.mode.NewOpening(&musterv1.Match{Region: r.mode.Regions[0], Seats: seats}, "")
	if err != nil {
		r.Fatal(err)
	}
	r.pool.Open(o)
	r.pass(0)
	return o
}

func TestBackfillTakesTheEmptiestTeamAndOneTicketARevision(t *testing.T) {
	r := newRig(t, modeOf(t, trios+", backfill: {}"))
	o := r.running(seat("a", "red", 1500), seat("b", "red", 1500), seat("c", "blue", 1500))
	r.add(party("too many", 1500, 1500, 1500), party("x", 1500), party("y", 1500))
	if r.want("x"); r.matches[0].Opening != o || r.entry("x").Team != "blue" {
		t.Errorf("got %+v", r.matches[0])
	}
	r.running(seat("a", "red", 1500), seat("b", "red", 1500), seat("c", "blue", 1500), seat("x", "blue", 1500))
	r.want("x", "y")
}

func TestBackfillEvensTheRatings(t *testing.T) {
	for rating, team := range map[float64]string{1550: "blue", 1460: "red"} {
		r := newRig(t, modeOf(t, trios+", backfill: {}"))
		r.running(seat("a", "red", 1540), seat("b", "blue", 1470))
		if r.add(party("x", rating)); r.entry("x").Team != team {
			t.Errorf("%v went to %s", rating, r.entry("x").Team)
		}
	}
}

func TestBackfillKeepsToTheLimitsAsTheyWiden(t *testing.T) {
	r := newRig(t, modeOf(t, trios+", backfill: {}"))
	r.running(seat("a", "red", 1500))
	r.add(party("far", 1750), party("never", 1900))
	r.want()
	r.pass(time.Minute)
	if r.want("far"); r.matches[0].at.Sub(start) != 10*time.Second {
		t.Errorf("filled after %v", r.matches[0].at.Sub(start))
	}
}

func TestALeaverIsNotSentBackAndAClosedOpeningTakesNobody(t *testing.T) {
	r := newRig(t, modeOf(t, trios+", backfill: {}"))
	leaver := seat("leaver", "blue", 1500)
	leaver.State = musterv1.SeatState_SEAT_STATE_LEFT
	o := r.running(seat("a", "red", 1500), leaver)
	r.add(party("leaver", 1500))
	r.pool.Close(o)
	r.add(party("x", 1500))
	r.want()
	r.pool.Open(o)
	r.pass(0)
	r.want("x")
}

func TestBackfillFindsTheMissingRoleAndMovesNobodyFromTheirs(t *testing.T) {
	r := newRig(t, modeOf(t, "teams: [{name: crew, size: 2}], attributes: {plays: {type: list}}, rules: [{roles: plays, need: {tank: 1, healer: 1}}], backfill: {}"))
	both := seat("a", "crew", 1500)
	both.Role, both.Player.Attributes = "healer", map[string]*structpb.Value{"plays": valueOf([]any{"tank", "healer"})}
	r.running(both)
	r.add(with(party("healer", 1500), "plays", []any{"healer"}))
	r.want()
	r.add(with(party("either", 1500), "plays", []any{"healer", "tank"}))
	if r.want("either"); !slices.Equal(r.entry("either").Roles, []string{"tank"}) {
		t.Errorf("got the role %v", r.entry("either").Roles)
	}
}

func TestANewcomerMustAcceptWhicheverSharedMapIsBeingPlayed(t *testing.T) {
	r := newRig(t, modeOf(t, trios+", attributes: {maps: {type: list}}, rules: [{overlap: maps}], backfill: {}"))
	seated, shared := seat("a", "red", 1500), map[string]*structpb.Value{"maps": valueOf([]any{"dust", "ice"})}
	seated.Player.Attributes = shared
	o, err := r.mode.NewOpening(&musterv1.Match{Region: "default", Seats: []*musterv1.Seat{seated}, Attributes: shared}, "")
	if err != nil {
		t.Fatal(err)
	}
	r.pool.Open(o)
	r.add(with(party("one", 1500), "maps", []any{"ice"}), with(party("both", 1500), "maps", []any{"ice", "lava", "dust"}))
	r.want("both")
}

func TestTheModeSaysWhetherBackfillGoesFirst(t *testing.T) {
	for order, want := range map[string]string{"first": "y", "last": "x y"} {
		r := newRig(t, modeOf(t, "teams: [{name: red, size: 1}, {name: blue, size: 1}], spread: 100, backfill: {order: "+order+"}"))
		r.running(seat("a", "red", 1500))
		r.add(party("x", 1650), party("y", 1580))
		r.want(want)
		if r.add(party("z", 1450)); order == "last" {
			r.want(want, "z")
		}
	}
}

func TestAGuestsMatchIsLeftToItsOwnerForAMoment(t *testing.T) {
	r := newRig(t, modeOf(t, duel))
	r.add(party("own", 1499))
	r.pool.AddGuest(r.ticket(party("guest", 1501)), r.now)
	r.pass(50 * time.Millisecond)
	if tickets, _ := r.pool.Size(); tickets != 1 {
		t.Errorf("the pool counts %d tickets", tickets)
	}
	r.want()
	r.pass(time.Second)
	r.want("guest own")

	r.pool.AddGuest(r.ticket(party("earlier guest", 1501)), r.now)
	r.pass(time.Millisecond)
	r.add(party("later", 1499))
	r.want("guest own", "earlier guest later")
}

// BenchmarkArrivalAmongOpenings times a ticket from NewTicket to its match or seat. A filled match opens again at once.
func BenchmarkArrivalAmongOpenings(b *testing.B) {
	for _, open := range []int{0, 10_000} {
		for _, fit := range []bool{true, false} {
			b.Run(fmt.Sprintf("open=%d/fit=%v", open, fit), func(b *testing.B) {
				r, d := newRig(b, modeOf(b, arena+", target_wait: 2s, backfill: {}")), newDice(1)
				requests := make([]*request, 4096)
				for i := range requests {
					// Each match lacks one player, so pairs fit none and must be matched as usual.
					if requests[i] = d.rated(i, 1); !fit {
						requests[i] = party(fmt.Sprint(i), requests[i].Players[0].Rating, requests[i].Players[0].Rating)
					}
				}
				if !fit {
					r = newRig(b, modeOf(b, "teams: {count: 2, size: 4}, spread: 300, target_wait: 2s, backfill: {}"))
				}
				for i := range open {
					var seats []*musterv1.Seat
					for k := range r.mode.MaxPlayers() - 1 {
						seats = append(seats, seat(fmt.Sprint("p", i, "-", k), r.mode.Teams[k%2].Name, requests[i%len(requests)].Players[0].Rating+float64(k)))
					}
					r.running(seats...)
				}
				for i := 0; b.Loop(); i++ {
					r.now = r.now.Add(time.Millisecond)
					r.pool.Add(r.ticket(requests[i%len(requests)]), r.now)
					for m, ok := r.pool.Next(r.now); ok; m, ok = r.pool.Next(r.now) {
						if m.Opening != nil {
							r.pool.Open(m.Opening)
						}
					}
				}
			})
		}
	}
}
