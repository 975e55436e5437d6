package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"
)

const (
	// flushTimeout is all that a collector can add to an exit.
	flushTimeout = time.Second
	// complaintInterval keeps a dead collector from filling the log.
	complaintInterval = time.Minute
)

// StartTracing installs a global OpenTelemetry provider if the OTEL_* variables ask for one. service is
// the name to use when they give none. Call stop before the process exits.
func StartTracing(service string, log *slog.Logger) (stop func(), err error) {
	if wanted, err := exportWanted(os.Getenv); err != nil || !wanted {
		return func() {}, err
	}
	complaints := rate.Sometimes{Interval: complaintInterval}
	complain := func(err error) { complaints.Do(func() { log.Warn("tracing", "error", err) }) }
	otel.SetErrorHandler(otel.ErrorHandlerFunc(complain))
	otel.SetLogger(logr.FromSlogHandler(log.Handler()).V(4)) // At this verbosity only its errors show.

	ctx := context.Background()
	origin, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", service)),
		resource.WithTelemetrySDK(), resource.WithHost(), resource.WithProcessPID(), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	exporter, err := otlptracehttp.New(ctx)
	if err != nil {
		return nil, fmt.Errorf("trace exporter: %w", err)
	}
	// When its queue is full it drops spans, and never makes the caller wait.
	batcher := sdktrace.NewBatchSpanProcessor(exporter)
	otel.SetTracerProvider(newProvider(sdktrace.WithResource(origin), sdktrace.WithSpanProcessor(batcher)))
	otel.SetTextMapPropagator(propagation.TraceContext{})
	return func() {
		ctx, cancel := context.WithTimeout(ctx, flushTimeout)
		defer cancel()
		if err := batcher.Shutdown(ctx); err != nil {
			log.Warn("the last spans were not exported", "error", err)
		}
	}, nil
}

// exportWanted reads what the SDK leaves to its caller, and refuses what the exporter would quietly
// replace with its defaults.
func exportWanted(getenv func(string) string) (bool, error) {
	setting := func(suffix string) (name, value string) {
		if name = "OTEL_EXPORTER_OTLP_TRACES_" + suffix; getenv(name) == "" {
			name = "OTEL_EXPORTER_OTLP_" + suffix
		}
		return name, strings.TrimSpace(getenv(name))
	}
	exporter := strings.ToLower(getenv("OTEL_TRACES_EXPORTER"))
	endpointName, endpoint := setting("ENDPOINT")
	protocolName, protocol := setting("PROTOCOL")
	switch {
	case strings.EqualFold(getenv("OTEL_SDK_DISABLED"), "true"), exporter == "none", cmp.Or(exporter, endpoint) == "":
		return false, nil
	case exporter != "" && exporter != "otlp":
		return false, fmt.Errorf("OTEL_TRACES_EXPORTER must be otlp or none, not %q", exporter)
	case protocol != "" && protocol != "http/protobuf" && protocol != "http/json":
		return false, fmt.Errorf("%s must be http/protobuf or http/json, not %q; a collector takes those on port 4318", protocolName, protocol)
	}
	// The value is not repeated, because a URL can hold a password.
	if u, err := url.Parse(endpoint); endpoint != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		return false, fmt.Errorf("%s must be a URL such as http://collector:4318", endpointName)
	}
	return true, nil
}

// provider samples as the environment says, but for matchScope.
type provider struct {
	trace.TracerProvider
	always trace.TracerProvider
}

func newProvider(opts ...sdktrace.TracerProviderOption) provider {
	return provider{
		sdktrace.NewTracerProvider(opts...),
		sdktrace.NewTracerProvider(append(opts, sdktrace.WithSampler(sdktrace.AlwaysSample()))...),
	}
}

func (p provider) Tracer(scope string, opts ...trace.TracerOption) trace.Tracer {
	if scope == matchScope {
		return p.always.Tracer(scope, opts...)
	}
	return p.TracerProvider.Tracer(scope, opts...)
}
