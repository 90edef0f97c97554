package sqlite

import (
	"context"
	"database/sql"

	"github.com/orderd/orderd/active/internal/store"
)

// Commit implements store.Store.
func (s *Store) Commit(ctx context.Context, batch *store.Batch) (*store.Result, error) {
	var result *store.Result
	err := s.write(ctx, func(w *writer) {
		now := s.Now()
		applied := make([]bool, len(batch.Changes))
		for i, change := range batch.Changes {
			applied[i] = w.apply(change, now)
		}
		survey := w.survey(batch, now)
		if w.err != nil {
			return
		}
		survey.Applied = applied
		result = batch.Plan(survey, &s.sequence, now)
		for _, call := range result.Claims {
			w.update(call)
		}
		for _, call := range result.Inserts {
			w.insert(call)
		}
		if batch.Probe {
			w.exec(`UPDATE settings SET probes = probes + 1`)
		}
	})
	if err != nil {
		return nil, err
	}
	s.tallying.Lock()
	defer s.tallying.Unlock()
	s.tally.Merge(result.Tally)
	return result, nil
}

// write runs body in a transaction, once the writer is free.
func (s *Store) write(ctx context.Context, body func(*writer)) error {
	select {
	case s.writing <- struct{}{}:
		defer func() { <-s.writing }()
		return s.writer.transact(func() { body(s.writer) })
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (w *writer) apply(change store.Change, now store.Time) bool {
	call := change.New
	switch {
	case change.Finishes():
		applied := w.exec(`
			UPDATE calls SET state = ?, revision = revision + 1, spent = ?, line = NULL, due = 0, suspect = ?,
				owner = '', finished = ?, detail = ?
			WHERE seq = ? AND revision = ?`,
			int64(call.State), int64(call.Spent), call.Suspect, int64(call.Finished), call.Encode(), call.Seq, change.Old.Revision) > 0
		if applied && call.Keyed {
			w.exec(`
				UPDATE calls SET due = ?
				WHERE seq = (SELECT seq FROM calls WHERE line = ? ORDER BY position LIMIT 1) AND state = 1 AND due = 0`,
				int64(now), call.Object())
		}
		return applied
	case change.Reopens():
		line := w.line(call)
		due := call.Due
		if line.Length > 0 {
			due = 0
		}
		return w.exec(`
			UPDATE calls SET state = 1, revision = revision + 1, spent = 0, line = nullif(?, ''), position = ?, due = ?,
				finished = 0, detail = ?
			WHERE seq = ? AND revision = ?`,
			call.Object(), line.LastPosition+1, int64(due), call.Encode(), call.Seq, change.Old.Revision) > 0
	default:
		return w.update(call)
	}
}

func (w *writer) survey(batch *store.Batch, now store.Time) *store.Survey {
	survey := &store.Survey{
		Lines: make([]store.Line, len(batch.Arrivals)),
		Twins: make([]*store.Call, len(batch.Arrivals)),
	}
	for i, call := range batch.Arrivals {
		survey.Lines[i] = w.line(call)
		if !call.Once {
			continue
		}
		if twins := w.calls(findOnce, call.Key, call.Method); twins != nil {
			survey.Twins[i] = twins[0]
		}
	}
	if len(batch.Workers) == 0 {
		return survey
	}
	w.query(func(row *sql.Rows) error { return row.Scan(&survey.Halted) }, `SELECT paused FROM settings`)
	if survey.Halted {
		return survey
	}
	for _, lane := range batch.Lanes {
		survey.Ready = append(survey.Ready, w.calls(`
			SELECT `+store.Columns+` FROM calls INDEXED BY calls_ready
			WHERE method = ? AND suspect = ? AND due > 0 AND due <= ? ORDER BY due LIMIT ? + 0`,
			lane.Method, lane.Suspect, int64(now), batch.Wants(lane)))
	}
	return survey
}

func (w *writer) line(call *store.Call) (line store.Line) {
	if call.Keyed {
		w.query(func(row *sql.Rows) error { return row.Scan(&line.Length, &line.LastPosition) },
			`SELECT count(*), coalesce(max(position), 0) FROM calls WHERE line = ?`, call.Object())
	}
	return line
}

// update stores the next revision of a call that stays in its place in line.
func (w *writer) update(call *store.Call) bool {
	return w.exec(`
		UPDATE calls SET state = ?, revision = revision + 1, attempts = ?, spent = ?, due = ?, suspect = ?, owner = ?, detail = ?
		WHERE seq = ? AND revision = ?`,
		int64(call.State), int64(call.Attempts), int64(call.Spent), int64(call.Due), call.Suspect, call.Owner, call.Encode(),
		call.Seq, call.Revision-1) > 0
}

func (w *writer) insert(call *store.Call) {
	var line string
	if !call.State.Final() {
		line = call.Object()
	}
	w.exec(`
		INSERT INTO calls (`+store.Columns+`, line)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, nullif(?, ''))`,
		call.Seq, call.ID, call.Method, call.Keyed, call.Key, call.Group, call.Once, call.Request, call.Trace,
		int64(call.State), call.Revision, int64(call.Attempts), int64(call.Spent), call.Position, int64(call.Due),
		call.Suspect, call.Owner, int64(call.Finished), call.Encode(), line)
}
