package audit_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/mustermm/muster/internal/loadtest/audit"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

const (
	run = audit.Run("run")
	ana = "run-1-0"

	queued    = musterv1.TicketState_TICKET_STATE_QUEUED
	assigned  = musterv1.TicketState_TICKET_STATE_ASSIGNED
	arrived   = musterv1.TicketState_TICKET_STATE_ARRIVED
	cancelled = musterv1.TicketState_TICKET_STATE_CANCELLED
	failed    = musterv1.TicketState_TICKET_STATE_FAILED
)

var epoch = time.Unix(0, 0)

// A step is something that a game sees of ticket 1, whose only player is ana.
type step func(*audit.Audit)

func all(steps ...step) step {
	return func(a *audit.Audit) {
		for _, s := range steps {
			s(a)
		}
	}
}

func orderAt(lobby, id, match, address string, now time.Time) step {
	return func(a *audit.Audit) {
		a.Ordered(lobby, &musterv1.Teleport{
			OrderId: id, MatchId: match, Address: address, DeadlineSeconds: 10, Players: []*musterv1.Traveller{{Id: ana}},
		}, now)
	}
}

func order(id, match string) step { return orderAt("lobby", id, match, "arena", epoch) }
func orderFails(id string) step   { return func(a *audit.Audit) { a.OrderOver(id, ana) } }
func setOff(a *audit.Audit)       { a.SetOff(ana) }
func answer(match string) step    { return func(a *audit.Audit) { a.Presented(ana, match) } }
func admit(match string) step     { return all(setOff, answer(match)) }
func end(match string) step       { return func(a *audit.Audit) { a.Releasing(match); a.Released(match) } }

func rosterOf(match, player string) step {
	return func(a *audit.Audit) {
		a.Rostered("arena", &musterv1.Match{Id: match, Seats: []*musterv1.Seat{{Player: &musterv1.Player{Id: player}}}})
	}
}

func roster(match string) step { return rosterOf(match, ana) }

func abort(match string) step {
	return func(a *audit.Audit) { a.Aborted(&musterv1.MatchOver{MatchId: match}) }
}

func hear(state musterv1.TicketState, requeues int32, wait float64) step {
	return func(a *audit.Audit) {
		a.Heard("lobby", &musterv1.Ticket{Id: "run-1", State: state, Requeues: requeues, WaitSeconds: wait, Reason: musterv1.Reason_REASON_NO_SHOW})
	}
}

func cancel(state musterv1.TicketState, match string) step {
	return func(a *audit.Audit) {
		a.Cancelling(1)
		a.CancelAnswered(1, &musterv1.Ticket{State: state, MatchId: match})
	}
}

func trip(id, match string, requeues int32) step {
	return all(roster(match), order(id, match), admit(match), hear(arrived, requeues, 5), end(match))
}

func start() *audit.Audit {
	a := audit.New(run, audit.Hooks{})
	a.Opened("arena", 2)
	a.Sent("lobby", 1, 1, epoch)
	a.Enqueued(1, true)
	return a
}

func TestHonestStoriesPassAndLeaveNoNotes(t *testing.T) {
	firstTry := all(roster("m1"), order("o1", "m1"), orderFails("o1"))
	for name, story := range map[string]step{
		"a plain trip":              trip("o1", "m1", 0),
		"events repeat":             all(roster("m1"), order("o1", "m1"), trip("o1", "m1", 0), hear(arrived, 0, 5)),
		"Admit answers last":        all(order("o1", "m1"), setOff, roster("m1"), hear(arrived, 0, 0), end("m1"), answer("m1")),
		"the arena hears last":      all(order("o1", "m1"), admit("m1"), hear(arrived, 0, 0), roster("m1"), end("m1")),
		"cancelled in time":         all(cancel(cancelled, ""), hear(cancelled, 0, 0)),
		"cancelled too late":        all(cancel(assigned, "m1"), trip("o1", "m1", 0)),
		"a late cancel is kept":     all(firstTry, cancel(assigned, "m1"), hear(cancelled, 0, 0), abort("m1")),
		"a retry":                   all(firstTry, trip("o2", "m1", 0)),
		"a retry after the lapse":   all(order("o1", "m1"), orderAt("lobby", "o2", "m1", "arena", epoch.Add(10*time.Second)), trip("o2", "m1", 0)),
		"the abort is heard late":   all(firstTry, hear(queued, 1, 2), trip("o2", "m2", 1), abort("m1")),
		"a freed slot is told late": all(rosterOf("x", "other"), rosterOf("y", "other"), trip("o1", "m1", 0), abort("x"), end("y")),
	} {
		t.Run(name, func(t *testing.T) {
			a := start()
			story(a)
			if !a.Settled() || a.Tally().Live() != 0 {
				t.Errorf("notes are left; %+v", a.Tally())
			}
			if findings := a.Finish(); len(findings.Breaches) > 0 {
				t.Error(findings.Examples)
			}
		})
	}
}

