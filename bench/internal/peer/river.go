package peer

import (
	"context"
	"database/sql"
	"log/slog"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"
	"modernc.org/sqlite" // the driver that orderd uses

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

// RiverTail is how many worked jobs River may hold for a quarter of a second,
// hoping for a fuller batch, before it stores their completion.
const RiverTail = 99

// River is the River job queue behind the Order RPC.
type River struct {
	Listen   string        `required:""`
	Store    string        `required:""`
	Workers  int           `required:""`
	Cooldown time.Duration `required:""`
	Batchers int           // with none, each call inserts for itself
}

// Run serves until ctx ends.
func (r River) Run(ctx context.Context) error {
	if strings.Contains(r.Store, "://") {
		config, err := pgxpool.ParseConfig(r.Store)
		if err != nil {
			return err
		}
		config.MaxConns = 72 // one for each caller, and some for River itself
		pool, err := pgxpool.NewWithConfig(ctx, config)
		if err != nil {
			return err
		}
		return serveRiver(ctx, r, riverpgxv5.New(pool))
	}
	_, _ = sqlite.Fdatasync(true) // as orderd does
	db, err := sql.Open("sqlite", r.Store+"?_txlock=immediate&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_pragma=cache_size(-32768)")
	if err != nil {
		return err
	}
	db.SetMaxOpenConns(1) // as River's driver advises
	return serveRiver(ctx, r, riversqlite.New(db))
}

type orderJob struct {
	OrderID  int64            `json:"order_id" river:"unique"`
	Account  string           `json:"account"`
	Items    []*ordersv1.Item `json:"items"`
	Currency string           `json:"currency"`
}

func jobOf(order *ordersv1.OrderRequest) orderJob {
	return orderJob{order.GetOrderId(), order.GetAccount(), order.GetItems(), order.GetCurrency()}
}

func (orderJob) Kind() string { return "order" }

func (orderJob) InsertOpts() river.InsertOpts {
	return river.InsertOpts{UniqueOpts: river.UniqueOpts{ByArgs: true}}
}

// serveRiver leaves River running when it returns: the process is about to end,
// and the store to be dropped.
func serveRiver[Tx any](ctx context.Context, r River, driver riverdriver.Driver[Tx]) error {
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: logger})
	if err != nil {
		return err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return err
	}

	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(context.Context, *river.Job[orderJob]) error { return nil }))
	client, err := river.NewClient(driver, &river.Config{
		FetchCooldown:     r.Cooldown,
		FetchPollInterval: max(r.Cooldown, 20*time.Millisecond), // for jobs whose notification the cooldown swallowed
		Logger:            logger,
		Queues:            map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: r.Workers}},
		Workers:           workers,
	})
	if err != nil {
		return err
	}

	var s server
	// River sends the event once the completion is stored, and drops what overflows.
	completions, _ := client.SubscribeConfig(&river.SubscribeConfig{ChanSize: 1 << 16, Kinds: []river.EventKind{river.EventKindJobCompleted}})
	go func() {
		for range completions {
			s.finished.Add(1)
		}
	}()
	if r.Batchers > 0 {
		s.accept = batchInserts(ctx, client, r.Batchers)
	} else {
		s.accept = func(ctx context.Context, order *ordersv1.OrderRequest) error {
			_, err := client.Insert(ctx, jobOf(order), nil)
			return err
		}
	}
	if err := client.Start(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	return s.serve(ctx, r.Listen)
}

// batchInserts lends River the idea of orderd's commit loop: the orders that
// arrive during one insert share the next. InsertManyFast is no option, since a
// repeated order would fail its whole batch.
func batchInserts[Tx any](ctx context.Context, client *river.Client[Tx], batchers int) func(context.Context, *ordersv1.OrderRequest) error {
	type insert struct {
		job  orderJob
		done chan error
	}
	pending := make(chan insert, 1024)
	var collecting sync.Mutex
	collect := func() []insert {
		collecting.Lock()
		defer collecting.Unlock()
		batch := []insert{<-pending}
		runtime.Gosched() // lets callers that are about to insert join in
		for range len(pending) {
			batch = append(batch, <-pending)
		}
		return batch
	}
	for range batchers {
		go func() {
			for {
				batch := collect()
				jobs := make([]river.InsertManyParams, len(batch))
				for i, insert := range batch {
					jobs[i].Args = insert.job
				}
				_, err := client.InsertMany(ctx, jobs)
				for _, insert := range batch {
					insert.done <- err
				}
			}
		}()
	}
	return func(_ context.Context, order *ordersv1.OrderRequest) error {
		done := make(chan error, 1)
		pending <- insert{jobOf(order), done}
		return <-done
	}
}
