package active

import (
	"cmp"
	"context"
	"flag"
	"log/slog"
	"net"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"

	jobsv1 "github.com/orderd/orderd/active/internal/gen/jobs/v1"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/testenv"
)

func TestMain(m *testing.M) {
	// Defaults, which the command line overrides. The tests mostly wait, so more
	// of them can run side by side than there are cores.
	for name, value := range map[string]string{
		"test.parallel": "4", "rapid.seed": "1", "rapid.checks": "10", "rapid.steps": "60", "rapid.nofailfile": "true",
	} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	goleak.VerifyTestMain(m)
}

// patience bounds every wait, so that a broken promise fails a test and does not hang it.
const patience = time.Minute

// tester is what *testing.T and *rapid.T share.
type tester interface {
	Helper()
	Cleanup(func())
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

func sqliteFile(t testing.TB) string { return filepath.Join(t.TempDir(), "calls.db") }

var emptyStores = map[string]func(testing.TB) string{"sqlite": sqliteFile, "postgres": testenv.Postgres}

// onBothStores runs a test with an empty store of each kind.
func onBothStores(t *testing.T, test func(t *testing.T, store string)) {
	t.Parallel()
	for kind, empty := range emptyStores {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			test(t, empty(t))
		})
	}
}

// rig is a runtime behind a real gRPC server, with JobService as its servant.
// Several can share one PostgreSQL database.
type rig struct {
	t       tester
	ctx     context.Context // ends when patience does
	runtime *Runtime
	jobs    jobsv1.JobServiceClient
	tickets activev1.TicketServiceClient
	pool    activev1.PoolServiceClient

	config  Config
	options []option
	setup
	handlers chan *handler // as they start
	tap      atomic.Pointer[tap]
	shutDown func()        // ends Run's context
	ended    chan struct{} // closed once Run has returned
	runErr   error
	stop     func() // shuts down as on SIGTERM, and closes the store
}

// setup is what options can change.
type setup struct {
	handle    func(context.Context, *jobsv1.Job) error // nil: the test steers each handler
	server    []grpc.ServerOption
	unhurried bool
	inMemory  bool

	subscribed, relaying bool
	deliver              func(context.Context, Event) error
	retention            Retention
	steps                []Step
}

type option func(*setup)

func handledBy(handle func(context.Context, *jobsv1.Job) error) option {
	return func(s *setup) { s.handle = handle }
}

func retaining(retention Retention) option {
	return func(s *setup) { s.retention = retention }
}

// inSteps gives RunOnce the steps a, b, c and so on, each at a backend of its name.
func inSteps(undos ...Undo) option {
	return func(s *setup) {
		for i, undo := range undos {
			name := string(rune('a' + i))
			s.steps = append(s.steps, Step{Name: name, Backend: name, Undo: undo})
		}
	}
}

func withServer(options ...grpc.ServerOption) option {
	return func(s *setup) { s.server = options }
}

// unhurried lets a commit outlast a shutdown, which gives the last one half a
// second. A busy disk can take longer.
func unhurried(s *setup) { s.unhurried = true }

// inMemory keeps the rig off the network, so that it can run under synctest.
func inMemory(s *setup) { s.inMemory = true }

// start runs a rig until the test ends. Unless config says otherwise, a failed
// attempt is followed by a pause of an hour, so that nothing moves by itself.
func start(t tester, config Config, options ...option) *rig {
	t.Helper()
	config.RetryMin, config.RetryMax = cmp.Or(config.RetryMin, time.Hour), cmp.Or(config.RetryMax, time.Hour)
	config.Drain = cmp.Or(config.Drain, -1)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	r := &rig{t: t, ctx: ctx, config: config, options: options, handlers: make(chan *handler, 1024), ended: make(chan struct{})}
	for _, apply := range options {
		apply(&r.setup)
	}
	r.open()

	server := grpc.NewServer(r.server...)
	jobsv1.RegisterJobServiceServer(r.runtime, &servant{rig: r})
	r.check(r.runtime.Mount(server))
	if r.subscribed {
		r.check(r.runtime.Subscribe(ctx, subscriberMethod, onceMethod, r.serveEvent))
	} else if r.relaying {
		r.check(r.runtime.Subscribe(ctx, subscriberMethod, onceMethod, nil))
	}
	if r.steps != nil {
		routes := Routes{Steps: r.steps, Backends: map[string]Backend{}}
		for _, step := range r.steps {
			routes.Backends[step.Backend] = Backend{}
		}
		r.check(r.runtime.Route(onceMethod, routes))
	}
	if r.retention.After > 0 {
		r.check(r.runtime.Retain(onceMethod, r.retention))
	}
	conn := r.connect(server)
	r.jobs, r.tickets, r.pool = jobsv1.NewJobServiceClient(conn), activev1.NewTicketServiceClient(conn), activev1.NewPoolServiceClient(conn)

	running, shutDown := context.WithCancel(context.Background())
	r.shutDown = shutDown
	go func() {
		defer close(r.ended)
		r.runErr = r.runtime.Run(running)
	}()
	r.stop = sync.OnceFunc(func() {
		shutDown()
		<-r.ended
		conn.Close()
		server.Stop()
		if err := r.runtime.Close(); err != nil {
			t.Errorf("Close: %v", err)
		}
	})
	t.Cleanup(r.stop)
	return r
}

