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
			only(t, a, planted.want)
		})
	}
}

func only(t *testing.T, a *audit.Audit, want audit.Kind) {
	t.Helper()
	findings := a.Finish()
	if got := slices.Collect(maps.Keys(findings.Breaches)); want == "" && len(got) > 0 || want != "" && (len(got) != 1 || got[0] != want) {
		t.Errorf("want only %q, got %q", want, findings.Examples)
	}
}

func TestMovesAreJudged(t *testing.T) {
	carry := func(a *audit.Audit) { a.Waited(1, 3); a.Carrying(ana, "fresh") }
	tell := func(lobby string, ticket *musterv1.Ticket) step {
		ticket.Id, ticket.Reason = "run-1", musterv1.Reason_REASON_MOVED
		return func(a *audit.Audit) { a.Heard(lobby, ticket) }
	}
	playOn := all(roster("m1"), orderAt("fresh", "o1", "m1", "arena", epoch), admit("m1"), tell("fresh", &musterv1.Ticket{State: arrived, WaitSeconds: 9}), end("m1"))
	land := func(player, server, build string, population int) step {
		return func(a *audit.Audit) {
			a.Landed(audit.Landing{Player: player, PartySize: 2, Migration: true, Server: server, Build: build, Population: population, Capacity: 10})
		}
	}
	acquire := func(fence int64) step { return func(a *audit.Audit) { a.Acquired(ana, fence) } }
	save := func(fence int64, accepted bool) step { return func(a *audit.Audit) { a.Saved(ana, fence, accepted) } }
	closes := func(a *audit.Audit) { a.Closed("lobby") }
	const ben = "run-1-1"
	played := trip("o1", "m1", 0)

	for name, c := range map[string]struct {
		want  audit.Kind
		story step
	}{
		"a ticket moves":           {"", all(carry, tell("fresh", &musterv1.Ticket{State: queued, WaitSeconds: 4}), playOn)},
		"the old lobby hears last": {"", all(carry, playOn, tell("lobby", &musterv1.Ticket{State: queued, MovedTo: "fresh"}))},
		"the lobby closes unaware": {"", all(roster("m1"), order("o1", "m1"), setOff, closes, answer("m1"), end("m1"))},
		"one member is a trip ahead": {"", all(played,
			land(ana, "a", "2", 1), land(ana, "b", "2", 1), land(ben, "a", "2", 1), land(ben, "b", "2", 2))},
		"fences rise":                 {"", all(played, acquire(1), save(1, true), acquire(2), save(2, true))},
		"a ticket stays behind":       {audit.Lost, all(carry, tell("lobby", &musterv1.Ticket{State: cancelled, WaitSeconds: 4}))},
		"a ticket goes with its host": {audit.Lost, closes},
		"a ticket starts afresh":      {audit.WaitLost, all(carry, tell("fresh", &musterv1.Ticket{State: queued}), playOn)},
		"a drop":                      {audit.Dropped, all(played, func(a *audit.Audit) { a.Disconnected(ana, "was kicked") })},
		"the old build":               {audit.OldBuild, all(played, land(ana, "a", "1", 1))},
		"two lobbies":                 {audit.PartySplit, all(played, land(ana, "a", "2", 1), land(ben, "b", "2", 1))},
		"one too many":                {audit.ServerOverfilled, all(played, land(ana, "a", "2", 11))},
		"a fence is used twice":       {audit.StaleSave, all(played, acquire(2), acquire(2))},
		"a late save gets in":         {audit.StaleSave, all(played, acquire(1), acquire(2), save(1, true))},
	} {
		t.Run(name, func(t *testing.T) {
			a := start()
			a.Expect(audit.Rules{Build: "2"})
			c.story(a)
			only(t, a, c.want)
		})
	}
}

func TestReadyChecksBackfillAndReturnsAreJudged(t *testing.T) {
	accept := func(match string) step { return func(a *audit.Audit) { a.Accepting(match, 1) } }
	join := func(player string) step { return func(a *audit.Audit) { a.Joined("m1", "red", player) } }
	leave := func(a *audit.Audit) { a.Left("m1", ana) }
	playing := all(accept("m1"), roster("m1"), order("o1", "m1"), admit("m1"), join(ana), hear(arrived, 0, 0))
	again := func(match string) step {
		return all(func(a *audit.Audit) {
			a.Sent("lobby", 2, 1, epoch)
			a.Returns(2, 1)
			a.Enqueued(2, true)
		}, order("o2", match), admit(match), func(a *audit.Audit) {
			a.Rostered("arena", &musterv1.Match{Id: match, Seats: []*musterv1.Seat{{TicketId: "run-2", Player: &musterv1.Player{Id: ana}}}})
			a.Heard("lobby", &musterv1.Ticket{Id: "run-2", State: arrived})
		})
	}
	for name, c := range map[string]struct {
		want  audit.Kind
		story step
	}{
		"a leaver is replaced":     {"", all(playing, leave, join("other"))},
		"a leaver plays elsewhere": {"", all(playing, leave, accept("m2"), again("m2"), end("m2"))},
		"another match accepted":   {audit.NotAccepted, all(accept("m0"), trip("o1", "m1", 0))},
		"a seat is counted twice":  {audit.TeamOverfilled, all(playing, join("other"))},
		"a leaver is sent back":    {audit.SentBack, all(playing, leave, again("m1"))},
		"sent back under a new id": {audit.SentBack, all(playing, leave, func(a *audit.Audit) { a.OrderedBack("m1", "other") })},
		"only another mode asks": {"", all(func(a *audit.Audit) { a.Expect(audit.Rules{ReadyModes: []string{"other"}, ReadyCheck: true}) },
			roster("m1"), order("o1", "m1"), admit("m1"), hear(arrived, 0, 0))},
		"a second ticket": {audit.TwoTickets, all(func(a *audit.Audit) { a.EnqueuedAgain(1, true) }, playing)},
	} {
		t.Run(name, func(t *testing.T) {
			a := start()
			a.Expect(audit.Rules{ReadyCheck: true, Seats: map[string]int{"red": 1}})
			all(c.story, end("m1"))(a)
			only(t, a, c.want)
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
