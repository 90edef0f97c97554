package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"iter"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/store"
)

// Load implements store.Store.
func (s *Store) Load(ctx context.Context, contents store.Contents) error {
	// The job reads the contents, so it must have ended when Load returns. They
	// report the end of ctx as an error of their own.
	err := s.writer.write(context.WithoutCancel(ctx), func(w *writer) {
		w.query(func(*sql.Rows) error { return store.ErrNotEmpty }, `SELECT 1 FROM calls LIMIT 1`)
		w.exec(`UPDATE settings SET grouped = 0`)
		w.writeSettings(contents.Settings)
		loadEach(w, contents.Calls, func(c *call.Call) { w.insert([]*call.Call{c}, s.Now()) })
		if contents.Audit != nil {
			w.exec(`DELETE FROM audit`)
			loadEach(w, contents.Audit, w.audit)
		}
		if contents.Feed != nil {
			w.exec(`DELETE FROM feed`)
			loadEach(w, contents.Feed, func(entry store.Entry) {
				w.exec(`INSERT INTO feed VALUES (?, ?, ?, ?)`, entry.Number, entry.Tag, int64(entry.Time), entry.Events)
			})
		}
	})
	if err != nil {
		return err
	}
	return errors.Join(s.group(ctx), s.recount(ctx))
}

func loadEach[T any](w *writer, pages iter.Seq2[[]T, error], insert func(T)) {
	for page, err := range pages {
		if w.err == nil {
			w.err = err
		}
		if w.err != nil {
			return
		}
		for _, row := range page {
			insert(row)
		}
	}
}
