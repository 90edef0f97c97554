package budget

import "time"

// A claim is what one call, one reply or one backlog holds. Its connection's mutex guards it.
type claim struct {
	conn *conn
	held [resourceCount]int64
	// owedSince is when the server began to wait for the peer to send a request
	// or to read a reply. It is zero while the peer owes nothing.
	owedSince time.Time
	// unread is set while the claim is for something that gRPC has yet to write.
	unread bool
	// written is closed when unread ends. It is nil unless somebody waits for that.
	written chan struct{}
}

// add records n of r, which the caller has taken from the connection.
func (c *claim) add(r resource, n int64) {
	c.conn.mu.Lock()
	defer c.conn.mu.Unlock()
	c.conn.claims[c] = struct{}{}
	c.held[r] += n
	if keepsBusy(r) {
		c.conn.users += int(n)
	}
}

// keepsBusy leaves out probes, or strangers could fill a port with watches of its health.
func keepsBusy(r resource) bool { return r == readSlots || r == changeSlots }

func (c *claim) setOwedSince(since time.Time) {
	c.conn.mu.Lock()
	defer c.conn.mu.Unlock()
	c.owedSince = since
}

// setUnread starts the wait for the peer to read a reply.
func (c *claim) setUnread() {
	c.conn.mu.Lock()
	defer c.conn.mu.Unlock()
	c.conn.claims[c] = struct{}{}
	c.unread, c.owedSince = true, time.Now()
}

// whenWritten returns a channel that is closed once the reply has been written, or nil if it has been.
func (c *claim) whenWritten() <-chan struct{} {
	c.conn.mu.Lock()
	defer c.conn.mu.Unlock()
	if !c.unread {
		return nil
	}
	c.written = make(chan struct{})
	return c.written
}

// passSlots moves the slots of a call that has ended to what its status must
// wait for: its last reply, if it has one that is still unread, or else a write
// in progress. gRPC keeps the whole stream in memory until then.
func (c *claim) passSlots(slots resource, reply *claim) {
	c.conn.mu.Lock()
	defer c.conn.mu.Unlock()
	heir := reply
	if reply == nil || !reply.unread {
		heir = c.conn.backlogLocked()
	}
	if heir != nil {
		heir.held[slots] += c.held[slots]
		c.held[slots] = 0
	}
}

// release gives back all that is held. A second release does nothing.
func (c *claim) release() {
	c.conn.mu.Lock()
	defer c.conn.mu.Unlock()
	c.releaseLocked()
}

func (c *claim) releaseLocked() {
	for i, n := range c.held {
		if r := resource(i); n > 0 {
			c.conn.give(r, n)
			if keepsBusy(r) {
				c.conn.users, c.conn.lastUsed = c.conn.users-int(n), time.Now()
			}
		}
	}
	if c.unread && c.written != nil {
		close(c.written)
	}
	c.held, c.unread = [resourceCount]int64{}, false
	delete(c.conn.claims, c)
}
