package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/oklog/run"

	"github.com/mustermm/muster/internal/telemetry"
)

var stopSignals = []os.Signal{os.Interrupt, syscall.SIGTERM}

// service is a coordinator or an agent.
type service interface {
	Run(context.Context) error
	Ready() <-chan struct{}
	Check() error
}

// process is one run group. Its parts start in the order that they were added, each once the one before is
// ready, and stop in the opposite order, each once the one after has stopped.
type process struct {
	log      *slog.Logger
	parts    []part
	checks   []func() error
	closers  []func()
	stopping atomic.Bool
	exported *telemetry.Metrics
}

type part struct {
	name string
	run  func(context.Context) error
	// ready is nil when later parts need not wait.
	ready <-chan struct{}
}

func (p *process) add(name string, run func(context.Context) error, ready <-chan struct{}) {
	p.parts = append(p.parts, part{name, run, ready})
}

func (p *process) addService(name string, s service) {
	p.add(name, s.Run, s.Ready())
	if a, ok := s.(telemetry.Agent); ok {
		p.metrics().AddAgent(name, a)
	}
	p.checks = append(p.checks, func() error {
		if err := s.Check(); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return nil
	})
}

// check is the process's readiness.
func (p *process) check() error {
	if p.stopping.Load() {
		return errors.New("stopping")
	}
	for _, check := range p.checks {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

// close releases what the parts used, the newest first. Defer it before anything is opened.
func (p *process) close() {
	for _, closer := range slices.Backward(p.closers) {
		closer()
	}
}

// run returns when a signal comes or a part fails. announce is called once every part is ready.
func (p *process) run(ctx context.Context, announce func()) error {
	p.add("announcement", func(ctx context.Context) error {
		announce()
		<-ctx.Done()
		return nil
	}, nil)

	var group run.Group
	wait, interrupt := run.SignalHandler(ctx, stopSignals...)
	group.Add(wait, func(err error) {
		p.stopping.Store(true)
		if errors.Is(err, run.ErrSignal) {
			p.log.Info("stopping", "because", err)
		}
		interrupt(err)
	})
	// The group interrupts its actors in order, and each interrupt waits for its own actor.
	for i, part := range slices.Backward(p.parts) {
		life, stop := context.WithCancel(context.WithoutCancel(ctx))
		stopped := make(chan struct{})
		group.Add(func() error {
			defer close(stopped)
			return part.runAfter(life, p.parts[:i])
		}, func(error) {
			stop()
			<-stopped
		})
	}
	if err := group.Run(); !errors.Is(err, run.ErrSignal) && ctx.Err() == nil {
		return err
	}
	return nil
}

func (p part) runAfter(ctx context.Context, earlier []part) error {
	for _, e := range earlier {
		if e.ready == nil {
			continue
		}
		select {
		case <-e.ready:
		case <-ctx.Done():
			return nil
		}
	}
	if err := p.run(ctx); err != nil {
		return fmt.Errorf("%s: %w", p.name, err)
	}
	return fmt.Errorf("%s stopped", p.name)
}
