package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/store"
)

// Audit implements store.Store.
func (s *Store) Audit(ctx context.Context, filter store.AuditFilter) ([]call.AuditEntry, error) {
	where, args := filter.Where()
	return readReplicated(ctx, s, func(row pgx.Rows, xid **int64) (call.AuditEntry, error) { return store.ScanAuditEntry(row, xid) },
		`SELECT `+store.AuditColumns+writtenBy+`FROM (SELECT *, xmin AS written FROM orderd_audit) audit `+where, args...)
}

// audit appends entries. Each gets the next number unless it has one.
func (s *script) audit(entries []call.AuditEntry) {
	if len(entries) > 0 {
		s.Queue(`
			INSERT INTO orderd_audit (`+store.AuditColumns+`)
			SELECT coalesce(nullif(number, 0), nextval('orderd_audit_number_seq')), time, actor, rpc, note, seq, ticket, key, erasure
			FROM unnest($1::bigint[], $2::bigint[], $3::text[], $4::text[], $5::text[], $6::bigint[], $7::text[], $8::text[], $9::boolean[])
				entry(`+store.AuditColumns+`)
			WHERE `+guessHolds,
			column(entries, func(e call.AuditEntry) int64 { return e.Number }),
			column(entries, func(e call.AuditEntry) int64 { return int64(e.Time) }),
			column(entries, func(e call.AuditEntry) string { return e.Actor }),
			column(entries, func(e call.AuditEntry) string { return e.RPC }),
			column(entries, func(e call.AuditEntry) string { return e.Note }),
			column(entries, func(e call.AuditEntry) int64 { return e.Seq }),
			column(entries, func(e call.AuditEntry) string { return e.Ticket }),
			column(entries, func(e call.AuditEntry) string { return e.Key }),
			column(entries, func(e call.AuditEntry) bool { return e.Erasure }))
	}
}
