package budget

import (
	"context"
	"net"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// conn is a connection, with its share of each total and what it holds of them.
type conn struct {
	net.Conn
	id    string
	port  *listener
	share [resourceCount]*semaphore.Weighted
	open  context.Context // ends when the connection is closed
	leave func()          // ends open and frees the place on the port, once

	mu   sync.Mutex
	held [resourceCount]int64
	// moved is when the connection began to hold a resource, or last gave some back.
	moved    [resourceCount]time.Time
	lastUsed time.Time
	inHTTP   bool // An HTTP request is expected or under way.
}

func newConn(accepted net.Conn, port *listener) *conn {
	open, end := context.WithCancel(context.Background())
	c := &conn{Conn: accepted, id: strconv.FormatInt(port.budget.lastID.Add(1), 10), port: port, open: open, lastUsed: time.Now()}
	c.leave = sync.OnceFunc(func() {
		end()
		port.budget.conns.Delete(c.id)
		port.places.Release(1)
	})
	for r, limit := range limits {
		c.share[r] = semaphore.NewWeighted(limit.perConn)
	}
	port.budget.conns.Store(c.id, c)
	return c
}

func (c *conn) Close() error {
	defer c.leave()
	return c.Conn.Close()
}

// connAddr leads from a call back to its connection. An address is the one part
// of a connection that TLS, gRPC and net/http all hand on unchanged.
type connAddr struct {
	net.Addr
	conn *conn
}

func (c *conn) LocalAddr() net.Addr { return connAddr{c.Conn.LocalAddr(), c} }

func connAt(local net.Addr) *conn { return local.(connAddr).conn }

// tryTake takes n of r from the connection's share and from the total, or from neither.
func (c *conn) tryTake(r resource, n int64) bool {
	if !c.share[r].TryAcquire(n) {
		return false
	}
	if !c.port.budget.free[r].TryAcquire(n) {
		c.share[r].Release(n)
		c.port.budget.reclaim(r, c)
		return false
	}
	c.record(r, n)
	return true
}

// take is like tryTake, but waits in line for up to maxWait.
func (c *conn) take(ctx context.Context, r resource, n int64) bool {
	if c.tryTake(r, n) {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	if c.share[r].Acquire(ctx, n) != nil {
		return false
	}
	if c.port.budget.free[r].Acquire(ctx, n) != nil {
		c.share[r].Release(n)
		return false
	}
	c.record(r, n)
	return true
}

func (c *conn) give(r resource, n int64) {
	c.record(r, -n)
	c.port.budget.free[r].Release(n)
	c.share[r].Release(n)
}

func (c *conn) record(r resource, change int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if limits[r].awaitsPeer && (change < 0 || c.held[r] == 0) {
		c.moved[r] = time.Now()
	}
	c.held[r] += change
	if c.held[r] == 0 && (r == readSlots || r == changeSlots) {
		c.lastUsed = time.Now()
	}
}

func (c *conn) stalled(r resource) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.held[r] > 0 && time.Since(c.moved[r]) >= maxStall
}

// idleFor leaves out probes, since a client that has nothing to do still watches health.
func (c *conn) idleFor() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.inHTTP || c.held[readSlots]+c.held[changeSlots] > 0 {
		return 0
	}
	return time.Since(c.lastUsed)
}
