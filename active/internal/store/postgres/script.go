package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/store"
)

// script is statements that travel in one round trip. Unless it begins a
// transaction, it is one.
type script struct {
	pgx.Batch
	afterwards []func()
}

type sender interface {
	SendBatch(context.Context, *pgx.Batch) pgx.BatchResults
}

func (s *script) send(ctx context.Context, to sender) error {
	if err := to.SendBatch(ctx, &s.Batch).Close(); err != nil {
		return err
	}
	for _, do := range s.afterwards {
		do()
	}
	return nil
}

// then has do called once all the rows have been scanned.
func (s *script) then(do func()) { s.afterwards = append(s.afterwards, do) }

// each adds a query, whose rows will go to scan.
func (s *script) each(scan func(pgx.Rows) error, query string, args ...any) {
	s.Queue(query, args...).Query(func(rows pgx.Rows) error {
		for rows.Next() {
			if err := scan(rows); err != nil {
				return err
			}
		}
		return rows.Err()
	})
}

// calls adds a query for store.Columns.
func (s *script) calls(take func(*call.Call), query string, args ...any) {
	s.each(func(row pgx.Rows) error {
		c, err := store.ScanCall(row)
		if err == nil {
			take(c)
		}
		return err
	}, query, args...)
}

// column returns one field of each row, as an array for a set-based statement.
func column[Row, Field any](rows []Row, field func(Row) Field) []Field {
	values := make([]Field, len(rows))
	for i, row := range rows {
		values[i] = field(row)
	}
	return values
}
