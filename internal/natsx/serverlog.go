package natsx

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
)

// serverLog passes nats-server's log to slog. The server reports a failed start only through Fatalf, so the
// first such line is kept as an error.
type serverLog struct {
	log *slog.Logger
	// hushed, if set and true, lowers every line to debug.
	hushed *atomic.Bool

	mu      sync.Mutex
	running bool
	failure error
}

// started ends the start-up, and returns what stopped it, if anything.
func (l *serverLog) started() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running = true
	return l.failure
}

func (l *serverLog) Fatalf(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.running || l.failure != nil {
		l.Errorf(format, args...)
		return
	}
	l.failure = fmt.Errorf(format, args...)
	for _, arg := range args {
		if cause, ok := arg.(error); ok {
			l.failure = cause
		}
	}
}

func (l *serverLog) Errorf(format string, args ...any)  { l.write(slog.LevelError, format, args) }
func (l *serverLog) Warnf(format string, args ...any)   { l.write(slog.LevelWarn, format, args) }
func (l *serverLog) Noticef(format string, args ...any) { l.write(slog.LevelDebug, format, args) }

// The server's debug and trace lines can hold message bodies, and with them access codes.
func (*serverLog) Debugf(string, ...any) {}
func (*serverLog) Tracef(string, ...any) {}

func (l *serverLog) write(level slog.Level, format string, args []any) {
	if l.hushed != nil && l.hushed.Load() {
		level = slog.LevelDebug
	}
	if ctx := context.Background(); l.log.Enabled(ctx, level) {
		l.log.Log(ctx, level, fmt.Sprintf(format, args...))
	}
}
