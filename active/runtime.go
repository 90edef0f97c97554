package active

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/commit"
	"github.com/orderd/orderd/active/internal/erase"
	"github.com/orderd/orderd/active/internal/feed"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/pool"
	"github.com/orderd/orderd/active/internal/run"
	"github.com/orderd/orderd/active/internal/store"
	"github.com/orderd/orderd/active/internal/telemetry"
	"github.com/orderd/orderd/active/internal/upkeep"
	"github.com/orderd/orderd/active/internal/wake"
	"github.com/orderd/orderd/active/internal/watch"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// Runtime stores the calls of active methods and runs them. Open it, register
// servants with it, Mount it on a server, Run it, and in the end Close it.
type Runtime struct {
	config Config
	store  store.Store

	// The runtime wires these parts together. None of them knows of it.
	inbox        *commit.Inbox
	settings     *commit.Settings
	committer    *commit.Committer
	pool         *pool.Pool
	runner       *run.Runner
	feed         *feed.Feed
	watches      *watch.Watches
	eraser       *erase.Eraser
	jobs         *upkeep.Runner
	alarms       *upkeep.Alarms
	clock        *upkeep.Clock
	trustedClock *upkeep.TrustedClock
	surveyor     *upkeep.Surveyor
	metrics      *telemetry.Metrics
	collector    *telemetry.Collector

	unpublished wake.Signal // It is raised by a commit with events.
	rerouted    wake.Signal // It is raised by a change of routes.
	draining    atomic.Bool

	addedJobs []upkeep.Job // Those of subscribers and retentions.
	// Fixed once the runtime is mounted.
	services []service
	methods  map[string]*proxy
	illegal  error
}

type service struct {
	desc    *grpc.ServiceDesc
	servant any
}

// Open opens the store, which it creates or migrates if need be.
func Open(ctx context.Context, config Config) (*Runtime, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	s, err := openOrCreate(ctx, config)
	if err != nil {
		return nil, err
	}
	r, err := newRuntime(ctx, config, s)
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return r, nil
}

func newRuntime(ctx context.Context, config Config, s store.Store) (*Runtime, error) {
	inbox, pager, log := commit.NewInbox(), &store.Pager{Store: s}, config.Logger
	r := &Runtime{
		config: config, store: s, inbox: inbox, methods: map[string]*proxy{}, unpublished: wake.NewSignal(), rerouted: wake.NewSignal(),
		settings: &commit.Settings{Store: s, Inbox: inbox},
		pool:     pool.New(config.Workers, config.MaxAbandoned),
		feed:     feed.New(pager, inbox.Closed()),
		watches:  watch.New(pager, inbox.Closed()),
		clock:    upkeep.NewClock(s, inbox, log, config.RetryMax),
		metrics:  telemetry.NewMetrics(),
		surveyor: &upkeep.Surveyor{Store: s},
	}
	var tracer trace.Tracer
	if config.Tracing != nil {
		tracer = config.Tracing.Tracer("github.com/orderd/orderd/active")
	}
	r.runner = run.New(run.Config{
		Store: s, Inbox: inbox, Pool: r.pool, Workers: config.Workers, Node: config.Node, Logger: log, Metrics: r.metrics, Tracer: tracer,
		Retries: config.retries(),
	})
	r.committer = &commit.Committer{Store: s, Inbox: inbox, Settings: r.settings, Workers: r.runner, QueueLimit: config.QueueLimit, Report: r.observe, Logger: log}
	r.eraser = &erase.Eraser{Pager: pager, Inbox: inbox, Redact: r.redact}
	r.jobs = &upkeep.Runner{Outage: r.committer.Outage, Logger: log}
	r.alarms = upkeep.NewAlarms(s, inbox, r.runner.Alarm)
	r.trustedClock = &upkeep.TrustedClock{StoreNow: s.Now, LastEventBy: r.feed.LastEventBy, Logger: log}
	r.collector = &telemetry.Collector{Metrics: r.metrics, Read: r.reading}

	if err := r.loadSettings(ctx); err != nil || config.Metrics == nil {
		return r, err
	}
	return r, config.Metrics.Register(r.collector)
}

// loadSettings also pauses the pool, if no call should run before somebody has looked at the store.
func (r *Runtime) loadSettings(ctx context.Context) error {
	if err := r.settings.Refresh(ctx); err != nil {
		return err
	}
	const pause = activev1.PoolService_PausePool_FullMethodName
	switch {
	case r.settings.Load().Restored:
		r.config.Logger.Warn("starting paused: the store is a restored backup, so it lacks every cancel and answer since then. Catch up with those, and then resume the pool")
		return r.settings.Adjust(ctx, plan.PauseIfRestored(call.Action{Actor: "restore", RPC: pause, Note: "the store is a restored backup"}))
	case r.config.StartPaused:
		r.config.Logger.Warn("starting paused: no call runs until the pool is resumed. As after a restore, each unfinished call now counts as having been sent all its steps")
		return r.settings.Adjust(ctx, plan.PauseAfterRestore(call.Action{Actor: "--start-paused", RPC: pause}))
	default:
		return nil
	}
}

