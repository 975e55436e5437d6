package loadtest

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/DataDog/sketches-go/ddsketch"
	"github.com/dustin/go-humanize"

	"github.com/mustermm/muster/internal/loadtest/audit"
	"github.com/mustermm/muster/internal/loadtest/game"
)

// Report is the outcome of a run. Figures "a ticket" are over the tickets that arrived.
type Report struct {
	Mode    string `json:"mode"`
	Lobbies int    `json:"lobbies"`
	Arenas  int    `json:"arenas"`
	Seed    uint64 `json:"seed"`

	audit.Tally
	Lost          int `json:"lost"`
	DoubleMatched int `json:"doubleMatched"`
	audit.Findings
	// Deploy is set by a rollout, and Waiting by tickets that were left waiting.
	*Deploy
	Waiting *Weight `json:"waiting,omitempty"`
	// Failure says why the run did not pass. It is empty if it did.
	Failure string `json:"failure,omitempty"`

	// Seconds runs from the first ticket to the end of the last match.
	Seconds          float64 `json:"seconds"`
	TicketsPerSecond float64 `json:"ticketsPerSecond"`
	// CPUMicrosPerTicket counts this whole process, the simulated games included.
	CPUMicrosPerTicket  float64 `json:"cpuMicrosPerTicket"`
	CPUMicrosPerKVWrite float64 `json:"cpuMicrosPerKvWrite,omitempty"`
	AssignP50Ms         float64 `json:"assignP50Ms"`
	AssignP99Ms         float64 `json:"assignP99Ms"`
	WritesPerTicket     float64 `json:"writesPerTicket,omitempty"`
	Commits             uint64  `json:"commits,omitempty"`
	Conflicts           uint64  `json:"conflicts,omitempty"`
	BusiestCoordinator  float64 `json:"busiestCoordinator,omitempty"`
	HintsDropped        int64   `json:"hintsDropped,omitempty"`
	PeakHeapBytes       uint64  `json:"peakHeapBytes"`
	PeakStoreBytes      uint64  `json:"peakStoreBytes"`
	PeakRecordBytes     uint64  `json:"peakRecordBytes"`
	PeakHistoryBytes    uint64  `json:"peakHistoryBytes"`

	Samples []Sample `json:"samples,omitempty"`
}

// Deploy is the outcome of a rollout.
type Deploy struct {
	Players int `json:"players"`
	// Replaced of the Servers were drained and have gone.
	Servers        int     `json:"servers"`
	Replaced       int     `json:"replaced"`
	RolloutSeconds float64 `json:"rolloutSeconds"`
	audit.Moves
	stopped error
}

func (r *Report) conclude(findings audit.Findings, latency *ddsketch.DDSketch, opts *Options) {
	r.Findings, r.Lost, r.DoubleMatched = findings, findings.Breaches[audit.Lost], findings.Breaches[audit.DoubleMatched]
	if quantiles, err := latency.GetValuesAtQuantiles([]float64{0.5, 0.99}); err == nil { // Otherwise nobody was matched.
		r.AssignP50Ms, r.AssignP99Ms = quantiles[0], quantiles[1]
	}
	faultless := opts.Faults == game.Faults{}
	switch {
	case len(r.Breaches) > 0:
		r.Failure = "promises were broken: " + counts(r.Breaches)
	case r.Deploy != nil && r.stopped != nil:
		r.Failure = "the rollout stopped: " + r.stopped.Error()
	case r.Deploy != nil && r.StaleSaves > 0:
		r.Failure = fmt.Sprintf("%d saves came after the player's lock had been handed on", r.StaleSaves)
	case r.Deploy != nil && r.MatchesAborted > 0:
		r.Failure = fmt.Sprintf("%d matches were aborted in the rollout", r.MatchesAborted)
	case r.Live() > 0:
		r.Failure = fmt.Sprintf("%d tickets were never answered", r.Live())
	case faultless && r.Failed > 0:
		r.Failure = fmt.Sprintf("%d tickets failed with no fault injected", r.Failed)
	case faultless && opts.RatingSpread == 0 && r.Expired > 0:
		r.Failure = fmt.Sprintf("%d tickets of equal rating expired with no fault injected", r.Expired)
	case faultless && opts.RatingSpread == 0 && r.Arrived == 0 &&
		r.Tickets-opts.Waiting-r.SecondEnqueues >= 2*game.MatchSize(opts.mode()):
		r.Failure = "no ticket arrived"
	}
}

func counts[K ~string](of map[K]int) string {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(of)) {
		parts = append(parts, fmt.Sprintf("%s %d", key, of[key]))
	}
	return strings.Join(parts, ", ")
}

