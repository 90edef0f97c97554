package server

import (
	"context"
	"errors"
)

// What a store remembers of the servers that have run on it.
const (
	hadBackend   = "orderd has had a fulfilment backend"
	hadCallbacks = "orderd has had a callback timeout"
)

// guardStore keeps a forgotten flag from confirming real orders that nobody fulfils.
func (s *server) guardStore(ctx context.Context) error {
	ctx = context.WithoutCancel(ctx) // A server that is told to stop now must not take that for a failure.
	if err := s.requireBackend(ctx); err != nil {
		return err
	}
	return s.warnOfLostCallbacks(ctx)
}

func (s *server) requireBackend(ctx context.Context) error {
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

// warnOfLostCallbacks does not refuse, since a shop may well stop using callbacks.
func (s *server) warnOfLostCallbacks(ctx context.Context) error {
	had, err := s.runtime.Remembers(ctx, hadCallbacks)
	switch {
	case err != nil:
		return err
	case !had && s.config.CallbackTimeout > 0:
		return s.runtime.Remember(ctx, hadCallbacks)
	case had && s.config.CallbackTimeout == 0 && s.config.FulfillURL != "":
		s.log.Warn("this store has had --callback-timeout and it is not set, so the backend's 202 now confirms an order, even one that waits for a callback")
	}
	return nil
}
