// Package rollout replaces a fleet's servers with those of another build, through the admin API.
//
// It starts no server: the studio's host does that. It keeps nothing of its own either. Each step is chosen
// from the fleet as it stands, so a rollout that was stopped carries on when it is run again.
package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"connectrpc.com/connect"

	"github.com/mustermm/muster/internal/ctxtime"
	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

const (
	// defaultWaves is how many waves a fleet is divided into when no size is given.
	defaultWaves = 10
	// fairTrial is how many players the first server should have, so that their landing means something.
	fairTrial = 10
	// landingWait is how long they have to land, a slow map included.
	landingWait = 2 * time.Minute
	// The cluster hears of the progress at most every reportSpacing, and at least every reportInterval.
	reportSpacing, reportInterval = 2 * time.Second, 10 * time.Second
	lastReportTimeout             = 15 * time.Second
)

// Options describes a rollout. The command line has the defaults, and errors name its flags.
type Options struct {
	Build string
	// Wave is the most servers to drain at a time. Zero means a tenth of those to be replaced.
	Wave int
	// RoomWait is how long to wait for room on the build.
	RoomWait time.Duration
	// Timeout bounds the whole rollout, running matches included.
	Timeout time.Duration
	// MaxDropped is how many players may be dropped without stopping it.
	MaxDropped int
	// Progress, if set, is called with each change.
	Progress func(*musterv1.Rollout)
}

func (o Options) check() error {
	switch {
	case o.Build == "":
		return errors.New("--to must name a build")
	case o.Wave < 0 || o.MaxDropped < 0:
		return errors.New("--wave and --max-dropped must not be negative")
	case o.RoomWait <= 0 || o.Timeout <= 0:
		return errors.New("--room-wait and --timeout must be positive")
	}
	return wire.CheckText("--to", o.Build, wire.MaxIDBytes)
}

type rollout struct {
	Options
	*watcher
	old     []*server            // those of another build, at the last look
	ordered map[string]time.Time // when each of them was drained
	// proven is whether a lobby's players have been seen to land on the build.
	proven bool

	progress, shown, reported *musterv1.Rollout
	reportedAt                time.Time
}

// Run drains every server that is not of the build, and returns how far it got. When it is done it clears the
// target. When it stops, with an error that says why, the target stays so that a later run can carry on.
func Run(ctx context.Context, admin Admin, opts Options) (*musterv1.Rollout, error) {
	if err := opts.check(); err != nil {
		return nil, err
	}
	w, err := watch(ctx, admin)
	if err != nil {
		return nil, err
	}
	r := &rollout{
		Options: opts, watcher: w, ordered: map[string]time.Time{},
		progress: &musterv1.Rollout{Build: opts.Build, State: musterv1.RolloutState_ROLLOUT_STATE_RUNNING},
	}
	ctx, cancel := context.WithTimeoutCause(ctx, opts.Timeout, fmt.Errorf("it was not done within %v", opts.Timeout))
	defer cancel()
	err = r.replaceAll(ctx)
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("%w; last step: %s", context.Cause(ctx), cmp.Or(r.progress.Detail, "starting"))
	}
	return r.progress, r.finish(ctx, err)
}

func (r *rollout) replaceAll(ctx context.Context) error {
	if err := r.report(ctx, r.Build); err != nil {
		return err
	}
	for {
		wave, err := r.nextWave(ctx)
		if err != nil {
			return err
		}
		if wave == nil {
			break
		}
		if err := r.move(ctx, wave); err != nil {
			return err
		}
	}
	if err := r.awaitLanding(ctx); err != nil {
		return err
	}
	return r.settle(ctx)
}

func (r *rollout) finish(ctx context.Context, failure error) error {
	target := ""
	r.progress.State, r.progress.Detail = musterv1.RolloutState_ROLLOUT_STATE_DONE, ""
	if failure != nil {
		target, r.progress.State, r.progress.Detail = r.Build, musterv1.RolloutState_ROLLOUT_STATE_STOPPED, failure.Error()
	}
	r.show()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastReportTimeout)
	defer cancel()
	// The target may be another rollout's by now, say a rollback's.
	err := r.refresh(ctx)
	if err == nil && r.target == r.Build {
		err = r.report(ctx, target)
	}
	if failure == nil && err != nil {
		return fmt.Errorf("every server is replaced, but the target could not be cleared: %w", err)
	}
	return failure
}

