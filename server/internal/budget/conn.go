package budget

import (
	"context"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/peer"
)

// conn is a connection, with its share of each total and what it holds of them.
type conn struct {
	net.Conn
	id       string
	listener *listener
	free     [resourceCount]*semaphore.Weighted

	writeState atomic.Int32
	readAhead  int // bytes that were read during writes; only Read uses it

	mu       sync.Mutex
	backlog  *claim // what is held until the write in progress returns, or nil
	claims   map[*claim]struct{}
	users    int // open calls, other than probes
	lastUsed time.Time
}

func newConn(accepted net.Conn, l *listener) *conn {
	c := &conn{Conn: accepted, listener: l, claims: map[*claim]struct{}{}, lastUsed: time.Now()}
	for r, limit := range limits {
		c.free[r] = semaphore.NewWeighted(limit.perConn)
	}
	l.budget.mu.Lock()
	defer l.budget.mu.Unlock()
	l.budget.accepted++
	c.id = strconv.Itoa(l.budget.accepted)
	l.budget.conns[c.id] = c
	l.open.Add(1)
	return c
}

// connAddr leads from a call back to its connection. An address is the one part
// of a connection that TLS, gRPC and net/http all hand on unchanged.
type connAddr struct {
	net.Addr
	conn *conn
}

func (c *conn) LocalAddr() net.Addr { return connAddr{c.Conn.LocalAddr(), c} }

func connAt(local net.Addr) *conn { return local.(connAddr).conn }

// connOf returns the connection of a gRPC call.
func connOf(ctx context.Context) *conn {
	caller, _ := peer.FromContext(ctx)
	return connAt(caller.LocalAddr)
}

// Close also gives back what unread replies hold, since gRPC drops those without notice.
func (c *conn) Close() error {
	err := c.Conn.Close()
	b := c.listener.budget
	b.mu.Lock()
	if _, open := b.conns[c.id]; open {
		delete(b.conns, c.id)
		c.listener.open.Add(-1)
	}
	b.mu.Unlock()

	c.mu.Lock()
	defer c.mu.Unlock()
	for claim := range c.claims {
		if claim.unread {
			claim.releaseLocked()
		}
	}
	return err
}

func (c *conn) addUsers(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.users, c.lastUsed = c.users+n, time.Now()
}

func (c *conn) idleSince() (since time.Time, idle bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lastUsed, c.users == 0
}

// hoards reports whether the connection holds some of r without a good reason:
// for a message that the peer has owed for too long, or for a pile of probes.
func (c *conn) hoards(r resource) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	var held int64
	for claim := range c.claims {
		if claim.held[r] > 0 && !claim.owedSince.IsZero() && time.Since(claim.owedSince) >= patience {
			return true
		}
		held += claim.held[r]
	}
	return r == probeSlots && held > usualProbes
}

// tryTake takes n of r from the connection's share and from the total, or from neither.
func (c *conn) tryTake(r resource, n int64) bool {
	if !c.free[r].TryAcquire(n) {
		return false
	}
	b := c.listener.budget
	if !b.free[r].TryAcquire(n) {
		c.free[r].Release(n)
		b.reclaim(r, c)
		return false
	}
	return true
}

// take is like tryTake, but waits for its turn until ctx ends.
func (c *conn) take(ctx context.Context, r resource, n int64) bool {
	if c.free[r].Acquire(ctx, n) != nil {
		return false
	}
	if c.listener.budget.free[r].Acquire(ctx, n) != nil {
		c.free[r].Release(n)
		return false
	}
	return true
}

func (c *conn) give(r resource, n int64) {
	c.listener.budget.free[r].Release(n)
	c.free[r].Release(n)
}
