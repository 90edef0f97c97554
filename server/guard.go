package server

import (
	"context"
	"errors"
)

// hadBackend is what a store remembers once a fulfilment backend has served it.
const hadBackend = "orderd has had a fulfilment backend"

// guardStore keeps a forgotten flag from confirming real orders that nobody fulfils.
func (s *server) guardStore(ctx context.Context) error {
	ctx = context.WithoutCancel(ctx) // A server that is told to stop now must not take that for a failure.
	had, err := s.runtime.Remembers(ctx, hadBackend)
	switch {
	case err != nil:
		return err
	case !had && s.config.fulfils():
		return s.runtime.Remember(ctx, hadBackend)
	case had && !s.config.fulfils() && !s.config.NoBackend:
		return errors.New("this store has had a fulfilment backend and none is set, so its orders would be confirmed and never fulfilled: " +
			"set --fulfill-url or --fulfill-command, or allow it with --no-backend")
	default:
		return nil
	}
}
