package loadtest

import (
	"context"
	"fmt"
	"math"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/mustermm/muster/internal/ctxtime"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// weighingRate is the heap profile's sampling interval in bytes, fine enough to tell the parts apart.
const weighingRate = 16 << 10

// Weight is the memory that a waiting ticket takes, in bytes. Everything runs in one process, so the heap is
// divided between the parts by where the heap profile says that it was allocated.
type Weight struct {
	Tickets int `json:"tickets"`
	// Resident is 0 on a system with no /proc.
	Resident    int64 `json:"residentBytes"`
	Heap        int64 `json:"heapBytes"`
	Coordinator int64 `json:"coordinatorHeapBytes"`
	NATS        int64 `json:"natsHeapBytes"`
	Agents      int64 `json:"agentsHeapBytes"`
	Games       int64 `json:"gamesHeapBytes"`
}

// weighWaiting queues tickets that cannot match, and weighs the process before and once all are in a pool.
func weighWaiting(ctx context.Context, r *rig, d *driver, crowd *passers) (*Weight, error) {
	opts, before := r.opts, weigh()
	tick := time.NewTicker(recheck)
	defer tick.Stop()
	d.lastProgress = time.Now()
	for left := opts.Waiting; left > 0; {
		n := min(left, opts.Batch, opts.InFlight)
		for d.world.Audit.Tally().Unanswered+n > opts.InFlight {
			if !d.await(ctx, tick.C) {
				return nil, fmt.Errorf("--waiting: stopped with %d tickets still to queue", left)
			}
		}
		lobby, tickets := crowd.next(n, time.Time{})
		lobby.Park(tickets)
		left, d.lastProgress = left-n, time.Now()
	}
	for pooled := 0; pooled < opts.Waiting; {
		status, err := r.coordinators[0].Admin().GetStatus(ctx, &musterv1.GetStatusRequest{})
		if err != nil {
			return nil, err
		}
		pooled = 0
		for _, mode := range status.Modes {
			pooled += int(mode.Depth.GetTickets())
		}
		if !ctxtime.Sleep(ctx, sampleInterval) || time.Since(d.lastProgress) > opts.Patience {
			return nil, fmt.Errorf("--waiting: stopped with %d of %d tickets in the queue", pooled, opts.Waiting)
		}
	}
	after := weigh()
	each := func(after, before int64) int64 { return (after - before) / int64(opts.Waiting) }
	return &Weight{
		Tickets: opts.Waiting, Resident: each(after.Resident, before.Resident), Heap: each(after.Heap, before.Heap),
		Coordinator: each(after.Coordinator, before.Coordinator), NATS: each(after.NATS, before.NATS),
		Agents: each(after.Agents, before.Agents), Games: each(after.Games, before.Games),
	}, nil
}

// weigh gives the whole process's bytes.
func weigh() (w Weight) {
	runtime.GC() // Pools take two collections to empty.
	debug.FreeOSMemory()
	w.Heap = int64(liveHeap())
	if self, err := procfs.Self(); err == nil {
		stat, _ := self.Stat() // After an error it says 0.
		w.Resident = int64(stat.ResidentMemory())
	}
	var records []runtime.MemProfileRecord
	n, fits := runtime.MemProfile(nil, false)
	for !fits {
		records = make([]runtime.MemProfileRecord, 2*n)
		n, fits = runtime.MemProfile(records, false)
	}
	for _, record := range records[:n] {
		if part := w.part(record.Stack()); part != nil && record.InUseObjects() > 0 {
			// The chance that an object is sampled rises with its size.
			size := float64(record.InUseBytes()) / float64(record.InUseObjects())
			*part += int64(float64(record.InUseBytes()) / -math.Expm1(-size/float64(runtime.MemProfileRate)))
		}
	}
	return w
}

// part is the owner of the innermost frame that has one.
func (w *Weight) part(stack []uintptr) *int64 {
	const module = "github.com/mustermm/muster/"
	for frames, more := runtime.CallersFrames(stack), true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		switch name := strings.TrimPrefix(frame.Function, module); {
		case strings.HasPrefix(name, "github.com/nats-io/nats-server/"):
			return &w.NATS
		case strings.HasPrefix(name, "coordinator"):
			return &w.Coordinator
		case strings.HasPrefix(name, "internal/agent"), strings.HasPrefix(name, "lobby-agent"), strings.HasPrefix(name, "transit-agent"):
			return &w.Agents
		case strings.HasPrefix(name, "internal/loadtest"):
			return &w.Games
		}
	}
	return nil
}
