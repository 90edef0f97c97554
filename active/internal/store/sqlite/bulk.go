package sqlite

import (
	"database/sql"
	"iter"
	"slices"
	"strings"

	"github.com/orderd/orderd/active/internal/call"
)

// Each statement and each value that is passed to SQLite has a cost, and the calls of one commit
// are mostly alike. So one statement stores many calls, and is given what they have in common only once.

// A standing holds the column values that calls in the same commit often share.
type standing struct {
	method, backend      string
	priority             call.Priority
	keyed, once, erased  bool
	state                call.State
	revision, position   int64
	attempts, spent      int32
	due, finished, alarm call.Time
	suspect, newcomer    bool
	owner                string
}

func standingOf(c *call.Call, now call.Time) standing {
	return standing{
		method: c.Method, backend: c.Backend, priority: c.Priority, newcomer: c.Queue() != c.Group,
		keyed: c.Keyed, once: c.Once, erased: c.Erased, state: c.State, revision: c.Revision, position: c.Position,
		attempts: c.Attempts, spent: c.Spent, due: c.Due, finished: c.Finished, alarm: c.Alarm(now), suspect: c.Suspect, owner: c.Owner,
	}
}

// changingColumns are those of a standing that change as a call goes its way.
const changingColumns = `state, revision, position, attempts, spent, due, finished, alarm, suspect, owner, backend, priority, newcomer, line`

// changing returns the values of changingColumns. For line it gives the service, to which the
// statement adds each call's key, or null for calls that are in no line and so in no index of lines.
func (s standing) changing() []any {
	service := sql.NullString{String: call.ServiceOf(s.method), Valid: s.keyed && !s.state.Final()}
	return []any{
		int64(s.state), s.revision, s.position, int64(s.attempts), int64(s.spent),
		int64(s.due), int64(s.finished), int64(s.alarm), s.suspect, s.owner, s.backend, int64(s.priority), s.newcomer, service,
	}
}

// The values of the standing come first, and then a row for each call, whose values SQLite calls
// column1, column2 and so on. An insert's row holds the columns from key to detail.
// OR ROLLBACK spares SQLite a journal for undoing the statement alone.
var (
	inserts = newBulk(`
		INSERT OR ROLLBACK INTO calls (`+changingColumns+`, method, keyed, once, erased, key, seq, id, grp, person, request, trace, detail)
		SELECT ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ? || column1, ?, ?, ?, ?, * FROM (VALUES `, `(?, ?, ?, ?, ?, ?, ?, ?)`, `)`)
	updates = newBulk(`
		UPDATE OR ROLLBACK calls SET (`+changingColumns+`, detail) = (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ? || key, column2)
		FROM (VALUES `, `(?, ?)`, `) WHERE seq = column1`)
)

func (w *writer) insert(calls []*call.Call, now call.Time) {
	for common, chunk := range chunks(calls, now) {
		values := slices.Grow(append(common.changing(), common.method, common.keyed, common.once, common.erased), 8*len(chunk))
		for _, c := range chunk {
			values = append(values, c.Key, c.Seq, c.ID, c.Group, c.Person, c.Request, c.Trace, c.Encode())
		}
		w.put(inserts, chunk, values)
	}
}

func (w *writer) update(calls []*call.Call, now call.Time) {
	for common, chunk := range chunks(calls, now) {
		values := slices.Grow(common.changing(), 2*len(chunk))
		for _, c := range chunk {
			values = append(values, c.Seq, c.Encode())
		}
		w.put(updates, chunk, values)
	}
}

// put stores a chunk, and keeps w.revisions up to date.
func (w *writer) put(statement bulk, chunk []*call.Call, values []any) {
	for _, c := range chunk {
		if c.State.Working() {
			w.revisions[c.Seq] = c.Revision
		} else {
			delete(w.revisions, c.Seq)
		}
	}
	w.exec(statement[len(chunk)-1], values...)
}

const maxChunk = 32

// chunks divides calls, in their order, into chunks whose calls have the same standing.
func chunks(calls []*call.Call, now call.Time) iter.Seq2[standing, []*call.Call] {
	return func(yield func(standing, []*call.Call) bool) {
		for rest := calls; len(rest) > 0; {
			common, length := standingOf(rest[0], now), 1
			for length < min(len(rest), maxChunk) && standingOf(rest[length], now) == common {
				length++
			}
			if !yield(common, rest[:length]) {
				return
			}
			rest = rest[length:]
		}
	}
}

// A bulk is a statement in each of its sizes: for one row, for two, and so on.
type bulk [maxChunk]string

func newBulk(before, row, after string) (sizes bulk) {
	for more := range sizes {
		sizes[more] = before + row + strings.Repeat(`, `+row, more) + after
	}
	return sizes
}
