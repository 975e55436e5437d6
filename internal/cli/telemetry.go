package cli

import (
	"log/slog"

	"github.com/alecthomas/kong"

	"github.com/mustermm/muster/internal/telemetry"
)

// startTracing heeds the OTEL_* variables for a command with the tag `traced`. The others make no spans,
// and must not fail over variables that are meant for another program.
func startTracing(command *kong.Node, log *slog.Logger) (stop func(), err error) {
	if !command.Tag.Has("traced") {
		return func() {}, nil
	}
	return telemetry.StartTracing("muster-"+command.Name, log)
}

// metrics is what every listener of the process serves at /metrics.
func (p *process) metrics() *telemetry.Metrics {
	if p.exported == nil {
		p.exported = telemetry.NewMetrics(p.check, p.log)
	}
	return p.exported
}
