// Package audit checks Muster's promises against what the simulated games saw. It asks the coordinators
// nothing and does no I/O.
//
// Each lobby and arena hears its own events in order, but nothing orders one game against another, or a
// call's answer against an event. So every check holds in whichever order those reach it.
package audit

import (
	"cmp"
	"fmt"
	"maps"
	"sync"
	"time"

	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// Kind names a broken promise.
type Kind string

// The breaches that a game can see.
const (
	Lost                Kind = "lost"                // An acknowledged ticket's lobby never heard it end.
	DoubleMatched       Kind = "doubleMatched"       // A ticket had two seats at once, or a player was admitted twice.
	WrongEnding         Kind = "wrongEnding"         // A ticket ended twice, with no reason, or against what the arena saw.
	CancelBroken        Kind = "cancelBroken"        // A cancelled ticket's players were moved, or Cancel gave neither answer.
	LateCancelForgotten Kind = "lateCancelForgotten" // A ticket was queued again after a cancel that came too late.
	TwoDestinations     Kind = "twoDestinations"     // One match was given two servers.
	TwoOrders           Kind = "twoOrders"           // A player was ordered to move with an order still under way.
	WrongLobby          Kind = "wrongLobby"          // A lobby was told about a player who is not its own.
	RevokedSeatAdmitted Kind = "revokedSeatAdmitted" // A code worked after its seat was lost.
	WaitLost            Kind = "waitLost"            // A ticket's waiting time fell.
	OverSlots           Kind = "overSlots"           // An arena held more matches than it has slots.
	SlotLeaked          Kind = "slotLeaked"          // A slot was still held at the end.
	TwoTickets          Kind = "twoTickets"          // A player with a live ticket was given another.
	NotAccepted         Kind = "notAccepted"         // A match got a server before all its players had accepted.
	TeamOverfilled      Kind = "teamOverfilled"      // A team had more players than seats.
	SentBack            Kind = "sentBack"            // A leaver was ordered to the match that they had left.
	Dropped             Kind = "dropped"             // A player was disconnected, or never got back to a lobby.
	OldBuild            Kind = "oldBuild"            // A player of a closing server landed on the old build.
	PartySplit          Kind = "partySplit"          // A party landed on two lobbies.
	ServerOverfilled    Kind = "serverOverfilled"    // A lobby or hall had more players than its capacity.
	StaleSave           Kind = "staleSave"           // A save under an outdated fencing number was, or would be, accepted.
)

const (
	maxExamples      = 20
	defaultWaitSlack = 20 * time.Millisecond
	// How many settled tickets are still known by their ending, at two bytes each.
	endingsKept = 1 << 20
)

// Hooks let a driver pace and time the run. They are called under the audit's lock, so they must be quick.
type Hooks struct {
	// Assigned gets the time from when a ticket was due to its first teleport order.
	Assigned func(time.Duration)
	// Progress is called when a ticket ends or a slot is freed.
	Progress func()
	// WaitSlack is how far a ticket's waiting time may fall, for rounding and for the clocks of two coordinators.
	// It is 20 ms by default; a slow link needs more.
	WaitSlack time.Duration
}

// Rules is what a run's configuration adds to the promises.
type Rules struct {
	// ReadyModes and SeatsModes are those that ReadyCheck and Seats hold for. Nil means every mode.
	ReadyModes, SeatsModes []string
	ReadyCheck             bool
	// Seats is each team's size, by name, in a mode with backfill. Its arenas must report every leaver to Left.
	Seats map[string]int
	// Build is what the players of closing servers must land on.
	Build string
}

// Tally counts what has been seen so far.
type Tally struct {
	Tickets   int `json:"tickets"`
	Arrived   int `json:"arrived"`
	Cancelled int `json:"cancelled"`
	Expired   int `json:"expired"`
	Failed    int `json:"failed"`
	// Refused tickets were never acknowledged.
	Refused        int `json:"refused"`
	Requeues       int `json:"requeues"`
	CancelsTooLate int `json:"cancelsTooLate"`
	// LateArrivals came with the code of a seat that they had lost.
	LateArrivals   int `json:"lateArrivals"`
	Matches        int `json:"matches"`
	MatchesAborted int `json:"matchesAborted"`
	// Returning tickets had players who had played before. SecondEnqueues were refused, as they must be.
	Returning      int `json:"returning,omitempty"`
	SecondEnqueues int `json:"secondEnqueues,omitempty"`
	// Leavers left a running match. Backfilled tickets were given seats in one.
	Leavers    int `json:"leavers,omitempty"`
	Backfilled int `json:"backfilled,omitempty"`
	// Unanswered tickets are waiting for Enqueue's answer.
	Unanswered int `json:"-"`
	// MatchesOver have freed their slot.
	MatchesOver int `json:"-"`
}

// Live counts the tickets that were sent and have not ended.
func (t Tally) Live() int {
	return t.Tickets - t.Arrived - t.Cancelled - t.Expired - t.Failed - t.Refused
}

// Findings is the audit's verdict.
type Findings struct {
	Breaches map[Kind]int `json:"breaches"`
	// Examples describes the first few.
	Examples []string `json:"examples,omitempty"`
	// Reasons counts why tickets ended without arriving.
	Reasons map[string]int `json:"reasons,omitempty"`
}

// Audit holds notes on live tickets and matches only. It is safe for concurrent use.
type Audit struct {
	run   Run
	hooks Hooks
	rules Rules

	mu       sync.Mutex
	tickets  map[uint64]*ticket
	endings  []ending // by ticket number, modulo endingsKept
	newest   uint64
	matches  map[string]*match
	arenas   map[string]*arena
	tally    Tally
	findings Findings

	// returned gives the live ticket of players who have come back, by the number in their ids.
	returned map[uint64]uint64
	accepted acceptances
	deploy   deploy
}

// New starts the audit of one run. Ids of other runs are ignored.
func New(run Run, hooks Hooks) *Audit {
	if hooks.Assigned == nil {
		hooks.Assigned = func(time.Duration) {}
	}
	if hooks.Progress == nil {
		hooks.Progress = func() {}
	}
	hooks.WaitSlack = cmp.Or(hooks.WaitSlack, defaultWaitSlack)
	return &Audit{
		run:      run,
		hooks:    hooks,
		tickets:  map[uint64]*ticket{},
		endings:  make([]ending, endingsKept),
		matches:  map[string]*match{},
		arenas:   map[string]*arena{},
		findings: Findings{Breaches: map[Kind]int{}, Reasons: map[string]int{}},
		returned: map[uint64]uint64{},
		deploy:   deploy{closed: map[string]bool{}, homes: map[uint64][][]string{}, fences: map[string]int64{}},
	}
}

// Expect adds to what is checked. Call it before the games start.
func (a *Audit) Expect(rules Rules) { a.rules = rules }

// Tally gives the counts so far.
func (a *Audit) Tally() Tally {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.tally
}

// Settled says that every ticket and match has been seen to its end, so that no notes are held.
func (a *Audit) Settled() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.tickets)+len(a.matches) == 0
}

