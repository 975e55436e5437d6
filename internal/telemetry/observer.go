// Package telemetry is what Muster tells Prometheus and OpenTelemetry.
//
//	observer.go  a coordinator's history events, which become counts.go, spans.go and debug logs
//	metrics.go   the /metrics handler
//	cluster.go   what is read from a coordinator at each scrape
//	agent.go     the same for an agent
//	export.go    where spans go
package telemetry

import (
	"context"
	"iter"
	"log/slog"
	"slices"

	"go.opentelemetry.io/otel"

	"github.com/mustermm/muster/internal/agent"
	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

// Observer turns one coordinator's history events into metrics, spans and logs.
type Observer struct {
	log    *slog.Logger
	counts *counts
	spans  spans
}

// NewObserver makes its spans on the global OpenTelemetry provider.
func NewObserver(log *slog.Logger) *Observer {
	return &Observer{log: log, counts: newCounts(), spans: spans{otel.Tracer(ticketScope), otel.Tracer(matchScope)}}
}

// Observe is for coordinator.Options, and must be called from one goroutine. An event that is neither
// traced nor logged takes no lock and allocates nothing.
func (o *Observer) Observe(events []*musterv1.HistoryEvent) {
	debug := o.log.Enabled(context.Background(), slog.LevelDebug)
	for _, event := range events {
		o.counts.add(event)
		if event.Trace != "" {
			o.spans.ticket(event)
		}
		if len(event.PartyTraces) > 0 {
			o.spans.match(event)
		}
		if debug {
			o.logEvent(event)
		}
	}
}

func (o *Observer) logEvent(event *musterv1.HistoryEvent) {
	o.logLine(wire.Words(event.Kind), event.Trace,
		"mode", event.Mode, "ticket", event.TicketId, "lobby", event.Lobby, "match", event.MatchId, "player", event.PlayerId,
		"server", event.Server, "state", wire.Label(event.TicketState), "reason", wire.Label(event.Reason))
	for seat := range tickets(event.Match) {
		o.logLine("ticket assigned", event.PartyTraces[seat.Party],
			"mode", event.Mode, "ticket", seat.TicketId, "lobby", seat.Lobby, "match", event.MatchId, "server", event.Server)
	}
}

// logLine leaves out the pairs that have no value.
func (o *Observer) logLine(message, traceparent string, pairs ...string) {
	var args []any
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			args = append(args, pair[0], pair[1])
		}
	}
	o.log.Debug(message, append(args, agent.TraceAttrs(traceparent)...)...)
}

// tickets yields the first seat of each party. A party's seats are adjacent.
func tickets(match *musterv1.Match) iter.Seq[*musterv1.Seat] {
	return func(yield func(*musterv1.Seat) bool) {
		seats := match.GetSeats()
		for i, seat := range seats {
			if (i == 0 || seat.Party != seats[i-1].Party) && !yield(seat) {
				return
			}
		}
	}
}
