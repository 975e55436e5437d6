// Package history records the enqueues, cancels and admissions that the games asked for, and checks with
// porcupine that one order of them, each within its own call, explains every answer.
//
// Calls that share no player cannot constrain each other, so each party is checked alone.
package history

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/anishathalye/porcupine"
)

const (
	maxExamples = 5
	// partyTimeout is thousands of times what a party's dozen calls take.
	partyTimeout = 10 * time.Second
	never        = math.MaxInt64
)

// Ticket names one of the tickets of a party. A party keeps its players and its size.
type Ticket struct {
	Party uint64
	// Turn counts the party's tickets, and is below MaxTurns.
	Turn, Size uint8
}

// History is safe for concurrent use.
type History struct {
	start time.Time

	mu      sync.Mutex
	entries []entry
	unknown map[Call]bool
}

type entry struct {
	Call
	Answer
	called, returned int64
}

// New starts a history.
func New() *History { return &History{start: time.Now(), unknown: map[Call]bool{}} }

// Add records a call that began at the given time and has just returned. One whose outcome is Unknown may take
// effect at any later time.
func (h *History) Add(began time.Time, call Call, answer Answer) {
	e := entry{call, answer, int64(began.Sub(h.start)), int64(time.Since(h.start))}
	h.mu.Lock()
	defer h.mu.Unlock()
	if answer.Outcome == Unknown {
		// Every call takes effect once at most, so the first unknown try stands for all the others.
		if h.unknown[call] {
			return
		}
		h.unknown[call], e.returned = true, never
	}
	h.entries = append(h.entries, e)
}

// Heard records news of a ticket's end, which may have come about at any earlier time.
func (h *History) Heard(ticket Ticket, outcome Outcome) {
	h.Add(h.start, Call{Kind: End, Ticket: ticket}, Answer{Outcome: outcome})
}

// Verdict is the result of a check.
type Verdict struct {
	Parties, Calls int
	// Unknown counts the calls that got no answer.
	Unknown int
	// Illegal counts the parties for which no order was found, and Examples shows the calls of the first few.
	Illegal  int
	Examples []string
}

// Check judges everything that has been added.
func (h *History) Check() Verdict {
	h.mu.Lock()
	defer h.mu.Unlock()
	slices.SortFunc(h.entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.Party, b.Party), cmp.Compare(a.called, b.called))
	})
	v := Verdict{Calls: len(h.entries), Unknown: len(h.unknown)}
	var ops []porcupine.Operation
	for i, e := range h.entries {
		ops = append(ops, porcupine.Operation{Input: e.Call, Output: e.Answer, Call: e.called, Return: e.returned})
		if i+1 < len(h.entries) && h.entries[i+1].Party == e.Party {
			continue
		}
		v.Parties++
		if porcupine.CheckOperationsTimeout(model, ops, partyTimeout) != porcupine.Ok {
			if v.Illegal++; len(v.Examples) < maxExamples {
				v.Examples = append(v.Examples, describe(h.entries[i+1-len(ops):i+1]))
			}
		}
		ops = nil
	}
	return v
}

func describe(entries []entry) string {
	var text strings.Builder
	fmt.Fprintf(&text, "party %d, of %d:", entries[0].Party, entries[0].Size)
	for _, e := range entries {
		returned := "never"
		if e.returned != never {
			returned = fmt.Sprintf("%.3f s", time.Duration(e.returned).Seconds())
		}
		fmt.Fprintf(&text, "\n  %.3f s to %s: ticket %d: %s", time.Duration(e.called).Seconds(), returned, e.Turn, kindNames[e.Kind])
		if e.Kind == Admit {
			fmt.Fprintf(&text, " player %d to match %08x", e.Member, e.To)
		}
		fmt.Fprintf(&text, ": %s", outcomeNames[e.Outcome])
		if e.Outcome == TooLate {
			fmt.Fprintf(&text, ", match %08x", e.Match)
		}
	}
	return text.String()
}
