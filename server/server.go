// Package server is the whole of orderd as a library: gRPC and HTTP ports,
// access control, metrics, traces, the dashboard and an orderly shutdown. Use it
// to run orderd with a backend written in Go.
package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"time"

	grpcprom "github.com/grpc-ecosystem/go-grpc-middleware/providers/prometheus"
	"github.com/oklog/run"
	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/trace"

	"github.com/orderd/orderd/active"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/version"
	"github.com/orderd/orderd/server/internal/auth"
	"github.com/orderd/orderd/server/internal/backend"
	"github.com/orderd/orderd/server/internal/budget"
	"github.com/orderd/orderd/server/internal/certs"
	"github.com/orderd/orderd/server/internal/tracing"
	"github.com/orderd/orderd/service"
)

// traceFlushTimeout bounds the export of the last spans.
const traceFlushTimeout = time.Second

// Run serves until ctx ends. Then it turns health off, starts no more attempts,
// serves on for ShutdownDelay, gives running attempts Drain to finish, puts the
// rest back in line and returns nil.
//
// An error means that the server could not start, or that more than
// MaxAbandoned handlers are stuck. Only exiting frees what those hold.
//
// If a backends file or a token file is set, Run catches SIGHUP and reads them again.
//
// Traces are exported if the standard OTEL_ variables ask for them.
func Run(ctx context.Context, config Config) (err error) {
	if err := config.check(); err != nil {
		return err
	}
	if config.Node == "" {
		config.Node, _ = os.Hostname() // a node can do without a name
	}
	s := newServer(config)
	defer s.queueLog()()
	hangUps := config.catchHangUps()
	defer signal.Stop(hangUps)
	if err := s.readFiles(); err != nil {
		return err
	}
	defer s.dispatcher.Close()
	// The store comes last, so that a start that fails leaves it untouched.
	ports, err := config.listen(s.tokens != nil)
	if err != nil {
		return err
	}
	defer ports.close()
	defer s.startTracing(ctx)()
	if s.runtime, err = active.Open(ctx, s.runtimeConfig()); err != nil {
		if ctx.Err() != nil {
			return nil // told to stop while it waited for the store
		}
		return err
	}
	defer func() { err = errors.Join(err, s.runtime.Close()) }()
	if err := s.guardStore(ctx); err != nil {
		return err
	}

	ordersv1.RegisterOrderServiceServer(s.runtime, service.New(s.runtime, s.dispatcher))
	if err := s.route(s.routing); err != nil {
		return err
	}
	defer s.reloadOn(hangUps)()
	if err := s.subscribe(context.WithoutCancel(ctx)); err != nil {
		return fmt.Errorf("setting up notifications: %w", err)
	}
	if config.OrderRetention > 0 {
		if err := service.Retain(s.runtime, config.OrderRetention); err != nil {
			return fmt.Errorf("--order-retention: %w", err)
		}
		s.log.Info("the personal data of orders is erased for good this long after they finish", "order_retention", config.OrderRetention.String())
	}
	s.health = newHealth(s.runtime.Ready)
	return s.serve(ctx, ports)
}

type server struct {
	config  Config
	log     *slog.Logger
	tokens  *auth.Tokens         // nil while every caller is an admin
	tls     *tls.Config          // nil for plain text
	traces  trace.TracerProvider // nil while tracing is off
	runtime *active.Runtime
	health  *health
	budget  *budget.Budget

	dispatcher *backend.Backend
	// Once the server has started, only the goroutine that reloads files uses these.
	routing       *routing
	tokensInForce []auth.Token

	metrics     *prometheus.Registry
	callMetrics *grpcprom.ServerMetrics

	// dashboardToken lets the dashboard sample the pool while nobody is signed in. It never leaves the process.
	dashboardToken auth.Token
}

func newServer(config Config) *server {
	metrics := newRegistry()
	return &server{
		config:         config,
		log:            cmp.Or(config.Logger, slog.Default()),
		budget:         budget.New(metrics),
		metrics:        metrics,
		dashboardToken: auth.Token{Secret: rand.Text(), Role: auth.Viewer, Name: "dashboard"},
		callMetrics:    newCallMetrics(metrics),
	}
}

