package sqlite

import (
	"context"

	"github.com/orderd/orderd/active/internal/plan"
)

// Commit implements store.Store.
func (s *Store) Commit(ctx context.Context, batch *plan.Batch) (*plan.Plan, error) {
	var planned *plan.Plan
	err := s.writer.use(ctx, func(w *writer) error {
		err := w.transact(func() {
			snapshot := batch.NewSnapshot(w.heads(batch.Names()), s.currentTally())
			snapshot.Now, snapshot.Sequence = s.Now(), s.sequence
			if w.fill(snapshot, batch); w.err == nil {
				planned = batch.Plan(snapshot)
				s.sequence = planned.Sequence
				w.execute(planned.Writes)
			}
		})
		if !w.committed {
			clear(w.revisions)
			return err
		}
		s.tallying.Lock()
		defer s.tallying.Unlock()
		s.tally.Merge(planned.Tally)
		return err
	})
	if err != nil {
		return nil, err
	}
	return planned, nil
}
