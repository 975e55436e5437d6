package faults

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/mustermm/muster/internal/faults/history"
	"github.com/mustermm/muster/internal/faults/load"
	"github.com/mustermm/muster/internal/loadtest/audit"
)

// Report is the outcome of a run.
type Report struct {
	Seed  uint64
	Took  time.Duration
	Tally audit.Tally
	// Marathons is how many matches were kept running until the end.
	Marathons int
	Costs     []Cost

	Findings audit.Findings
	History  history.Verdict
	Seats    load.Seats
	// Problems are failures that none of those covers, such as a crash or a recovery that never came.
	Problems []string
}

// Cost is what one fault cost in time.
type Cost struct {
	Kind string
	// Lasted runs from the harm to the repair.
	Lasted time.Duration
	// Stall is the longest that any shard went without a match, up to the takeover if there is one. A fault of an agent has none.
	Stall time.Duration
	// Recovery runs from the repair until the victims are ready and every shard has matched again.
	Recovery time.Duration
}

func (c Cost) String() string {
	return fmt.Sprintf("lasted %s, stall %s, recovery %s", seconds(c.Lasted), seconds(c.Stall), seconds(c.Recovery))
}

func seconds(d time.Duration) string {
	if d == 0 {
		return "-"
	}
	return fmt.Sprintf("%.2f s", d.Seconds())
}

// Clean says that every promise was kept.
func (r *Report) Clean() bool {
	return len(r.Findings.Breaches)+r.History.Illegal+len(r.Seats.Wrongs)+len(r.Problems) == 0
}

func (r *Report) String() string {
	var text strings.Builder
	t, breaches := r.Tally, r.Findings.Breaches
	fmt.Fprintf(&text, "Seed %d: %d tickets through %d faults in %s.\n", r.Seed, t.Tickets, len(r.Costs), r.Took.Round(time.Second))
	fmt.Fprintf(&text, "Tickets: %d arrived, %d cancelled, %d expired, %d failed; %d times queued again. Reasons: %v\n",
		t.Arrived, t.Cancelled, t.Expired, t.Failed, t.Requeues, r.Findings.Reasons)
	fmt.Fprintf(&text, "Matches: %d made, %d aborted, %d kept running to the end.\n", t.Matches, t.MatchesAborted, r.Marathons)
	fmt.Fprintf(&text, "Backfill: %d players left a running match, and %d tickets were seated in one: %d players automatically, %d on request.\n",
		t.Leavers, t.Backfilled, r.Seats.FilledAutomatically, r.Seats.FilledOnRequest)
	fmt.Fprintf(&text, "Rejoin: %d players came back to a kept seat, %d to one that was offered; %d found it taken, %d the match over.\n",
		r.Seats.RejoinedKept, r.Seats.RejoinedOffered, r.Seats.Taken, r.Seats.Over)
	fmt.Fprintf(&text, "Audit: %d lost, %d matched twice, %d slots leaked. All breaches: %v\n",
		breaches[audit.Lost], breaches[audit.DoubleMatched], breaches[audit.SlotLeaked], breaches)
	fmt.Fprintf(&text, "History: %d calls of %d parties, %d with no answer; %d parties not linearizable.\n\n",
		r.History.Calls, r.History.Parties, r.History.Unknown, r.History.Illegal)
	r.writeCosts(&text)
	for _, line := range slices.Concat(r.Problems, r.Findings.Examples, r.History.Examples, r.Seats.Wrongs) {
		fmt.Fprintln(&text, "FAILED:", line)
	}
	return text.String()
}

func (r *Report) writeCosts(w io.Writer) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "Fault\tCount\tLasted, median\tmost\tStall, median\tmost\tRecovery, median\tmost")
	for _, k := range catalog {
		var lasted, stall, recovery []time.Duration
		for _, cost := range r.Costs {
			if cost.Kind == k.name {
				lasted, stall, recovery = append(lasted, cost.Lasted), append(stall, cost.Stall), append(recovery, cost.Recovery)
			}
		}
		if len(lasted) > 0 {
			fmt.Fprintf(table, "%s\t%d\t%s\t%s\t%s\n", k.name, len(lasted), spread(lasted), spread(stall), spread(recovery))
		}
	}
	_ = table.Flush() // A strings.Builder does not fail.
}

func spread(times []time.Duration) string {
	slices.Sort(times)
	return seconds(times[len(times)/2]) + "\t" + seconds(times[len(times)-1])
}
