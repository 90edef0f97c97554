package sqlite

import (
	"database/sql"
	"strings"
	"testing"

	"github.com/orderd/orderd/active/internal/store"
)

func TestAListByGroupScansNothing(t *testing.T) {
	d, s := drive(t)
	query, args := listQuery(store.Filter{Method: "m", Group: "g", Limit: 5}, nil)
	var plan strings.Builder
	d.Check(s.query(t.Context(), s.readers, `EXPLAIN QUERY PLAN `+query, args, func(row *sql.Rows) error {
		var number int
		var step string
		err := row.Scan(&number, &number, &number, &step)
		plan.WriteString(step + "\n")
		return err
	}))
	for step, want := range map[string]int{
		"SEARCH groups USING PRIMARY KEY (grp=? AND seq>? AND seq<?)": 1,
		"SEARCH calls USING INTEGER PRIMARY KEY (rowid>?)":            1,
		"TEMP B-TREE": 1, // for the last second's calls
		"SCAN calls":  0,
	} {
		if strings.Count(plan.String(), step) != want {
			t.Errorf("want %d of %q in:\n%s", want, step, &plan)
		}
	}
}
