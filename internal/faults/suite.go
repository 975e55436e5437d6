// Package faults is the fault suite. It runs Muster as real processes under load, harms them on a seeded
// schedule, and checks the promises. Its tests run it.
//
//	rig      the processes, and the proxies between them
//	load     the games, with the load test's audit
//	history  the check of linearizability
package faults

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mustermm/muster/internal/ctxtime"
	"github.com/mustermm/muster/internal/faults/load"
	"github.com/mustermm/muster/internal/faults/rig"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

const arenas = 6

// Options describes a run.
type Options struct {
	// The run lasts until it has made at least Tickets and injected exactly Faults.
	Tickets, Faults int
	// Kinds names the faults to draw from. Empty means all.
	Kinds []string
	Seed  uint64
	// Rate is in tickets a second.
	Rate         float64
	Coordinators int
	// Outage is how long the outage of NATS lasts.
	Outage time.Duration
	// Patience is how long any one step, such as a recovery, may take before the run has failed.
	Patience time.Duration
	// Dir must be empty. It gets the binaries, the stores and the logs.
	Dir string
	// Patches change the muster binary.
	Patches []rig.Patch
	// SkipDrain ends the run with its last fault, so that every ticket still live counts as lost.
	SkipDrain bool
	// Logf is told of each fault.
	Logf func(format string, args ...any)
}

type suite struct {
	opts  Options
	rig   *rig.Rig
	load  *load.Load
	login load.Login

	coordinators, lobbies, arenas []*rig.Process
	twin                          *rig.Process

	mu     sync.Mutex
	report Report
}

