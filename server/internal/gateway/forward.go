package gateway

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
)

// forwarder is the connection that the generated handlers call. It is the first
// to know a request's type, and the last to see a reply before it is decoded.
type forwarder struct{ services grpc.ClientConnInterface }

func (f forwarder) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	e := exchangeOf(ctx)
	if err := e.checkQuery(request.(proto.Message)); err != nil {
		return err
	}
	err := e.receive(method, reply, func(encoded any) error {
		return f.services.Invoke(e.outgoing(ctx), method, request, encoded, options...)
	})
	if batch, ok := reply.(*ordersv1.OrderBatchResponse); ok {
		e.body.unread.explainIn(batch)
	}
	return err
}

func (f forwarder) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	e := exchangeOf(ctx)
	opened, err := f.services.NewStream(e.outgoing(ctx), desc, method, options...)
	return stream{opened, e, method}, err
}

// receive leaves the decoding of a reply to the budget. To Empty every field is
// unknown, so it keeps a reply as the bytes that it is.
func (e *exchange) receive(method string, reply any, receive func(encoded any) error) error {
	var encoded emptypb.Empty
	if err := receive(&encoded); err != nil {
		return err
	}
	return e.room.Decode(method, encoded.ProtoReflect().GetUnknown(), reply.(proto.Message))
}

type stream struct {
	grpc.ClientStream
	exchange *exchange
	method   string
}

func (s stream) SendMsg(request any) error {
	if err := s.exchange.checkQuery(request.(proto.Message)); err != nil {
		return err
	}
	return s.ClientStream.SendMsg(request)
}

// Header settles the response's status. A stream that the server refuses ends
// without headers, and is answered like any other call that fails. One that it
// accepts is answered at once, since its first message may be hours away.
func (s stream) Header() (metadata.MD, error) {
	header, err := s.ClientStream.Header()
	switch {
	case err != nil:
		return nil, err
	case header == nil:
		return nil, fault.InWords(s.ClientStream.RecvMsg(new(emptypb.Empty)))
	default:
		s.exchange.response.beginStream()
		return header, nil
	}
}

func (s stream) RecvMsg(reply any) error {
	return fault.InWords(s.exchange.receive(s.method, reply, s.ClientStream.RecvMsg))
}
