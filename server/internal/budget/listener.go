package budget

import (
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

// The most connections on each port, however many files the process may open.
const (
	maxGRPCConns = 4096
	maxHTTPConns = 512
)

// Connections returns how many connections each port may hold, so that file
// descriptors are left for the store and for the backends of so many workers.
func Connections(workers int) (grpcConns, httpConns int) {
	return divideFiles(maxOpenFiles(), workers)
}

func divideFiles(files, workers int) (grpcConns, httpConns int) {
	const (
		forStore  = 128 // and for listeners, traces and certificates
		perWorker = 8   // A command that is starting has both ends of four pipes.
	)
	// Workers that could use up every file by themselves must not shut callers out.
	spare := max(files-forStore-workers*perWorker, files/8)
	return min(spare-spare/4, maxGRPCConns), min(spare/4, maxHTTPConns)
}

// Listen returns a listener that keeps at most limit connections open. A further
// one replaces the connection that has been idle longest, so that idle ones
// cannot lock callers and probes out. If none is idle, the new one is closed.
func (b *Budget) Listen(inner net.Listener, limit int) net.Listener {
	return &listener{Listener: inner, budget: b, limit: int64(limit)}
}

type listener struct {
	net.Listener
	budget *Budget
	limit  int64
	open   atomic.Int64
}

func (l *listener) Accept() (net.Conn, error) {
	for {
		accepted, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if l.open.Load() < l.limit || l.dropIdlest() {
			return newConn(accepted, l), nil
		}
		l.budget.dropped.WithLabelValues(causeFull).Inc()
		_ = accepted.Close()
	}
}

func (l *listener) dropIdlest() (dropped bool) {
	var idlest *conn
	var earliest time.Time
	for _, c := range l.budget.openConns() {
		if since, idle := c.idleSince(); idle && c.listener == l && (idlest == nil || since.Before(earliest)) {
			idlest, earliest = c, since
		}
	}
	if idlest != nil {
		l.budget.drop(idlest, causeIdle)
	}
	return idlest != nil
}

// TrackHTTP is the ConnState of an [http.Server] on a listener from
// [Budget.Listen]. It tells the listener which connections are idle.
func TrackHTTP(accepted net.Conn, state http.ConnState) {
	c := connAt(accepted.LocalAddr())
	c.mu.Lock()
	defer c.mu.Unlock()
	c.users, c.lastUsed = 0, time.Now()
	if state == http.StateActive {
		c.users = 1
	}
}
