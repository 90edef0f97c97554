package main

import (
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"

	"github.com/orderd/orderd/internal/logqueue"
)

// setDefaultLog makes standard error the log of the server and its libraries.
func setDefaultLog(level slog.Level, format string) {
	options := &slog.HandlerOptions{Level: level}
	var handler slog.Handler = slog.NewTextHandler(os.Stderr, options)
	if format == "json" {
		handler = slog.NewJSONHandler(os.Stderr, options)
	}
	// The server would queue its own lines anyway, and flushes this queue when it
	// stops. But net/http writes to the default log, with a connection locked.
	handler = logqueue.Wrap(handler)
	slog.SetDefault(slog.New(handler))
	otel.SetLogger(logr.FromSlogHandler(handler))
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { slog.Warn("tracing failed", "error", err) }))
}
