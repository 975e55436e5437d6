package coordinator

import (
	"context"
	"time"

	"golang.org/x/time/rate"
)

// Every batch has a fixed cost in the one stream that they all go to, so under steady load the small ones are spaced out.
const (
	// A cluster sends a small batch every batchSpacing at most. Each added coordinator would otherwise add as many again.
	batchSpacing, longestSpacing = 2 * time.Millisecond, 20 * time.Millisecond
	// With more than one batch every steadySpacing, an arena's ops wait up to linger for a lobby's to share their batch.
	// A new ticket then seldom finds another batch in its way.
	steadySpacing, linger = 20 * time.Millisecond, 4 * time.Millisecond
	// batchBurst is how many batches may come in a row before any of that applies.
	batchBurst = 50
)

type pace struct{ share, steady *rate.Limiter }

func newPace() pace {
	return pace{rate.NewLimiter(rate.Every(batchSpacing), batchBurst), rate.NewLimiter(rate.Every(steadySpacing), batchBurst)}
}

// wait follows a batch that left no backlog.
func (p pace) wait(ctx context.Context, coordinators int, urgent <-chan struct{}) {
	p.share.SetLimit(rate.Every(min(time.Duration(coordinators)*batchSpacing, longestSpacing)))
	if p.share.Wait(ctx) != nil || p.steady.Allow() {
		return
	}
	select {
	case <-urgent:
	case <-time.After(linger):
	}
}
