// Package tracing sets up OpenTelemetry from its standard variables.
//
// They are often set for a whole cluster, with other languages in mind. So, as
// their specification asks, a value that makes no sense here gets a warning and
// is ignored. The contrib module autoexport is no help: it refuses http/json and
// lists of exporters.
package tracing

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/exporters/stdout/stdouttrace"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/orderd/orderd/internal/version"
)

// FromEnv returns a provider that exports where the variables say, or nil if
// they ask for no traces. The SDK reads the variables not named here: headers,
// sampler, batching and the rest.
func FromEnv(ctx context.Context, node string, log *slog.Logger) *sdktrace.TracerProvider {
	var options []sdktrace.TracerProviderOption
	export := func(exporter sdktrace.SpanExporter, err error) {
		if err != nil {
			log.Warn("a trace exporter is left out", "error", err)
			return
		}
		options = append(options, sdktrace.WithBatcher(exporter))
	}
	otlp, console := wanted(log)
	if otlp {
		export(newOTLP(ctx, log))
	}
	if console {
		export(stdouttrace.New())
	}
	if len(options) == 0 {
		return nil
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
		log.Warn("a part of OTEL_RESOURCE_ATTRIBUTES is ignored", "error", err)
	}
	return sdktrace.NewTracerProvider(append(options, sdktrace.WithResource(identity))...)
}

// wanted reports which exporters the variables ask for. If they name none, an
// endpoint is taken to ask for OTLP.
func wanted(log *slog.Logger) (otlp, console bool) {
	if strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") {
		return false, false
	}
	for name := range strings.SplitSeq(os.Getenv("OTEL_TRACES_EXPORTER"), ",") {
		switch strings.ToLower(strings.TrimSpace(name)) {
		case "":
		case "none":
			return false, false
		case "otlp":
			otlp = true
		case "console":
			console = true
		default:
			log.Warn("OTEL_TRACES_EXPORTER may list otlp, console or none, so this is ignored", "exporter", name)
		}
	}
	return otlp || !console && otlpSetting("ENDPOINT") != "", console
}

func newOTLP(ctx context.Context, log *slog.Logger) (sdktrace.SpanExporter, error) {
	encoding := otlptracehttp.EncodingProtobuf
	switch protocol := otlpSetting("PROTOCOL"); strings.ToLower(protocol) {
	case "grpc":
		return otlptracegrpc.New(ctx)
	case "http/json":
		encoding = otlptracehttp.EncodingJSON
	case "http/protobuf", "":
	default:
		log.Warn("OTEL_EXPORTER_OTLP_PROTOCOL may be http/protobuf, http/json or grpc, so this is ignored", "protocol", protocol)
	}
	return otlptracehttp.New(ctx, otlptracehttp.WithEncoding(encoding))
}

func otlpSetting(name string) string {
	return strings.TrimSpace(cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name)))
}
