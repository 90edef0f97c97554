package backend

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/orderd/orderd/active"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/testenv"
	"github.com/orderd/orderd/service"
)

// A gateway is a webhook behind a firewall or a load balancer, which can turn
// against the connections that are open and still serve new ones.
type gateway struct {
	url            string
	opened, closed atomic.Int64
	spoiled        atomic.Int64 // connections with a number up to this are mistreated
	mistreated     atomic.Int64 // requests
	crowd          atomic.Pointer[sync.WaitGroup]
}

type connectionNumber struct{}

func newGateway(t *testing.T, mistreat http.HandlerFunc) *gateway {
	g := &gateway{}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Context().Value(connectionNumber{}).(int64) <= g.spoiled.Load() {
			g.mistreated.Add(1)
			mistreat(w, r)
			return
		}
		_, _ = io.Copy(io.Discard, r.Body)
		if crowd := g.crowd.Load(); crowd != nil {
			crowd.Done()
			crowd.Wait()
		}
		fmt.Fprint(w, "fine")
	}))
	server.Config.ConnContext = func(ctx context.Context, _ net.Conn) context.Context {
		return context.WithValue(ctx, connectionNumber{}, g.opened.Add(1))
	}
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateClosed {
			g.closed.Add(1)
		}
	}
	server.Start()
	t.Cleanup(server.Close)
	g.url = server.URL
	return g
}

// fill has this many orders answered at the same moment, so that each takes a connection.
// One account cannot have all the workers of a large pool, so that needs more workers than orders.
func (g *gateway) fill(r *rig, firstOrder, orders int64) {
	var crowd sync.WaitGroup
	crowd.Add(int(orders))
	g.crowd.Store(&crowd)
	defer g.crowd.Store(nil)
	var tickets []string
	for i := range orders {
		tickets = append(tickets, r.submit(plain(firstOrder+i)))
	}
	for _, id := range tickets {
		r.watch(id, finished)
	}
}

func (g *gateway) spoilOpenConnections() { g.spoiled.Store(g.opened.Load()) }

func TestEachWorkerKeepsItsConnection(t *testing.T) {
	t.Parallel()
	const crowd = 120 // more than net/http keeps by default
	g := newGateway(t, nil)
	r := newRig(t, Config{FulfillURL: g.url, idleTimeout: patience}, active.Config{Workers: 2 * crowd})
	g.fill(r, 1, crowd)
	g.fill(r, 1+crowd, crowd)
	if opened := g.opened.Load(); opened != crowd {
		t.Errorf("%d requests took %d connections, want %d", 2*crowd, opened, crowd)
	}
}

func TestAnIdleConnectionIsClosedBeforeAFirewallForgetsIt(t *testing.T) {
	t.Parallel()
	g := newGateway(t, raw("", stay))
	r := newRig(t, Config{FulfillURL: g.url}, active.Config{})
	g.fill(r, 1, 2)
	g.spoilOpenConnections()
	r.eventually("the connections are closed", func() bool { return g.closed.Load() == g.opened.Load() })
	r.expect(plain(3), confirmed("fine"))
}

func TestADeadConnectionCostsNoAttempt(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		death http.HandlerFunc
		note  string
	}{
		"a reset":                      {death: raw("", reset)},
		"a hang-up":                    {death: raw("", hangUp)},
		"a reset during a large order": {death: raw("", reset), note: strings.Repeat("n", 200<<10)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const crowd = 64
			g := newGateway(t, test.death)
			r := newRig(t, Config{FulfillURL: g.url, idleTimeout: patience}, active.Config{Workers: 2 * crowd})
			g.fill(r, 1, crowd)
			g.spoilOpenConnections()
			r.expect(&ordersv1.OrderRequest{Account: "hello", OrderId: 100, Metadata: map[string]string{"note": test.note}}, confirmed("fine"))
			r.expect(plain(101), confirmed("fine"))
			if n := g.mistreated.Load(); n != 1 {
				t.Errorf("%d dead connections were tried, want 1", n)
			}
		})
	}
}

