package loadtest

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"runtime/pprof"
	"sync"
	"time"

	"github.com/DataDog/sketches-go/ddsketch"

	"github.com/mustermm/muster/coordinator/match"
	"github.com/mustermm/muster/internal/loadtest/audit"
	"github.com/mustermm/muster/internal/loadtest/game"
)

// latencyAccuracy is the relative error of a reported quantile.
const latencyAccuracy = 0.005

// Run plays one load test. When ctx ends it stops making tickets, and still finishes and audits those it made.
// An error means that there is no report; a broken promise is in the report.
func Run(ctx context.Context, opts Options) (*Report, error) {
	if err := opts.check(); err != nil {
		return nil, err
	}
	if opts.Waiting > 0 {
		runtime.MemProfileRate = weighingRate
	}
	r := newRig(ctx, &opts)
	defer r.close()
	// Until there are tickets to see through, ctx ends everything.
	started := context.AfterFunc(ctx, func() { r.fail(context.Cause(ctx)) })
	err := r.start()
	started()
	if err != nil {
		return nil, err
	}
	return play(ctx, r)
}

// play runs the games until they are done or the rig fails. Tickets are made only while offering lasts.
func play(offering context.Context, r *rig) (*Report, error) {
	opts, life := r.opts, r.life
	report := &Report{Mode: opts.Mode, Lobbies: opts.Lobbies, Arenas: opts.Arenas, Seed: opts.Seed, CPUMicrosPerKVWrite: micros(r.kvWrite)}
	latency, err := ddsketch.NewDefaultDDSketch(latencyAccuracy)
	if err != nil {
		return nil, err
	}
	d := &driver{opts: opts, random: rand.New(rand.NewPCG(opts.Seed, 2)), progress: make(chan struct{}, 1)}
	notes := audit.New(r.run, audit.Hooks{
		Progress: d.signal,
		Assigned: func(took time.Duration) { _ = latency.Add(micros(took) / 1000) }, // Any finite number is taken.
	})
	notes.Expect(rules(r))
	d.world = game.NewWorld(life, game.Settings{
		Run: r.run, Audit: notes, Batch: opts.Batch, Seed: opts.Seed, Faults: opts.Faults,
		Returning: opts.Returning, SecondEnqueues: opts.SecondEnqueues, Backfill: opts.mode().Rules.Backfill != match.NoBackfill,
	})
	defer d.world.Stop()
	offering, stop := context.WithCancel(offering)
	defer stop()
	context.AfterFunc(d.world.Context(), stop)

	if err = populate(offering, r, d, report); err == nil {
		err = measure(offering, r, d, report)
	}
	if err := cmp.Or(context.Cause(d.world.Context()), err); err != nil {
		return nil, err
	}
	d.world.Stop()
	inspection, cancel := context.WithTimeout(life, opts.Patience)
	defer cancel()
	if err := d.crowd.Inspect(inspection); err != nil {
		return nil, fmt.Errorf("inspect an arena: %w", err)
	}
	if opts.Rollout {
		report.Moves = notes.Moves()
	}
	if r.droppedHints != nil {
		if report.HintsDropped, err = r.droppedHints.Delivered(); err != nil {
			return nil, err
		}
	}
	report.conclude(notes.Finish(), latency, opts)
	return report, nil
}

func rules(r *rig) audit.Rules {
	mode := r.opts.mode()
	rules := audit.Rules{ReadyCheck: mode.ReadyCheck > 0, Build: r.newBuild()}
	if mode.Rules.Backfill != match.NoBackfill && !r.opts.Rollout {
		rules.Seats = map[string]int{}
		for _, team := range mode.Rules.Teams {
			rules.Seats[team.Name] = team.Size
		}
	}
	return rules
}

// populate starts the games, and does whatever comes before the measured part of the run.
func populate(ctx context.Context, r *rig, d *driver, report *Report) (err error) {
	if r.opts.Rollout {
		h, err := newHost(ctx, r, d.world)
		report.Deploy = &Deploy{Players: r.opts.Players}
		d.crowd, d.alongside = h.town, func(ctx context.Context) { h.replace(ctx, report.Deploy) }
		return err
	}
	passers := newPassers(r, d.world)
	if d.crowd = passers; r.opts.Waiting > 0 {
		report.Waiting, err = weighWaiting(ctx, r, d, passers)
	}
	return err
}

// measure drives the run from its first ticket to its last match, and records what that cost.
func measure(offering context.Context, r *rig, d *driver, report *Report) error {
	life := d.world.Context()
	runtime.GC()
	if r.opts.CPUProfile != nil {
		if err := pprof.StartCPUProfile(r.opts.CPUProfile); err != nil {
			return err
		}
	}
	m := &meter{audit: d.world.Audit, js: r.js, progress: r.opts.Progress, start: time.Now()}
	stop := make(chan struct{})
	var watching sync.WaitGroup
	watching.Go(func() { m.watch(life, stop) })
	first := r.read()

	var last reading
	d.offer(offering)
	d.drain(life, func() { last = r.read() })

	if r.opts.CPUProfile != nil {
		pprof.StopCPUProfile()
	}
	runtime.GC()
	close(stop)
	watching.Wait()

	report.Tally, report.Seconds = d.world.Audit.Tally(), last.at.Sub(m.start).Seconds()
	report.PeakHeapBytes, report.PeakStoreBytes, report.Samples = m.peakHeap, m.peakStore, m.series()
	report.PeakRecordBytes, report.PeakHistoryBytes = m.peakRecords, m.peakHistory
	if arrived := float64(report.Arrived); arrived > 0 {
		report.TicketsPerSecond, report.CPUMicrosPerTicket = arrived/report.Seconds, micros(last.cpu-first.cpu)/arrived
		if r.cluster != nil {
			report.WritesPerTicket = float64(last.writes-first.writes) / arrived
			report.Commits, report.Conflicts = last.commits-first.commits, last.conflicts-first.conflicts
			if len(r.coordinators) > 1 {
				report.BusiestCoordinator = r.busiest()
			}
		}
	}
	if r.opts.MemProfile != nil {
		return pprof.WriteHeapProfile(r.opts.MemProfile)
	}
	return nil
}

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
