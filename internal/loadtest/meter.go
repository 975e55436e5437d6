package loadtest

import (
	"context"
	"runtime/metrics"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/mustermm/muster/internal/loadtest/audit"
)

const (
	sampleInterval = time.Second
	// maxSamples bounds the series in a report. Past it, every other sample is dropped.
	maxSamples = 600

	recordStream, historyStream = "KV_muster", "MUSTER_HISTORY"
)

// Sample is the state of a run at one moment.
type Sample struct {
	Seconds float64 `json:"seconds"`
	Arrived int     `json:"arrived"`
	Live    int     `json:"live"`
	// TicketsPerSecond counts arrivals since the sample before.
	TicketsPerSecond float64 `json:"ticketsPerSecond"`
	// HeapBytes is what the last garbage collection found in use, in the whole process.
	HeapBytes uint64 `json:"heapBytes"`
	// StoreBytes is what JetStream says that the account holds on disk, or 0 if it will not say.
	StoreBytes uint64 `json:"storeBytes"`
	// RecordBytes is one copy of the records, which should level off. HistoryBytes grows until its retention ends.
	RecordBytes  uint64 `json:"recordBytes"`
	HistoryBytes uint64 `json:"historyBytes"`
}

// meter samples a run.
type meter struct {
	audit    *audit.Audit
	js       jetstream.JetStream
	progress func(Sample)
	start    time.Time

	last                     Sample
	samples                  []Sample
	taken, stride            int
	peakHeap, peakStore      uint64
	peakRecords, peakHistory uint64
}

// watch samples until stop is closed, and once more then.
func (m *meter) watch(ctx context.Context, stop <-chan struct{}) {
	tick := time.NewTicker(sampleInterval)
	defer tick.Stop()
	for m.stride = 1; ; {
		select {
		case <-tick.C:
			m.keep(m.sample(ctx))
		case <-stop:
			m.sample(ctx)
			return
		}
	}
}

func (m *meter) sample(ctx context.Context) Sample {
	tally := m.audit.Tally()
	s := Sample{Seconds: time.Since(m.start).Seconds(), Arrived: tally.Arrived, Live: tally.Live(), HeapBytes: liveHeap()}
	s.TicketsPerSecond = s.rateSince(m.last)

	// A server that is busy dropping old records gives no sizes.
	s.StoreBytes, s.RecordBytes, s.HistoryBytes = m.last.StoreBytes, m.last.RecordBytes, m.last.HistoryBytes
	ctx, cancel := context.WithTimeout(ctx, sampleInterval)
	defer cancel()
	if account, err := m.js.AccountInfo(ctx); err == nil {
		s.StoreBytes = account.Store
	}
	for stream := range m.js.ListStreams(ctx).Info() {
		switch stream.Config.Name {
		case recordStream:
			s.RecordBytes = stream.State.Bytes
		case historyStream:
			s.HistoryBytes = stream.State.Bytes
		}
	}
	m.peakRecords, m.peakHistory = max(m.peakRecords, s.RecordBytes), max(m.peakHistory, s.HistoryBytes)
	m.last, m.peakHeap, m.peakStore = s, max(m.peakHeap, s.HeapBytes), max(m.peakStore, s.StoreBytes)
	return s
}

func liveHeap() uint64 {
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(heap)
	return heap[0].Value.Uint64()
}

func (s Sample) rateSince(earlier Sample) float64 {
	return float64(s.Arrived-earlier.Arrived) / (s.Seconds - earlier.Seconds)
}

func (m *meter) keep(s Sample) {
	if m.progress != nil {
		m.progress(s)
	}
	if m.taken++; m.taken%m.stride != 0 {
		return
	}
	if m.samples = append(m.samples, s); len(m.samples) == maxSamples {
		for i := range maxSamples / 2 {
			m.samples[i] = m.samples[2*i+1]
		}
		m.samples, m.stride = m.samples[:maxSamples/2], 2*m.stride
	}
}

// series gives the kept samples, each with the rate since the one before it.
func (m *meter) series() []Sample {
	var earlier Sample
	for i, s := range m.samples {
		m.samples[i].TicketsPerSecond, earlier = s.rateSince(earlier), s
	}
	return m.samples
}