// wait is what a rollout is waiting for. With no detail, it is over.
type wait struct {
	detail string
	// After limit, if there is one, the rollout stops with this verdict and the detail.
	limit   time.Duration
	verdict string
}

// await looks at the cluster until there is nothing to wait for, or a reason to stop.
func (r *rollout) await(ctx context.Context, check func() wait) error {
	var last wait
	for since := time.Now(); ; {
		if err := r.look(ctx); err != nil {
			return err
		}
		now := check()
		if now.detail == "" {
			return nil
		}
		if now.verdict != last.verdict {
			since = time.Now()
		}
		if last = now; now.verdict != "" && time.Since(since) >= now.limit {
			return fmt.Errorf("%s: %s", now.verdict, now.detail)
		}
		if err := r.tell(ctx, now.detail); err != nil {
			return err
		}
		if !ctxtime.Sleep(ctx, pollInterval) {
			return context.Cause(ctx)
		}
	}
}

func (r *rollout) look(ctx context.Context) error {
	if err := r.refresh(ctx); err != nil {
		return err
	}
	r.old = r.old[:0]
	left := map[string]bool{}
	for _, s := range r.fleet {
		if s.Build != r.Build && !wire.Simulated(s.Build) {
			r.old, left[s.Id] = append(r.old, s), true
		}
	}
	p := r.progress
	for id := range r.ordered {
		if !left[id] {
			delete(r.ordered, id)
			p.ServersDone++
		}
	}
	p.Servers, p.Migrated, p.Dropped = p.ServersDone+int32(len(r.old)), r.migrated, r.dropped

	if r.target != r.Build {
		return fmt.Errorf("someone else changed the target build to %q", r.target)
	}
	if int(r.dropped) > r.MaxDropped {
		return fmt.Errorf("players are being dropped: %d so far, and --max-dropped is %d", r.dropped, r.MaxDropped)
	}
	for _, s := range r.old {
		// With no address it is only an agent, restarted in the moment before its host removes the server.
		if at, ordered := r.ordered[s.Id]; ordered && restarted(s, at) && s.Address != "" {
			return fmt.Errorf("%q was drained and has come back on build %q; have its host start the new build", s.Id, s.Build)
		}
	}
	return nil
}

// nextWave waits until some servers can be drained. It is nil once none is left.
func (r *rollout) nextWave(ctx context.Context) (wave []*server, err error) {
	err = r.await(ctx, func() (w wait) {
		wave, w = r.choose()
		return w
	})
	return wave, err
}

func (r *rollout) choose() ([]*server, wait) {
	var candidates, halls, unordered, closing, quiet []*server
	for _, s := range r.old {
		_, ordered := r.ordered[s.Id]
		switch {
		case s.State == silent:
			quiet = append(quiet, s)
		case ordered:
			closing = append(closing, s)
		case s.State == draining: // By an earlier run, or by a Migrate, which leaves a server up.
			unordered = append(unordered, s)
		case s.Role == hall:
			halls = append(halls, s)
		default:
			candidates = append(candidates, s)
		}
	}
	if unordered != nil {
		return unordered, wait{}
	}
	if len(candidates)+len(closing) == 0 {
		candidates = halls
	}
	candidates, size := r.rank(candidates)
	wave, lack := roomOn(r.Build, r.fleet).fill(candidates, size)
	switch {
	case wave != nil:
		return wave, wait{}
	case closing != nil: // Each makes way for a new server, so it is too soon to say that there is no room.
		return nil, wait{detail: describe(closing)}
	case lack != "":
		return nil, wait{lack, r.RoomWait, fmt.Sprintf("no room after %v", r.RoomWait)}
	case quiet != nil:
		return nil, wait{fmt.Sprintf("%q is silent", quiet[0].Id), r.RoomWait, "a server could not be drained"}
	}
	return nil, wait{}
}

