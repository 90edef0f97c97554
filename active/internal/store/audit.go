package store

import (
	"cmp"
	"math"

	"github.com/orderd/orderd/active/internal/call"
)

// AuditFilter selects entries of the audit trail.
type AuditFilter struct {
	Ticket string // If it is set, only the entries of that call match.
	Before int64  // An entry's number.
	Limit  int
}

// Where returns the end of a query for the entries, newest first, and its arguments.
func (f AuditFilter) Where() (string, []any) {
	const page = `number < $1 ORDER BY number DESC LIMIT $2`
	args := []any{cmp.Or(f.Before, math.MaxInt64), f.Limit}
	if f.Ticket == "" {
		return `WHERE ` + page, args
	}
	seq, _ := call.SeqOf(f.Ticket) // No entry has an id that is malformed.
	return `WHERE seq = $3 AND ticket = $4 AND ` + page, append(args, seq, f.Ticket)
}

// AuditColumns is the order in which ScanAuditEntry reads a row.
const AuditColumns = `number, time, actor, rpc, note, seq, ticket, key, erasure`

// ScanAuditEntry reads a row of AuditColumns, and any further columns into more.
func ScanAuditEntry(row interface{ Scan(...any) error }, more ...any) (e call.AuditEntry, err error) {
	err = row.Scan(append([]any{&e.Number, &e.Time, &e.Actor, &e.RPC, &e.Note, &e.Seq, &e.Ticket, &e.Key, &e.Erasure}, more...)...)
	return e, err
}
