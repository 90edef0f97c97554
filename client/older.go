package client

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/naming"
)

// A namedRequest names an order by its id, its number or both.
type namedRequest interface {
	proto.Message
	GetOrderId() int64
	GetOrderNumber() string
}

var errServerTooOld = fault.New(codes.Unimplemented, "SERVER_TOO_OLD",
	"the server is too old for order numbers, payloads, start and expiry times, and cancelling with force or a reason")

// guardOlderServers keeps a server of the first release from misreading a request.
//
// That release ignores the fields it does not know, so it would ship a scheduled
// order at once. But it refuses a request without an order_id. A request that it
// would misread therefore names its order by order_number alone, and any other by
// order_id alone. To later servers the two mean the same.
func guardOlderServers(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	named, ok := request.(namedRequest)
	if !ok || !strings.HasPrefix(method, "/"+ordersv1.OrderService_ServiceDesc.ServiceName+"/") {
		return invoke(ctx, method, request, reply, conn, options...)
	}
	id, number := named.GetOrderId(), named.GetOrderNumber()
	digits := strconv.FormatInt(id, 10)
	number = cmp.Or(number, digits)
	if id < 0 || naming.Key(number) == "0" || id > 0 && naming.Key(number) != digits {
		return invoke(ctx, method, request, reply, conn, options...) // The server says what is wrong.
	}
	if id, isID := naming.OrderID(number); isID && fitsFirstRelease(named) {
		return invoke(ctx, method, renamed(named, id, ""), reply, conn, options...)
	}
	err := invoke(ctx, method, renamed(named, 0, number), reply, conn, options...)
	if refusedField(err) == "order_id" {
		return errServerTooOld
	}
	return err
}

// fitsFirstRelease reports whether a request loses nothing if it names its order by id.
func fitsFirstRelease(request namedRequest) bool {
	switch request := request.(type) {
	case *ordersv1.OrderRequest:
		_, spelled := naming.Fields(request.GetOrderNumber())
		return spelled == "" && len(request.GetPayload().GetFields()) == 0 && request.GetStartTime() == nil && request.GetExpireTime() == nil
	case *ordersv1.FindOrderDetailsRequest:
		return request.GetExpireTime() == nil
	case *ordersv1.CancelOrderRequest:
		return !request.GetForce() && request.GetReason() == ""
	default:
		return true
	}
}

// renamed returns the request with this id and number, and leaves the caller's unchanged.
func renamed(request namedRequest, id int64, number string) proto.Message {
	if request.GetOrderId() == id && request.GetOrderNumber() == number {
		return request
	}
	message := proto.Clone(request).ProtoReflect()
	fields := message.Descriptor().Fields()
	message.Set(fields.ByName("order_id"), protoreflect.ValueOfInt64(id))
	message.Set(fields.ByName("order_number"), protoreflect.ValueOfString(number))
	return message.Interface()
}

// refusedField returns the field that an INVALID_ARGUMENT names, or "".
func refusedField(err error) string {
	for _, detail := range status.Convert(err).Details() {
		if bad, ok := detail.(*errdetails.BadRequest); ok && len(bad.GetFieldViolations()) > 0 {
			return bad.GetFieldViolations()[0].GetField()
		}
	}
	return ""
}
