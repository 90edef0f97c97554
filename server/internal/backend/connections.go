package backend

import (
	"context"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/orderd/orderd/active"
)

const (
	// connectTimeout bounds a dial and a handshake. The watchdog cannot: net/http
	// lets them outlive the request that started them.
	connectTimeout = 10 * time.Second
	// defaultIdleTimeout is short because a firewall that has forgotten a
	// connection may swallow a request, which looks just like a slow backend.
	// Only a busy server gains much from keeping connections anyway.
	defaultIdleTimeout = 2 * time.Second
)

// connections carry requests to webhooks. They are kept alive for speed, but
// the state of an old one must not decide what becomes of an order.
type connections struct {
	kept  *http.Transport // reuses its connections
	fresh *http.Transport // dials for each request
	// A busy backend fails a few requests all the time. Closing the kept
	// connections after each of those would use up the local ports.
	closing rate.Sometimes
}

func newConnections(workers int, idleTimeout time.Duration) *connections {
	// With HTTP/1.1 each attempt has a connection to itself, so one that has
	// gone dead stalls a single order and is closed when that is aborted.
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	kept := &http.Transport{
		Protocols:              &protocols,
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSHandshakeTimeout:    connectTimeout,
		MaxIdleConnsPerHost:    workers,
		IdleConnTimeout:        idleTimeout,
		MaxResponseHeaderBytes: 64 << 10,
	}
	fresh := kept.Clone()
	fresh.DisableKeepAlives = true
	return &connections{kept: kept, fresh: fresh, closing: rate.Sometimes{Interval: time.Second}}
}

// A post sends an attempt's request through a transport.
type post func(context.Context, http.RoundTripper) (*http.Response, error)

// roundTrip tries a kept connection on a first attempt. If that turns out to be
// dead, it sends the request once more on a new one. A retry always gets a new
// connection, since behind a load balancer the old one leads to the instance
// that has just failed.
//
// sent is false only if no try got as far as having a connection, so that no
// byte of the request can have left.
func (c *connections) roundTrip(ctx context.Context, send post) (response *http.Response, sent bool, err error) {
	var connected, reused, heard atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(conn httptrace.GotConnInfo) {
			connected.Store(true)
			reused.Store(conn.Reused)
		},
		GotFirstResponseByte: func() { heard.Store(true) },
	})
	transport := c.kept
	if active.Current(ctx).Number > 1 {
		transport = c.fresh
	}
	response, err = send(ctx, transport)
	if err != nil && reused.Load() && !heard.Load() && ctx.Err() == nil {
		c.distrust()
		response, err = send(ctx, c.fresh)
	}
	return response, connected.Load(), err
}

// distrust closes the idle connections after a failure, because whatever has
// happened to one of them may have happened to the others.
func (c *connections) distrust() {
	c.closing.Do(c.kept.CloseIdleConnections)
}

func (c *connections) close() {
	c.kept.CloseIdleConnections()
	c.fresh.CloseIdleConnections() // ends the dials that aborted requests left running
}
