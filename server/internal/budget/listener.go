package budget

import (
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// The most connections on each port, however many files the process may open.
const (
	maxGRPCConns = 4096
	maxHTTPConns = 512
)

// userTimeout is how long a peer may leave what was sent to it unacknowledged.
// gRPC would set this to its keepalive timeout, but only on a bare [net.TCPConn].
const userTimeout = 20 * time.Second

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
	return newListener(inner, b, int64(limit))
}

type listener struct {
	net.Listener
	budget *Budget
	limit  int64
	open   atomic.Int64
	// How many connections may be busy with an [Exchange], and with one that waits.
	exchanges, waitingExchanges *places
	// callers has the connections for which calls are made. It is nil unless this listener is in-process.
	callers *Budget
}

type places struct {
	*semaphore.Weighted
	what string
}

func newListener(inner net.Listener, b *Budget, limit int64) *listener {
	return &listener{
		Listener: inner, budget: b, limit: limit,
		exchanges:        &places{semaphore.NewWeighted(limit * 7 / 8), "HTTP calls"},
		waitingExchanges: &places{semaphore.NewWeighted(limit * 3 / 4), "HTTP long polls and streams"},
	}
}

func (l *listener) Accept() (net.Conn, error) {
	for {
		accepted, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if l.open.Load() < l.limit || l.dropIdlest() {
			setUserTimeout(accepted, userTimeout)
			return newConn(accepted, l), nil
		}
		l.budget.dropped.WithLabelValues(causeFull).Inc()
		_ = accepted.Close()
	}
}

func (l *listener) dropIdlest() (dropped bool) {
	return l.budget.dropEarliest(causeIdle, func(c *conn) (time.Time, bool) {
		since, idle := c.idleSince()
		return since, idle && c.listener == l
	})
}

// TrackHTTP is the ConnState of an [http.Server] on a listener from
// [Budget.Listen]. A connection counts as idle since a request last began or
// ended on it. An open request does not protect it, or strangers could fill the
// port with requests whose bodies they never send. Only [Exchange.Admit] does.
func TrackHTTP(accepted net.Conn, _ http.ConnState) {
	c := connAt(accepted.LocalAddr())
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastUsed = time.Now()
}
