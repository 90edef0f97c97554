package store

import (
	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
)

// Columns is the order in which ScanCall reads a row.
const Columns = `seq, id, method, keyed, key, grp, once, request, trace,
	state, revision, attempts, spent, position, due, suspect, owner, finished, detail, backend, priority, person`

// HeadColumns is the order in which ScanHead reads a row.
const HeadColumns = `seq, id, method, keyed, key, once, ` + RowBytes

// RowBytes is the size of a call's row, for which neither database reads the values themselves.
const RowBytes = `coalesce(octet_length(request), 0) + coalesce(octet_length(detail), 0)`

// ScanHead reads a row of HeadColumns, and any further columns into more.
func ScanHead(row interface{ Scan(...any) error }, more ...any) (plan.Head, error) {
	h := plan.Head{Call: &call.Call{}}
	err := row.Scan(append([]any{&h.Seq, &h.ID, &h.Method, &h.Keyed, &h.Key, &h.Once, &h.Bytes}, more...)...)
	return h, err
}

// LaneKind is the expression that the index of turns holds, and so must be spelled
// as the migrations have it. It is a due call's plan.Kind, and 3 for any other call
// that waits. The pause before a retry ends by its alarm, which refiles the call.
const LaneKind = `(CASE WHEN due = 0 OR alarm BETWEEN 1 AND due THEN 3 WHEN suspect THEN 2 WHEN state = 3 THEN 1 ELSE -priority END)`

// SkipRetention is the expression that leads the index by finish time. It is 1 for the calls
// that a retention passes over, the erased and the exhausted, so that it never has
// to step through them.
const SkipRetention = `(CASE WHEN erased OR state = 6 THEN 1 ELSE 0 END)`

// ScanOutline reads a row of seq, key, grp, backend, state, due and detail. That tells
// how a call fares, without its request, which may be large.
func ScanOutline(row interface{ Scan(...any) error }, visit func(*call.Call)) error {
	var c call.Call
	var detail []byte
	if err := row.Scan(&c.Seq, &c.Key, &c.Group, &c.Backend, &c.State, &c.Due, &detail); err != nil {
		return err
	}
	c.Detail = call.DecodeDetail(detail)
	visit(&c)
	return nil
}

// ScanCall reads a row of Columns, and any further columns into more.
func ScanCall(row interface{ Scan(...any) error }, more ...any) (*call.Call, error) {
	var c call.Call
	var detail []byte
	// The drivers would take far longer to scan into the named types.
	columns := []any{
		&c.Seq, &c.ID, &c.Method, &c.Keyed, &c.Key, &c.Group, &c.Once, &c.Request, &c.Trace,
		(*int16)(&c.State), &c.Revision, &c.Attempts, &c.Spent, &c.Position, (*int64)(&c.Due), &c.Suspect, &c.Owner, (*int64)(&c.Finished), &detail,
		&c.Backend, (*int16)(&c.Priority), &c.Person,
	}
	if err := row.Scan(append(columns, more...)...); err != nil {
		return nil, err
	}
	c.Detail = call.DecodeDetail(detail)
	return &c, nil
}
