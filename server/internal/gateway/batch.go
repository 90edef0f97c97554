package gateway

import (
	"encoding/json"

	"google.golang.org/grpc/status"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/orderspec"
)

// unreadOrders has the refusals of the orders that could not be decoded, by their place in a batch.
type unreadOrders map[int]error

// unmarshalBatch decodes each order by itself. An empty order, which the service
// refuses, stands in for one that cannot be decoded, so that the others keep their places.
func unmarshalBatch(document []byte, batch *ordersv1.OrderBatchRequest) (unreadOrders, error) {
	orders, err := unmarshalApart[[]json.RawMessage](document, batch, batch.ProtoReflect().Descriptor().Fields().ByName("orders"))
	if err != nil {
		return nil, err
	}
	if err := orderspec.CheckBatchSize(len(orders)); err != nil {
		return nil, err
	}
	unread := unreadOrders{}
	for i, encoded := range orders {
		order := new(ordersv1.OrderRequest)
		if err := orderspec.UnmarshalPart(encoded, order); err != nil {
			unread[i] = invalid("the order", order, err)
			order.Reset()
		}
		batch.Orders = append(batch.Orders, order)
	}
	return unread, nil
}

// explainIn replaces the results of the empty orders with what was really wrong.
func (u unreadOrders) explainIn(response *ordersv1.OrderBatchResponse) {
	for i, result := range response.GetResults() {
		if err := u[i]; err != nil {
			refusal := status.Convert(err)
			result.Failure, result.Reason = &activev1.Failure{Code: int32(refusal.Code()), Message: refusal.Message()}, fault.ReasonOf(err)
		}
	}
}
