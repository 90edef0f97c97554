package postgres

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/orderd/orderd/active/internal/store"
	"github.com/orderd/orderd/active/internal/wake"
)

const (
	connectTimeout = 3 * time.Second
	closeTimeout   = 300 * time.Millisecond
	// readGrace lets a read end by itself after its caller has gone. Breaking it off
	// costs the connection, and making the next one costs far more than a read.
	readGrace = 250 * time.Millisecond
)

// connections keeps each kind of work from waiting for another.
type connections struct {
	// Whatever takes a turn uses readers. The store's own small tasks, such as hints, use background.
	writer, renewer, background, readers *pgxpool.Pool
	turns                                store.Turns
	// moved is raised when the listener for hints should connect afresh.
	moved wake.Signal
}

func (c *connections) open(ctx context.Context, config *pgxpool.Config) error {
	config.ConnConfig.OnNotice = noteUnreplicated
	// A connection that timed out keeps its place in a pool for 15 seconds. So the
	// pools have room to spare, and what bounds busy connections is their users.
	c.turns, c.moved = store.NewTurns(int64(config.MaxConns)), wake.NewSignal()
	config.MaxConns = 2 * int32(c.turns.Total())
	few := config.Copy()
	few.MinConns, few.MinIdleConns, few.MaxConns = 0, 0, 16
	config.ConnConfig.BuildContextWatcherHandler = func(conn *pgconn.PgConn) ctxwatch.Handler {
		return &pgconn.DeadlineContextWatcherHandler{Conn: conn.Conn(), DeadlineDelay: readGrace}
	}
	var errs [4]error
	c.readers, errs[0] = pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	c.writer, errs[1] = pgxpool.NewWithConfig(ctx, few)
	c.renewer, errs[2] = pgxpool.NewWithConfig(ctx, few)
	c.background, errs[3] = pgxpool.NewWithConfig(ctx, few)
	return errors.Join(errs[:]...)
}

func (c *connections) pools() []*pgxpool.Pool {
	return []*pgxpool.Pool{c.writer, c.renewer, c.background, c.readers}
}

// use lends a connection, and fails if what was committed on it is not replicated.
//
// When the database takes no writes, or a commit or a renewal fails, every
// connection is replaced. pgx looks for a host that takes writes only when it
// connects, so the others would stay with a primary that has stepped down.
func (c *connections) use(ctx context.Context, pool *pgxpool.Pool, do func(*pgx.Conn) error) error {
	conn, err := pool.Acquire(ctx)
	if err != nil {
		return err // Replacing connections now would throw away those that are being made.
	}
	defer conn.Release() // This closes a connection that is left in a transaction.
	if err = do(conn.Conn()); err == nil {
		return checkReplicated(conn.Conn().PgConn())
	}
	vital := pool == c.writer || pool == c.renewer
	if readOnly(err) || (vital && !errors.Is(err, store.ErrRefused) && !errors.Is(ctx.Err(), context.Canceled)) {
		for _, pool := range c.pools() {
			pool.Reset()
		}
		c.moved.Raise()
	}
	return err
}

func readOnly(err error) bool {
	cause, ok := errors.AsType[*pgconn.PgError](err)
	return ok && cause.Code == "25006"
}

// run sends, as one transaction, the statements that write adds.
func (c *connections) run(ctx context.Context, pool *pgxpool.Pool, write func(*script)) error {
	var statements script
	write(&statements)
	return c.use(ctx, pool, func(conn *pgx.Conn) error { return statements.send(ctx, conn) })
}

// read is briefly on the readers, in the turn of the context's class.
func (c *connections) read(ctx context.Context, write func(*script)) error {
	return c.turns.Take(ctx, func() error { return c.briefly(ctx, c.readers, write) })
}

// briefly calls run, with a timeout and with the query planner steered.
func (c *connections) briefly(ctx context.Context, pool *pgxpool.Pool, write func(*script)) error {
	ctx, cancel := context.WithTimeout(ctx, store.Timeout)
	defer cancel()
	return c.run(ctx, pool, func(q *script) {
		q.Queue(steering)
		write(q)
	})
}

// Close does not wait long for a database that cannot be reached.
func (c *connections) Close() error {
	var closing sync.WaitGroup
	for _, pool := range c.pools() {
		closing.Go(pool.Close)
	}
	closed := make(chan struct{})
	go func() { closing.Wait(); close(closed) }()
	select {
	case <-closed:
	case <-time.After(closeTimeout):
	}
	return nil
}
