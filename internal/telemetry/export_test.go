package telemetry

import (
	"fmt"
	"strings"
	"testing"
)

func TestTheEnvironmentDecidesWhetherToExport(t *testing.T) {
	const endpoint = "EXPORTER_OTLP_ENDPOINT=http://collector:4318 "
	for variables, want := range map[string]string{
		"": "false <nil>",
		"SERVICE_NAME=x EXPORTER_OTLP_PROTOCOL=grpc":     "false <nil>",
		endpoint + "SDK_DISABLED=TRUE":                   "false <nil>",
		endpoint + "TRACES_EXPORTER=none":                "false <nil>",
		endpoint:                                         "true <nil>",
		"TRACES_EXPORTER=otlp":                           "true <nil>",
		"EXPORTER_OTLP_TRACES_ENDPOINT=https://a/traces": "true <nil>",
		endpoint + "EXPORTER_OTLP_PROTOCOL=grpc EXPORTER_OTLP_TRACES_PROTOCOL=http/json": "true <nil>",
		endpoint + "EXPORTER_OTLP_PROTOCOL=grpc":                                         "false OTEL_EXPORTER_OTLP_PROTOCOL must",
		"TRACES_EXPORTER=zipkin":                                                         "false OTEL_TRACES_EXPORTER must",
		"EXPORTER_OTLP_ENDPOINT=collector:4318":                                          "false OTEL_EXPORTER_OTLP_ENDPOINT must",
	} {
		env := map[string]string{}
		for variable := range strings.FieldsSeq(variables) {
			name, value, _ := strings.Cut(variable, "=")
			env["OTEL_"+name] = value
		}
		if got := fmt.Sprintln(exportWanted(func(name string) string { return env[name] })); !strings.HasPrefix(got, want) {
			t.Errorf("%q: %s", variables, got)
		}
	}
}
