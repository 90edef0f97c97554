package store

import "github.com/orderd/orderd/active/internal/call"

// Columns is the order in which ScanCall reads a row.
const Columns = `seq, id, method, keyed, key, grp, once, request, trace,
	state, revision, attempts, spent, position, due, suspect, owner, finished, detail`

// ScanCall reads a row of Columns, and any further columns into more.
func ScanCall(row interface{ Scan(...any) error }, more ...any) (*call.Call, error) {
	var c call.Call
	var detail []byte
	columns := []any{
		&c.Seq, &c.ID, &c.Method, &c.Keyed, &c.Key, &c.Group, &c.Once, &c.Request, &c.Trace,
		&c.State, &c.Revision, &c.Attempts, &c.Spent, &c.Position, &c.Due, &c.Suspect, &c.Owner, &c.Finished, &detail,
	}
	if err := row.Scan(append(columns, more...)...); err != nil {
		return nil, err
	}
	c.Detail = call.DecodeDetail(detail)
	return &c, nil
}
