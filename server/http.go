package server

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"google.golang.org/grpc"

	"github.com/orderd/orderd/internal/version"
	"github.com/orderd/orderd/server/internal/budget"
	"github.com/orderd/orderd/server/internal/dashboard"
	"github.com/orderd/orderd/server/internal/gateway"
)

const (
	// maxScrapes keeps /metrics, which is open to all, from crowding the store.
	maxScrapes = 16
	// httpStopTimeout is how long streams get to send their last line. It is short
	// because it comes last, when little of a supervisor's grace is left.
	httpStopTimeout = 250 * time.Millisecond
	readTimeout     = 10 * time.Second
	writeTimeout    = 30 * time.Second
)

func newRegistry() *prometheus.Registry {
	build := prometheus.NewGauge(prometheus.GaugeOpts{
		Name:        "orderd_build_info",
		Help:        "Always 1, with the version as a label.",
		ConstLabels: prometheus.Labels{"version": version.String()},
	})
	build.Set(1)
	registry := prometheus.NewRegistry()
	registry.MustRegister(build, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

func (s *server) newDashboard(services grpc.ClientConnInterface) *dashboard.Dashboard {
	return dashboard.New(dashboard.Config{
		Services: services,
		OwnToken: s.dashboardToken.Secret,
		Version:  version.String(),
		Logger:   s.log,
		Tokens:   s.tokens,
	})
}

func (s *server) routes(board http.Handler, services grpc.ClientConnInterface) http.Handler {
	api := gateway.New(gateway.Config{Services: services, Tokens: s.tokens, ReadTimeout: readTimeout, WriteTimeout: writeTimeout})
	mux := http.NewServeMux()
	mux.Handle("/", board) // it guards itself
	mux.Handle("/v1", api) // and so does this
	mux.Handle("/v1/", api)
	mux.HandleFunc("GET /openapi.json", gateway.ServeOpenAPI)
	mux.HandleFunc("GET /healthz", serveAlive)
	mux.HandleFunc("GET /readyz", s.health.serveReady)
	mux.Handle("GET /metrics", promhttp.HandlerFor(s.metrics, promhttp.HandlerOpts{
		// One collector's failure must not hide the metrics that explain it.
		ErrorHandling:       promhttp.ContinueOnError,
		ErrorLog:            slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
		MaxRequestsInFlight: maxScrapes,
	}))
	return http.MaxBytesHandler(mux, budget.MaxRequestBytes)
}

func (s *server) httpActor(listener net.Listener, routes http.Handler) (execute func() error, interrupt func(error)) {
	if s.tls != nil {
		listener = tls.NewListener(listener, s.tls)
	}
	web := &http.Server{
		Handler:           budget.YieldWhenCrowded(routes),
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: handshakeTimeout,
		ReadTimeout:       readTimeout,
		WriteTimeout:      writeTimeout,
		IdleTimeout:       2 * time.Minute,
		ConnState:         budget.TrackHTTP,
		ErrorLog:          slog.NewLogLogger(s.log.Handler(), slog.LevelInfo),
	}
	execute = func() error { return web.Serve(listener) }
	interrupt = func(error) {
		ctx, cancel := context.WithTimeout(context.Background(), httpStopTimeout)
		defer cancel()
		if web.Shutdown(ctx) != nil {
			_ = web.Close()
		}
	}
	return execute, interrupt
}
