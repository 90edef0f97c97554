// Package postgres keeps calls in a database that any number of processes share.
//
// A commit takes an advisory lock for each object that it touches, so a line is
// changed by one transaction at a time. It never waits for such a lock: what it
// cannot get, the plan leaves to a later commit. Claims need no such lock, since
// only the first call of a line has a due time, and SKIP LOCKED gives it to one
// claimant. Nothing but the hints outlives a transaction, so a pooler in
// transaction mode may sit in between.
package postgres

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/store"
	"github.com/orderd/orderd/active/internal/wake"
)

// Store is a store.Shared in PostgreSQL.
type Store struct {
	store.Getter
	connections
	committer

	lease      time.Duration
	limits     string // The statement that bounds a writing transaction.
	holder     string // The random name under which this process holds a slot.
	slot       int64  // The slot that it started with.
	clock      atomic.Pointer[reading]
	replicated horizon
	fronts     fronts

	news  wake.Signal // It is raised when other processes are owed a hint.
	alone atomic.Bool // No other process held a lease at the last renewal.

	churn      atomic.Int64 // Row versions left dead since the last vacuum.
	nextVacuum time.Time    // It belongs to Maintain.
}

// reading is the database's clock at a moment of the monotonic one.
type reading struct {
	database call.Time
	local    time.Time
}

// Open connects, and creates or migrates the tables. No transaction of this
// process keeps others waiting for as long as the lease.
func Open(ctx context.Context, url string, lease time.Duration, log *slog.Logger) (*Store, error) {
	config, err := parse(url)
	if err != nil {
		return nil, err
	}
	if err := prepare(ctx, config.ConnConfig, log); err != nil {
		return nil, err
	}
	s := &Store{lease: lease, limits: limits(lease), holder: rand.Text(), news: wake.NewSignal()}
	if err := s.open(ctx, config); err != nil {
		return nil, err
	}
	s.Turns, s.Read = &s.turns, s.readNamed
	var now call.Time
	var first script
	// A standby that is out of reach need not hold up the start: what a failover loses of this is done again.
	first.Queue(`SELECT set_config('synchronous_commit', 'local', true), ` + ownSchema)
	first.noticeRestore()
	first.holdSlot(s.holder, 0)
	first.readSlot(s.holder, &s.slot)
	first.Queue(`SELECT ` + clock).QueryRow(func(row pgx.Row) error { return row.Scan(&now) })
	if err := first.send(ctx, s.writer); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.setClock(now)
	s.sequence.Slot, s.backlog = s.slot, call.Tally{}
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
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], defaultName)
	if conn.ValidateConnect == nil { // Of several hosts, a standby is no use.
		conn.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
	return config, nil
}

// Describe names the database of a URL, without its password.
func Describe(url string) string {
	config, err := parse(url)
	if err != nil {
		return "an invalid URL"
	}
	return fmt.Sprintf("database %s on %s", config.ConnConfig.Database, config.ConnConfig.Host)
}

// clock is the database's time as a call.Time.
const clock = `(extract(epoch FROM clock_timestamp()) * 1000000)::bigint`

// steering leaves PostgreSQL's planner only index lookups in nested loops, and has
// it plan once, for the length of a transaction. A queue's tables are often empty
// when a statement is planned and full when it runs, so its own choice would be bad.
const steering = `SELECT
	set_config('plan_cache_mode', 'force_generic_plan', true), set_config('jit', 'off', true),
	set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true), set_config('enable_sort', 'off', true)`

// The application's name tells others which transactions they may end if those freeze.
const (
	defaultName = "orderd"
	writingName = "orderd writing"
)

// ownSchema is set by every transaction that writes. The tables' triggers refuse any other schema.
var ownSchema = fmt.Sprintf(`set_config('orderd.schema', '%d', true)`, schema)

// limits returns the first statement of a transaction that writes. Besides the
// timeouts, it sees to it that the commit is synced and that warnings are heard.
func limits(lease time.Duration) string {
	return steering + fmt.Sprintf(`,
		set_config('idle_in_transaction_session_timeout', '%d', true), set_config('lock_timeout', '%d', true),
		set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true),
		set_config('client_min_messages', 'warning', true), set_config('application_name', '%s', true), %s`,
		min(lease/2, 2500*time.Millisecond).Milliseconds(), min(lease*3/4, 4*time.Second).Milliseconds(), writingName, ownSchema)
}

// Now is the database's clock, as of the last snapshot that was read, plus the time since.
func (s *Store) Now() call.Time {
	last := s.clock.Load()
	return last.database.Add(time.Since(last.local))
}

func (s *Store) setClock(now call.Time) { s.clock.Store(&reading{now, time.Now()}) }
