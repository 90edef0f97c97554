package postgres

import (
	"context"
	"iter"

	"github.com/jackc/pgx/v5"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
)

// Load implements store.Store.
func (s *Store) Load(ctx context.Context, contents store.Contents) error {
	return s.use(ctx, s.writer, func(conn *pgx.Conn) error {
		return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error { return s.load(ctx, tx, contents) })
	})
}

func (s *Store) load(ctx context.Context, tx pgx.Tx, contents store.Contents) error {
	var first script
	first.Queue(`SELECT ` + ownSchema)
	first.Queue(`LOCK orderd_calls IN EXCLUSIVE MODE`)
	first.each(func(pgx.Rows) error { return store.ErrNotEmpty }, `SELECT FROM orderd_calls LIMIT 1`)
	first.Queue(`DELETE FROM orderd_subscribers`)
	first.writeSettings(contents.Settings)
	if contents.Feed != nil {
		first.Queue(`DELETE FROM orderd_feed`)
	}
	if contents.Audit != nil {
		first.Queue(`DELETE FROM orderd_audit`)
	}
	err := first.send(ctx, tx)
	if err == nil && contents.Feed != nil {
		err = loadPages(ctx, tx, contents.Feed, (*script).insertEntries)
	}
	if err == nil && contents.Audit != nil {
		err = loadPages(ctx, tx, contents.Audit, func(page *script, entries []call.AuditEntry) {
			page.audit(entries)
			page.Queue(`SELECT setval('orderd_audit_number_seq', max(number)) FROM orderd_audit`)
		})
	}
	if err != nil {
		return err
	}
	return loadPages(ctx, tx, contents.Calls, func(page *script, calls []*call.Call) {
		tally := call.Tally{}
		for _, c := range calls {
			tally.Add(c.At(), c.State, 1)
		}
		page.execute(plan.Writes{Now: s.Now(), Inserts: calls, Tally: tally})
	})
}

func loadPages[T any](ctx context.Context, tx pgx.Tx, pages iter.Seq2[[]T, error], insert func(*script, []T)) error {
	for page, err := range pages {
		if err != nil {
			return err
		}
		var statements script
		insert(&statements, page)
		if err := statements.send(ctx, tx); err != nil {
			return err
		}
	}
	return nil
}