// Finish treats whatever is still open as a breach, and gives the verdict. Call it once the games have stopped.
func (a *Audit) Finish() Findings {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, t := range a.tickets {
		switch {
		case t.final != unspecified:
			a.settle(t)
		case t.acknowledged:
			a.breach(Lost, "ticket %d never ended, as far as %s heard", t.number, t.lobby)
		}
	}
	for _, m := range a.matches {
		a.convict(m)
		if m.listed {
			a.breach(SlotLeaked, "the agent of %s still lists match %s", m.address, m.id)
		} else if m.open {
			a.breach(SlotLeaked, "match %s still holds a slot on %s", m.id, m.address)
		}
	}
	for address, arena := range a.arenas {
		for range arena.excess {
			a.breach(OverSlots, "%s was given a match with all %d slots held", address, arena.slots)
		}
	}
	clear(a.tickets)
	clear(a.matches)
	clear(a.arenas)
	return Findings{maps.Clone(a.findings.Breaches), a.findings.Examples, maps.Clone(a.findings.Reasons)}
}

func (a *Audit) breach(kind Kind, format string, args ...any) {
	a.findings.Breaches[kind]++
	if len(a.findings.Examples) < maxExamples {
		a.findings.Examples = append(a.findings.Examples, string(kind)+": "+fmt.Sprintf(format, args...))
	}
}

const (
	unspecified = musterv1.TicketState_TICKET_STATE_UNSPECIFIED
	queued      = musterv1.TicketState_TICKET_STATE_QUEUED
	arrived     = musterv1.TicketState_TICKET_STATE_ARRIVED
	cancelled   = musterv1.TicketState_TICKET_STATE_CANCELLED
	expired     = musterv1.TicketState_TICKET_STATE_EXPIRED
	failed      = musterv1.TicketState_TICKET_STATE_FAILED
)

// Final says whether a ticket in this state has ended.
func Final(state musterv1.TicketState) bool {
	return state == arrived || state == cancelled || state == expired || state == failed
}
