package tracing

import (
	"os"
	"strings"
	"testing"
)

func TestTracingIsOffUnlessAskedFor(t *testing.T) {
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
		{env: "OTEL_TRACES_EXPORTER=zipkin", complaint: "must be otlp or none"},
		{env: endpoint + "OTEL_EXPORTER_OTLP_PROTOCOL=http/json", complaint: "must be http/protobuf or grpc"},
	} {
		t.Run(test.env, func(t *testing.T) {
			for variable := range strings.FieldsSeq(test.env) {
				name, value, _ := strings.Cut(variable, "=")
				t.Setenv(name, value)
			}
			provider, err := FromEnv(t.Context(), "node")
			if provider != nil {
				err = provider.Shutdown(t.Context())
			}
			if (provider != nil) != test.on {
				t.Errorf("on = %t", provider != nil)
			}
			if (err != nil) != (test.complaint != "") || err != nil && !strings.Contains(err.Error(), test.complaint) {
				t.Errorf("error %v, want %q", err, test.complaint)
			}
		})
	}
}
