package telemetry

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

const (
	traceID = "0af7651916cd43dd8448eb211c80319c"
	sampled = "00-" + traceID + "-b7ad6b7169203331-01"
)

var quiet = slog.New(slog.DiscardHandler)

// duel is the events of two tickets that play a match. The first has the traceparent.
func duel(traceparent string) []*musterv1.HistoryEvent {
	made := &musterv1.HistoryEvent{
		Kind: musterv1.HistoryKind_HISTORY_KIND_MATCH_MADE, MatchId: "m1", WaitSeconds: 2,
		Match: &musterv1.Match{Spread: 40, TeamGap: 30, Seats: []*musterv1.Seat{
			{Party: 1, TicketId: "t1", WaitSeconds: 7}, {Party: 2, TicketId: "t2", WaitSeconds: 3},
		}},
	}
	if traceparent != "" {
		made.PartyTraces = map[int32]string{1: traceparent}
	}
	const arrived = musterv1.TicketState_TICKET_STATE_ARRIVED
	events := []*musterv1.HistoryEvent{
		{Kind: musterv1.HistoryKind_HISTORY_KIND_TICKET_QUEUED, TicketId: "t1", Trace: traceparent},
		{Kind: musterv1.HistoryKind_HISTORY_KIND_TICKET_QUEUED, TicketId: "t2"},
		made,
		{Kind: musterv1.HistoryKind_HISTORY_KIND_PLAYER_ADMITTED, TicketId: "t1", MatchId: "m1", TicketState: arrived, Trace: traceparent},
		{Kind: musterv1.HistoryKind_HISTORY_KIND_PLAYER_ADMITTED, TicketId: "t2", MatchId: "m1", TicketState: arrived},
		{Kind: musterv1.HistoryKind_HISTORY_KIND_MATCH_STARTED, MatchId: "m1"},
		{Kind: musterv1.HistoryKind_HISTORY_KIND_MATCH_ENDED, MatchId: "m1"},
	}
	for _, event := range events {
		event.Mode = "duel"
	}
	return events
}

func page(m *Metrics) string {
	w := httptest.NewRecorder()
	m.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return w.Body.String()
}

// scraped is the text that a reader gives Prometheus.
func scraped(read reader) string {
	m := NewMetrics(func() error { return nil }, quiet)
	m.add(read)
	return page(m)
}

func counted(events ...*musterv1.HistoryEvent) string {
	o := NewObserver(quiet)
	o.Observe(events)
	return scraped(func(s scrape) { o.counts.registry.Collect(s.out) })
}

func wantLines(t *testing.T, text string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if !strings.Contains(text, line+"\n") {
			t.Errorf("no line ends in %s", line)
		}
	}
	if t.Failed() {
		t.Log(text)
	}
}

func TestEventsAreCountedByModeAndReason(t *testing.T) {
	const noShow = musterv1.Reason_REASON_NO_SHOW
	party := &musterv1.Match{Seats: []*musterv1.Seat{{Party: 3, WaitSeconds: 20}, {Party: 3, WaitSeconds: 20}}}
	text := counted(append(duel(""), []*musterv1.HistoryEvent{
		{Kind: musterv1.HistoryKind_HISTORY_KIND_MATCH_FILLED, Mode: "duel", Match: party},
		{Kind: musterv1.HistoryKind_HISTORY_KIND_PLAYER_MISSED, Mode: "trio", Reason: noShow},
		{Kind: musterv1.HistoryKind_HISTORY_KIND_TICKET_RETURNED, Mode: "trio", Reason: noShow},
		{Kind: musterv1.HistoryKind_HISTORY_KIND_TICKET_ENDED, Mode: "trio", Reason: noShow, TicketState: musterv1.TicketState_TICKET_STATE_FAILED},
		{Kind: musterv1.HistoryKind_HISTORY_KIND_MATCH_ABORTED, Mode: "trio", Reason: 9999},
		{Kind: musterv1.HistoryKind_HISTORY_KIND_PLAYER_DROPPED},
	}...)...)
	wantLines(t, text,
		`muster_ticket_transitions_total{mode="duel",reason="none",transition="queued"} 2`,
		`muster_ticket_transitions_total{mode="duel",reason="none",transition="assigned"} 3`,
		`muster_ticket_transitions_total{mode="duel",reason="none",transition="arrived"} 2`,
		`muster_ticket_transitions_total{mode="trio",reason="no_show",transition="returned"} 1`,
		`muster_ticket_transitions_total{mode="trio",reason="no_show",transition="failed"} 1`,
		`muster_seat_transitions_total{mode="trio",reason="no_show",transition="missed"} 1`,
		`muster_match_transitions_total{mode="duel",reason="none",transition="made"} 1`,
		`muster_match_transitions_total{mode="trio",reason="none",transition="aborted"} 1`,
		`muster_ticket_wait_seconds_sum{mode="duel"} 30`,
		`muster_match_rating_spread_sum{mode="duel"} 40`,
		`muster_match_team_gap_sum{mode="duel"} 30`,
		`muster_match_team_gap_count{mode="duel"} 1`,
		`muster_migrations_total{outcome="dropped"} 1`,
	)
}