// RegisterService implements grpc.ServiceRegistrar, for a generated Register
// function to call. Mount reports any illegal active method.
func (r *Runtime) RegisterService(desc *grpc.ServiceDesc, servant any) {
	found, _ := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(desc.ServiceName))
	contract, ok := found.(protoreflect.ServiceDescriptor)
	if !ok {
		r.illegal = errors.Join(r.illegal, fmt.Errorf("service %s has no descriptor in this program", desc.ServiceName))
		return
	}
	proxied := *desc // the original is a package global
	proxied.Methods = slices.Clone(desc.Methods)
	for i := range contract.Methods().Len() {
		declared := contract.Methods().Get(i)
		m, err := parseMethod(declared)
		if err != nil {
			r.illegal = errors.Join(r.illegal, fmt.Errorf("illegal active method %s: %w", declared.FullName(), err))
		}
		entry := slices.IndexFunc(desc.Methods, func(d grpc.MethodDesc) bool { return d.MethodName == string(declared.Name()) })
		if m == nil || entry < 0 {
			continue
		}
		if annotator, ok := servant.(Annotator); ok {
			if err := m.annotate(annotator.Annotate(m.name)); err != nil {
				r.illegal = errors.Join(r.illegal, fmt.Errorf("illegal active method %s: %w", declared.FullName(), err))
			}
		}
		p := &proxy{method: m, runtime: r, servant: servant, generated: desc.Methods[entry].Handler}
		proxied.Methods[entry].Handler = p.serve
		r.methods[m.name] = p
		r.runner.Register(p.runnable(Routes{Backends: map[string]Backend{DefaultBackend: {}}}))
	}
	r.services = append(r.services, service{&proxied, servant})
}

// Mount registers the servants, TicketService, PoolService and AuditService with a server.
func (r *Runtime) Mount(server grpc.ServiceRegistrar) error {
	if r.illegal != nil {
		return r.illegal
	}
	for _, s := range r.services {
		server.RegisterService(s.desc, s.servant)
	}
	activev1.RegisterTicketServiceServer(server, &ticketService{Runtime: r})
	activev1.RegisterPoolServiceServer(server, &poolService{Runtime: r})
	activev1.RegisterAuditServiceServer(server, &auditService{Runtime: r})
	return nil
}

// Run accepts and runs calls until ctx ends. It then lets handlers finish for
// Config.Drain, puts the rest back in line at no cost, ends waiting streams with
// UNAVAILABLE and returns nil, at most 1.5 seconds after the drain.
//
// It drains likewise, but returns an error, once too many handlers are
// abandoned. Only ending the process ends those. Run may be called once.
func (r *Runtime) Run(ctx context.Context) (err error) {
	if r.illegal != nil {
		return r.illegal
	}
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	var parts sync.WaitGroup
	defer parts.Wait()
	defer stop()
	parts.Go(func() { r.runParts(background) })

	select {
	case <-ctx.Done():
	case <-r.pool.Overrun():
		err = fmt.Errorf("more than %d handlers are abandoned: they ignore their context, and only a restart ends them", r.config.MaxAbandoned)
	}
	r.draining.Store(true)
	r.runner.Drain(r.config.Drain)
	return err
}

// StopClaiming lets no further attempt start here, ahead of a shutdown. Calls
// are still accepted.
func (r *Runtime) StopClaiming() { r.runner.StopClaiming() }

// Ready returns nil while the store takes commits, the replica holds its lease and
// Run has not begun to drain, and otherwise what is wrong. It answers from memory.
func (r *Runtime) Ready() error {
	if r.draining.Load() {
		return errors.New("the runtime is shutting down")
	}
	return cmp.Or(r.committer.Outage(), r.runner.LeaseError())
}

// Remember stores a fact for good, such as how the store has been used. Every
// replica, copy and backup knows it from then on.
func (r *Runtime) Remember(ctx context.Context, fact string) error {
	return r.settings.Adjust(ctx, plan.Remember(fact))
}

// Remembers reports whether Remember has stored a fact.
func (r *Runtime) Remembers(ctx context.Context, fact string) (bool, error) {
	settings, err := r.store.Settings(ctx)
	return slices.Contains(settings.Facts, fact), err
}

// Close closes the store and unregisters the metrics. If Run was called, it must have returned.
func (r *Runtime) Close() error {
	if r.config.Metrics != nil {
		r.config.Metrics.Unregister(r.collector)
	}
	return r.store.Close()
}
