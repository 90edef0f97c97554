package commit

import (
	"context"
	"sync/atomic"

	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
)

// Settings is this process's copy of the store's settings.
type Settings struct {
	Store store.Store
	Inbox *Inbox

	latest atomic.Pointer[plan.Settings]
}

// Load returns the settings as of the last Refresh or Adjust, one of which must have succeeded.
func (s *Settings) Load() *plan.Settings { return s.latest.Load() }

// Refresh reads what other processes have changed.
func (s *Settings) Refresh(ctx context.Context) error {
	known := s.Load()
	stored, err := s.Store.Settings(ctx)
	// If Adjust has stored others meanwhile, those are the newer ones.
	if err == nil && s.latest.CompareAndSwap(known, &stored) && known != nil && known.Limits.Tag() != stored.Limits.Tag() {
		s.Inbox.Poll()
	}
	return err
}

// Adjust changes the settings for every process.
func (s *Settings) Adjust(ctx context.Context, adjustment plan.Adjustment) error {
	stored, err := s.Store.Adjust(store.WithClass(ctx, store.Urgent), adjustment)
	if err == nil {
		s.latest.Store(&stored)
		s.Inbox.Poll()
	}
	return err
}
