package watch

import (
	"context"
	"maps"
	"slices"

	"github.com/orderd/orderd/active/internal/store"
)

// Refresh finds what other processes have committed. It reads again each watched call
// whose stored version differs from the one known here.
func (s *Watches) Refresh(ctx context.Context, shared store.Shared) error {
	known := s.latest()
	if len(known) == 0 {
		return nil
	}
	stored, err := shared.Versions(ctx, slices.Collect(maps.Keys(known)))
	if err != nil {
		return err
	}
	var changed []int64
	for seq, c := range known {
		if version, exists := stored[seq]; !exists {
			s.replace(c, nil)
		} else if version != (store.Version{Revision: c.Revision, State: c.State}) {
			changed = append(changed, seq)
		}
	}
	for calls, err := range s.pager.All(ctx, changed) {
		if err != nil {
			return err
		}
		for _, c := range calls {
			s.replace(known[c.Seq], c)
			s.publish(c)
		}
	}
	return nil
}
