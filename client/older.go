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

	activev1 "github.com/orderd/orderd/gen/active/v1"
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

func tooOldFor(feature string) error {
	return fault.New(codes.Unimplemented, "SERVER_TOO_OLD", "the server is too old for %s", feature)
}

// addedMethods are the unary methods that the first release lacks.
var addedMethods = map[string]string{
	ordersv1.OrderService_AmendOrder_FullMethodName:      "amending orders",
	ordersv1.OrderService_CompleteOrder_FullMethodName:   "completing orders",
	ordersv1.OrderService_HeartbeatOrder_FullMethodName:  "heartbeats of orders",
	ordersv1.OrderService_ListOrderEvents_FullMethodName: "the event feed",
	activev1.PoolService_SetLimit_FullMethodName:         "limits and pauses of accounts",
}

// guardOlderServers makes whatever a server of the first release cannot do fail
// with SERVER_TOO_OLD.
func guardOlderServers(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	send := func(request any) error { return invoke(ctx, method, request, reply, conn, options...) }
	if feature, added := addedMethods[method]; added {
		err := send(request)
		if status.Code(err) == codes.Unimplemented {
			return tooOldFor(feature)
		}
		return err
	}
	if named, ok := request.(namedRequest); ok && strings.HasPrefix(method, "/"+ordersv1.OrderService_ServiceDesc.ServiceName+"/") {
		return sendNamed(named, send)
	}
	err := send(request)
	if retry, _ := request.(*activev1.RetryTicketRequest); retry.GetResend() && Reason(err) == "NOT_RETRYABLE" {
		// The first release refuses a resend as it does any retry. Only its answer to
		// an order number tells it from a later one.
		probe := &ordersv1.GetOrderRequest{OrderNumber: "any"}
		if refusedField(invoke(ctx, ordersv1.OrderService_GetOrder_FullMethodName, probe, new(ordersv1.OrderDetails), conn)) == "order_id" {
			return tooOldFor("resending")
		}
	}
	return err
}

// sendNamed keeps a server of the first release from misreading a request.
//
// That release ignores the fields it does not know, so it would ship a scheduled
// order at once. But it refuses a request without an order_id. A request that it
// would misread therefore names its order by order_number alone, and any other by
// order_id alone. To later servers the two mean the same.
func sendNamed(named namedRequest, send func(request any) error) error {
	id, number := named.GetOrderId(), named.GetOrderNumber()
	digits := strconv.FormatInt(id, 10)
	number = cmp.Or(number, digits)
	if id < 0 || naming.Key(number) == "0" || id > 0 && naming.Key(number) != digits {
		return send(named) // The server says what is wrong.
	}
	id, isID := naming.OrderID(number)
	feature := newFeatureOf(named)
	if isID && feature == "" {
		return send(renamed(named, id, ""))
	}
	err := send(renamed(named, 0, number))
	if refusedField(err) == "order_id" {
		return tooOldFor(cmp.Or(feature, "order numbers"))
	}
	return err
}

// newFeatureOf names something that the first release would drop from a request
// that names its order by id, or returns "".
func newFeatureOf(request namedRequest) string {
	switch request := request.(type) {
	case *ordersv1.OrderRequest:
		switch _, spelled := naming.Fields(request.GetOrderNumber()); {
		case len(request.GetPayload().GetFields()) > 0:
			return "payloads"
		case request.GetStartTime() != nil || request.GetExpireTime() != nil:
			return "start and expiry times"
		case spelled != "":
			return "order numbers"
		}
	case *ordersv1.FindOrderDetailsRequest:
		if request.GetExpireTime() != nil {
			return "expiry times"
		}
	case *ordersv1.CancelOrderRequest:
		if request.GetForce() || request.GetReason() != "" {
			return "cancelling with force or a reason"
		}
	}
	return ""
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
