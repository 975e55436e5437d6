package tally_test

import (
	"testing"
	"time"

	"github.com/mustermm/muster/coordinator/tally"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

func TestAPartyCountsAsOneTicketAndAFillAsNoMatch(t *testing.T) {
	roster := &musterv1.Match{Spread: 40, TeamGap: 3, Seats: []*musterv1.Seat{
		{Party: 1, WaitSeconds: 5}, {Party: 1, WaitSeconds: 5}, {Party: 2, WaitSeconds: 1},
	}}
	var counter tally.Counter
	counter.Count([]*musterv1.HistoryEvent{
		{Kind: musterv1.HistoryKind_HISTORY_KIND_MATCH_MADE, Mode: "coop", Match: roster},
		{Kind: musterv1.HistoryKind_HISTORY_KIND_MATCH_FILLED, Mode: "coop", Match: roster},
		{Kind: musterv1.HistoryKind_HISTORY_KIND_PLAYER_ADMITTED, Mode: "coop"},
		{Kind: musterv1.HistoryKind_HISTORY_KIND_PLAYER_ADMITTED, Mode: "coop", TicketState: musterv1.TicketState_TICKET_STATE_ARRIVED},
	})
	want := &musterv1.Tally{Matches: 1, Spread: 40, TeamGap: 3, Assigned: 4, WaitSeconds: 12, Arrived: 1}
	if got := counter.Take().Modes["coop"]; !got.EqualVT(want) {
		t.Errorf("got %v", got)
	}
	if again := counter.Take().Modes; len(again) != 0 {
		t.Errorf("taken twice: %v", again)
	}
}

func TestASeriesKeepsTheLastQuarterOfAnHourAsDifferences(t *testing.T) {
	var series tally.Series
	var total *storev1.Tallies
	began := time.Unix(0, 0)
	for second := range 3601 {
		total = tally.Add(total, &storev1.Tallies{Modes: map[string]*musterv1.Tally{"duel": {Queued: 2}, "idle": {}}})
		series.Note(began.Add(time.Duration(second)*time.Second), &storev1.Cluster{Tallies: total})
	}
	var seconds float64
	for _, sample := range series.Samples() {
		if seconds += sample.Seconds; sample.Tallies["duel"].GetQueued() != 2*sample.Seconds || len(sample.Tallies) != 1 {
			t.Fatalf("got %v", sample)
		}
	}
	if oldest := series.Samples()[0].Time.AsTime().Sub(began); seconds != 900 || oldest <= 45*time.Minute {
		t.Errorf("%v s are kept, from %v on", seconds, oldest)
	}
}
