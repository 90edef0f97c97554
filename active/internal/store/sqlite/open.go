package sqlite

import (
	"context"
	"errors"
	"log/slog"
)

// Open opens or creates a store. A file that it refuses is left as it was.
func Open(ctx context.Context, path string, log *slog.Logger) (*Store, error) {
	path, lock, err := claimFile(ctx, path)
	if err != nil {
		return nil, err
	}
	s := &Store{path: path, lock: lock}
	if err := s.open(ctx, log); err != nil {
		return nil, errors.Join(explainDamage(err), s.Close())
	}
	return s, nil
}

func (s *Store) open(ctx context.Context, log *slog.Logger) (err error) {
	if s.writer, err = openWriter(ctx, s.path, log); err != nil {
		return err
	}
	if err := s.openReaders(ctx); err != nil {
		return err
	}
	return s.recount(ctx)
}
