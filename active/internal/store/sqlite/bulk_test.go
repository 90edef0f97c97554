package sqlite

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/store"
	"github.com/orderd/orderd/active/internal/store/storetest"
)

const bulkNow = call.Time(1000)

// updatable holds a change to each value that an update stores.
var updatable = []func(*call.Call){
	func(c *call.Call) { c.State = call.States[(slices.Index(call.States, c.State)+1)%len(call.States)] },
	func(c *call.Call) { c.Revision++ },
	func(c *call.Call) { c.Position += 2 },
	func(c *call.Call) { c.Attempts += 3 },
	func(c *call.Call) { c.Spent += 5 },
	func(c *call.Call) { c.Due += 700 },
	func(c *call.Call) { c.Finished += 11 },
	func(c *call.Call) { c.Expire += 1300 },
	func(c *call.Call) { c.Suspect = !c.Suspect },
	func(c *call.Call) { c.Owner += "o" },
}

// fixed holds a change to each value that only an insert stores, and that calls can share.
var fixed = []func(*call.Call){
	func(c *call.Call) { c.Method = fmt.Sprintf("/test.Box%d/Put", c.Seq) },
	func(c *call.Call) { c.Keyed = !c.Keyed },
	func(c *call.Call) { c.Once = !c.Once },
	func(c *call.Call) { c.Erased = !c.Erased },
}

func TestCallsThatAreNearlyAlikeAreEachStoredAsTheyAre(t *testing.T) {
	d, s := drive(t)
	random := rand.New(rand.NewPCG(1, 2))
	// Most calls are like the one before them, and the others differ from it in one value.
	drift := func(c *call.Call, changes []func(*call.Call)) {
		if random.IntN(12) == 0 {
			changes[random.IntN(len(changes))](c)
		}
	}

	var calls []*call.Call
	next := call.Call{Method: storetest.Put, State: call.Queued}
	for seq := range int64(2000) {
		next.Seq = seq + 1
		drift(&next, slices.Concat(updatable, fixed))
		c := next
		c.ID, c.Key, c.Group, c.Trace = fmt.Sprint("id", seq), fmt.Sprint("key", seq), fmt.Sprint("group", seq), fmt.Sprint("trace", seq)
		c.Request, c.Progress = fmt.Append(nil, "request", seq), fmt.Sprint("first", seq)
		calls = append(calls, &c)
	}
	d.Check(s.writer.write(t.Context(), func(w *writer) { w.insert(calls, bulkNow) }))
	expectRows(d, s, calls)

	for _, c := range calls {
		drift(&next, updatable)
		c.State, c.Revision, c.Position, c.Attempts, c.Spent = next.State, next.Revision, next.Position, next.Attempts, next.Spent
		c.Due, c.Finished, c.Expire, c.Suspect, c.Owner = next.Due, next.Finished, next.Expire, next.Suspect, next.Owner
		c.Progress = fmt.Sprint("second", c.Seq)
	}
	d.Check(s.writer.write(t.Context(), func(w *writer) { w.update(calls, bulkNow) }))
	expectRows(d, s, calls)
}

// expectRows compares the whole table with calls, and also the columns that are derived from them.
func expectRows(d *storetest.Driver, s *Store, calls []*call.Call) {
	d.Helper()
	type row struct {
		call.Call
		line   sql.NullString
		alarm  call.Time
		erased bool
	}
	var rows []row
	d.Check(s.query(d.Context(), `SELECT `+store.Columns+`, line, alarm, erased FROM calls ORDER BY seq`, nil, func(stored *sql.Rows) error {
		var r row
		c, err := store.ScanCall(stored, &r.line, &r.alarm, &r.erased)
		if err == nil {
			r.Call = *c
			rows = append(rows, r)
		}
		return err
	}))
	if len(rows) != len(calls) {
		d.Fatalf("%d calls are stored, want %d", len(rows), len(calls))
	}
	for i, c := range calls {
		want := row{Call: *c, alarm: c.Alarm(bulkNow), erased: c.Erased}
		if c.Keyed && !c.State.Final() {
			want.line = sql.NullString{String: c.Object(), Valid: true}
		}
		if !reflect.DeepEqual(rows[i], want) {
			d.Fatalf("stored %+v\nwant   %+v", rows[i], want)
		}
	}
}
