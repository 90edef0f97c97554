package server

import (
	"fmt"
	"net"
	"strings"
)

// listeners are the server's ports. http is nil if it is off.
type listeners struct {
	grpc, http net.Listener
}

// listen binds nothing until both addresses have passed the guards.
func (c *Config) listen(hasTokens bool) (l listeners, err error) {
	var grpcAddr, httpAddr *net.TCPAddr
	if grpcAddr, err = c.resolve("--listen", c.Listen, hasTokens); err != nil {
		return l, err
	}
	if c.HTTPListen != "" {
		if httpAddr, err = c.resolve("--http-listen", c.HTTPListen, hasTokens); err != nil {
			return l, err
		}
	}
	if err = c.guardBackend(grpcAddr, strings.Contains(c.Store, "://")); err != nil {
		return l, err
	}
	if l.grpc, err = net.ListenTCP("tcp", grpcAddr); err != nil {
		return listeners{}, fmt.Errorf("--listen: %w", err)
	}
	if httpAddr == nil {
		return l, nil
	}
	if l.http, err = net.ListenTCP("tcp", httpAddr); err != nil {
		_ = l.grpc.Close()
		return listeners{}, fmt.Errorf("--http-listen: %w", err)
	}
	return l, nil
}

func (l listeners) addresses() (grpcAddr, httpAddr string) {
	if l.http != nil {
		httpAddr = l.http.Addr().String()
	}
	return l.grpc.Addr().String(), httpAddr
}

// exposed reports whether other machines may reach either port.
func (l listeners) exposed() bool {
	open := func(port net.Listener) bool { return port != nil && !port.Addr().(*net.TCPAddr).IP.IsLoopback() }
	return open(l.grpc) || open(l.http)
}

// close is for a start-up that fails. A server closes the listener that it serves.
func (l listeners) close() {
	_ = l.grpc.Close()
	if l.http != nil {
		_ = l.http.Close()
	}
}
