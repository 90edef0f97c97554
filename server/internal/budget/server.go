package budget

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
)

// Server is a gRPC server whose calls stay within a budget. It must serve only
// listeners from [Budget.Listen].
type Server struct {
	*grpc.Server
	// BeforeRequest, if set, can refuse a unary call before its request is read,
	// which an interceptor can do only for a stream.
	BeforeRequest func(context.Context) error
}

// NewServer is like [grpc.NewServer].
func NewServer(options ...grpc.ServerOption) *Server {
	return &Server{Server: grpc.NewServer(append([]grpc.ServerOption{
		grpc.ForceServerCodecV2(newCodec()),
		grpc.MaxRecvMsgSize(MaxRequestBytes),
		grpc.ChainStreamInterceptor(interceptStream),
		// This is what a caller can send of a request that the server is not
		// reading yet. HTTP/2 starts every stream with it, and grpc-go allows no less.
		grpc.StaticStreamWindowSize(64 << 10),
	}, options...)...)}
}

// RegisterService implements [grpc.ServiceRegistrar].
func (s *Server) RegisterService(desc *grpc.ServiceDesc, servant any) {
	budgeted := *desc // The original is a package global.
	budgeted.Methods = slices.Clone(desc.Methods)
	for i, unary := range desc.Methods {
		budgeted.Methods[i].Handler = s.unaryHandler(describe("/"+desc.ServiceName+"/"+unary.MethodName), unary.Handler)
	}
	s.Server.RegisterService(&budgeted, servant)
}

// method is what the budget needs to know of one.
type method struct {
	slots, turns resource
	repeatable   bool // Calling again does no harm, so a reply can be refused.
	manyRequests bool
}

// described holds each *method that describe has looked up, by its full name.
var described sync.Map

func describe(fullMethod string) *method {
	if known, ok := described.Load(fullMethod); ok {
		return known.(*method)
	}
	found, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(strings.ReplaceAll(fullMethod[1:], "/", ".")))
	if err != nil {
		panic(err) // Generated code registers the descriptor of every service.
	}
	declared := found.(protoreflect.MethodDescriptor)
	m := &method{slots: changeSlots, turns: requestTurns, manyRequests: declared.IsStreamingClient()}
	switch level := declared.Options().(*descriptorpb.MethodOptions).GetIdempotencyLevel(); {
	case strings.HasPrefix(fullMethod, "/grpc."):
		m.slots, m.turns, m.repeatable = probeSlots, probeTurns, true
	case level == descriptorpb.MethodOptions_NO_SIDE_EFFECTS:
		m.slots, m.repeatable = readSlots, true
	case level == descriptorpb.MethodOptions_IDEMPOTENT:
		m.repeatable = true
	}
	described.Store(fullMethod, m)
	return m
}

// unaryHandler wraps a generated handler. That one would return a failure to
// receive at once, so the interceptors would neither count nor log it. Here they
// get an empty request instead, and the failure takes the servant's place.
func (s *Server) unaryHandler(m *method, generated grpc.MethodHandler) grpc.MethodHandler {
	return func(servant any, ctx context.Context, recvMsg func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
		u := &unary{call: newCall(ctx, m), interceptors: intercept}
		defer u.giveAll()
		return generated(servant, u.ctx, func(request any) error {
			if s.BeforeRequest != nil {
				u.failure = s.BeforeRequest(ctx)
			}
			if u.failure == nil {
				u.failure = u.receive(recvMsg, request.(proto.Message))
			}
			return nil
		}, u.intercept)
	}
}

type unary struct {
	call
	interceptors grpc.UnaryServerInterceptor // may be nil
	failure      error
	encoded      any // what is sent in place of the reply that the interceptors see
}

func (u *unary) intercept(ctx context.Context, request any, info *grpc.UnaryServerInfo, servant grpc.UnaryHandler) (reply any, err error) {
	serve := func(ctx context.Context, request any) (reply any, err error) {
		if u.failure != nil {
			return nil, u.failure
		}
		if reply, err = servant(ctx, request); err == nil {
			u.encoded, err = u.encode(reply)
		}
		return reply, err
	}
	if u.interceptors == nil {
		reply, err = serve(ctx, request)
	} else {
		reply, err = u.interceptors(ctx, request, info, serve)
	}
	return cmp.Or(u.encoded, reply), err
}

// interceptStream comes first, so that other interceptors see plain messages. It
// takes nothing until they have let the handler ask for its request.
func interceptStream(servant any, inner grpc.ServerStream, info *grpc.StreamServerInfo, next grpc.StreamHandler) error {
	s := &stream{inner, newCall(inner.Context(), describe(info.FullMethod))}
	defer s.giveAll()
	_ = grpc.SetSendCompressor(s.ctx, encoding.Identity) // By the first large reply, it may be too late.
	return next(servant, s)
}

type stream struct {
	grpc.ServerStream
	call
}

func (s *stream) Context() context.Context { return s.ctx }

func (s *stream) RecvMsg(request any) error {
	return s.receive(s.ServerStream.RecvMsg, request.(proto.Message))
}

func (s *stream) SendMsg(reply any) error {
	encoded, err := s.encode(reply)
	if err != nil {
		return err
	}
	return s.ServerStream.SendMsg(encoded)
}