// Run plays one schedule. An error means that the run never began; all else is in the report.
func Run(ctx context.Context, opts Options) (*Report, error) {
	if opts.Faults < 0 || opts.Rate <= 0 || opts.Coordinators < 1 {
		return nil, errors.New("a run needs a rate and a coordinator, and cannot have fewer than no faults")
	}
	rounds, err := schedule(opts)
	if err != nil {
		return nil, err
	}
	s := &suite{opts: opts, login: load.NewLogin(), report: Report{Seed: opts.Seed}}
	if err := s.build(ctx, needsSkew(rounds)); err != nil {
		return nil, err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	s.rig = rig.New(rig.Options{Dir: opts.Dir, NATS: s.binary("nats-server"), Muster: s.binary("muster"), Config: s.login.Config()}, fail)
	defer s.rig.Close()
	if err := s.patiently(ctx, func(starting context.Context) error { return s.start(starting, ctx, fail) }); err != nil {
		return nil, err
	}

	began := time.Now()
	s.note(s.play(ctx, rounds))
	if ctx.Err() == nil && !opts.SkipDrain {
		s.note(s.patiently(ctx, s.load.Drain))
		s.note(s.patiently(ctx, s.awaitEmptyCluster))
	}
	s.load.Stop()
	if ctx.Err() == nil {
		s.note(s.patiently(ctx, s.load.Inspect))
	} else {
		s.note(errors.New("the run was cut short, so what was under way counts as lost or leaked"))
	}
	s.report.Took, s.report.Tally, s.report.Marathons = time.Since(began), s.load.Tally(), s.load.Marathons()
	s.report.Seats = s.load.Seats()
	s.report.Findings, s.report.History = s.load.Judge()
	return &s.report, nil
}

func (s *suite) binary(name string) string { return filepath.Join(s.opts.Dir, "bin", name) }
func (s *suite) skewedBinary() string      { return s.binary("muster-skewed") }

func (s *suite) build(ctx context.Context, skewed bool) error {
	if err := rig.BuildNATS(ctx, s.binary("nats-server")); err != nil {
		return err
	}
	if err := rig.BuildMuster(ctx, s.binary("muster"), s.opts.Patches...); err != nil || !skewed {
		return err
	}
	return rig.BuildMuster(ctx, s.skewedBinary(), slices.Concat(s.opts.Patches, rig.Skew)...)
}

// patiently bounds a step. If the run fails meanwhile, it gives the cause of that.
func (s *suite) patiently(ctx context.Context, step func(context.Context) error) error {
	bounded, cancel := context.WithTimeout(ctx, s.opts.Patience)
	defer cancel()
	if err := step(bounded); ctx.Err() == nil {
		return err
	}
	return context.Cause(ctx)
}

func (s *suite) note(err error) {
	if err != nil {
		s.report.Problems = append(s.report.Problems, err.Error())
	}
}

// start brings up Muster within ctx, and the games, which last as long as life.
func (s *suite) start(ctx, life context.Context, fail context.CancelCauseFunc) error {
	several := func(role string, n int, add func(name string) *rig.Process) (processes []*rig.Process) {
		for i := range n {
			processes = append(processes, add(role+"-"+strconv.Itoa(i+1)))
		}
		return processes
	}
	s.coordinators, s.twin = several("coordinator", s.opts.Coordinators, s.rig.Coordinator), s.rig.Coordinator("twin")
	s.lobbies = several("lobby", load.Lobbies, func(name string) *rig.Process { return s.rig.Lobby(name, load.Build) })
	s.arenas = several("arena", arenas, func(name string) *rig.Process { return s.rig.Arena(name, load.Build, load.Slots) })
	games := load.Options{
		Rig: s.rig, Lobbies: s.lobbies, Arenas: s.arenas, Rate: s.opts.Rate, Seed: s.opts.Seed, Login: s.login,
		ProbeLobby: s.rig.Lobby("probe-lobby", load.Build),
	}
	agents := slices.Concat(s.lobbies, s.arenas, []*rig.Process{games.ProbeLobby})

	if err := rig.AwaitReady(ctx, s.rig.NATS...); err != nil {
		return err
	}
	for _, p := range s.coordinators {
		p.Start()
	}
	if err := rig.AwaitReady(ctx, s.coordinators...); err != nil {
		return err
	}
	status, err := s.coordinators[0].Admin().GetStatus(ctx, &musterv1.GetStatusRequest{})
	if err != nil {
		return fmt.Errorf("GetStatus: %w", err)
	}
	for _, p := range agents {
		p.Start()
	}
	games.Shards = status.Shards
	s.load = load.Start(life, games, fail)
	return nil
}

// play spreads the rounds evenly over the tickets.
func (s *suite) play(ctx context.Context, rounds []round) error {
	if err := s.patiently(ctx, s.awaitSteadyState); err != nil {
		return fmt.Errorf("before any fault: %w", err)
	}
	for i, faults := range rounds {
		if err := s.awaitTickets(ctx, s.opts.Tickets*i/len(rounds)); err != nil {
			return err
		}
		errs := make([]error, len(faults))
		var striking sync.WaitGroup
		for j, f := range faults {
			striking.Go(func() {
				if err := s.strike(ctx, f); err != nil {
					errs[j] = fmt.Errorf("fault %d, %s: %w", f.number, f.name, err)
				}
			})
		}
		striking.Wait()
		if err := cmp.Or(errs...); err != nil {
			return err
		}
	}
	return s.awaitTickets(ctx, s.opts.Tickets)
}

// awaitSteadyState makes sure that the faults have something to break: every shard matches, and matches are running.
func (s *suite) awaitSteadyState(ctx context.Context) error {
	return errors.Join(s.load.AwaitMatches(ctx), rig.Retry(ctx, func(context.Context) error {
		if s.load.Marathons() == 0 {
			return errors.New("no match is running")
		}
		return nil
	}))
}

// awaitTickets fails if matching stops meanwhile.
func (s *suite) awaitTickets(ctx context.Context, n int) error {
	for s.load.Tally().Tickets < n {
		if err := s.patiently(ctx, s.load.AwaitMatches); err != nil {
			return fmt.Errorf("between faults: %w", err)
		}
	}
	return nil
}

// strike injects a fault, repairs it, and waits until all is well again.
func (s *suite) strike(ctx context.Context, f fault) error {
	ctxtime.Sleep(ctx, f.delay)
	strike := &strike{suite: s, fault: f}
	var repair func(context.Context) error
	err := s.patiently(ctx, func(ctx context.Context) (err error) {
		if repair, err = f.inject(ctx, strike); err != nil {
			return err
		}
		s.opts.Logf("%s #%d %s %s", strike.began.Format(clockFormat), f.number, f.name, names(strike.victims))
		if f.takenOver {
			return s.load.AwaitMatches(ctx)
		}
		return nil
	})
	if err != nil {
		return err
	}
	ctxtime.Sleep(ctx, f.lasts)

	repaired := time.Now()
	cost := Cost{Kind: f.name, Lasted: repaired.Sub(strike.began), Stall: s.load.LongestStall(strike.began)}
	if err := s.patiently(ctx, func(ctx context.Context) error {
		if err := errors.Join(repair(ctx), rig.AwaitReady(ctx, strike.victims...)); err != nil || f.onAgent {
			return err
		}
		return s.load.AwaitMatches(ctx)
	}); err != nil {
		return fmt.Errorf("after the repair: %w", err)
	}
	cost.Recovery = time.Since(repaired)
	if f.onAgent {
		cost.Stall = 0
	} else if !f.takenOver {
		cost.Stall = s.load.LongestStall(strike.began)
	}
	s.opts.Logf("%s #%d over: %s; %d tickets so far", time.Now().Format(clockFormat), f.number, cost, s.load.Tally().Tickets)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.report.Costs = append(s.report.Costs, cost)
	return nil
}

// clockFormat lets a fault be found in the processes' logs.
const clockFormat = "15:04:05.000"

func names(processes []*rig.Process) string {
	names := make([]string, len(processes))
	for i, p := range processes {
		names[i] = p.Name
	}
	return strings.Join(names, ", ")
}
