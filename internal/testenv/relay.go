package testenv

import (
	"bytes"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Relay stands between a test's client and its database, as a network that can
// be slow, or lose everything without closing anything.
type Relay struct {
	// URL reaches the database through the relay.
	URL string

	trap                     atomic.Pointer[trap]
	latency                  atomic.Int64 // a time.Duration
	toDatabase, fromDatabase wire
}

// trap silences a connection on the first bytes for which drop is true.
type trap struct {
	drop   func(sent []byte) bool
	midway bool // all but the last of those bytes still arrive
}

// NewRelay relays to a database until the test ends.
func NewRelay(t testing.TB, database string) *Relay {
	t.Helper()
	r, stop, err := StartRelay(database)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(stop)
	return r
}

// StartRelay relays to a database until stop is called.
func StartRelay(database string) (_ *Relay, stop func(), _ error) {
	address, err := url.Parse(database)
	if err != nil {
		return nil, nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, err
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
			links.Go(func() { r.pass(client, server, &r.toDatabase, &silent) })
			links.Go(func() { r.pass(server, client, &r.fromDatabase, &silent) })
		}
	}()
	return r, func() {
		listener.Close()
		<-accepting
		for _, conn := range conns {
			conn.Close()
		}
		links.Wait()
	}, nil
}

// Silence makes a connection go silent for good, in both directions, on the first
// bytes for which drop is true. Nil spares the connections that still work.
func (r *Relay) Silence(drop func(sent []byte) bool) { r.trap.Store(&trap{drop: drop}) }

// SilenceMidway is like Silence, but only the last of those bytes is lost. The
// receiver is left waiting for the rest of a message, as if its sender had frozen.
func (r *Relay) SilenceMidway(drop func(sent []byte) bool) {
	r.trap.Store(&trap{drop: drop, midway: true})
}

// Delay makes bytes take this long to arrive, in each direction.
func (r *Relay) Delay(latency time.Duration) { r.latency.Store(int64(latency)) }

// Throttle limits each direction to a bandwidth that all connections share.
// Zero lifts the limit.
func (r *Relay) Throttle(bitsPerSecond int64) {
	r.toDatabase.bitsPerSecond.Store(bitsPerSecond)
	r.fromDatabase.bitsPerSecond.Store(bitsPerSecond)
}

// packet is bytes on their way.
type packet struct {
	data    []byte
	arrival time.Time
	last    bool // the sender has closed the connection
}

// pass carries one direction of a connection until the sender closes it.
func (r *Relay) pass(from, to net.Conn, wire *wire, silent *atomic.Bool) {
	underWay := make(chan packet, 64)
	var delivery sync.WaitGroup
	delivery.Go(func() { deliver(underWay, to) })
	defer delivery.Wait()
	defer close(underWay)

	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		trap := r.trap.Load()
		sprung := trap != nil && trap.drop != nil && trap.drop(buffer[:n])
		switch {
		case sprung:
			if wasSilent := silent.Swap(true); !wasSilent && trap.midway && n > 0 {
				underWay <- packet{data: bytes.Clone(buffer[:n-1])}
			}
		case !silent.Load():
			wire.carry(n)
			underWay <- packet{bytes.Clone(buffer[:n]), time.Now().Add(time.Duration(r.latency.Load())), err != nil}
		}
		if err != nil {
			return
		}
	}
}

func deliver(packets <-chan packet, to net.Conn) {
	for p := range packets {
		time.Sleep(time.Until(p.arrival))
		_, _ = to.Write(p.data) // the other direction sees the failure
		if p.last {
			to.Close()
		}
	}
}

// wire is one direction of the network. Connections take turns on it.
type wire struct {
	bitsPerSecond atomic.Int64
	busy          sync.Mutex
}

// carry returns once the wire has had the time to send that many bytes.
func (w *wire) carry(size int) {
	if rate := w.bitsPerSecond.Load(); rate > 0 {
		w.busy.Lock()
		defer w.busy.Unlock()
		time.Sleep(time.Duration(size) * 8 * time.Second / time.Duration(rate))
	}
}
