package sqlite

import (
	"database/sql"
	"slices"
	"strings"
	"testing"

	"github.com/orderd/orderd/active/internal/store"
	"github.com/orderd/orderd/active/internal/store/storetest"
)

func TestAListByGroupOrPersonScansNothing(t *testing.T) {
	d, s := drive(t)
	for search, filter := range map[string]store.Filter{
		"SEARCH groups USING PRIMARY KEY (grp=? AND seq>? AND seq<?)":    {Method: "m", Group: "g", Limit: 5},
		"SEARCH people USING PRIMARY KEY (person=? AND seq>? AND seq<?)": {Method: "m", Group: "g", Person: "p", Limit: 5},
	} {
		query, args := listQuery(filter.Parts()[0], nil)
		plan := explain(d, s, query, args)
		for step, want := range map[string]int{
			search: 1,
			"SEARCH calls USING INTEGER PRIMARY KEY (rowid>?)": 1,
			"TEMP B-TREE": 1, // for the last second's calls
			"SCAN calls":  0,
		} {
			if strings.Count(plan, step) != want {
				t.Errorf("want %d of %q in:\n%s", want, step, plan)
			}
		}
	}
}

func TestAListByBackendReadsOnlyItsPage(t *testing.T) {
	d, s := drive(t)
	query, args := listQuery(store.Filter{Method: "m", Backend: "b", Limit: 5}.Parts()[0], nil)
	const want = "calls_by_backend (method=? AND backend=? AND state=? AND rowid>? AND rowid<?)"
	if plan := explain(d, s, query, args); !strings.Contains(plan, want) || strings.Contains(plan, "TEMP B-TREE") || strings.Contains(plan, "SCAN calls") {
		t.Errorf("want %q, and no sort or scan, in:\n%s", want, plan)
	}
}

func TestAListByFinishTimeReadsOnlyItsPeriod(t *testing.T) {
	d, s := drive(t)
	parts := store.Filter{Method: "m", FinishedSince: 10, FinishedUntil: 20, Limit: 5}.Parts()
	const byFinish = "calls_by_finish (<expr>=? AND finished>? AND finished<?)"
	for i, want := range []string{byFinish, "calls_by_state (state=? AND method=? AND rowid>? AND rowid<?)", byFinish} {
		query, args := listQuery(parts[i], nil)
		if plan := explain(d, s, query, args); !strings.Contains(plan, want) {
			t.Errorf("want %q in:\n%s", want, plan)
		}
		// A plan does not say which of two lower bounds it uses. The period's own is inclusive.
		if slices.Contains(opcodes(d, s, query, args), "SeekGT") {
			t.Errorf("the search does not begin where the period does:\n%s", query)
		}
	}
}

func TestTurnsAndKeysAreFoundByTheirIndexAlone(t *testing.T) {
	d, s := drive(t)
	for query, want := range map[string]string{
		selectHeads: "calls_in_turn (method=? AND backend=? AND <expr>=? AND <expr>>?)",
		selectTurn:  "calls_in_turn (method=? AND backend=? AND <expr>=? AND <expr>=?)",
		getNamed:    "calls_by_key (key=? AND once=?)",
		countGroup:  "calls_in_turn (method=? AND backend=? AND <expr>=? AND <expr>=?)",
	} {
		args := make([]any, strings.Count(query, "?")) // The driver ignores those that are too many.
		if plan := explain(d, s, query, args); !strings.Contains(plan, want) || strings.Contains(plan, "TEMP B-TREE") {
			t.Errorf("%s\nwant %q and no sort in:\n%s", query, want, plan)
		}
	}
}

func TestEachSearchUsesItsIndex(t *testing.T) {
	d, s := drive(t)
	for want, search := range map[string]store.Search{
		"calls_by_alarm (state=? AND alarm>? AND alarm<?)": store.Alarms{},
		"calls_by_key (key=? AND once=?)":                  store.Related{},
		"calls_by_finish (<expr>=? AND finished<?)":        store.Erasable{},
		"groups USING PRIMARY KEY (grp=?)":                 store.OfGroup{},
	} {
		query, args := searchQuery(search)
		if plan := explain(d, s, query, args); !strings.Contains(plan, want) || strings.Contains(plan, "TEMP B-TREE") || strings.Contains(plan, "SCAN calls") {
			t.Errorf("want %q, and no sort or scan, in:\n%s", want, plan)
		}
	}
}

func TestLinesAreFoundByTheirIndexes(t *testing.T) {
	d, s := drive(t)
	for _, query := range []string{countLine, nextInLine, selectAccompanied, selectKnown} {
		plan := explain(d, s, query, make([]any, 3))
		if !strings.Contains(plan, "calls_by_line (line=?)") || !strings.Contains(plan, "calls_by_key (key=? AND once=?)") || strings.Contains(plan, "SCAN calls") {
			t.Errorf("%s\nwant a search of both indexes in:\n%s", query, plan)
		}
	}
	if plan := explain(d, s, nextInLine, make([]any, 3)); !strings.Contains(plan, "MERGE") {
		t.Errorf("the whole line is sorted to find its first call:\n%s", plan)
	}
}

func explain(d *storetest.Driver, s *Store, query string, args []any) string {
	var plan strings.Builder
	d.Check(s.query(d.Context(), `EXPLAIN QUERY PLAN `+query, args, func(row *sql.Rows) error {
		var number int
		var step string
		err := row.Scan(&number, &number, &number, &step)
		plan.WriteString(step + "\n")
		return err
	}))
	return plan.String()
}

func opcodes(d *storetest.Driver, s *Store, query string, args []any) (names []string) {
	d.Check(s.query(d.Context(), `EXPLAIN `+query, args, func(row *sql.Rows) error {
		var name string
		var other sql.NullString
		err := row.Scan(&other, &name, &other, &other, &other, &other, &other, &other)
		names = append(names, name)
		return err
	}))
	return names
}
