package budget

import "time"

// gRPC has one writer for each connection. While a peer does not read its socket,
// that writer is stuck, and every call that ends stays in memory, with its
// headers, until its status has been written. This backlog is bounded in three ways:
//
//   - The connection is not read any further, so no more calls come.
//   - A call that has slots leaves them taken. See [claim.passSlots].
//   - A call that was refused before it got a slot takes one of unreadRefusals.

// maxReadAhead is how much is read during a write. Most writes return at once,
// and small calls should not wait for them.
const maxReadAhead = 16 << 10

// The values of a connection's writeState.
const (
	notWriting int32 = iota
	writing
	writingWithBacklog
)

// Write must not run twice at once, which gRPC, TLS and net/http all see to.
func (c *conn) Write(p []byte) (int, error) {
	c.writeState.Store(writing)
	n, err := c.Conn.Write(p)
	if c.writeState.Swap(notWriting) == writingWithBacklog {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.backlog.releaseLocked()
		c.backlog = nil
	}
	return n, err
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.writeState.Load() == notWriting {
		c.readAhead = 0
	} else if c.readAhead += n; c.readAhead > maxReadAhead {
		c.awaitWrite()
		c.readAhead = 0
	}
	return n, err
}

func (c *conn) awaitWrite() {
	c.mu.Lock()
	backlog := c.backlogLocked()
	c.mu.Unlock()
	if backlog == nil {
		return
	}
	if written := backlog.whenWritten(); written != nil {
		<-written
	}
}

// backlogLocked returns the claim that the write in progress releases when it
// returns, or nil if there is no such write.
func (c *conn) backlogLocked() *claim {
	if c.writeState.CompareAndSwap(writing, writingWithBacklog) {
		c.backlog = &claim{conn: c, unread: true, owedSince: time.Now()}
		c.claims[c.backlog] = struct{}{}
	}
	return c.backlog
}

// holdRefusal counts a refusal that must wait for a write. A refusal cannot be
// refused in turn, so room is made by closing the connection that has been stuck
// longest. That spares a healthy one, which is merely in the middle of a write.
func (c *conn) holdRefusal() {
	if c.writeState.Load() == notWriting {
		return
	}
	for !c.tryTake(unreadRefusals, 1) {
		if !c.listener.budget.dropEarliest(causeHoarding, (*conn).refusalsUnreadSince) {
			return
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if backlog := c.backlogLocked(); backlog != nil {
		backlog.held[unreadRefusals]++
	} else {
		c.give(unreadRefusals, 1)
	}
}

func (c *conn) refusalsUnreadSince() (since time.Time, unread bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.backlog == nil {
		return time.Time{}, false
	}
	return c.backlog.owedSince, c.backlog.held[unreadRefusals] > 0
}