func (r *rig) connect(server *grpc.Server) *grpc.ClientConn {
	r.t.Helper()
	var listener net.Listener
	var err error
	options := []grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}
	if r.inMemory {
		pipes := bufconn.Listen(64 << 10)
		listener = pipes
		options = append(options, grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return pipes.DialContext(ctx) }))
	} else {
		listener, err = net.Listen("tcp", "127.0.0.1:0")
		r.check(err)
	}
	go server.Serve(listener) //nolint:errcheck // the clients would notice
	conn, err := grpc.NewClient("passthrough:///"+listener.Addr().String(), options...)
	r.check(err)
	return conn
}

func (r *rig) open() {
	r.t.Helper()
	config, err := r.config.withDefaults()
	r.check(err)
	s, err := openStore(r.ctx, config.Store, config.Lease, openFile, config.Logger)
	r.check(err)
	if shared, ok := s.(store.Shared); ok {
		s = tappedShared{shared, r}
	} else {
		s = tappedStore{s, r}
	}
	r.runtime, err = newRuntime(r.ctx, config, s)
	r.check(err)
}

// restart stops the rig if it still runs, and starts another like it.
func (r *rig) restart() *rig {
	r.t.Helper()
	r.stop()
	return start(r.t, r.config, r.options...)
}

// crash leaves the store as the process's death would, once its lease has run
// out: nothing more is written, and its attempts stay stored as running.
func (r *rig) crash() {
	r.tapCommits(func(*plan.Batch, proceed) (*plan.Plan, error) { return nil, store.ErrRefused })
	r.stop()
}

// A tap stands between the committer and the store, and decides whether to commit.
type (
	tap     func(*plan.Batch, proceed) (*plan.Plan, error)
	proceed func() (*plan.Plan, error)
)

// tapCommits sends every commit through t from now on. Nil takes the tap away.
func (r *rig) tapCommits(t tap) { r.tap.Store(&t) }

func (r *rig) commit(ctx context.Context, s store.Store, batch *plan.Batch) (*plan.Plan, error) {
	if r.unhurried {
		ctx = r.ctx
	}
	if t := r.tap.Load(); t != nil && *t != nil {
		return (*t)(batch, func() (*plan.Plan, error) { return s.Commit(ctx, batch) })
	}
	return s.Commit(ctx, batch)
}

type tappedStore struct {
	store.Store
	rig *rig
}

func (s tappedStore) Commit(ctx context.Context, batch *plan.Batch) (*plan.Plan, error) {
	return s.rig.commit(ctx, s.Store, batch)
}

type tappedShared struct {
	store.Shared
	rig *rig
}

func (s tappedShared) Commit(ctx context.Context, batch *plan.Batch) (*plan.Plan, error) {
	return s.rig.commit(ctx, s.Shared, batch)
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatalf("%v", err)
	}
}

// receive waits for a signal for as long as the rig is patient.
func receive[T any](r *rig, from <-chan T, what string) (value T) {
	r.t.Helper()
	select {
	case value = <-from:
	case <-r.ctx.Done():
		r.t.Fatalf("gave up waiting for %s", what)
	}
	return value
}

// eventually polls for what no signal announces.
func (r *rig) eventually(what string, holds func() bool) {
	r.t.Helper()
	for !holds() {
		select {
		case <-time.After(20 * time.Millisecond):
		case <-r.ctx.Done():
			r.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// awaitClaimPass returns once idle workers have asked for work, and so have
// started whatever they may. It takes away any tap.
func (r *rig) awaitClaimPass() {
	r.t.Helper()
	passed := make(chan struct{})
	pass := sync.OnceFunc(func() { close(passed) })
	r.tapCommits(func(batch *plan.Batch, commit proceed) (*plan.Plan, error) {
		if len(batch.Workers) > 0 {
			defer pass()
		}
		return commit()
	})
	receive(r, passed, "idle workers to ask for work")
	r.tapCommits(nil)
}
