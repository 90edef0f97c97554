package budget

import (
	"context"
	"strconv"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/orderd/orderd/internal/fault"
)

// retryPause is what a refused caller is asked to wait.
const retryPause = 500 * time.Millisecond

// A claim is what one RPC or one [Exchange] holds of its connection's share.
type claim struct {
	ctx  context.Context
	conn *conn
	held [resourceCount]int64
}

// tryTake takes n of r at once, or returns the refusal. It asks for no more than
// a connection's share, so that the largest message can get its turn too.
func (c *claim) tryTake(r resource, n int64) error {
	n = min(n, limits[r].perConn)
	if !c.conn.tryTake(r, n) {
		return c.refusal(r)
	}
	c.held[r] += n
	return nil
}

// take is like tryTake, but waits in line for a while.
func (c *claim) take(r resource, n int64) error {
	n = min(n, limits[r].perConn)
	if !c.conn.take(c.ctx, r, n) {
		return c.refusal(r)
	}
	c.held[r] += n
	return nil
}

func (c *claim) give(r resource) {
	if c.held[r] > 0 {
		c.conn.give(r, c.held[r])
		c.held[r] = 0
	}
}

func (c *claim) giveAll() {
	for r := range resourceCount {
		c.give(r)
	}
}

// refusal asks for a pause twice: in RetryInfo, and in the trailer that gRPC's own retries read.
func (c *claim) refusal(r resource) error {
	if err := c.ctx.Err(); err != nil {
		return status.FromContextError(err).Err()
	}
	_ = grpc.SetTrailer(c.ctx, metadata.Pairs("grpc-retry-pushback-ms", strconv.FormatInt(retryPause.Milliseconds(), 10)))
	return overloaded(limits[r].what)
}

func overloaded(what string) error {
	return fault.Later(codes.ResourceExhausted, "OVERLOADED", retryPause, "the server holds too many %s; try again shortly", what)
}
