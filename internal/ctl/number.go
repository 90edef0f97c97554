package ctl

import (
	"cmp"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/orderd/orderd/client"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/naming"
)

// named is an order or a request for one.
type named interface {
	GetOrderId() int64
	GetOrderNumber() string
}

// numberOf returns what people call an order. A server of the first release gives only the id.
func numberOf(order named) string { return cmp.Or(order.GetOrderNumber(), number(order.GetOrderId())) }

// place sends an order. Where the server cannot keep the leading zeros of its
// number yet, it sends the id, which names the same order.
func place(order *ordersv1.OrderRequest, send func(*ordersv1.OrderRequest) error) error {
	err := send(order)
	id, spelled := naming.Fields(order.GetOrderNumber())
	if id == 0 || spelled == "" || status.Code(err) != codes.Unimplemented && client.Reason(err) != "UPGRADE_IN_PROGRESS" {
		return err
	}
	order = proto.CloneOf(order)
	order.OrderId, order.OrderNumber = id, ""
	return send(order)
}
