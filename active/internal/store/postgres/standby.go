package postgres

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/store"
)

// A commit waits for a synchronous standby, and is invisible meanwhile. But if the
// wait is cancelled, by an operator or by pgx at a timeout, the commit succeeds
// with a warning, and everybody sees a change that a failover would undo. This
// file keeps such a change out of every answer.

var errUnreplicated = errors.New("the wait for the synchronous standby was cancelled, so the standby may lack the commit")

const unreplicatedKey = "unreplicated"

// noteUnreplicated knows the warning by the function that gives it. Its text is
// translated, and its code is that of any warning.
func noteUnreplicated(conn *pgconn.PgConn, notice *pgconn.Notice) {
	if notice.Routine == "SyncRepWaitForLSN" {
		conn.CustomData()[unreplicatedKey] = true
	}
}

func checkReplicated(conn *pgconn.PgConn) error {
	if conn.CustomData()[unreplicatedKey] == nil {
		return nil
	}
	delete(conn.CustomData(), unreplicatedKey)
	return errUnreplicated
}

// barrier makes a transaction wait for the standby, which then has every earlier
// commit too. The row lock counts as a write, and yet keeps nobody waiting.
const barrier = `SELECT FROM orderd_settings FOR KEY SHARE`

// horizon is a transaction id such that the standby has every commit with a lower
// one. It is zero until it is known. Each renewal of the lease moves it on.
type horizon struct{ xid atomic.Int64 }

// covers compares ids as PostgreSQL does, in a circle of 32 bits. The id is nil if
// there is no synchronous standby to wait for.
func (h *horizon) covers(xid *int64) bool {
	known := h.xid.Load()
	return xid == nil || known != 0 && int32(*xid-known) < 0
}

// writeDurably runs a transaction that writes, and then moves the horizon on.
func (s *Store) writeDurably(ctx context.Context, pool *pgxpool.Pool, write func(*script)) error {
	var oldest int64
	err := s.briefly(ctx, pool, func(q *script) {
		q.Queue(s.limits)
		q.Queue(`SELECT pg_snapshot_xmin(pg_current_snapshot())::text::bigint`).QueryRow(func(row pgx.Row) error { return row.Scan(&oldest) })
		write(q)
	})
	if err == nil {
		s.replicated.xid.Store(oldest)
	}
	return err
}

// awaitStandby returns once the standby has every commit that is visible now.
func (s *Store) awaitStandby(ctx context.Context) error {
	return s.turns.Take(ctx, func() error { return s.writeDurably(ctx, s.readers, func(q *script) { q.Queue(barrier) }) })
}

// standbyWaitFor returns awaitStandby, or nil if the standby is known to have a transaction.
func (s *Store) standbyWaitFor(xid *int64) func(context.Context) error {
	if s.replicated.covers(xid) {
		return nil
	}
	return s.awaitStandby
}

// writtenBy is the last column of a query for readReplicated. It is the id of the
// transaction that last changed the row, or null without a synchronous standby.
const writtenBy = `, CASE WHEN current_setting('synchronous_standby_names') <> '' THEN written::text::bigint END `

// readReplicated runs a query, and returns once the standby has all that it found.
// Only a row that changed lately needs a wait. scan must read writtenBy into xid.
func readReplicated[T any](ctx context.Context, s *Store,
	scan func(row pgx.Rows, xid **int64) (T, error), query string, args ...any,
) (found []T, err error) {
	replicated := true
	err = s.read(ctx, func(q *script) {
		q.each(func(row pgx.Rows) error {
			var xid *int64
			value, err := scan(row, &xid)
			found = append(found, value)
			replicated = replicated && s.replicated.covers(xid)
			return err
		}, query, args...)
	})
	if err == nil && !replicated {
		err = s.awaitStandby(ctx)
	}
	if err != nil {
		return nil, err
	}
	return found, nil
}

// readCalls is readReplicated for a query of store.Columns and writtenBy.
func (s *Store) readCalls(ctx context.Context, query string, args ...any) ([]*call.Call, error) {
	return readReplicated(ctx, s, func(row pgx.Rows, xid **int64) (*call.Call, error) { return store.ScanCall(row, xid) }, query, args...)
}
