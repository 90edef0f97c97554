package sqlite

import (
	"context"
	"database/sql"
	"encoding/json"

	"github.com/orderd/orderd/active/internal/store"
)

// Commit implements store.Store.
func (s *Store) Commit(ctx context.Context, batch *store.Batch) (*store.Result, error) {
	var result *store.Result
	err := s.write(ctx, func(w *writer) {
		now := s.Now()
		survey := batch.NewSurvey()
		w.apply(batch.Changes, now, survey.Applied)
		w.surveyArrivals(batch.Arrivals, survey)
		w.surveyLanes(batch, now, survey)
		if w.err != nil {
			return
		}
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

// apply stores changes, and notes which of them met their revision.
func (w *writer) apply(changes []store.Change, now store.Time, applied []bool) {
	var vacated []string
	for i, change := range changes {
		switch call := change.New; {
		case change.Finishes():
			if applied[i] = w.finish(call); call.Keyed {
				vacated = append(vacated, call.Object())
			}
		case change.Reopens():
			applied[i] = w.reopen(call)
		default:
			applied[i] = w.update(call)
		}
	}
	if vacated == nil {
		return
	}
	// Most lines are now empty, and one statement finds that out for all of them.
	w.query(func(row *sql.Rows) error {
		var object string
		if err := row.Scan(&object); err != nil {
			return err
		}
		w.exec(`
			UPDATE calls SET due = ?
			WHERE seq = (SELECT seq FROM calls WHERE line = ? ORDER BY position LIMIT 1) AND state = 1 AND due = 0`, int64(now), object)
		return w.err
	}, `SELECT value FROM json_each(?) WHERE (SELECT 1 FROM calls WHERE line = value)`, jsonArray(vacated))
}

func (w *writer) finish(call *store.Call) bool {
	return w.exec(`
		UPDATE calls SET state = ?, revision = revision + 1, spent = ?, line = NULL, due = 0, suspect = ?,
			owner = '', finished = ?, detail = ?
		WHERE seq = ? AND revision = ?`,
		int64(call.State), int64(call.Spent), call.Suspect, int64(call.Finished), call.Encode(), call.Seq, call.Revision-1) > 0
}

func (w *writer) reopen(call *store.Call) bool {
	line, due := w.line(call), call.Due
	if line.Length > 0 {
		due = 0
	}
	return w.exec(`
		UPDATE calls SET state = 1, revision = revision + 1, spent = 0, line = nullif(?, ''), position = ?, due = ?,
			finished = 0, detail = ?
		WHERE seq = ? AND revision = ?`,
		call.Object(), line.LastPosition+1, int64(due), call.Encode(), call.Seq, call.Revision-1) > 0
}

// surveyArrivals finds the line and the twin of each arrival. Most keys are new,
// so one statement first picks out those that are not.
func (w *writer) surveyArrivals(arrivals []*store.Call, survey *store.Survey) {
	if len(arrivals) == 0 {
		return
	}
	keys := make([]string, len(arrivals))
	for i, call := range arrivals {
		keys[i] = call.Key
	}
	w.query(func(row *sql.Rows) error {
		var i int
		if err := row.Scan(&i); err != nil {
			return err
		}
		call := arrivals[i]
		if survey.Lines[i] = w.line(call); call.Once {
			if twins := w.calls(findOnce, call.Key, call.Method); twins != nil {
				survey.Twins[i] = twins[0]
			}
		}
		return w.err
	}, `SELECT key FROM json_each(?) arrival WHERE (SELECT 1 FROM calls WHERE key = arrival.value)`, jsonArray(keys))
}

// surveyLanes finds the calls that are due longest in each lane.
func (w *writer) surveyLanes(batch *store.Batch, now store.Time, survey *store.Survey) {
	if len(batch.Workers) == 0 {
		return
	}
	var anyWaits bool
	w.query(func(row *sql.Rows) error { return row.Scan(&survey.Halted, &anyWaits) },
		`SELECT paused, EXISTS (SELECT 1 FROM calls INDEXED BY calls_ready WHERE due > 0) FROM settings`)
	if survey.Halted || !anyWaits {
		return
	}
	for i, lane := range batch.Lanes {
		survey.Ready[i] = w.calls(`
			SELECT `+store.Columns+` FROM calls INDEXED BY calls_ready
			WHERE method = ? AND suspect = ? AND due > 0 AND due <= ? ORDER BY due LIMIT ? + 0`,
			lane.Method, lane.Suspect, int64(now), batch.Wants(lane))
	}
}

func jsonArray[T string | int64](values []T) string {
	encoded, _ := json.Marshal(values) // these always encode
	return string(encoded)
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
