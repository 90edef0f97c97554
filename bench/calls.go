package main

import (
	"context"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

// calls times a call that leaves no work behind. It returns how many orders it dealt with.
func calls(call func(context.Context, *server) (int, error)) func(context.Context, *trial) (float64, error) {
	return func(ctx context.Context, t *trial) (float64, error) {
		s, err := t.start(ctx, noBackend...)
		if err != nil {
			return 0, err
		}
		return t.rate(func(d time.Duration) (int64, error) {
			var orders atomic.Int64
			_, err := drive(ctx, callers, during(d), func(ctx context.Context) error {
				n, err := call(ctx, s)
				orders.Add(int64(n))
				return err
			})
			return orders.Load(), err
		})
	}
}

// anyStored returns the serial number of an order that the store held at the start.
func (s *server) anyStored() int64 { return 1 + rand.Int64N(s.inherited) }

func watchLookup(ctx context.Context, s *server) (int, error) {
	ticket, err := s.FindOrderDetails(ctx, &ordersv1.FindOrderDetailsRequest{OrderNumber: orderNumber(s.anyStored())})
	if err != nil {
		return 0, err
	}
	return 1, s.watch(ctx, ticket.GetId())
}

func getOrder(ctx context.Context, s *server) (int, error) {
	_, err := s.GetOrder(ctx, &ordersv1.GetOrderRequest{OrderNumber: orderNumber(s.anyStored())})
	return 1, err
}

func getOrderByHTTP(ctx context.Context, s *server) (int, error) {
	_, err := fetch(ctx, httpClient, http.MethodGet, s.httpURL+"/v1/orders/"+orderNumber(s.anyStored()), nil)
	return 1, err
}

func listAccount(ctx context.Context, s *server) (int, error) {
	page, err := s.ListOrders(ctx, &ordersv1.ListOrdersRequest{Account: merchants.of(s.anyStored())})
	return len(page.GetOrders()), err
}

func listEvents(ctx context.Context, s *server) (int, error) {
	page, err := s.ListOrderEvents(ctx, &ordersv1.ListOrderEventsRequest{PageSize: 100})
	return len(page.GetEvents()), err
}

func amendAndCancel(ctx context.Context, s *server) (int, error) {
	order := s.next(realOrder)
	order.StartTime = timestamppb.New(time.Now().Add(time.Hour))
	if _, err := s.Order(ctx, order); err != nil {
		return 0, err
	}
	order.Items = order.GetItems()[:1]
	if _, err := s.AmendOrder(ctx, &ordersv1.AmendOrderRequest{Order: order}); err != nil {
		return 0, err
	}
	_, err := s.CancelOrder(ctx, &ordersv1.CancelOrderRequest{OrderNumber: order.GetOrderNumber()})
	return 1, err
}
