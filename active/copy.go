package active

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"os"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/store"
	"github.com/orderd/orderd/active/internal/store/postgres"
	"github.com/orderd/orderd/active/internal/store/sqlite"
)

// Copy copies every call of a store that no server uses into an empty one, of
// either kind, with ticket ids, deduplication, the feed's cursors and the audit trail intact.
// The target gets all of them or none. If progress is not nil, it is told how
// many are done. A SQLite snapshot, or a SQLite store of an earlier schema, is left as it was.
func Copy(ctx context.Context, from, to string, progress func(done, total int)) (err error) {
	// Otherwise a typo would create an empty store, and that would be copied with success.
	if err := checkExists(ctx, from); err != nil {
		return fmt.Errorf("source: %w", err)
	}
	if sameStore(from, to) {
		return errors.New("the source and the target are the same store")
	}
	source, err := openIdle(ctx, from, sqlite.OpenSource)
	if err != nil {
		return fmt.Errorf("source: %w", err)
	}
	defer func() {
		if closing := source.Close(); closing != nil {
			err = errors.Join(err, fmt.Errorf("closing the source, which undoes no copy: %w", closing))
		}
	}()
	total, err := source.Count(ctx)
	if err != nil {
		return fmt.Errorf("source: %w", err)
	}
	contents, err := contentsOf(ctx, source, total, progress)
	if err != nil {
		return fmt.Errorf("source: %w", err)
	}
	target, err := openIdle(ctx, to, openFile)
	if err != nil {
		return fmt.Errorf("target: %w", err)
	}
	if err = target.Load(ctx, contents); errors.Is(err, store.ErrNotEmpty) {
		err = fmt.Errorf("target: %w", err)
	}
	return errors.Join(err, target.Close())
}

func sameStore(a, b string) bool {
	fileA, _ := os.Stat(a)
	fileB, _ := os.Stat(b)
	return a == b || os.SameFile(fileA, fileB)
}

func contentsOf(ctx context.Context, source store.Store, total int, progress func(done, total int)) (contents store.Contents, err error) {
	contents.Calls = pagesOf(ctx, source, total, func(done int) {
		if progress != nil {
			progress(done, total)
		}
	})
	contents.Audit, contents.Feed = auditOf(ctx, source), feedOf(ctx, source)
	if contents.Settings, err = source.Settings(ctx); err == nil {
		_, err = source.Publish(ctx)
	}
	return contents, err
}

func feedOf(ctx context.Context, source store.Store) iter.Seq2[[]store.Entry, error] {
	return func(yield func([]store.Entry, error) bool) {
		for from := int64(0); ; {
			entries, err := source.Entries(ctx, from, maxPageSize)
			if !yield(entries, err) || len(entries) < maxPageSize {
				return
			}
			from = entries[len(entries)-1].Number + 1
		}
	}
}

func auditOf(ctx context.Context, source store.Store) iter.Seq2[[]call.AuditEntry, error] {
	return func(yield func([]call.AuditEntry, error) bool) {
		for filter := (store.AuditFilter{Limit: maxPageSize}); ; {
			entries, err := source.Audit(ctx, filter)
			if !yield(entries, err) || len(entries) < maxPageSize {
				return
			}
			filter.Before = entries[len(entries)-1].Number
		}
	}
}

// openIdle opens a store that no server uses. A SQLite file's lock sees to that. A
// database is asked before it is opened, since a migration would shut its servers out.
func openIdle(ctx context.Context, name string, open fileOpener) (store.Store, error) {
	if isPostgres(name) {
		replicas, err := postgres.InUse(ctx, name)
		if err != nil {
			return nil, fmt.Errorf("PostgreSQL store: %w", err)
		}
		if replicas > 0 {
			return nil, fmt.Errorf("it is in use by %d running orderd; stop them, and if one was killed let its lease run out", replicas)
		}
	}
	return openStore(ctx, name, defaultLease, open, slog.New(slog.DiscardHandler))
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
