package tracing

import (
	"log/slog"
	"os"
	"strings"
	"testing"
)

func TestTracingIsOffUnlessAskedForAndBadValuesOnlyWarn(t *testing.T) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
	// No span is made, so nothing is ever sent there.
	const endpoint = "OTEL_EXPORTER_OTLP_ENDPOINT=http://collector.invalid "
	for _, test := range []struct {
		env, complaint string
		on             bool
	}{
		{env: ""},
		{env: "OTEL_SERVICE_NAME=shop"},
		{env: "OTEL_TRACES_EXPORTER=otlp", on: true},
		{env: endpoint, on: true},
		{env: "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=http://collector.invalid/v1/traces", on: true},
		{env: endpoint + "OTEL_TRACES_EXPORTER=none"},
		{env: endpoint + "OTEL_SDK_DISABLED=TRUE"},
		{env: "OTEL_TRACES_EXPORTER=console", on: true},
		{env: "OTEL_TRACES_EXPORTER=,OTLP,console,", on: true},
		{env: "OTEL_TRACES_EXPORTER=,"},
		{env: endpoint + "OTEL_EXPORTER_OTLP_PROTOCOL=http/json", on: true},
		{env: endpoint + "OTEL_EXPORTER_OTLP_PROTOCOL=GRPC", on: true},

		{env: "OTEL_TRACES_EXPORTER=zipkin", complaint: "exporter=zipkin"},
		{env: "OTEL_TRACES_EXPORTER=zipkin,otlp", complaint: "exporter=zipkin", on: true},
		{env: endpoint + "OTEL_TRACES_EXPORTER=zipkin", complaint: "exporter=zipkin", on: true},
		{env: endpoint + "OTEL_EXPORTER_OTLP_PROTOCOL=thrift", complaint: "protocol=thrift", on: true},
		{env: endpoint + "OTEL_RESOURCE_ATTRIBUTES=team", complaint: "OTEL_RESOURCE_ATTRIBUTES", on: true},
	} {
		t.Run(test.env, func(t *testing.T) {
			for variable := range strings.FieldsSeq(test.env) {
				name, value, _ := strings.Cut(variable, "=")
				t.Setenv(name, value)
			}
			var log strings.Builder
			provider := FromEnv(t.Context(), "node", slog.New(slog.NewTextHandler(&log, nil)))
			if (provider != nil) != test.on {
				t.Errorf("on = %t", provider != nil)
			}
			if (log.Len() > 0) != (test.complaint != "") || !strings.Contains(log.String(), test.complaint) {
				t.Errorf("logged %q, want %q", &log, test.complaint)
			}
			if provider != nil {
				if err := provider.Shutdown(t.Context()); err != nil {
					t.Error(err)
				}
			}
		})
	}
}
