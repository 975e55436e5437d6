package loadtest

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

// service is a coordinator or an agent.
type service interface {
	Run(context.Context) error
	Ready() <-chan struct{}
	Check() error
}

// abrupt is an agent that stops when its context ends, with no soft shutdown: its game has gone by then.
type abrupt struct {
	stoppable
}

type stoppable interface {
	service
	Stop()
}

func (a abrupt) Run(ctx context.Context) error {
	defer context.AfterFunc(ctx, a.Stop)()
	return a.stoppable.Run(context.WithoutCancel(ctx))
}

// crew is services that run until the rig closes.
type crew struct {
	what    string
	life    context.Context
	fail    func(error)
	running sync.WaitGroup
}

func (r *rig) newCrew(what string) *crew {
	life, stop := context.WithCancel(context.WithoutCancel(r.life))
	c := &crew{what: what, life: life, fail: r.fail}
	r.closers = append(r.closers, c.running.Wait, stop)
	return c
}

// launch runs services, and returns once all are ready. One that ends by itself fails the rig, unless it has
// closed in good order and there is a closed to call.
func (c *crew) launch(ctx context.Context, closed func(), services ...service) error {
	for _, s := range services {
		c.running.Go(func() {
			switch err := s.Run(c.life); {
			case c.life.Err() != nil:
			case err != nil:
				c.fail(fmt.Errorf("%s stopped: %w", c.what, err))
			case closed == nil:
				c.fail(fmt.Errorf("%s was closed from outside the run", c.what))
			default:
				closed()
			}
		})
	}
	timeout := time.After(startTimeout)
	for _, s := range services {
		select {
		case <-s.Ready():
		case <-timeout:
			return fmt.Errorf("%s was not ready within %s: %w", c.what, startTimeout, s.Check())
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// warningsOnly keeps the routine news of hundreds of agents out of a run's log, unless debugging is on.
type warningsOnly struct{ slog.Handler }

func (h warningsOnly) Enabled(ctx context.Context, level slog.Level) bool {
	if level < slog.LevelWarn {
		level = slog.LevelDebug
	}
	return h.Handler.Enabled(ctx, level)
}

func (h warningsOnly) WithAttrs(attrs []slog.Attr) slog.Handler {
	return warningsOnly{h.Handler.WithAttrs(attrs)}
}
