package server

import (
	"context"
	"errors"
	"fmt"
	"net"
)

// ErrNoBackend is in each refusal to start without a fulfilment backend.
var ErrNoBackend = errors.New("no fulfilment backend is set, so orders would be confirmed and never fulfilled: " +
	"set --fulfill-url, --fulfill-command or --backends, or allow it with --no-backend")

// hadBackend is what a store remembers of the servers that have run on it.
const hadBackend = "orderd has had a fulfilment backend"

// resolve returns the address that a flag names, unless strangers could reach
// it and would all be admins, or could read the tokens on their way to it.
func (c *Config) resolve(flag, address string, hasTokens bool) (*net.TCPAddr, error) {
	addr, err := net.ResolveTCPAddr("tcp", address)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s must be host:port, such as 127.0.0.1:50051: %w", flag, err)
	case addr.IP.IsLoopback():
		return addr, nil
	case !hasTokens && c.TLSClientCA == "" && !c.Insecure:
		return nil, fmt.Errorf("%s %s is not loopback, so anyone who reaches it would be an admin: "+
			"set --admin-token, --client-token or --tls-client-ca, or allow it with --insecure", flag, address)
	case hasTokens && c.TLSCert == "" && !c.Plaintext:
		return nil, fmt.Errorf("%s %s is not loopback, so tokens would cross the network in plain text: "+
			"set --tls-cert and --tls-key, or allow it with --plaintext if a mesh or a proxy encrypts", flag, address)
	}
	return addr, nil
}

// guardBackend keeps what looks like production from confirming orders that
// nobody fulfils, as it would after a typo in a variable's name.
func (c *Config) guardBackend(addr *net.TCPAddr, sharedStore bool) error {
	if c.fulfils() || c.NoBackend || addr.IP.IsLoopback() && !sharedStore {
		return nil
	}
	return fmt.Errorf("orderd is on PostgreSQL or off loopback, and %w", ErrNoBackend)
}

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
		return fmt.Errorf("this store has had a fulfilment backend, but %w", ErrNoBackend)
	default:
		return nil
	}
}
