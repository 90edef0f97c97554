// Package tracing sets up OpenTelemetry from its standard variables.
package tracing

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/orderd/orderd/internal/version"
)

// FromEnv returns a provider that exports over OTLP, or nil if no variable asks
// for traces. The SDK reads the variables not named here: headers, sampler,
// batching and the rest.
func FromEnv(ctx context.Context, node string) (*sdktrace.TracerProvider, error) {
	if wanted, err := wanted(); !wanted {
		return nil, err
	}
	identity, err := resource.New(ctx,
		resource.WithAttributes(
			attribute.String("service.name", "orderd"),
			attribute.String("service.version", version.String()),
			attribute.String("service.instance.id", node),
		),
		resource.WithTelemetrySDK(),
		resource.WithFromEnv(), // last, so that it overrides
	)
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	exporter, err := newExporter(ctx)
	if err != nil {
		return nil, err
	}
	return sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(identity)), nil
}

func wanted() (bool, error) {
	switch exporter := strings.ToLower(os.Getenv("OTEL_TRACES_EXPORTER")); {
	case exporter == "none", strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true"):
		return false, nil
	case exporter == "otlp":
		return true, nil
	case exporter == "":
		return otlpSetting("ENDPOINT") != "", nil
	default:
		return false, fmt.Errorf("OTEL_TRACES_EXPORTER must be otlp or none, not %q", exporter)
	}
}

func newExporter(ctx context.Context) (sdktrace.SpanExporter, error) {
	switch protocol := otlpSetting("PROTOCOL"); protocol {
	case "", "http/protobuf":
		return otlptracehttp.New(ctx)
	case "grpc":
		return otlptracegrpc.New(ctx)
	default:
		return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf or grpc, not %q", protocol)
	}
}

func otlpSetting(name string) string {
	return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
}
