package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/orderd/orderd/active/internal/store"
)

// fromLastEntry does not use max, which is planned as a scan while the feed is short.
const fromLastEntry = ` FROM orderd_feed ORDER BY number DESC LIMIT 1`

// Publish implements store.Store.
//
// Commits cannot number their own entries: they would have to wait for each other,
// or a reader would pass a number whose commit is still to come. So whoever holds
// the feed's lock numbers the rows that have become visible. Two events of one
// call keep their order, since the second draws its id after the first's commit.
func (s *Store) Publish(ctx context.Context) (last store.Entry, err error) {
	err = s.read(ctx, func(q *script) {
		q.Queue(s.limits)
		q.Queue(`SELECT pg_advisory_xact_lock(` + feedLock + `)`)
		q.Queue(`
			WITH visible AS (DELETE FROM orderd_unpublished RETURNING *)
			INSERT INTO orderd_feed (number, time, events)
			SELECT (SELECT number` + fromLastEntry + `) + row_number() OVER (ORDER BY id), time, events FROM visible`)
		q.Queue(`SELECT number, tag` + fromLastEntry).QueryRow(func(row pgx.Row) error { return row.Scan(&last.Number, &last.Tag) })
	})
	return last, err
}

// Entries implements store.Store.
func (s *Store) Entries(ctx context.Context, from int64, limit int) ([]store.Entry, error) {
	return readReplicated(ctx, s, func(row pgx.Rows, xid **int64) (entry store.Entry, err error) {
		err = row.Scan(&entry.Number, &entry.Tag, &entry.Time, &entry.Events, xid)
		return entry, err
	}, `
		SELECT number, tag, time, events`+writtenBy+`FROM (SELECT *, xmin AS written FROM orderd_feed) feed
		WHERE number >= $1::bigint ORDER BY number LIMIT $2::bigint`, from, limit)
}

func (s *script) insertEntries(entries []store.Entry) {
	s.Queue(`INSERT INTO orderd_feed (number, tag, time, events) SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::bigint[], $4::bytea[])`,
		column(entries, func(entry store.Entry) int64 { return entry.Number }),
		column(entries, func(entry store.Entry) int64 { return entry.Tag }),
		column(entries, func(entry store.Entry) int64 { return int64(entry.Time) }),
		column(entries, func(entry store.Entry) []byte { return entry.Events }))
}
