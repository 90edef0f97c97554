package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// connect makes a connection for a few statements. It prepares none, so it works through any pooler.
func connect(ctx context.Context, config *pgx.ConnConfig) (*pgx.Conn, error) {
	config = config.Copy()
	config.DefaultQueryExecMode = pgx.QueryExecModeExec
	return pgx.ConnectConfig(ctx, config)
}

// look reads a database that need not hold a store, or not one of this schema. homes are
// the quoted names of the schemas in the search path that do hold one.
func look(ctx context.Context, config *pgx.ConnConfig, read func(tx pgx.Tx, homes []string) error) error {
	conn, err := connect(ctx, config)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	const begin = `BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0`
	return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{BeginQuery: begin}, func(tx pgx.Tx) error {
		rows, _ := tx.Query(ctx, `
			SELECT quote_ident(schemaname) FROM pg_tables WHERE tablename = 'orderd_settings' AND schemaname = ANY(current_schemas(false))`)
		homes, err := pgx.CollectRows(rows, pgx.RowTo[string])
		if err != nil {
			return err
		}
		return read(tx, homes)
	})
}

// A requirement is a setting that the store depends on, and that a role or database may set otherwise.
type requirement struct {
	name, value string
	tolerated   bool // The server's own value would do too.
}

func (r requirement) inSQL() string {
	if r.name == "search_path" {
		return r.value // In quotes, the list would be one name.
	}
	return "'" + r.value + "'"
}

// shortestTimeout is longer than any commit or caller's read may take.
const shortestTimeout = 10 * time.Second

// adapt makes the connections of a config behave alike on every server, or says why they cannot.
// They ask for the required settings as they connect. A pooler does not pass such requests on, so
// behind one the server's own values must do.
func adapt(ctx context.Context, tx pgx.Tx, config *pgx.ConnConfig, homes []string) error {
	// Keys and groups may hold any character, which a multi-byte encoding other than UTF8 would refuse.
	var backend uint32
	err := tx.QueryRow(ctx, `SELECT pg_backend_pid() WHERE $1::text <> ''`, "é語🙂").Scan(&backend)
	if cause, ok := errors.AsType[*pgconn.PgError](err); ok && strings.HasPrefix(cause.Code, "22") {
		return fmt.Errorf("the database cannot hold all of Unicode, so use one with the encoding UTF8: %w", err)
	} else if err != nil {
		return err
	}
	required, err := requirements(ctx, tx, homes)
	if err != nil {
		return err
	}
	if backend == tx.Conn().PgConn().PID() { // A pooler makes up the id that it gives its client.
		for _, setting := range required {
			config.RuntimeParams[setting.name] = setting.value
		}
		return nil
	}

	if !strings.Contains(config.ConnString(), "default_query_exec_mode") {
		config.DefaultQueryExecMode = pgx.QueryExecModeExec // Not every pooler keeps prepared statements.
	}
	var remedy []string
	for _, setting := range required {
		if !setting.tolerated {
			remedy = append(remedy, fmt.Sprintf("ALTER ROLE SESSION_USER SET %s = %s;", setting.name, setting.inSQL()))
		}
	}
	if remedy != nil {
		return errors.New("orderd cannot change its role's settings through a pooler, so connect directly, or run this as that role and have the pooler reconnect: " + strings.Join(remedy, " "))
	}
	return nil
}

func requirements(ctx context.Context, tx pgx.Tx, homes []string) ([]requirement, error) {
	if len(homes) > 1 {
		return nil, fmt.Errorf("the schemas %s each hold a store, so leave only the right one in search_path", strings.Join(homes, " and "))
	}
	// The store's schema has to come first in the path, since that is where a migration puts new tables.
	rows, _ := tx.Query(ctx, `
		SELECT name, '0', reset_val::bigint NOT BETWEEN 1 AND $1::bigint - 1 FROM pg_settings WHERE name IN (
			'statement_timeout', 'lock_timeout', 'transaction_timeout', 'idle_in_transaction_session_timeout', 'idle_session_timeout')
		UNION ALL
		SELECT 'default_transaction_isolation', 'read committed', current_setting('default_transaction_isolation') = 'read committed'
		UNION ALL
		SELECT 'search_path', home || ', ' || current_setting('search_path'), home = quote_ident(current_schema()) FROM unnest($2::text[]) home`,
		shortestTimeout.Milliseconds(), homes)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (r requirement, err error) {
		err = row.Scan(&r.name, &r.value, &r.tolerated)
		return r, err
	})
}