func TestEachPlantedBreachIsCaught(t *testing.T) {
	firstTry := all(roster("m1"), order("o1", "m1"), orderFails("o1"))
	for _, planted := range []struct {
		name  string
		want  audit.Kind
		story step
	}{
		{"never ends", audit.Lost, all()},
		{"arrives and the lobby is not told", audit.Lost, all(roster("m1"), order("o1", "m1"), admit("m1"), end("m1"))},
		{"on two rosters", audit.DoubleMatched, all(roster("m2"), trip("o1", "m1", 0), abort("m2"))},
		{"on a roster after arriving", audit.DoubleMatched, all(trip("o1", "m1", 0), roster("m2"), abort("m2"))},
		{"ordered after arriving", audit.DoubleMatched, all(trip("o1", "m1", 0), order("o2", "m2"))},
		{"admitted twice", audit.DoubleMatched, all(firstTry, admit("m1"), hear(queued, 1, 0), trip("o2", "m2", 1), end("m1"))},
		{"admitted to the wrong match", audit.DoubleMatched, all(order("o1", "m1"), admit("m2"), trip("o1", "m1", 0))},
		{"ends twice", audit.WrongEnding, all(trip("o1", "m1", 0), hear(failed, 0, 5))},
		{"arrives without travelling", audit.WrongEnding, hear(arrived, 0, 0)},
		{"fails though admitted", audit.WrongEnding, all(roster("m1"), order("o1", "m1"), admit("m1"), hear(failed, 0, 0), end("m1"))},
		{"fails with no reason", audit.WrongEnding, func(a *audit.Audit) { a.Heard("lobby", &musterv1.Ticket{Id: "run-1", State: failed}) }},
		{"ordered after a cancel", audit.CancelBroken, all(cancel(cancelled, ""), order("o1", "m1"), hear(cancelled, 0, 0))},
		{"ordered once forgotten", audit.CancelBroken, all(cancel(cancelled, ""), hear(cancelled, 0, 0), order("o1", "m1"))},
		{"cancelled on the way", audit.CancelBroken, all(order("o1", "m1"), admit(""), cancel(cancelled, ""), hear(cancelled, 0, 0))},
		{"a cancel does nothing", audit.CancelBroken, all(cancel(queued, ""), trip("o1", "m1", 0))},
		{"queued after a late cancel", audit.LateCancelForgotten, all(firstTry, cancel(assigned, "m1"), abort("m1"), hear(queued, 1, 0), trip("o2", "m2", 1))},
		{"sent to another arena", audit.TwoDestinations, all(roster("m1"), orderAt("lobby", "o1", "m1", "elsewhere", epoch), trip("o1", "m1", 0))},
		{"two orders at once", audit.TwoOrders, all(order("o1", "m1"), trip("o2", "m1", 0))},
		{"moved by another lobby", audit.WrongLobby, all(orderAt("other", "o1", "m1", "arena", epoch), trip("o1", "m1", 0))},
		{"a lost seat is given", audit.RevokedSeatAdmitted, all(hear(failed, 0, 0), func(a *audit.Audit) { a.PresentedLate(ana, true) })},
		{"queued again from zero", audit.WaitLost, all(firstTry, func(a *audit.Audit) { a.Waited(1, 3) }, hear(queued, 1, 0), abort("m1"), trip("o2", "m2", 1))},
		{"a third match in two slots", audit.OverSlots, all(rosterOf("x", "other"), rosterOf("y", "other"), trip("o1", "m1", 0), end("x"), end("y"))},
		{"a match never ends", audit.SlotLeaked, all(roster("m1"), order("o1", "m1"), admit("m1"), hear(arrived, 0, 0))},
		{"a released match is still listed", audit.SlotLeaked, all(trip("o1", "m1", 0), func(a *audit.Audit) { a.LeftOver("arena", "m1") })},
	} {
		t.Run(planted.name, func(t *testing.T) {
			a := start()
			planted.story(a)
			findings := a.Finish()
			if got := slices.Collect(maps.Keys(findings.Breaches)); len(got) != 1 || got[0] != planted.want {
				t.Errorf("want only %s, got %q", planted.want, findings.Examples)
			}
		})
	}
}

func TestIDsOfOtherRunsAreNotOurs(t *testing.T) {
	if ticket, member := run.ParsePlayer(run.Player(42, 3)); ticket != 42 || member != 3 {
		t.Errorf("got ticket %d, member %d", ticket, member)
	}
	for _, id := range []string{"", "-", "ana", "run", "run-1", "run2-1-0", "run-x-0", "run-1-x", "run-1--1", "run-99999999999999999999-0"} {
		if ticket, _ := run.ParsePlayer(id); ticket != 0 {
			t.Errorf("%q is of ticket %d", id, ticket)
		}
	}
}
