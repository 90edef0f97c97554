package server

import (
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/server/internal/auth"
)

// Check reads the settings, the backends file, and the files of secrets, tokens and
// certificates as [Run] would, and returns the first fault. It opens no store and no port.
func Check(config Config) error {
	if err := config.check(); err != nil {
		return err
	}
	return newServer(config).readFiles()
}

// readFiles sets the parts of the server that come from files.
func (s *server) readFiles() (err error) {
	if s.dispatcher, err = s.newDispatcher(); err != nil {
		return err
	}
	if s.routing, err = s.readRouting(); err != nil {
		return err
	}
	if err := s.startTokens(); err != nil {
		return err
	}
	return s.loadCertificates()
}

// catchHangUps leaves SIGHUP to the program that embeds the server, unless there is a file to read again.
func (c *Config) catchHangUps() (hangUps chan os.Signal) {
	hangUps = make(chan os.Signal, 1)
	if c.BackendsFile != "" || hasFiles(c.tokenSources()) {
		signal.Notify(hangUps, syscall.SIGHUP)
	}
	return hangUps
}

// reloadOn reads the backends file and the token files again at each signal, until stop is called.
func (s *server) reloadOn(hangUps chan os.Signal) (stop func()) {
	var reloader sync.WaitGroup
	reloader.Go(func() {
		for range hangUps {
			if s.config.BackendsFile == "" {
				s.reloadTokens()
				continue
			}
			fresh, err := s.rereadRouting()
			if err == nil {
				err = s.route(fresh)
			}
			s.reloadTokens() // A bad backends file must not keep a revoked token alive.
			if err != nil {
				s.log.Error("backends file not reloaded: the backends and steps stay as they were", "error", err)
			} else {
				s.log.Info("backends file reloaded", "backends", len(s.routing.Backends), "steps", len(s.routing.Steps))
			}
		}
	})
	return func() {
		signal.Stop(hangUps)
		close(hangUps)
		reloader.Wait()
	}
}

// rereadRouting finds the faults that would stop a start, and changes nothing.
func (s *server) rereadRouting() (*routing, error) {
	if err := checkRereadable(s.config.BackendsFile); err != nil {
		return nil, fmt.Errorf("--backends: %w", err)
	}
	fresh, err := s.readRouting()
	if err != nil {
		return nil, err
	}
	var tokens []auth.Token
	for _, source := range append(s.config.tokenSources(), fresh.tokenSources...) {
		read, _ := s.rereadTokens(source) // reloadTokens reports a flag's file that cannot be read.
		tokens = append(tokens, read...)
	}
	return fresh, new(auth.Tokens).Replace(tokens) // A token may be in conflict with another file's.
}

// route gives the dispatcher its addresses first, so that it has them when the runtime starts an attempt.
func (s *server) route(r *routing) error {
	s.dispatcher.Use(r.destinations)
	if err := s.runtime.Route(ordersv1.OrderService_Order_FullMethodName, r.Routes); err != nil {
		s.dispatcher.Use(s.routing.destinations)
		return err
	}
	s.routing = r
	return nil
}

// checkRereadable refuses a pipe, which would block for ever once its writer has gone.
func checkRereadable(file string) error {
	if info, err := os.Stat(file); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file, so it cannot be read again", file)
	}
	return nil
}
