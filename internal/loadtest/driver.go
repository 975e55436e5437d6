package loadtest

import (
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/mustermm/muster/internal/ctxtime"
	"github.com/mustermm/muster/internal/loadtest/audit"
	"github.com/mustermm/muster/internal/loadtest/game"
)

const (
	// quietPeriod without progress, after the last ticket, means that whoever still waits will find no match.
	quietPeriod = 3 * time.Second
	// recheck bounds a wait for something that gives no signal.
	recheck = 20 * time.Millisecond
)

// crowd is the players of a run, and their servers' games.
type crowd interface {
	// Deal queues n tickets that were due at a time.
	Deal(n int, due time.Time)
	CancelWaiting()
	// Settled says that no player has anywhere left to go.
	Settled() bool
	// Inspect tells the audit what is left over, once the games have stopped.
	Inspect(context.Context) error
}

// driver decides when tickets are made, and when the run is over.
type driver struct {
	opts   *Options
	world  *game.World
	crowd  crowd
	random *rand.Rand
	// alongside, if set, runs while tickets are made, and they are made until it returns.
	alongside func(context.Context)

	progress     chan struct{} // holds one signal
	lastProgress time.Time
	dealt        int
}

// signal is the audit's Progress hook.
func (d *driver) signal() {
	select {
	case d.progress <- struct{}{}:
	default:
	}
}

// await waits a little for progress. It is false when the run must stop.
func (d *driver) await(ctx context.Context, tick <-chan time.Time) bool {
	select {
	case <-d.progress:
		d.lastProgress = time.Now()
	case <-tick:
	case <-ctx.Done():
		return false
	}
	return time.Since(d.lastProgress) < d.opts.Patience
}

// offer makes tickets until a bound is reached or ctx ends.
func (d *driver) offer(ctx context.Context) {
	start := time.Now()
	d.lastProgress = start
	if d.opts.Duration > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, start.Add(d.opts.Duration))
		defer cancel()
	}
	if d.alongside != nil {
		var task sync.WaitGroup
		defer task.Wait()
		offering, done := context.WithCancel(ctx)
		task.Go(func() {
			defer done()
			d.alongside(offering)
		})
		ctx = offering
	}
	tick := time.NewTicker(recheck)
	defer tick.Stop()
	left := d.opts.Tickets
	if left == 0 && (d.opts.Duration > 0 || d.alongside != nil) {
		left = math.MaxInt
	}
	for left > 0 && ctx.Err() == nil {
		n, due := 1, time.Now()
		if d.opts.Rate > 0 {
			due = start.Add(time.Duration(float64(d.dealt) / d.opts.Rate * float64(time.Second)))
			if end, ok := ctx.Deadline(); ok && !due.Before(end) {
				return
			}
			if wait := time.Until(due); wait > 0 && !ctxtime.Sleep(ctx, wait) {
				return
			}
		} else {
			// Uneven bursts, so that matches also form across lobbies. A small one always fits beside the leftovers.
			n = min(left, 1+d.random.IntN(max(1, min(d.opts.Batch, d.opts.InFlight/4))))
		}
		for !d.hasRoom(n) {
			if !d.await(ctx, tick.C) {
				return
			}
			if d.opts.Rate == 0 {
				due = time.Now()
			}
		}
		d.crowd.Deal(n, due)
		d.dealt, left = d.dealt+n, left-n
	}
}

// hasRoom bounds the load. At a set rate, tickets that Muster is slow to take wait here and are timed from when
// they were due. Handing over all of them would starve a coordinator that shares this process with their retries.
func (d *driver) hasRoom(n int) bool {
	tally := d.world.Audit.Tally()
	live := tally.Live() - d.opts.Waiting
	if d.opts.Rate > 0 {
		return tally.Unanswered+n <= d.opts.InFlight && live+n <= maxInFlight
	}
	return live+n <= d.opts.InFlight
}

// drain waits for every ticket and match to end, and cancels the tickets that are left waiting.
// It calls played at the start, and whenever a ticket has arrived or a match has freed its slot.
func (d *driver) drain(ctx context.Context, played func()) {
	tick := time.NewTicker(recheck)
	defer tick.Stop()
	var before audit.Tally
	played()
	quietSince := time.Now()
	for {
		tally, now := d.world.Audit.Tally(), time.Now()
		if tally.MatchesOver != before.MatchesOver || tally.Arrived != before.Arrived {
			played()
		}
		if tally != before {
			before, quietSince, d.lastProgress = tally, now, now
		}
		if d.world.Audit.Settled() && d.world.Idle() && d.crowd.Settled() {
			return
		}
		if now.Sub(quietSince) > quietPeriod {
			quietSince = now
			d.crowd.CancelWaiting()
		}
		if !d.await(ctx, tick.C) {
			return
		}
	}
}
