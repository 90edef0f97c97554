package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

// pageSize is small enough for a store and its tenth to fill the same pages.
const pageSize = 10

// bigStore is a server on a copy of a cached store.
type bigStore struct {
	*server
	shape  shape
	middle *timestamppb.Timestamp // when the middle order was created
}

// anyOrder returns the number of one of the shape's orders.
func (b *bigStore) anyOrder() int64 { return 1 + rand.Int64N(b.shape.n) }

func (b *bigStore) anyAccount() string { return b.shape.order(b.anyOrder()).GetAccount() }

type read struct {
	name string
	call func(context.Context, *bigStore) error
}

// reads lists every way to read a store. Filters that match nothing are among
// them, since that is when a missing index scans everything.
func reads() []read {
	all := []read{
		{"GetOrder", func(ctx context.Context, b *bigStore) error {
			_, err := b.GetOrder(ctx, &ordersv1.GetOrderRequest{OrderId: orderID(b.anyOrder())})
			return err
		}},
		{"GetPool", func(ctx context.Context, b *bigStore) error {
			_, err := b.GetPool(ctx, &activev1.GetPoolRequest{})
			return err
		}},
		{"/metrics", func(ctx context.Context, b *bigStore) error {
			_, err := b.scrape(ctx)
			return err
		}},
	}
	return append(append(all, orderLists()...), ticketLists()...)
}

func orderLists() (lists []read) {
	type request = ordersv1.ListOrdersRequest
	add := func(filter string, build func(*bigStore) *request) {
		lists = append(lists, read{"ListOrders, " + filter, func(ctx context.Context, b *bigStore) error {
			r := build(b)
			r.PageSize = pageSize
			_, err := b.ListOrders(ctx, r)
			return err
		}})
	}
	add("no filter", func(*bigStore) *request { return &request{} })
	add("account", func(b *bigStore) *request { return &request{Account: b.anyAccount()} })
	add("since", func(b *bigStore) *request { return &request{Since: b.middle} })
	add("until", func(b *bigStore) *request { return &request{Until: b.middle} })
	add("finished in 10 ms", func(b *bigStore) *request {
		return &request{FinishedSince: b.middle, FinishedUntil: timestamppb.New(b.middle.AsTime().Add(10 * time.Millisecond))}
	})
	for status := ordersv1.Status_STATUS_ACCEPTED; status <= ordersv1.Status_STATUS_CANCELLED; status++ {
		add(spell(status.String()), func(*bigStore) *request { return &request{Status: status} })
	}
	return lists
}

func ticketLists() (lists []read) {
	type request = activev1.ListTicketsRequest
	add := func(filter string, build func(*bigStore) *request) {
		lists = append(lists, read{"ListTickets, " + filter, func(ctx context.Context, b *bigStore) error {
			r := build(b)
			r.PageSize = pageSize
			_, err := b.ListTickets(ctx, r)
			return err
		}})
	}
	add("no filter", func(*bigStore) *request { return &request{} })
	add("method Order", func(*bigStore) *request { return &request{Method: ordersv1.OrderService_Order_FullMethodName} })
	add("method FindOrderDetails", func(*bigStore) *request {
		return &request{Method: ordersv1.OrderService_FindOrderDetails_FullMethodName}
	})
	add("key", func(b *bigStore) *request { return &request{Key: strconv.FormatInt(orderID(b.anyOrder()), 10)} })
	add("group", func(b *bigStore) *request { return &request{Group: b.anyAccount()} })
	add("since", func(b *bigStore) *request { return &request{Since: b.middle} })
	for state := activev1.State_STATE_QUEUED; state <= activev1.State_STATE_CANCELLED; state++ {
		add(spell(state.String()), func(*bigStore) *request { return &request{State: state} })
	}
	return lists
}

// spell turns STATE_QUEUED into "state queued".
func spell(enum string) string { return strings.ToLower(strings.ReplaceAll(enum, "_", " ")) }

// readCost is the median time of a read in each round.
type readCost struct {
	name        string
	full, tenth sample
}

func (c readCost) growth() sample { return c.full.over(c.tenth) }

// readCosts alternates between the stores call by call. Reads are so short that
// anything longer would measure the scheduler.
func (l *lab) readCosts(ctx context.Context, full, tenth *bigStore) (costs []readCost, _ error) {
	for _, r := range reads() {
		cost := readCost{name: r.name}
		for range l.Rounds {
			var onFull, onTenth sample
			for more := during(l.Duration / 50); more(); {
				pairs, err := interleave(4, []*bigStore{full, tenth}, func(b *bigStore) (float64, error) {
					start := time.Now()
					err := r.call(ctx, b)
					return millisecondsSince(start), err
				})
				if err != nil {
					return nil, fmt.Errorf("%s: %w", r.name, err)
				}
				onFull, onTenth = append(onFull, pairs[0]...), append(onTenth, pairs[1]...)
			}
			cost.full, cost.tenth = append(cost.full, onFull.median()), append(cost.tenth, onTenth.median())
		}
		costs = append(costs, cost)
	}
	return costs, nil
}
