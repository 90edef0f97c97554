package budget

import (
	"errors"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// encode returns a reply in the form that gRPC writes, and holds room for it until gRPC has.
func (c *call) encode(reply any) (mem.BufferSlice, error) {
	message := reply.(proto.Message)
	size := proto.Size(message)
	held := &claim{conn: c.conn}
	if size > smallBytes {
		if c.conn.tryTake(replyBytes, int64(size)) {
			held.add(replyBytes, int64(size))
		} else if c.repeatable {
			return nil, c.refusal(replyBytes)
		}
	}

	receipt := receipts.Get().(*receipt)
	encoded, err := proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(receipt.bufferFor(size), message)
	if err != nil {
		held.release()
		return nil, status.Errorf(codes.Internal, "grpc: error while marshaling: %v", err)
	}
	held.setUnread()
	c.lastReply = held
	receipt.claim.Store(held)
	return mem.BufferSlice{mem.NewBuffer(&encoded, receipt)}, nil
}

// encodeNext is encode for a stream. It first waits until the reply before has
// been written, so a stream that nobody reads queues one reply and no more.
func (c *call) encodeNext(reply any) (mem.BufferSlice, error) {
	if c.lastReply != nil {
		if written := c.lastReply.whenWritten(); written != nil {
			if err := c.holdBack(reply.(proto.Message), written); err != nil {
				return nil, err
			}
		}
	}
	return c.encode(reply)
}

// holdBack keeps a reply, and counts it, until written is closed.
func (c *call) holdBack(reply proto.Message, written <-chan struct{}) error {
	// The handler that waits here is likely to keep what it made the reply from, too.
	if size := 2 * int64(proto.Size(reply)); size > 2*smallBytes {
		if !c.conn.tryTake(replyBytes, size) {
			return c.refusal(replyBytes)
		}
		held := &claim{conn: c.conn, owedSince: time.Now()}
		held.add(replyBytes, size)
		defer held.release()
	}
	select {
	case <-written:
		return nil
	case <-c.ctx.Done():
		return status.FromContextError(c.ctx.Err()).Err()
	}
}

// encodedReplies is the codec of a server whose calls encode and decode for themselves.
type encodedReplies struct{}

func (encodedReplies) Name() string { return "proto" }

func (encodedReplies) Marshal(reply any) (mem.BufferSlice, error) {
	return reply.(mem.BufferSlice), nil
}

func (encodedReplies) Unmarshal(mem.BufferSlice, any) error { return errors.ErrUnsupported }
