package active

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/store"
)

// Copy copies every call of a store that no server uses into an empty one, of
// either kind, with ticket ids and deduplication intact. The target gets all of
// them or none. If progress is not nil, it is told how many are done.
func Copy(ctx context.Context, from, to string, progress func(done, total int)) error {
	// Otherwise a typo would create an empty store, and that would be copied with success.
	if err := checkExists(ctx, from); err != nil {
		return fmt.Errorf("source: %w", err)
	}
	if from == to {
		return errors.New("the source and the target are the same store")
	}
	source, err := openIdle(ctx, from)
	if err != nil {
		return fmt.Errorf("source: %w", err)
	}
	defer source.Close()
	total, err := source.Count(ctx)
	if err != nil {
		return fmt.Errorf("source: %w", err)
	}
	settings, err := source.Settings(ctx)
	if err != nil {
		return fmt.Errorf("source: %w", err)
	}
	target, err := openIdle(ctx, to)
	if err != nil {
		return fmt.Errorf("target: %w", err)
	}

	err = target.Load(ctx, store.Contents{Settings: settings, Calls: pagesOf(ctx, source, total, func(done int) {
		if progress != nil {
			progress(done, total)
		}
	})})
	if errors.Is(err, store.ErrNotEmpty) {
		err = fmt.Errorf("target: %w", err)
	}
	return errors.Join(err, target.Close())
}

// openIdle opens a store that no server uses. A SQLite file's lock sees to that.
func openIdle(ctx context.Context, name string) (store.Store, error) {
	s, err := openStore(ctx, name, defaultLease)
	shared, ok := s.(store.Shared)
	if !ok {
		return s, err
	}
	owners, err := shared.Owners(ctx)
	if err == nil && owners > 0 {
		err = fmt.Errorf("it is in use by %d running orderd; stop them, and if one was killed let its lease run out", owners)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// pagesOf ends with an error unless it has yielded total calls.
func pagesOf(ctx context.Context, source store.Store, total int, progress func(done int)) iter.Seq2[[]*call.Call, error] {
	return func(yield func([]*call.Call, error) bool) {
		filter, done := store.Filter{Limit: maxPageSize}, 0
		for {
			page, err := source.List(ctx, filter)
			if !yield(page.Calls, err) || err != nil {
				return
			}
			done += len(page.Calls)
			if progress(done); !page.More {
				break
			}
			filter.Before = page.Calls[len(page.Calls)-1].Seq
		}
		if done != total {
			yield(nil, fmt.Errorf("source: %d of its %d calls were read; it is damaged, or changed during the copy", done, total))
		}
	}
}
