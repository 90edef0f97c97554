package budget

import (
	"context"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/tap"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
)

// Server is a gRPC server whose calls stay within a budget. It must serve only
// listeners from [Budget.Listen].
//
// Its interceptors run before a request is read, so a call that they refuse
// costs next to nothing. A unary interceptor therefore gets a nil request.
type Server struct {
	*grpc.Server
	// AfterRequest, if set, can still refuse a unary call once its request has been
	// read. It gets the context that the interceptors made.
	AfterRequest func(context.Context) error

	methods map[string]method // by full name
}

// NewServer is like [grpc.NewServer].
func NewServer(options ...grpc.ServerOption) *Server {
	s := &Server{methods: map[string]method{}}
	s.Server = grpc.NewServer(append([]grpc.ServerOption{
		grpc.ForceServerCodecV2(encodedReplies{}),
		grpc.ChainStreamInterceptor(s.interceptStream),
		grpc.InTapHandle(s.tap),
		// This is what a caller can send of a request that the server is not
		// reading yet. HTTP/2 starts every stream with it, and grpc-go allows no less.
		grpc.StaticStreamWindowSize(64 << 10),
	}, options...)...)
	return s
}

// RegisterService implements [grpc.ServiceRegistrar].
func (s *Server) RegisterService(desc *grpc.ServiceDesc, servant any) {
	budgeted := *desc // The original is a package global.
	budgeted.Methods = slices.Clone(desc.Methods)
	for i, unary := range desc.Methods {
		info := &grpc.UnaryServerInfo{Server: servant, FullMethod: "/" + desc.ServiceName + "/" + unary.MethodName}
		s.methods[info.FullMethod] = describe(desc.ServiceName, unary.MethodName)
		budgeted.Methods[i].Handler = s.unaryHandler(s.methods[info.FullMethod], info, unary.Handler)
	}
	for _, stream := range desc.Streams {
		s.methods["/"+desc.ServiceName+"/"+stream.StreamName] = describe(desc.ServiceName, stream.StreamName)
	}
	s.Server.RegisterService(&budgeted, servant)
}

// method is what the budget needs to know of one.
type method struct {
	slots      resource
	maxRequest int
	// repeatable is set if calling again does no harm, so that a reply can be refused.
	repeatable   bool
	manyRequests bool
}

func describe(service, name string) method {
	found, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(service + "." + name))
	if err != nil {
		panic(err) // Generated code registers the descriptor of every service.
	}
	declared := found.(protoreflect.MethodDescriptor)
	m := method{slots: changeSlots, maxRequest: MaxRequestBytes, manyRequests: declared.IsStreamingClient()}
	switch level := declared.Options().(*descriptorpb.MethodOptions).GetIdempotencyLevel(); {
	case strings.HasPrefix(service, "grpc."):
		// With large requests, strangers could use up the room that orders need.
		m.slots, m.maxRequest, m.repeatable = probeSlots, smallBytes, true
	case level == descriptorpb.MethodOptions_NO_SIDE_EFFECTS:
		m.slots, m.repeatable = readSlots, true
	case level == descriptorpb.MethodOptions_IDEMPOTENT:
		m.repeatable = true
	}
	return m
}

// unaryHandler turns a generated handler inside out: that one would read the
// request first, and only then run the interceptors.
func (s *Server) unaryHandler(m method, info *grpc.UnaryServerInfo, generated grpc.MethodHandler) grpc.MethodHandler {
	return func(_ any, ctx context.Context, _ func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
		c := newCall(ctx, m)
		defer c.end() // also if an interceptor refuses the call
		serve := func(ctx context.Context, _ any) (any, error) {
			receive := func(request any) error {
				if err := c.receive(request); err != nil || s.AfterRequest == nil {
					return err
				}
				return s.AfterRequest(ctx)
			}
			reply, err := generated(info.Server, ctx, receive, nil)
			if err != nil {
				return nil, err
			}
			return c.encode(reply)
		}
		if intercept == nil {
			return serve(ctx, nil)
		}
		return intercept(ctx, nil, info, serve)
	}
}

// tap sees each call first. It counts the refusal of an unknown method, which gRPC
// makes by itself without running any handler or interceptor.
func (s *Server) tap(ctx context.Context, info *tap.Info) (context.Context, error) {
	if _, known := s.methods[info.FullMethodName]; !known {
		connOf(ctx).holdRefusal()
	}
	return withCaller(withHeaderSlots(ctx, info.Header), info.Header)
}

// interceptStream comes first, so that other interceptors see plain messages. It
// takes nothing until they have let the handler ask for its request.
func (s *Server) interceptStream(servant any, stream grpc.ServerStream, info *grpc.StreamServerInfo, next grpc.StreamHandler) error {
	c := newCall(stream.Context(), s.methods[info.FullMethod])
	defer c.end()
	return next(servant, budgetedStream{stream, c})
}

type budgetedStream struct {
	grpc.ServerStream
	call *call
}

func (s budgetedStream) RecvMsg(request any) error { return s.call.receive(request) }

func (s budgetedStream) SendMsg(reply any) error {
	encoded, err := s.call.encodeNext(reply)
	if err != nil {
		return err
	}
	return s.ServerStream.SendMsg(encoded)
}
