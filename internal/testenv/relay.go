package testenv

import (
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
)

// Relay stands between a test's client and its database, as a network that can
// lose everything without closing anything.
type Relay struct {
	// URL reaches the database through the relay.
	URL string

	drop atomic.Pointer[func(sent []byte) bool]
}

// NewRelay relays to a database until the test ends.
func NewRelay(t testing.TB, database string) *Relay {
	t.Helper()
	address, err := url.Parse(database)
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	target := address.Host
	address.Host = listener.Addr().String()
	r := &Relay{URL: address.String()}

	var links sync.WaitGroup
	var conns []net.Conn
	accepting := make(chan struct{})
	go func() {
		defer close(accepting)
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", target)
			if err != nil {
				client.Close()
				continue
			}
			conns = append(conns, client, server)
			var silent atomic.Bool
			links.Go(func() { r.pass(client, server, &silent) })
			links.Go(func() { r.pass(server, client, &silent) })
		}
	}()
	t.Cleanup(func() {
		listener.Close()
		<-accepting
		for _, conn := range conns {
			conn.Close()
		}
		links.Wait()
	})
	return r
}

// Silence makes a connection go silent for good, in both directions, on the first
// bytes for which drop is true. Nil spares the connections that still work.
func (r *Relay) Silence(drop func(sent []byte) bool) { r.drop.Store(&drop) }

func (r *Relay) pass(from, to net.Conn, silent *atomic.Bool) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if drop := r.drop.Load(); drop != nil && *drop != nil && (*drop)(buffer[:n]) {
			silent.Store(true)
		}
		if !silent.Load() {
			_, _ = to.Write(buffer[:n]) // the other direction sees the failure
			if err != nil {
				to.Close()
			}
		}
		if err != nil {
			return
		}
	}
}
