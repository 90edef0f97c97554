//go:build integration

package cluster

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/test/cluster/history"
)

// contest places an order that stays unfinished for a while, and may have a start or an
// expiry time. A callback, a forced cancel and an amendment then race with its attempts.
func (c customer) contest(ctx context.Context) error {
	c.account = []string{history.TurnedAway, history.CallsBack}[c.dice.IntN(2)] + c.account
	request := c.request()
	switch soon := timestamppb.New(time.Now().Add(c.someTime())); c.dice.IntN(3) {
	case 0:
		request.StartTime = soon
	case 1:
		request.ExpireTime = soon
	}
	order, err := c.order(ctx, request)
	if err != nil {
		return err
	}

	callback := &ordersv1.CompleteOrderRequest{OrderId: c.id, Answer: &ordersv1.CompleteOrderRequest_Receipt{Receipt: history.Callback}}
	if c.dice.IntN(3) == 0 {
		callback.Answer = &ordersv1.CompleteOrderRequest_Rejection{Rejection: history.Callback}
	}
	refund := &ordersv1.CancelOrderRequest{OrderId: c.id, Force: true, Reason: "refunded"}
	amendment := &ordersv1.AmendOrderRequest{Order: proto.CloneOf(request), Force: true}
	amendment.Order.Items[0].Quantity = history.AmendedQuantity

	var racers errgroup.Group
	maybe := func(rpc string, send func() (*ordersv1.OrderDetails, error)) *history.Request {
		if c.dice.IntN(2) == 0 {
			return nil
		}
		sent, delay := &history.Request{}, c.someTime()
		racers.Go(func() (err error) {
			time.Sleep(delay)
			if sent.Answer, err = send(); err != nil && status.Code(err) != codes.FailedPrecondition {
				return fmt.Errorf("%s: %w", rpc, err)
			}
			return nil
		})
		return sent
	}
	orders := c.client.Orders
	c.contested(history.Contest{
		Ticket:   order.Ticket,
		Complete: maybe("CompleteOrder", func() (*ordersv1.OrderDetails, error) { return orders.CompleteOrder(ctx, callback) }),
		Cancel:   maybe("CancelOrder", func() (*ordersv1.OrderDetails, error) { return orders.CancelOrder(ctx, refund) }),
		Amend:    maybe("AmendOrder", func() (*ordersv1.OrderDetails, error) { return orders.AmendOrder(ctx, amendment) }),
	})
	return racers.Wait()
}
