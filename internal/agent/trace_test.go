package agent_test

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace/noop"
)

func TestATraceFollowsASampledTicketFromEnqueueToAdmit(t *testing.T) {
	const traceID, callerID = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	spans := tracetest.NewSpanRecorder()
	otel.SetTracerProvider(sdktrace.NewTracerProvider(
		sdktrace.WithSpanProcessor(spans), sdktrace.WithSampler(sdktrace.ParentBased(sdktrace.NeverSample()))))
	defer otel.SetTracerProvider(noop.NewTracerProvider())

	withFleet(t, func(_ *testing.T, f *fleet) {
		l, a := f.pair()
		path, handler := l.agent.Handler()
		req := httptest.NewRequest(http.MethodPost, path+"EnqueueBatch", strings.NewReader(`{"requests":[
			{"ticketId":"ana","mode":"duel","players":[{"id":"ana","rating":1500}]}, {"ticketId":"bad"}]}`))
		req.Header.Set("traceparent", "00-"+traceID+"-"+callerID+"-01")
		handler.ServeHTTP(httptest.NewRecorder(), req)
		l.enqueue("ben")
		l.send(a.game, "ana", "ben")
	})

	var got []string
	names := map[string]string{callerID: "caller"}
	for _, span := range spans.Ended() {
		name := span.Name() + " " + span.Status().Code.String()
		names[span.SpanContext().SpanID().String()] = name
		got = append(got, names[span.Parent().SpanID().String()]+" > "+name)
		if span.SpanContext().TraceID().String() != traceID {
			t.Errorf("%s is in another trace", name)
		}
	}
	want := []string{"caller > muster.enqueue Unset", "caller > muster.enqueue Error", "muster.enqueue Unset > muster.admit Unset"}
	if !slices.Equal(got, want) {
		t.Fatalf("got %q", got)
	}
}
