package loadtest

import (
	"context"
	"fmt"
	"runtime"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	baselineBucket = "loadtest_baseline"
	baselineKeys   = 25_000
	baselineRounds = 4
	baselineWindow = 1000
	baselineValue  = 120
)

// measureKVWrite gives the CPU, of client and server together, that one pipelined compare-and-set takes.
// It is a yardstick that moves with the machine.
func measureKVWrite(ctx context.Context, js jetstream.JetStream, replicas int) (time.Duration, error) {
	if _, err := js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: baselineBucket, Replicas: replicas}); err != nil {
		return 0, err
	}
	subjects := make([]string, baselineKeys)
	for i := range subjects {
		subjects[i] = "$KV." + baselineBucket + ".key" + strconv.Itoa(i)
	}
	revisions := make([]uint64, baselineKeys)
	value := make([]byte, baselineValue)
	// A key's earlier write is always acknowledged by now, because the window is shorter than a round.
	var window [baselineWindow]jetstream.PubAckFuture
	const writes = baselineKeys * baselineRounds

	runtime.GC()
	before := cpuTime()
	for i := range writes + baselineWindow {
		if i >= baselineWindow {
			select {
			case ack := <-window[i%baselineWindow].Ok():
				revisions[(i-baselineWindow)%baselineKeys] = ack.Sequence
			case err := <-window[i%baselineWindow].Err():
				return 0, fmt.Errorf("write: %w", err)
			case <-ctx.Done():
				return 0, ctx.Err()
			}
		}
		if key := i % baselineKeys; i < writes {
			var err error
			window[i%baselineWindow], err = js.PublishAsync(subjects[key], value, jetstream.WithExpectLastSequencePerSubject(revisions[key]))
			if err != nil {
				return 0, err
			}
		}
	}
	used := cpuTime() - before
	return used / writes, js.DeleteKeyValue(ctx, baselineBucket)
}