func TestARequestIsResentOnlyOnceAndOnlyIfNothingWasHeard(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		answer   http.HandlerFunc
		kept     int64
		requests int64
	}{
		"on a new connection":    {raw("", hangUp), 0, 1},
		"on an old connection":   {raw("", hangUp), 8, 2},
		"after a 102 Processing": {raw("HTTP/1.1 102 Processing\r\n\r\n", hangUp), 8, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := newGateway(t, test.answer)
			r := newRig(t, Config{FulfillURL: g.url, idleTimeout: patience}, active.Config{Workers: 8})
			g.fill(r, 1, test.kept)
			g.spoiled.Store(1000)
			r.expect(plain(100), retried("the webhook did not answer: *"))
			if n := g.mistreated.Load(); n != test.requests {
				t.Errorf("the attempt made %d requests, want %d", n, test.requests)
			}
		})
	}
}

func newBackend(t *testing.T, config Config) *Backend {
	t.Helper()
	config.Workers, config.Logger, config.idleTimeout = 1, quiet, patience
	backend, err := New(config, service.Default{})
	check(t, err)
	t.Cleanup(backend.Close)
	return backend
}

// wantUnsent makes an attempt that must fail.
func wantUnsent(ctx context.Context, t *testing.T, backend *Backend, want bool) {
	t.Helper()
	_, err := backend.Fulfill(ctx, &ordersv1.OrderDetails{})
	if err == nil || (fault.ReasonOf(err) == fault.Unsent) != want {
		t.Errorf("got %v with the reason %q; want unsent: %t", err, fault.ReasonOf(err), want)
	}
}

func TestAnAttemptIsUnsentOnlyIfItNeverHadAConnection(t *testing.T) {
	t.Parallel()
	untrusted := httptest.NewTLSServer(reply(200, ""))
	t.Cleanup(untrusted.Close)
	for name, test := range map[string]struct {
		url    string
		unsent bool
	}{
		"a refused connection":     {"http://" + testenv.ReservePort(t).String(), true},
		"an untrusted certificate": {untrusted.URL, true},
		"a server without TLS":     {strings.Replace(serve(t, reply(200, "")), "http:", "https:", 1), true},
		"a hang-up":                {serve(t, raw("", hangUp)), false},
		"a reset":                  {serve(t, raw("", reset)), false},
		"a 503":                    {serve(t, reply(503, "")), false},
	} {
		t.Run(name, func(t *testing.T) {
			wantUnsent(t.Context(), t, newBackend(t, Config{FulfillURL: test.url}), test.unsent)
		})
	}

	t.Run("a handshake that never ends", func(t *testing.T) {
		silent, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		defer silent.Close()
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		wantUnsent(ctx, t, newBackend(t, Config{FulfillURL: "https://" + silent.Addr().String()}), true)
	})

	t.Run("a crash over a kept connection, and then a refusal", func(t *testing.T) {
		var requests atomic.Int32
		server := httptest.NewUnstartedServer(nil)
		server.Config.Handler = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			if requests.Add(1) > 1 {
				server.Listener.Close()
				panic(http.ErrAbortHandler)
			}
		})
		server.Start()
		t.Cleanup(server.Close)
		backend := newBackend(t, Config{FulfillURL: server.URL})
		_, err := backend.Fulfill(t.Context(), &ordersv1.OrderDetails{})
		check(t, err)
		wantUnsent(t.Context(), t, backend, false)
		wantUnsent(t.Context(), t, backend, true)
	})
}

func TestNoOrderIsPinnedToAFailingConnection(t *testing.T) {
	t.Parallel()
	g := newGateway(t, reply(503, "this instance is sick"))
	r := newRig(t, Config{FulfillURL: g.url, idleTimeout: patience}, active.Config{Workers: 8, MaxAttempts: 4, RetryMin: time.Millisecond})
	g.fill(r, 1, 8)
	g.spoiled.Store(g.opened.Load() + 2) // the next two connections are no better
	if order, _ := r.settle(plain(100)); order.GetReceipt() != "fine" {
		t.Errorf("the retries did not each get a new connection: %v", order)
	}
	r.expect(plain(101), confirmed("fine"))
}
