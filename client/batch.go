package client

import (
	"context"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/orderspec"
)

// An OrderResult is what [Client.Order] would have returned for one order of a batch,
// except that its error has no BadRequest detail.
type OrderResult struct {
	Future *Future[*wrapperspb.StringValue] // Set if the order is stored.
	Err    error
	// Cancelled says that the stored order is cancelled, and that sending it again has not revived it.
	Cancelled bool
}

// OrderBatch submits any number of orders, in as few calls as the server's limits allow,
// and returns a result for each. They are accepted in the order given, except that
// other accounts' orders may pass those that are waiting for room in the queue.
//
// While the queue is full, it gives up only when no order has got in for [Config.Patience].
//
// An order that is refused for what it says does not affect the others. If trouble
// that is not one order's own outlasts the client's patience, or cannot be waited out,
// OrderBatch stops. It returns that error, which is also the Err of each order that
// is left. Sending those again, or all, is safe.
func (c *Client) OrderBatch(ctx context.Context, orders []*ordersv1.OrderRequest) ([]OrderResult, error) {
	results := make([]OrderResult, len(orders))
	pending := make([]batchEntry, len(orders))
	for i, order := range orders {
		pending[i] = batchEntry{order, &results[i]}
	}
	for len(pending) > 0 {
		n := batchLength(pending)
		if err := c.sendBatch(ctx, pending[:n]); err != nil {
			for _, order := range pending {
				if !order.answered() {
					order.result.Err = err
				}
			}
			return results, err
		}
		pending = pending[n:]
	}
	return results, nil
}

// A batchEntry is an order with the place for its result.
type batchEntry struct {
	request *ordersv1.OrderRequest
	result  *OrderResult
}

func (e batchEntry) answered() bool { return *e.result != OrderResult{} }

// record keeps an answer that is the order's own, and returns any other error.
func (e batchEntry) record(future *Future[*wrapperspb.StringValue], err error) error {
	own := []codes.Code{codes.OK, codes.InvalidArgument, codes.AlreadyExists, codes.FailedPrecondition, codes.ResourceExhausted}
	if noRoom(err) || !slices.Contains(own, status.Code(err)) {
		return err
	}
	*e.result = OrderResult{Future: future, Err: err}
	return nil
}

// batchLength returns how many of the first orders go into one call, which is at least one.
func batchLength(pending []batchEntry) int {
	pending = pending[:min(len(pending), orderspec.MaxBatch)]
	accounts, size := map[string]string{}, 0
	for i, order := range pending {
		size += protowire.SizeTag(1) + protowire.SizeBytes(proto.Size(order.request))
		key, _ := orderspec.Key(order.request)
		// Of two orders with one number the first must win, even if its account alone has no room.
		account, repeated := accounts[key]
		if size > orderspec.MaxRequestBytes || repeated && key != "" && account != order.request.GetAccount() {
			return max(i, 1)
		}
		accounts[key] = order.request.GetAccount()
	}
	return len(pending)
}

// sendBatch sends a batch, and then again what is worth another try, until each order has its result.
func (c *Client) sendBatch(ctx context.Context, batch []batchEntry) error {
	retry := retrier{patience: c.patience}
	for {
		request := new(ordersv1.OrderBatchRequest)
		for _, order := range batch {
			request.Orders = append(request.Orders, order.request)
		}
		response, err := c.Orders.OrderBatch(ctx, request)
		switch {
		case refusedAsABatch(err):
			return c.sendSingly(ctx, batch)
		case err != nil:
			return err
		case len(response.GetResults()) != len(batch):
			return status.Errorf(codes.Internal, "the server gave %d results for %d orders", len(response.GetResults()), len(batch))
		}
		var left []batchEntry
		var cause error
		for i, result := range response.GetResults() {
			if err := batch[i].record(c.outcomeOf(result)); err == nil {
				batch[i].result.Cancelled = result.GetCancelled()
			} else if left = append(left, batch[i]); cause == nil || !temporary(err) {
				cause = err
			}
		}
		if cause == nil || !temporary(cause) {
			return cause
		}
		if len(left) < len(batch) { // A queue that moves is no outage.
			retry.reset()
		}
		if err := retry.wait(ctx, cause); err != nil {
			return err
		}
		batch = left
	}
}

// refusedAsABatch reports whether the orders may fare better one by one. A single
// order that is too large, or cannot be encoded or decoded, spoils the whole request.
func refusedAsABatch(err error) bool {
	return !noRoom(err) && slices.Contains([]codes.Code{codes.ResourceExhausted, codes.InvalidArgument, codes.Internal}, status.Code(err))
}

// sendSingly waits for each answer before it sends the next order, which keeps their sequence.
func (c *Client) sendSingly(ctx context.Context, batch []batchEntry) error {
	for _, order := range batch {
		if _, err := proto.Marshal(order.request); err != nil {
			order.result.Err = fault.New(codes.InvalidArgument, "INVALID_FIELD", "the order cannot be encoded: %v", err)
		} else if err := order.record(c.Order(ctx, order.request)); err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) outcomeOf(result *ordersv1.OrderResult) (*Future[*wrapperspb.StringValue], error) {
	code, message := codes.Code(result.GetFailure().GetCode()), result.GetFailure().GetMessage()
	switch {
	case result.GetTicketId() != "":
		return Follow[*wrapperspb.StringValue](c, result.GetTicketId()), nil
	case code == codes.OK:
		return nil, status.Error(codes.Internal, "the server gave an order neither a ticket nor a failure")
	case result.GetRetryDelay() != nil:
		return nil, fault.Later(code, result.GetReason(), result.GetRetryDelay().AsDuration(), "%s", message)
	default:
		return nil, fault.New(code, result.GetReason(), "%s", message)
	}
}
