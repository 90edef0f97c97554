package client

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/orderspec"
)

// A namedRequest names an order by its id, its number or both.
type namedRequest interface {
	proto.Message
	GetOrderId() int64
	GetOrderNumber() string
}

const serverTooOld = "SERVER_TOO_OLD"

func tooOldFor(feature string) error {
	return fault.New(codes.Unimplemented, serverTooOld, "the server is too old for %s", feature)
}

// addedMethods are the unary methods that the first release lacks.
var addedMethods = map[string]string{
	ordersv1.OrderService_AmendOrder_FullMethodName:       "amending orders",
	ordersv1.OrderService_CompleteOrder_FullMethodName:    "completing orders",
	ordersv1.OrderService_HeartbeatOrder_FullMethodName:   "heartbeats of orders",
	ordersv1.OrderService_ListOrderEvents_FullMethodName:  "the event feed",
	ordersv1.OrderService_OrderBatch_FullMethodName:       "batches",
	ordersv1.OrderService_EraseOrder_FullMethodName:       "erasing orders",
	activev1.AuditService_ListAuditEntries_FullMethodName: "the audit trail",
	activev1.PoolService_SetLimit_FullMethodName:          "limits and pauses of accounts",
}

// guardOlderServers makes whatever a server of the first release cannot do fail
// with SERVER_TOO_OLD, except for the filters of a list, which it applies itself.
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
	switch request := request.(type) {
	case *activev1.RetryTicketRequest:
		return sendRetry(request, send, func() bool {
			// Only its answer to an order number tells the first release from a later one.
			probe := &ordersv1.GetOrderRequest{OrderNumber: "any"}
			return fault.FieldOf(invoke(ctx, ordersv1.OrderService_GetOrder_FullMethodName, probe, new(ordersv1.OrderDetails), conn)) == "order_id"
		})
	case *ordersv1.ListOrdersRequest:
		err := send(request)
		if page, ok := reply.(*ordersv1.ListOrdersResponse); ok {
			page.Orders = slices.DeleteFunc(page.Orders, func(order *ordersv1.OrderDetails) bool { return !passesNewFilters(order, request) })
		}
		return err
	default:
		return send(request)
	}
}

// sendRetry allows for the first release, which would drop a reason, and which refuses a
// resend as it does any retry.
func sendRetry(retry *activev1.RetryTicketRequest, send func(request any) error, isFirstRelease func() bool) error {
	if retry.GetReason() != "" && isFirstRelease() {
		return tooOldFor("retrying with a reason")
	}
	err := send(retry)
	if retry.GetResend() && Reason(err) == "NOT_RETRYABLE" && isFirstRelease() {
		return tooOldFor("resending")
	}
	return err
}

// passesNewFilters applies the filters that the first release ignores. Asking a server for
// its release would not do, because during an upgrade each page may come from another.
func passesNewFilters(order *ordersv1.OrderDetails, list *ordersv1.ListOrdersRequest) bool {
	return within(order.GetCreateTime(), nil, list.GetUntil()) && within(order.GetFinishTime(), list.GetFinishedSince(), list.GetFinishedUntil())
}

func within(at, since, until *timestamppb.Timestamp) bool {
	return (since == nil || at != nil && !at.AsTime().Before(since.AsTime())) && (until == nil || at != nil && at.AsTime().Before(until.AsTime()))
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
	if id < 0 || orderspec.KeyOfNumber(number) == "0" || id > 0 && orderspec.KeyOfNumber(number) != digits {
		return send(named) // The server says what is wrong.
	}
	id, isID := orderspec.OrderID(number)
	feature := newFeatureOf(named)
	if isID && feature == "" {
		return send(renamed(named, id, ""))
	}
	err := send(renamed(named, 0, number))
	if fault.FieldOf(err) == "order_id" {
		return tooOldFor(cmp.Or(feature, "order numbers"))
	}
	return err
}

// newFeatureOf names something that the first release would drop from a request
// that names its order by id, or returns "".
func newFeatureOf(request namedRequest) string {
	switch request := request.(type) {
	case *ordersv1.OrderRequest:
		switch _, spelled := orderspec.NumberFields(request.GetOrderNumber()); {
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
