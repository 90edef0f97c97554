package budget

import (
	"context"
	"runtime"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// call is one RPC.
type call struct {
	claim
	*method
	forwarded bool            // It is made for an [Exchange], which holds the room for its request.
	frames    mem.BufferSlice // the request, as it was read
}

// receive stands in for gRPC's RecvMsg, and takes room before each step.
func (c *call) receive(recvMsg func(any) error, request proto.Message) error {
	if c.held[c.slots] == 0 {
		if err := c.tryTake(c.slots, 1); err != nil {
			return err
		}
	}
	defer c.give(queuedBytes)
	body, err := c.read(recvMsg)
	if err != nil {
		return err
	}
	size, err := decodedSize(body, request.ProtoReflect().Descriptor())
	if err == nil && !c.forwarded && (len(body) > smallBytes || size > smallInMemory) {
		const copies = 6 // A request takes so many times its length on its way into the store.
		err = c.take(decodedBytes, max(size, copies*int64(len(body))))
	}
	if err != nil {
		return err
	}
	if err := proto.Unmarshal(body, request); err != nil {
		return status.Errorf(codes.Internal, "grpc: failed to unmarshal the received message: %v", err)
	}
	return nil
}

// read returns the next request. A large one swaps its turn for room in the
// queue, so that small ones can pass it while it waits to be decoded.
func (c *call) read(recvMsg func(any) error) ([]byte, error) {
	// Between the requests of a stream, a turn would be held for as long as its caller likes.
	if !c.forwarded && !c.manyRequests {
		if err := c.take(c.turns, 1); err != nil {
			return nil, err
		}
		defer c.give(c.turns)
	}
	if err := recvMsg(&c.frames); err != nil {
		return nil, err
	}
	defer c.frames.Free()
	if length := c.frames.Len(); length > smallBytes && !c.forwarded {
		if c.slots == probeSlots { // Strangers must not use up the room that orders need.
			return nil, status.Errorf(codes.ResourceExhausted, "grpc: received message larger than max (%d vs. %d)", length, smallBytes)
		}
		if err := c.tryTake(queuedBytes, int64(length)); err != nil {
			return nil, err
		}
	}
	return c.frames.Materialize(), nil
}

// encode returns what to send for a reply. A small one is left as it is. A large
// one is encoded into a buffer that holds room until gRPC has written it. It
// cannot wait for that room, because it is in memory already.
func (c *call) encode(reply any) (any, error) {
	message, conn := reply.(proto.Message), c.conn
	size := proto.Size(message)
	if size <= smallBytes {
		return reply, nil
	}
	// gRPC would compress it into buffers that nothing counts.
	_ = grpc.SetSendCompressor(c.ctx, encoding.Identity)
	if !conn.tryTake(replyBytes, int64(size)) {
		if c.repeatable {
			return nil, c.refusal(replyBytes)
		}
		return reply, nil
	}
	give := sync.OnceFunc(func() { conn.give(replyBytes, int64(size)) })
	encoded, err := proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(make([]byte, 0, size), message)
	if err != nil {
		give()
		return nil, status.Errorf(codes.Internal, "grpc: error while marshaling: %v", err)
	}
	// gRPC does not free a buffer whose connection closes, or whose call is cancelled just as it is queued.
	stop := context.AfterFunc(conn.open, give)
	free := onFree(func() { stop(); give() })
	runtime.AddCleanup(&encoded, func(free onFree) { free() }, free)
	return mem.BufferSlice{mem.NewBuffer(&encoded, free)}, nil
}

// onFree poses as the pool of one buffer, to learn when gRPC has finished with it.
type onFree func()

func (onFree) Get(length int) *[]byte { return new(make([]byte, length)) }
func (f onFree) Put(*[]byte)          { f() }

// codec leaves requests undecoded, and passes on the replies that are already encoded.
type codec struct{ encoding.CodecV2 }

func newCodec() codec { return codec{encoding.GetCodecV2(protocodec.Name)} }

func (codec) Unmarshal(request mem.BufferSlice, frames any) error {
	request.Ref()
	*frames.(*mem.BufferSlice) = request
	return nil
}

func (c codec) Marshal(reply any) (mem.BufferSlice, error) {
	if encoded, ok := reply.(mem.BufferSlice); ok {
		return encoded, nil
	}
	return c.CodecV2.Marshal(reply)
}