// serve runs the long-lived parts. When one ends, all are interrupted, in the
// order added, so the list below is also the shutdown sequence.
func (s *server) serve(ctx context.Context, ports listeners) error {
	local, err := s.newInProcess()
	if err != nil {
		return err
	}
	public, err := s.newGRPC(s.portOptions()...)
	if err != nil {
		return errors.Join(err, local.Close())
	}
	s.health.answerFor(public.GetServiceInfo())
	board := s.newDashboard(local)
	grpcConns, httpConns := budget.Connections(s.config.Workers)

	var group run.Group
	drained := make(chan struct{})
	group.Add(s.stopActor(ctx))
	group.Add(s.health.actor())
	if ports.http != nil {
		// Early, so that a sample that waits for the store does so during the drain.
		group.Add(untilInterrupted(func(ctx context.Context) error {
			board.Run(ctx)
			return nil
		}))
	}
	group.Add(untilInterrupted(func(ctx context.Context) error {
		defer close(drained)
		return s.runtime.Run(ctx)
	}))
	group.Add(grpcActor(public, s.budget.Listen(ports.grpc, grpcConns), drained))
	if ports.http != nil {
		group.Add(s.httpActor(s.budget.Listen(ports.http, httpConns), s.routes(board, local))) // late, so that probes, scrapes and pages see the drain
	}
	group.Add(local.actor()) // after the HTTP port, whose requests use it
	s.announce(ports)
	defer s.log.Info("stopped")
	return group.Run()
}

// stopActor ends ShutdownDelay after ctx does.
func (s *server) stopActor(ctx context.Context) (execute func() error, interrupt func(error)) {
	interrupted := make(chan struct{})
	execute = func() error {
		select {
		case <-ctx.Done():
		case <-interrupted:
			return nil
		}
		s.runtime.StopClaiming()
		s.health.turnOff()
		s.log.Info("shutting down", "delay", s.config.ShutdownDelay, "drain", s.config.Drain)
		select {
		case <-time.After(s.config.ShutdownDelay):
		case <-interrupted:
		}
		return nil
	}
	return execute, func(error) { close(interrupted) }
}

// untilInterrupted makes an actor of work that ends when its context does.
func untilInterrupted(work func(context.Context) error) (execute func() error, interrupt func(error)) {
	ctx, cancel := context.WithCancel(context.Background())
	return func() error { return work(ctx) }, func(error) { cancel() }
}

func (s *server) announce(ports listeners) {
	grpcAddr, httpAddr := ports.addresses()
	s.log.Info("serving", "listen", grpcAddr, "http", httpAddr, "node", s.config.Node, "version", version.String())
	if !s.config.fulfils() {
		say := s.log.Warn
		if s.config.NoBackend {
			say = s.log.Info
		}
		say("no fulfilment backend is set: orders are totalled, logged and confirmed")
	}
	if ports.exposed() && s.tokens == nil && s.config.TLSClientCA == "" {
		s.log.Warn("anyone who reaches this server is an admin, as --insecure allows")
	}
	if s.config.OnListen != nil {
		s.config.OnListen(grpcAddr, httpAddr)
	}
}

func (s *server) loadCertificates() (err error) {
	c := &s.config
	if c.TLSCert == "" {
		return nil
	}
	s.tls, err = certs.Follow(certs.Files{Cert: c.TLSCert, Key: c.TLSKey, ClientCA: c.TLSClientCA}, s.log)
	return err
}

func (s *server) startTracing(ctx context.Context) (flush func()) {
	provider := tracing.FromEnv(ctx, s.config.Node, s.log)
	if provider == nil {
		return func() {}
	}
	s.traces = provider
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), traceFlushTimeout)
		defer cancel()
		if err := provider.Shutdown(ctx); err != nil {
			s.log.Warn("the last spans were not exported", "error", err)
		}
	}
}

// none is how the runtime is told zero, which to it means its default.
const none = -1

func (s *server) runtimeConfig() active.Config {
	c := &s.config
	return active.Config{
		Store:            c.Store,
		Node:             c.Node,
		Workers:          c.Workers,
		MaxAttempts:      c.MaxAttempts,
		MaxAbandoned:     cmp.Or(c.MaxAbandoned, none),
		QueueLimit:       c.QueueLimit,
		HeartbeatTimeout: c.HeartbeatTimeout,
		Timeout:          c.Timeout,
		RetryMin:         c.RetryMin,
		RetryMax:         c.RetryMax,
		Drain:            cmp.Or(c.Drain, none),
		Lease:            c.Lease,
		Retention:        c.Retention,
		EventRetention:   c.EventRetention,
		AuditRetention:   c.AuditRetention,
		CallbackTimeout:  c.CallbackTimeout,
		Pace:             onByDefault(c.Pace),
		StartPaused:      c.StartPaused,
		Logger:           s.log,
		Metrics:          s.metrics,
		Tracing:          s.traces,
	}
}