func TestModesBeyondTheLimitShareALabel(t *testing.T) {
	var events []*musterv1.HistoryEvent
	for i := range maxModes + 5 {
		events = append(events, &musterv1.HistoryEvent{Kind: musterv1.HistoryKind_HISTORY_KIND_TICKET_QUEUED, Mode: fmt.Sprint("mode", i)})
	}
	wantLines(t, counted(events...), `muster_ticket_transitions_total{mode="(other)",reason="none",transition="queued"} 5`)
}

func TestUntracedEventsAllocateNothing(t *testing.T) {
	o, events := NewObserver(slog.New(slog.NewTextHandler(io.Discard, nil))), duel("")
	if n := testing.AllocsPerRun(10, func() { o.Observe(events) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestDebugLogsCarryTheIDs(t *testing.T) {
	var log bytes.Buffer
	NewObserver(slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))).Observe(duel(sampled))
	wantLines(t, log.String(),
		`msg="ticket queued" mode=duel ticket=t1 trace=`+traceID,
		`msg="ticket assigned" mode=duel ticket=t1 match=m1 trace=`+traceID,
		`msg="ticket assigned" mode=duel ticket=t2 match=m1`,
		`msg="match ended" mode=duel match=m1`,
	)
}

// traced returns the spans of some events by name.
func traced(sampler sdktrace.Sampler, events ...*musterv1.HistoryEvent) map[string]sdktrace.ReadOnlySpan {
	recorder := tracetest.NewSpanRecorder()
	otel.SetTracerProvider(newProvider(sdktrace.WithSampler(sampler), sdktrace.WithSpanProcessor(recorder)))
	NewObserver(quiet).Observe(events)
	byName := map[string]sdktrace.ReadOnlySpan{}
	for _, span := range recorder.Ended() {
		byName[span.Name()] = span
	}
	return byName
}

func TestAMatchIsSampledOnlyWithATicket(t *testing.T) {
	spans := traced(sdktrace.ParentBased(sdktrace.NeverSample()), duel(sampled)...)
	if spans["muster.match_made"] == nil {
		t.Fatalf("got %v", spans)
	}
	wait := spans["muster.queue_wait"]
	if took := wait.EndTime().Sub(wait.StartTime()); took != 7*time.Second || !wait.EndTime().Equal(spans["muster.ticket_assigned"].StartTime()) {
		t.Errorf("the wait took %s until %s", took, wait.EndTime())
	}
	if spans := traced(sdktrace.NeverSample(), duel(sampled)...); len(spans) > 0 {
		t.Errorf("with sampling off: %v", spans)
	}
}

func TestAnExpiredTicketShowsItsWaitAndReason(t *testing.T) {
	spans := traced(sdktrace.AlwaysSample(),
		&musterv1.HistoryEvent{Kind: musterv1.HistoryKind_HISTORY_KIND_TICKET_RETURNED, Trace: sampled},
		&musterv1.HistoryEvent{
			Kind: musterv1.HistoryKind_HISTORY_KIND_TICKET_ENDED, Trace: sampled, WaitSeconds: 120,
			TicketState: musterv1.TicketState_TICKET_STATE_EXPIRED, Reason: musterv1.Reason_REASON_NO_MATCH,
		})
	if len(spans) != 3 || spans["muster.ticket_returned"] == nil {
		t.Fatalf("got %v", spans)
	}
	if wait := spans["muster.queue_wait"]; wait.EndTime().Sub(wait.StartTime()) != 2*time.Minute {
		t.Errorf("waited from %s to %s", wait.StartTime(), wait.EndTime())
	}
	if status := spans["muster.ticket_ended"].Status(); status.Code != codes.Error || status.Description != "no_match" {
		t.Errorf("status %+v", status)
	}
}

// BenchmarkTicket is what telemetry adds to one ticket of a duel: the observer, and the span that an agent
// starts for every Enqueue. Run it with -cpu 1, so that the time includes the exporter and the collection of garbage.
func BenchmarkTicket(b *testing.B) {
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	defer collector.Close()
	for _, share := range []string{"off", "0", "0.01"} {
		b.Run("traces="+share, func(b *testing.B) {
			otel.SetTracerProvider(noop.NewTracerProvider())
			if share != "off" {
				b.Setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", collector.URL)
				b.Setenv("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
				b.Setenv("OTEL_TRACES_SAMPLER_ARG", share)
				b.Setenv("OTEL_BSP_MAX_QUEUE_SIZE", "1000000") // A dropped span would cost nothing.
				stop, err := StartTracing("benchmark", quiet)
				if err != nil {
					b.Fatal(err)
				}
				defer stop()
			}
			o, tracer, plain, withTrace := NewObserver(quiet), otel.Tracer("agent"), duel(""), duel(sampled)
			server := []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindServer)}
			b.ReportAllocs()
			for events, i := plain, 0; b.Loop(); i++ {
				_, span := tracer.Start(context.Background(), "enqueue", server...)
				if span.End(); span.SpanContext().IsSampled() {
					events = withTrace
				}
				if i%2 == 1 {
					o.Observe(events)
					events = plain
				}
			}
		})
	}
}
