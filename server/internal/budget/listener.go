package budget

import (
	"context"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// maxConns is the most connections on a port, however many files the process may open.
	maxConns = 4096
	// minIdle tells a connection that is unused from one whose next request is on its way.
	minIdle = time.Second
	// userTimeout is how long a peer may leave what was sent to it unacknowledged.
	// gRPC would set this to its keepalive timeout, but only on a bare [net.TCPConn].
	userTimeout = 20 * time.Second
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
	return min(spare-spare/4, maxConns), min(spare/4, maxConns)
}

// Listen returns a listener that keeps at most limit connections open. A further
// one waits until another closes, or has been idle long enough to be replaced.
func (b *Budget) Listen(inner net.Listener, limit int) net.Listener {
	return b.listen(inner, int64(limit))
}

type listener struct {
	net.Listener
	budget *Budget
	// Of the places on the port, so many may be busy with an [Exchange], and with one that waits.
	places, exchanges, waitingExchanges *semaphore.Weighted

	crowded atomic.Bool // A new connection waits for a place.
	closed  atomic.Bool
	callers *Budget // See [Budget.ListenInProcess]. It is nil on a real port.
}

func (b *Budget) listen(inner net.Listener, limit int64) *listener {
	return &listener{
		Listener: inner, budget: b, places: semaphore.NewWeighted(limit),
		exchanges: semaphore.NewWeighted(limit * 7 / 8), waitingExchanges: semaphore.NewWeighted(limit * 3 / 4),
	}
}

func (l *listener) Accept() (net.Conn, error) {
	for {
		accepted, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if l.places.TryAcquire(1) || l.awaitPlace() {
			setUserTimeout(accepted, userTimeout)
			return newConn(accepted, l), nil
		}
		l.budget.dropped.WithLabelValues(causeFull).Inc()
		_ = accepted.Close()
	}
}

func (l *listener) Close() error {
	l.closed.Store(true)
	return l.Listener.Close()
}

// awaitPlace holds up Accept, so later connections wait in the kernel, without a file descriptor.
func (l *listener) awaitPlace() (found bool) {
	l.crowded.Store(true)
	defer l.crowded.Store(false)
	for began := time.Now(); !found && !l.closed.Load() && time.Since(began) < maxWait; {
		l.dropIdlest()
		ctx, cancel := context.WithTimeout(context.Background(), minIdle/20)
		found = l.places.Acquire(ctx, 1) == nil
		cancel()
	}
	return found
}

func (l *listener) dropIdlest() {
	var idlest *conn
	longest := minIdle
	for _, open := range l.budget.conns.Range {
		c := open.(*conn)
		if idle := c.idleFor(); c.port == l && idle >= longest {
			idlest, longest = c, idle
		}
	}
	if idlest != nil {
		l.budget.drop(idlest, causeIdle)
	}
}

// TrackHTTP is the ConnState of an [http.Server] on a listener from [Budget.Listen].
func TrackHTTP(accepted net.Conn, state http.ConnState) {
	c := connAt(accepted.LocalAddr())
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inHTTP, c.lastUsed = state != http.StateIdle, time.Now()
}

// YieldWhenCrowded turns keep-alive off while a new connection waits for a place.
// Otherwise busy clients, which are never idle, would keep it out.
func YieldWhenCrowded(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if connOf(r).port.crowded.Load() {
			w.Header().Set("Connection", "close")
		}
		next.ServeHTTP(w, r)
	})
}

func connOf(r *http.Request) *conn {
	return connAt(r.Context().Value(http.LocalAddrContextKey).(net.Addr))
}
