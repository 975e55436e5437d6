package tally

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

const (
	// sampleEvery is several renewals, so that it matters little whose counts have just been added.
	sampleEvery = 5 * time.Second
	maxSamples  = int(15 * time.Minute / sampleEvery)
)

// Series is the recent past of the cluster's tallies. Its samples never change.
type Series struct {
	at      time.Time
	last    *storev1.Tallies
	samples []*musterv1.Sample
}

// Note takes a sample if one is due.
func (s *Series) Note(now time.Time, cluster *storev1.Cluster) {
	if now.Sub(s.at) < sampleEvery {
		return
	}
	if s.last != nil {
		sample := &musterv1.Sample{
			Time: timestamppb.New(now), Seconds: now.Sub(s.at).Seconds(),
			Tallies: map[string]*musterv1.Tally{}, Waiting: map[string]int32{},
		}
		for mode, total := range cluster.Tallies.GetModes() {
			if !total.EqualVT(s.last.Modes[mode]) {
				sample.Tallies[mode] = total.CloneVT()
				addScaled(sample.Tallies[mode], s.last.Modes[mode], -1)
			}
		}
		for _, member := range cluster.Members {
			for mode, backlog := range member.Backlog {
				sample.Waiting[mode] += backlog.Tickets
			}
		}
		s.samples = append(s.samples[max(0, len(s.samples)+1-maxSamples):], sample)
	}
	s.at, s.last = now, cluster.Tallies
}

// Samples are oldest first.
func (s *Series) Samples() []*musterv1.Sample { return slices.Clone(s.samples) }
