package budget

import (
	"encoding/binary"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// wire is the reading half of grpc-go's stream.
//
// RecvMsg reads a message's length and then at once its body, and it sends any
// error to the caller itself. So it leaves no moment to tell a small request from
// a large one, or to refuse with details. These methods are exported, but their
// type is internal: if grpc-go changes them, every test of a call fails.
type wire interface {
	ReadMessageHeader(header []byte) error
	Read(n int) (mem.BufferSlice, error)
	RecvCompress() string
}

// A prefix comes before each gRPC message.
type prefix [5]byte

func (p *prefix) compressed() bool { return p[0] != 0 }
func (p *prefix) length() int64    { return int64(binary.BigEndian.Uint32(p[1:])) }

// receive stands in for RecvMsg, and takes room for each step before it is made.
func (c *call) receive(request any) error {
	if !c.admitted {
		if err := c.admit(); err != nil {
			return err
		}
	}
	body, err := c.read(grpc.ServerTransportStreamFromContext(c.ctx).(wire))
	switch {
	case errors.Is(err, io.EOF) && !c.manyRequests:
		return status.Error(codes.Internal, "the call has no request")
	case errors.Is(err, io.ErrUnexpectedEOF):
		return status.Error(codes.Internal, "the request is cut short")
	case err != nil:
		return err
	}
	message := request.(proto.Message)
	size, err := decodedSize(body, message.ProtoReflect().Descriptor())
	if err == nil && size > smallInMemory {
		err = c.hold(decodedBytes, size)
	}
	if err != nil {
		return err
	}
	if err := proto.Unmarshal(body, message); err != nil {
		return status.Errorf(codes.Internal, "grpc: failed to unmarshal the received message: %v", err)
	}
	return nil
}

// hold makes the call hold at least n of r. The requests of a stream come one
// after another, so they can use the same room.
func (c *call) hold(r resource, n int64) error {
	// An exchange has taken room for the request that it forwards. If its call
	// waited for more, the exchanges could hold everything and wait for each other.
	if n <= c.held[r] || c.ctx.Value(forwardedKey{}) != nil {
		return nil
	}
	c.setOwedSince(time.Time{}) // This wait is not the peer's fault.
	return c.await(r, n-c.held[r])
}

func (c *call) read(stream wire) ([]byte, error) {
	c.setOwedSince(time.Now())
	defer c.setOwedSince(time.Time{})
	var next prefix
	if err := stream.ReadMessageHeader(next[:]); err != nil {
		return nil, err
	}
	length, compressed := next.length(), next.compressed()
	if length > int64(c.maxRequest) {
		return nil, status.Errorf(codes.ResourceExhausted, "grpc: received message larger than max (%d vs. %d)", length, c.maxRequest)
	}
	if length > smallBytes {
		room := length
		if compressed {
			room = int64(c.maxRequest)
		}
		if err := c.hold(requestBytes, room); err != nil {
			return nil, err
		}
		c.setOwedSince(time.Now())
	}
	frames, err := stream.Read(int(length))
	if err != nil {
		return nil, err
	}
	defer frames.Free()
	// Whatever came after the one request would stay in memory for as long as the call.
	if !c.manyRequests {
		if err := stream.ReadMessageHeader(next[:]); err == nil {
			return nil, status.Error(codes.Internal, "the call has more than one request")
		} else if !errors.Is(err, io.EOF) {
			return nil, err
		}
	}
	if stream.RecvCompress() != "" {
		// gRPC would compress the replies too, into buffers that nothing counts.
		_ = grpc.SetSendCompressor(c.ctx, encoding.Identity)
	}
	if compressed {
		return c.decompress(frames, encoding.GetCompressor(stream.RecvCompress()))
	}
	return frames.Materialize(), nil
}

// decompress takes room for the largest request as soon as this one proves not to be small.
func (c *call) decompress(frames mem.BufferSlice, compressor encoding.Compressor) ([]byte, error) {
	if compressor == nil {
		return nil, status.Error(codes.Internal, "the request is compressed, and names no encoding")
	}
	body, err := inflate(frames, compressor, smallBytes+1)
	if err == nil && len(body) > smallBytes && c.maxRequest > smallBytes {
		if err = c.hold(requestBytes, int64(c.maxRequest)); err == nil {
			body, err = inflate(frames, compressor, c.maxRequest+1)
		}
	}
	if len(body) > c.maxRequest {
		return nil, status.Errorf(codes.ResourceExhausted, "grpc: received message after decompression larger than max %d", c.maxRequest)
	}
	return body, err
}

// inflate returns the start of a compressed message, up to limit bytes.
func inflate(frames mem.BufferSlice, compressor encoding.Compressor, limit int) (body []byte, err error) {
	compressed := frames.Reader()
	defer compressed.Close()
	plain, err := compressor.Decompress(compressed)
	if err == nil {
		body, err = io.ReadAll(io.LimitReader(plain, int64(limit)))
	}
	if closer, ok := plain.(io.Closer); ok {
		_ = closer.Close() // This returns it to its pool.
	}
	if err != nil {
		return nil, status.Errorf(codes.Internal, "grpc: failed to decompress the message: %v", err)
	}
	return body, nil
}