// String is one line of live progress.
func (s Sample) String() string {
	return fmt.Sprintf("%5.0f s %11s arrived %8s/s %8s live   heap %-8s store %s (records %s, history %s)", s.Seconds, humanize.Comma(int64(s.Arrived)),
		humanize.Comma(int64(s.TicketsPerSecond)), humanize.Comma(int64(s.Live)), humanize.Bytes(s.HeapBytes),
		humanize.Bytes(s.StoreBytes), humanize.Bytes(s.RecordBytes), humanize.Bytes(s.HistoryBytes))
}

// Print writes the report for a person.
func (r *Report) Print(out io.Writer) error {
	for _, s := range r.Samples {
		fmt.Fprintln(out, s)
	}
	w := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	row := func(name, format string, args ...any) { fmt.Fprintf(w, "%s\t%s\n", name, fmt.Sprintf(format, args...)) }
	row("Run", "%s on %d lobbies and %d arenas, %.1f s, seed %d", r.Mode, r.Lobbies, r.Arenas, r.Seconds, r.Seed)
	row("Tickets", "%d: %d arrived, %d cancelled, %d expired, %d failed", r.Tickets, r.Arrived, r.Cancelled, r.Expired, r.Failed)
	if len(r.Reasons) > 0 {
		row("Reasons", "%s", counts(r.Reasons))
	}
	if r.Requeues+r.CancelsTooLate+r.LateArrivals > 0 {
		row("Detours", "%d queued again, %d cancels too late, %d late arrivals", r.Requeues, r.CancelsTooLate, r.LateArrivals)
	}
	if r.Deploy == nil && r.Returning+r.SecondEnqueues > 0 {
		row("Players", "%d tickets of returning players, %d second tickets refused", r.Returning, r.SecondEnqueues)
	}
	row("Matches", "%d, of which %d aborted", r.Matches, r.MatchesAborted)
	if r.Leavers+r.Backfilled > 0 {
		row("Backfill", "%d players left, %d tickets joined running matches", r.Leavers, r.Backfilled)
	}
	if r.Deploy != nil {
		row("Rollout", "%d of %d servers replaced in %.1f s, under %d players", r.Replaced, r.Servers, r.RolloutSeconds, r.Players)
		row("Moves", "%d migrated, %d stops in a hall, %d tickets moved; %d dropped, %d landed on the old build",
			r.Migrated, r.ViaHall, r.TicketsMoved, r.Dropped, r.LandedOnOldBuild)
		row("Saves", "%d, of which %d stale", r.Saves, r.StaleSaves)
		row("Longest close", "%.0f ms to empty a lobby of %d", r.LongestCloseMs, r.LongestClosePlayers)
	}
	if c := r.Waiting; c != nil {
		row("A waiting ticket", "%d B resident and %d B of heap, over %d tickets", c.Resident, c.Heap, c.Tickets)
		row("", "heap: coordinator %d B, NATS %d B, agents %d B, games and audit %d B", c.Coordinator, c.NATS, c.Agents, c.Games)
	}
	row("Throughput", "%.0f tickets/s", r.TicketsPerSecond)
	row("Enqueue to order", "p50 %.1f ms, p99 %.1f ms", r.AssignP50Ms, r.AssignP99Ms)
	row("CPU", "%.1f µs a ticket, in this process", r.CPUMicrosPerTicket)
	if r.CPUMicrosPerKVWrite > 0 {
		row("Baseline", "%.1f µs a KV write, so a ticket costs %.1f of them", r.CPUMicrosPerKVWrite, r.CPUMicrosPerTicket/r.CPUMicrosPerKVWrite)
	}
	if r.WritesPerTicket > 0 {
		row("JetStream writes", "%.2f a ticket; %d commits, %d conflicts", r.WritesPerTicket, r.Commits, r.Conflicts)
	}
	if r.BusiestCoordinator > 0 {
		row("Coordinators", "the busiest wrote %.2f times the mean", r.BusiestCoordinator)
	}
	if r.HintsDropped > 0 {
		row("Hints dropped", "%d", r.HintsDropped)
	}
	row("Peak", "heap %s, store %s (records %s, history %s)", humanize.Bytes(r.PeakHeapBytes), humanize.Bytes(r.PeakStoreBytes),
		humanize.Bytes(r.PeakRecordBytes), humanize.Bytes(r.PeakHistoryBytes))
	if r.Failure == "" {
		row("Audit", "passed: none lost, none matched twice, no other breach")
	} else {
		row("Audit", "FAILED: %s", r.Failure)
	}
	for _, example := range r.Examples {
		row("", "%s", example)
	}
	return w.Flush()
}
