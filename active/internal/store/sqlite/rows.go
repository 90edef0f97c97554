package sqlite

import (
	"database/sql"
	"errors"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/store"
)

// errEnough is how a scan function tells eachRow to stop, which is no failure.
var errEnough = errors.New("enough rows")

func eachRow(rows *sql.Rows, scan func(*sql.Rows) error) error {
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); errors.Is(err, errEnough) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return rows.Err()
}

// collect returns a scan function that appends calls until their sizes add up to bytes.
func collect(calls *[]*call.Call, bytes int) func(*sql.Rows) error {
	return func(row *sql.Rows) error {
		c, err := store.ScanCall(row)
		if err != nil {
			return err
		}
		*calls = append(*calls, c)
		if bytes -= c.Size(); bytes <= 0 {
			return errEnough
		}
		return nil
	}
}
