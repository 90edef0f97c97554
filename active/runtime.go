package active

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/gate"
	"github.com/orderd/orderd/active/internal/queue"
	"github.com/orderd/orderd/active/internal/store"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// Runtime stores the calls of active methods and runs them. Open it, register
// servants with it, Mount it on a server, Run it, and in the end Close it.
type Runtime struct {
	config Config
	store  store.Store
	queue  *queue.Queue

	listing, changing, changingLarge gate.Gate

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
	var r *Runtime
	settings, err := s.Settings(ctx)
	if err == nil && settings.Restored {
		config.Logger.Warn("starting paused: the store is a restored backup, so it lacks every cancel and answer since then. Catch up with those, and then resume the pool")
		err = s.SetPaused(ctx, true, call.Action{Actor: "restore", RPC: activev1.PoolService_PausePool_FullMethodName, Note: "the store is a restored backup"})
	} else if err == nil && config.StartPaused {
		config.Logger.Warn("starting paused: no call runs until the pool is resumed")
		err = s.SetPaused(ctx, true, call.Action{Actor: "--start-paused", RPC: activev1.PoolService_PausePool_FullMethodName})
	}
	if err == nil {
		r, err = newRuntime(ctx, config, s)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return r, nil
}

func newRuntime(ctx context.Context, config Config, s store.Store) (*Runtime, error) {
	settings := queue.Config{
		Store: s, Node: config.Node, Workers: config.Workers, MaxAbandoned: config.MaxAbandoned, Limit: config.QueueLimit,
		Backoff: queue.Backoff{Min: config.RetryMin, Max: config.RetryMax},
		Drain:   config.Drain, Lease: config.Lease, Retention: config.Retention, EventRetention: config.EventRetention, AuditRetention: config.AuditRetention,
		Logger: config.Logger, Metrics: config.Metrics,
	}
	if config.Tracing != nil {
		settings.Tracer = config.Tracing.Tracer("github.com/orderd/orderd/active")
	}
	q, err := queue.New(ctx, settings)
	return &Runtime{
		config: config, store: s, queue: q, methods: map[string]*proxy{},
		listing: make(gate.Gate, maxListing), changing: make(gate.Gate, maxChanging), changingLarge: make(gate.Gate, maxChangingLarge),
	}, err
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
		p := &proxy{method: m, runtime: r, servant: servant, generated: desc.Methods[entry].Handler}
		proxied.Methods[entry].Handler = p.serve
		r.methods[m.name] = p
		r.queue.Register(p.queued())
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
func (r *Runtime) Run(ctx context.Context) error {
	if r.illegal != nil {
		return r.illegal
	}
	return r.queue.Run(ctx)
}

// StopClaiming lets no further attempt start here, ahead of a shutdown. Calls
// are still accepted.
func (r *Runtime) StopClaiming() { r.queue.StopClaiming() }

// Ready returns nil while the store takes commits, the replica holds its lease and
// Run has not begun to drain, and otherwise what is wrong. It answers from memory.
func (r *Runtime) Ready() error { return r.queue.Ready() }

// Upgrade shuts replicas of older releases out of the store for good. The runtime
// does so by itself at the first use of a feature that they lack. A servant calls
// it before it accepts a request that its own older builds would get wrong. While
// one of them runs, the error is FAILED_PRECONDITION.
func (r *Runtime) Upgrade(ctx context.Context) error {
	return r.statusOf(ctx, r.queue.Upgrade(ctx))
}

// Remember stores a fact for good, such as how the store has been used. Every
// replica, copy and backup knows it from then on.
func (r *Runtime) Remember(ctx context.Context, fact string) error {
	return r.store.Remember(ctx, fact)
}

// Remembers reports whether Remember has stored a fact.
func (r *Runtime) Remembers(ctx context.Context, fact string) (bool, error) {
	settings, err := r.store.Settings(ctx)
	return slices.Contains(settings.Facts, fact), err
}

// Close closes the store and unregisters the metrics. If Run was called, it must have returned.
func (r *Runtime) Close() error { return r.queue.Close() }
