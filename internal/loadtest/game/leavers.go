package game

import (
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/mustermm/muster/internal/ctxtime"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

const (
	presenceInterval = time.Second
	presenceBatch    = 1000
)

// leavers tells an agent, once a second, who has left its server.
type leavers struct {
	report func(ids []string)
	// flushing is held while a report is under way.
	flushing sync.Mutex

	mu  sync.Mutex
	ids []string
}

func (w *World) reportLeavers(id string, server Server) *leavers {
	l := &leavers{report: func(ids []string) {
		_, err := Call(w.ctx, server.ReportPresence, &musterv1.ReportPresenceRequest{Left: ids})
		w.check(id, "ReportPresence", err)
	}}
	w.Go(func() {
		for wait := rand.N(presenceInterval); ctxtime.Sleep(w.ctx, wait); wait = presenceInterval {
			l.flush()
		}
	})
	return l
}

// flush returns once the agent has heard of everyone who has left so far.
func (l *leavers) flush() {
	l.flushing.Lock()
	defer l.flushing.Unlock()
	for ids := range slices.Chunk(l.take(), presenceBatch) {
		l.report(ids)
	}
}

func (l *leavers) add(id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ids = append(l.ids, id)
}

func (l *leavers) take() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	ids := l.ids
	l.ids = nil
	return ids
}
