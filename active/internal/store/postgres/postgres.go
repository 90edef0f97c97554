// Package postgres keeps calls in a database that any number of processes share.
//
// A commit takes an advisory lock for each object that it touches, in sorted
// order, so a line is changed by one transaction at a time. Claims need no such
// lock: only the head of a line has a due time, and SKIP LOCKED gives it to one
// claimant. Nothing but the hints outlives a transaction, so a pooler in
// transaction mode may sit in between.
package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/orderd/orderd/active/internal/store"
)

const (
	connectTimeout = 3 * time.Second
	readTimeout    = 5 * time.Second
	closeTimeout   = 300 * time.Millisecond
)

// Store is a store.Shared in PostgreSQL.
type Store struct {
	// Commits and renewals each have a connection of their own.
	readers, writer, renewer *pgxpool.Pool
	reading                  chan struct{} // holds a token for each read under way

	lease    time.Duration
	limits   string // the statement that bounds a writing transaction
	sequence store.Sequence
	clock    atomic.Pointer[reading]

	news  chan struct{} // holds a token while other processes are owed a hint
	alone atomic.Bool   // no other process held a lease at the last renewal

	churn      atomic.Int64 // row versions left dead since the last vacuum
	nextVacuum time.Time    // Sweep's
}

// reading is the database's clock at a moment of the monotonic one.
type reading struct {
	database store.Time
	local    time.Time
}

// Open connects, and creates or migrates the tables. No transaction of this
// process keeps others waiting for as long as the lease.
func Open(ctx context.Context, url string, lease time.Duration) (*Store, error) {
	config, err := parse(url)
	if err != nil {
		return nil, err
	}
	if err := migrate(ctx, config.ConnConfig); err != nil {
		return nil, err
	}
	s := &Store{lease: lease, limits: limits(lease), news: make(chan struct{}, 1)}
	// A connection that timed out keeps its place in a pool for 15 seconds. So the
	// pools have room to spare, and what bounds busy connections is their users.
	s.reading = make(chan struct{}, config.MaxConns)
	config.MaxConns *= 4
	single := config.Copy()
	single.MinConns, single.MinIdleConns, single.MaxConns = 0, 0, 16
	var errs [3]error
	s.readers, errs[0] = pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	s.writer, errs[1] = pgxpool.NewWithConfig(ctx, single)
	s.renewer, errs[2] = pgxpool.NewWithConfig(ctx, single)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	var now store.Time
	err = s.writer.QueryRow(ctx, `SELECT nextval('orderd_slots') % $1::bigint, `+clock, store.Slots).Scan(&s.sequence.Slot, &now)
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.setClock(now)
	return s, nil
}

// strayAt matches a URL whose password has an unescaped / ? or #. Part of it would
// pass for a host or database name, and those appear in errors.
var strayAt = regexp.MustCompile(`^[a-z]+://([^/?#@]*:[^/?#@]*[?#][^=]*@|[^/?#]*/[^?]*@|[^?#]*#.*@)`)

func parse(url string) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil || strayAt.MatchString(url) {
		// pgx's own error quotes the URL, and cannot find the password in a malformed one.
		return nil, errors.New("the URL is not valid: check its port, its options and the files that they name, and percent-encode the password")
	}
	conn := config.ConnConfig
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, connectTimeout)
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], "orderd")
	if conn.ValidateConnect == nil { // of several hosts, a standby is no use
		conn.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
	return config, nil
}

// clock is the database's time as a store.Time.
const clock = `(extract(epoch FROM clock_timestamp()) * 1000000)::bigint`

// steering lasts for a transaction. A queue's tables are often empty when a
// statement is planned and full when it runs, so it leaves the planner only index
// lookups in nested loops, and has it plan once.
const steering = `SELECT
	set_config('plan_cache_mode', 'force_generic_plan', true), set_config('jit', 'off', true),
	set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true), set_config('enable_sort', 'off', true)`

// writingName marks the transactions that others may end if they freeze.
const writingName = "orderd writing"

func limits(lease time.Duration) string {
	return steering + fmt.Sprintf(`,
		set_config('idle_in_transaction_session_timeout', '%d', true), set_config('lock_timeout', '%d', true),
		set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true),
		set_config('application_name', '%s', true)`,
		min(lease/2, 2500*time.Millisecond).Milliseconds(), min(lease*3/4, 4*time.Second).Milliseconds(), writingName)
}

// Now is the database's clock, as of the last commit, plus the time since.
func (s *Store) Now() store.Time {
	last := s.clock.Load()
	return last.database.Add(time.Since(last.local))
}

func (s *Store) setClock(now store.Time) { s.clock.Store(&reading{now, time.Now()}) }

// Close does not wait long for a database that cannot be reached.
func (s *Store) Close() error {
	var closing sync.WaitGroup
	for _, pool := range []*pgxpool.Pool{s.readers, s.writer, s.renewer} {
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
