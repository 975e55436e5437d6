package faults

import (
	"cmp"
	"flag"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mustermm/muster/internal/faults/rig"
	"github.com/mustermm/muster/internal/loadtest/audit"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// shortKinds recover quickly enough for CI, and need no second build of everything.
const shortKinds = "kill-coordinator,stop-coordinator,twin-coordinator,kill-leader,fill-store,kill-lobby,kill-arena,pause-agent,cut-agent"

var (
	tickets      = flag.Int("tickets", 5000, "make at least this many tickets")
	faults       = flag.Int("faults", 0, "inject this many faults, of every kind; without it, one of each of a few kinds")
	kinds        = flag.String("kinds", "", "draw only these faults, with commas between them")
	seed         = flag.Uint64("seed", 1, "the seed of the schedule and the load")
	rate         = flag.Float64("rate", 200, "tickets a second")
	coordinators = flag.Int("coordinators", 3, "how many coordinators to run")
	outageLasts  = flag.Duration("outage", 2*time.Minute, "how long the outage of NATS lasts")
	keep         = flag.Bool("keep", false, "keep the logs and stores even if all is well")
	patience     = flag.Duration("patience", 3*time.Minute, "how long a recovery, or the drain, may take")
)

func needsProcesses(t *testing.T) {
	if testing.Short() || runtime.GOOS != "linux" {
		t.Skip("this runs many processes for a minute, and needs Linux")
	}
	t.Parallel()
}

// play keeps the logs of a test that fails.
func play(t *testing.T, opts Options) *Report {
	t.Helper()
	dir, err := os.MkdirTemp("", "muster-faults-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() || *keep {
			t.Logf("the logs and stores are in %s", dir)
		} else if err := os.RemoveAll(dir); err != nil {
			t.Error(err)
		}
	})
	opts.Dir, opts.Logf = dir, t.Logf
	report, err := Run(t.Context(), opts)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func TestPromisesHoldThroughFaults(t *testing.T) {
	needsProcesses(t)
	opts := Options{
		Tickets: *tickets, Faults: *faults, Seed: *seed, Rate: *rate, Coordinators: *coordinators, Outage: *outageLasts, Patience: *patience,
	}
	if *faults == 0 || *kinds != "" {
		opts.Kinds = strings.Split(cmp.Or(*kinds, shortKinds), ",")
		opts.Faults = cmp.Or(*faults, len(opts.Kinds))
	}
	report := play(t, opts)
	t.Logf("\n%s", report)
	if !report.Clean() {
		t.Error("a promise was broken")
	}
	if report.Tally.Arrived < report.Tally.Tickets/2 {
		t.Errorf("only %d of %d tickets arrived, so the run proves little", report.Tally.Arrived, report.Tally.Tickets)
	}
	for what, n := range map[string]int{
		"declined":                         report.Findings.Reasons[musterv1.Reason_REASON_DECLINED.String()],
		"stayed silent":                    report.Findings.Reasons[musterv1.Reason_REASON_NOT_ACCEPTED.String()],
		"left a match":                     report.Tally.Leavers,
		"was backfilled":                   report.Tally.Backfilled,
		"was backfilled automatically":     report.Seats.FilledAutomatically,
		"was backfilled on request":        report.Seats.FilledOnRequest,
		"rejoined a seat that was kept":    report.Seats.RejoinedKept,
		"rejoined a seat that was offered": report.Seats.RejoinedOffered,
	} {
		if n == 0 {
			t.Errorf("nobody %s, so the run proves nothing about that", what)
		}
	}
}

// unconditionalWrites makes every write of a record succeed, whatever revision it was meant to replace.
var unconditionalWrites = rig.Patch{
	Package: "github.com/mustermm/muster/coordinator/store", File: "batch.go",
	Old: "jetstream.ExpectedLastSubjSeqHeader", New: `"Ignored-" + jetstream.MsgIDHeader`,
}

func TestSuiteReportsADoubleMatchWithoutTheConditionalWrite(t *testing.T) {
	needsProcesses(t)
	// It is a race, which a busy machine can make rare.
	for seed := range uint64(4) {
		report := play(t, Options{
			Faults: 2, Kinds: []string{"twin-coordinator"}, Seed: seed, Rate: 200, Coordinators: 1, Patience: time.Minute,
			Patches: []rig.Patch{unconditionalWrites}, SkipDrain: true,
		})
		if n := report.Findings.Breaches[audit.DoubleMatched]; n > 0 {
			t.Logf("the audit reported %d double matches, and %d parties were not linearizable", n, report.History.Illegal)
			return
		}
	}
	t.Error("the audit reported no double match")
}

func TestScheduleFollowsItsSeedAndCoversEveryKind(t *testing.T) {
	draw := func(seed uint64) []fault {
		rounds, err := schedule(Options{Faults: 100, Seed: seed, Outage: time.Minute})
		if err != nil {
			t.Fatal(err)
		}
		for _, r := range rounds {
			if len(r) == 0 || len(r) == 2 && r[0].onAgent == r[1].onAgent {
				t.Errorf("a round has %+v", r)
			}
		}
		return slices.Concat(rounds...)
	}
	drawn := draw(1)
	if len(drawn) != 100 || !slices.Equal(drawn, draw(1)) || slices.Equal(drawn, draw(2)) {
		t.Error("100 faults should depend on the seed, and on nothing else")
	}
	for _, k := range catalog {
		if !slices.ContainsFunc(drawn, func(f fault) bool { return f.name == k.name }) {
			t.Errorf("%s was never drawn", k.name)
		}
	}
}

func TestUnknownFaultIsRefused(t *testing.T) {
	if _, err := schedule(Options{Faults: 1, Kinds: []string{"kill-laeder"}}); err == nil || !strings.Contains(err.Error(), "kill-leader") {
		t.Errorf("the error should list the faults, and is %v", err)
	}
}