// rank orders the servers that could go next, and says how many may. The emptiest go first, since they make
// way for the most room.
func (r *rollout) rank(candidates []*server) ([]*server, int) {
	slices.SortStableFunc(candidates, func(a, b *server) int { return cmp.Compare(players(a), players(b)) })
	trials := slices.DeleteFunc(slices.Clone(candidates), func(s *server) bool { return !isTrial(s) })
	if r.proven || len(trials) == 0 {
		return candidates, cmp.Or(r.Wave, (int(r.progress.Servers)+defaultWaves-1)/defaultWaves)
	}
	// The smallest lobby that is a fair trial, or else the nearest to that.
	shortfall := func(s *server) int32 { return max(0, fairTrial-s.Population) }
	slices.SortStableFunc(trials, func(a, b *server) int { return cmp.Compare(shortfall(a), shortfall(b)) })
	return trials, 1
}

func isTrial(s *server) bool { return s.Role == lobby && s.State == open && s.Population > 0 }

// move drains a wave, and waits for all of it but the arenas, whose matches take as long as they take.
func (r *rollout) move(ctx context.Context, wave []*server) error {
	before := r.migrated
	for _, s := range wave {
		_, err := persist(ctx, r.admin.DrainServer, &musterv1.DrainServerRequest{Server: s.Id})
		if err != nil && connect.CodeOf(err) != connect.CodeNotFound {
			return fmt.Errorf("drain %q: %w", s.Id, err)
		}
		r.ordered[s.Id] = time.Now()
	}
	if err := r.await(ctx, func() wait {
		closing := slices.DeleteFunc(slices.Clone(r.old), func(s *server) bool {
			return r.ordered[s.Id].IsZero() || s.Role == arena || s.State == silent
		})
		return wait{detail: describe(closing)}
	}); err != nil {
		return err
	}
	if err := r.settle(ctx); err != nil || r.proven || !isTrial(wave[0]) {
		return err
	}
	return r.prove(ctx, wave[0], before)
}

// prove waits for the first server's players to land. Half are enough, because some will have gone to a match
// or quit since they were counted.
func (r *rollout) prove(ctx context.Context, first *server, before int32) error {
	if err := r.awaitLanding(ctx); err != nil {
		return err
	}
	return r.await(ctx, func() wait {
		landed := r.migrated - before
		if r.proven = 2*landed >= first.Population; r.proven {
			return wait{}
		}
		return wait{
			fmt.Sprintf("%d of the %d players of %q have landed on build %q", landed, first.Population, first.Id, r.Build),
			landingWait, "the first server's players did not arrive",
		}
	})
}

func (r *rollout) awaitLanding(ctx context.Context) error {
	return r.await(ctx, func() wait {
		if guests := r.inTransit(); guests > 0 {
			return wait{fmt.Sprintf("%d players are in transit halls", guests), r.RoomWait, fmt.Sprintf("no room after %v", r.RoomWait)}
		}
		return wait{}
	})
}

// settle lets the cluster's counts catch up, so that a drop stops the rollout before its next step.
func (r *rollout) settle(ctx context.Context) error {
	until := time.Now().Add(tallyLag)
	return r.await(ctx, func() wait {
		if time.Now().Before(until) {
			return wait{detail: "checking that nobody was dropped"}
		}
		return wait{}
	})
}

// describe is empty if no server is closing.
func describe(closing []*server) string {
	if len(closing) == 0 {
		return ""
	}
	var matches int32
	for _, s := range closing {
		if s.Role == arena {
			matches += s.Used
		}
	}
	what := fmt.Sprintf("draining %d servers", len(closing))
	if len(closing) == 1 {
		what = fmt.Sprintf("draining %q", closing[0].Id)
	}
	if matches > 0 {
		what += fmt.Sprintf(", with matches still to finish: %d", matches)
	}
	return what
}

// tell shows the progress, and passes it to the cluster now and then.
func (r *rollout) tell(ctx context.Context, detail string) error {
	r.progress.Detail = detail
	r.show()
	if age := time.Since(r.reportedAt); age < reportSpacing || age < reportInterval && r.progress.EqualVT(r.reported) {
		return nil
	}
	return r.report(ctx, r.Build)
}

func (r *rollout) show() {
	if r.Progress != nil && !r.progress.EqualVT(r.shown) {
		r.shown = r.progress.CloneVT()
		r.Progress(r.shown)
	}
}

func (r *rollout) report(ctx context.Context, target string) error {
	r.reported, r.reportedAt = r.progress.CloneVT(), time.Now()
	_, err := persist(ctx, r.admin.SetTarget, &musterv1.SetTargetRequest{Build: target, Rollout: r.reported})
	return err
}
