package agent

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

const traceparent = "traceparent"

var serverSpan = []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindServer)}

// startSpan returns nil for a span that is not sampled. It needs no mutex.
func (c *Core) startSpan(ctx context.Context, name string) trace.Span {
	_, span := c.tracer.Start(ctx, name, serverSpan...)
	if !span.SpanContext().IsSampled() {
		span.End()
		return nil
	}
	span.SetAttributes(attribute.String("muster.server", c.config.ID))
	return span
}

func endSpans[T any](replies []Reply[T]) {
	for i := range replies {
		if r := &replies[i]; r.span != nil {
			if r.err != nil {
				r.span.SetStatus(codes.Error, r.err.Error())
			}
			r.span.End()
		}
	}
}

// TraceTicket labels the item's span and returns its W3C traceparent, or nothing if it is not sampled.
func (r *Reply[T]) TraceTicket(ticket, mode string) string {
	if r.span == nil {
		return ""
	}
	r.span.SetAttributes(attribute.String("muster.ticket", ticket), attribute.String("muster.mode", mode))
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(trace.ContextWithSpan(context.Background(), r.span), carrier)
	return carrier[traceparent]
}

// Within returns a context that continues the trace that a W3C traceparent names.
func Within(parent string) context.Context {
	return propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{traceparent: parent})
}

// TraceAttrs gives a log line the id of the trace that a traceparent names, if there is one.
func TraceAttrs(parent string) []any {
	if parent == "" {
		return nil
	}
	return []any{"trace", trace.SpanContextFromContext(Within(parent)).TraceID().String()}
}

// traceAdmit records an Admit afterwards, since only the answer says which trace it belongs to.
func (c *Core) traceAdmit(admission *wirev1.Admission, player string, asked time.Time) {
	if admission.Trace == "" {
		return
	}
	_, span := c.tracer.Start(Within(admission.Trace), "muster.admit", serverSpan[0], trace.WithTimestamp(asked), trace.WithAttributes(
		attribute.String("muster.server", c.config.ID), attribute.String("muster.player", player),
		attribute.String("muster.ticket", admission.Response.TicketId), attribute.String("muster.match", admission.Response.MatchId),
	))
	span.End()
}
