package telemetry

import (
	"context"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/mustermm/muster/internal/agent"
	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

const (
	ticketScope = "github.com/mustermm/muster/coordinator"
	// matchScope's spans are always sampled, because they are made only for the sake of a sampled ticket.
	matchScope = ticketScope + "/match"

	modeKey   attribute.Key = "muster.mode"
	regionKey attribute.Key = "muster.region"
	ticketKey attribute.Key = "muster.ticket"
	stateKey  attribute.Key = "muster.state"
	matchKey  attribute.Key = "muster.match"
	playerKey attribute.Key = "muster.player"
	lobbyKey  attribute.Key = "muster.lobby"
	serverKey attribute.Key = "muster.server"
	teamKey   attribute.Key = "muster.team"
	reasonKey attribute.Key = "muster.reason"
)

// spans draws each span after the fact, so that none is open when a coordinator dies or a shard moves.
type spans struct{ tickets, matches trace.Tracer }

func spanName(kind musterv1.HistoryKind) string { return "muster." + wire.Label(kind) }

func before(t time.Time, seconds float64) time.Time {
	return t.Add(-time.Duration(seconds * float64(time.Second)))
}

// described leaves out the attributes that have no value.
func described(attrs ...attribute.KeyValue) trace.SpanStartOption {
	return trace.WithAttributes(slices.DeleteFunc(attrs, func(a attribute.KeyValue) bool { return a.Value.AsString() == "" })...)
}

// ticket adds an event to its ticket's trace.
func (s spans) ticket(event *musterv1.HistoryEvent) {
	ctx, now := agent.Within(event.Trace), time.Now()
	about := described(
		modeKey.String(event.Mode), ticketKey.String(event.TicketId), lobbyKey.String(event.Lobby), matchKey.String(event.MatchId),
		playerKey.String(event.PlayerId), serverKey.String(event.Server),
		stateKey.String(wire.Label(event.TicketState)), reasonKey.String(wire.Label(event.Reason)),
	)
	state := event.TicketState
	if state == musterv1.TicketState_TICKET_STATE_CANCELLED || state == musterv1.TicketState_TICKET_STATE_EXPIRED {
		s.wait(ctx, now, event.WaitSeconds, about)
	}
	_, span := s.tickets.Start(ctx, spanName(event.Kind), trace.WithTimestamp(now), about)
	if state == musterv1.TicketState_TICKET_STATE_EXPIRED || state == musterv1.TicketState_TICKET_STATE_FAILED ||
		event.Kind == musterv1.HistoryKind_HISTORY_KIND_PLAYER_MISSED {
		span.SetStatus(codes.Error, wire.Label(event.Reason))
	}
	span.End()
}

func (s spans) wait(ctx context.Context, until time.Time, seconds float64, about trace.SpanStartOption) {
	_, span := s.tickets.Start(ctx, "muster.queue_wait", trace.WithTimestamp(before(until, seconds)), about)
	span.End(trace.WithTimestamp(until))
}

// match adds the wait and the assignment to each traced ticket, and links them with a trace of the match's own.
func (s spans) match(event *musterv1.HistoryEvent) {
	claimed := before(time.Now(), event.WaitSeconds)
	common := described(
		modeKey.String(event.Mode), regionKey.String(event.Match.GetRegion()), matchKey.String(event.MatchId), serverKey.String(event.Server),
	)
	var assignments []trace.Span
	var links []trace.Link
	for seat := range tickets(event.Match) {
		traceparent := event.PartyTraces[seat.Party]
		if traceparent == "" {
			continue
		}
		ctx, id := agent.Within(traceparent), ticketKey.String(seat.TicketId)
		about := described(modeKey.String(event.Mode), id, lobbyKey.String(seat.Lobby))
		s.wait(ctx, claimed, seat.WaitSeconds, about)
		_, span := s.tickets.Start(ctx, "muster.ticket_assigned", trace.WithTimestamp(claimed), about, common, described(teamKey.String(seat.Team)))
		if span.IsRecording() {
			assignments = append(assignments, span)
			links = append(links, trace.Link{SpanContext: span.SpanContext(), Attributes: []attribute.KeyValue{id}})
		}
	}
	if len(assignments) == 0 {
		return
	}
	_, match := s.matches.Start(context.Background(), spanName(event.Kind), trace.WithTimestamp(claimed), trace.WithLinks(links...), common,
		trace.WithAttributes(
			attribute.Int("muster.players", len(event.Match.Seats)),
			attribute.Float64("muster.spread", event.Match.Spread),
			attribute.Float64("muster.team_gap", event.Match.TeamGap),
		))
	for _, span := range assignments {
		span.AddLink(trace.Link{SpanContext: match.SpanContext(), Attributes: []attribute.KeyValue{matchKey.String(event.MatchId)}})
		span.End()
	}
	match.End()
}
