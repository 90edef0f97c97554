package sqlite

import (
	"context"
	"errors"
)

// Open opens or creates a store. A file that it refuses is left as it was.
func Open(ctx context.Context, path string) (*Store, error) {
	path, lock, err := claimFile(ctx, path)
	if err != nil {
		return nil, err
	}
	s := &Store{path: path, lock: lock}
	if err := s.open(ctx); err != nil {
		return nil, errors.Join(explainDamage(err), s.Close())
	}
	return s, nil
}

func (s *Store) open(ctx context.Context) (err error) {
	if s.writer, err = openWriter(ctx, s.path); err != nil {
		return err
	}
	if err := s.openReaders(ctx); err != nil {
		return err
	}
	return s.recount(ctx)
}
