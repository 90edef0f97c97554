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

// call is one RPC. Its claim holds its slots and its request.
type call struct {
	method
	claim
	ctx       context.Context
	admitted  bool
	lastReply *claim
}

func newCall(ctx context.Context, m method) *call {
	return &call{method: m, ctx: ctx, claim: claim{conn: connOf(ctx)}}
}

type headerSlotsKey struct{}

// withHeaderSlots notes how many further slots a call's headers need, if any.
// Later on, they could be read only by copying them.
func withHeaderSlots(ctx context.Context, headers metadata.MD) context.Context {
	const perHeader = 128 // for its place in a map
	size := 0
	for name, values := range headers {
		for _, value := range values {
			size += perHeader + len(name) + len(value)
		}
	}
	if size < smallInMemory {
		return ctx
	}
	return context.WithValue(ctx, headerSlotsKey{}, int64(size/smallInMemory))
}

// admit takes the call's slot, and more of them if its headers are large.
func (c *call) admit() error {
	extra, _ := c.ctx.Value(headerSlotsKey{}).(int64)
	n := 1 + extra
	if !c.conn.tryTake(c.slots, n) {
		return c.refusal(c.slots)
	}
	c.add(c.slots, n)
	c.admitted = true
	return nil
}

// await takes n of r for the call, and waits a while for its turn if it must.
func (c *call) await(r resource, n int64) error {
	if !c.conn.tryTake(r, n) {
		if !c.conn.tryTake(waitingPlaces, 1) {
			return c.refusal(waitingPlaces)
		}
		defer c.conn.give(waitingPlaces, 1)
		ctx, cancel := context.WithTimeout(c.ctx, patience)
		defer cancel()
		if !c.conn.take(ctx, r, n) {
			return c.refusal(r)
		}
	}
	c.add(r, n)
	return nil
}

// refusal asks for a pause twice: in RetryInfo, and in the trailer that gRPC's own retries read.
func (c *call) refusal(r resource) error {
	if err := c.ctx.Err(); err != nil {
		return status.FromContextError(err).Err()
	}
	_ = grpc.SetTrailer(c.ctx, metadata.Pairs("grpc-retry-pushback-ms", strconv.FormatInt(retryPause.Milliseconds(), 10)))
	return overloaded(limits[r].what)
}

func overloaded(what string) error {
	return fault.Later(codes.ResourceExhausted, "OVERLOADED", retryPause, "the server holds too many %s; call again shortly", what)
}

func (c *call) end() {
	if c.admitted {
		c.passSlots(c.slots, c.lastReply)
	} else {
		c.conn.holdRefusal()
	}
	c.release()
}
