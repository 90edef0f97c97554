package backend

import (
	"sync"
	"time"

	"google.golang.org/grpc"
)

// channels gives the attempts at one gRPC backend a connection to share. Like a webhook's, it
// is given up after a failure or a short idleness. So a dead connection fails no later attempt,
// gRPC's own pause between dials delays none, and a backend that is idle or removed costs nothing.
type channels struct {
	dial        func() (*grpc.ClientConn, error)
	idleTimeout time.Duration

	mu      sync.Mutex
	current *channel    // nil until an attempt needs one
	idle    *time.Timer // gives up current
}

// A channel is closed once it is no longer current and has no attempts.
type channel struct {
	*grpc.ClientConn
	attempts int
}

func (c *channels) acquire() (*channel, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current == nil {
		conn, err := c.dial()
		if err != nil {
			return nil, err
		}
		c.current = &channel{ClientConn: conn}
	}
	if c.idle != nil {
		c.idle.Stop()
	}
	c.current.attempts++
	return c.current, nil
}

func (c *channels) release(used *channel, distrust bool) {
	c.mu.Lock()
	used.attempts--
	if distrust && used == c.current {
		c.current = nil
	}
	if used.attempts == 0 && used == c.current {
		c.idle = time.AfterFunc(c.idleTimeout, c.close)
	}
	done := used.attempts == 0 && used != c.current
	c.mu.Unlock()
	if done {
		_ = used.Close() // It fails only if it is closed already.
	}
}

// close gives up the current channel. If attempts are using it, the last of them closes it.
func (c *channels) close() {
	c.mu.Lock()
	last := c.current
	c.current = nil
	done := last != nil && last.attempts == 0
	c.mu.Unlock()
	if done {
		_ = last.Close()
	}
}
