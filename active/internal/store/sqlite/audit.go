package sqlite

import (
	"context"
	"database/sql"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/store"
)

// Audit implements store.Store.
func (s *Store) Audit(ctx context.Context, filter store.AuditFilter) (entries []call.AuditEntry, err error) {
	where, args := filter.Where()
	err = s.query(ctx, `SELECT `+store.AuditColumns+` FROM audit `+where, args, func(row *sql.Rows) error {
		entry, err := store.ScanAuditEntry(row)
		entries = append(entries, entry)
		return err
	})
	return entries, err
}

// audit appends an entry, which gets the next number unless it has one.
func (w *writer) audit(e call.AuditEntry) {
	w.exec(`INSERT INTO audit (`+store.AuditColumns+`) VALUES (nullif(?, 0), ?, ?, ?, ?, ?, ?, ?, ?)`,
		e.Number, int64(e.Time), e.Actor, e.RPC, e.Note, e.Seq, e.Ticket, e.Key, e.Erasure)
}
