package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

const (
	fullLine = 1000
	// minSize gives the smallest store, a tenth of a tenth, something to hold.
	minSize = 1000
	// years outlasts any cached store.
	years = 40000 * time.Hour
	// pausedAccount holds all orders of the shape that is named for it.
	pausedAccount = "paused"
)

// kind is a way for a store to be big.
type kind struct {
	name, holds string
	divisor     int64 // It holds --size divided by this many orders.
	calls       int64 // Unfinished calls for each order.
	accounts    accounts
	// form, if set, makes its orders instead of newOrder.
	form orderForm
	// dress, if set, changes each order that fills the store.
	dress func(*ordersv1.OrderRequest)
	// share is the target for its throughput, as a share of an empty store's.
	share float64
}

// address stands for the personal data of a real order.
var address = map[string]string{"address": strings.Repeat("1 Long Street, ", 40)}

var kinds = []kind{
	{name: "finished", holds: "finished", divisor: 1, accounts: merchants, share: 0.9},
	{name: "addressed", holds: "finished, with addresses", divisor: 1, accounts: merchants, share: 0.75,
		dress: func(order *ordersv1.OrderRequest) { order.Metadata = address }},
	{name: "waiting", holds: "waiting, of 1,000 accounts", divisor: 1, calls: 1, accounts: merchants, share: 0.7},
	{name: "few", holds: "waiting, of 3 accounts", divisor: 1, calls: 1, accounts: 3, share: 0.75},
	{name: "many", holds: "waiting, each of its own account", divisor: 1, calls: 1, accounts: customers, share: 0.6},
	{name: "paused", holds: "of a paused account", divisor: 1, calls: 1, accounts: merchants, share: 0.75,
		dress: func(order *ordersv1.OrderRequest) { order.Account = pausedAccount }},
	{name: "scheduled", holds: "scheduled", divisor: 1, calls: 1, accounts: merchants, share: 0.9,
		dress: func(order *ordersv1.OrderRequest) { order.StartTime = timestamppb.New(time.Now().Add(years)) }},
	{name: "callbacks", holds: "waiting for a callback", divisor: 1, calls: 1, accounts: merchants, share: 0.9},
	{name: "retrying", holds: "retrying", divisor: 10, calls: 1, accounts: merchants, share: 0.75},
	{name: "lines", holds: "full lines", divisor: 10 * fullLine, calls: fullLine, accounts: merchants, share: 0.75},
}

// The stores that rows of the features part start from. Their orders are confirmed.
var (
	history = &kind{name: "real", holds: "real orders", divisor: 1, form: realOrder}
	recent  = &kind{name: "real", holds: "real orders", divisor: 50, form: realOrder}
	bulky   = &kind{name: "large", holds: "large orders", divisor: 1000, form: largeOrder}
)

func kindNamed(name string) *kind {
	return &kinds[slices.IndexFunc(kinds, func(k kind) bool { return k.name == name })]
}

func kindNames() (names []string) {
	for _, k := range kinds {
		names = append(names, k.name)
	}
	return names
}

// shape is a big store of some kind and size. It has order 0 confirmed, for lookups,
// and orders 1 to n in the state that it is named for. Its pool is paused.
type shape struct {
	*kind
	n   int64
	old bool // The baseline fills it, and so it has that schema.
}

func (l *lab) shapeOf(k *kind) shape { return shape{kind: k, n: max(1, int64(l.Size)/k.divisor)} }

func (l *lab) shapes() (shapes []shape) {
	for _, name := range l.Shapes {
		shapes = append(shapes, l.shapeOf(kindNamed(name)))
	}
	return shapes
}

func (s shape) tenth() shape { return shape{kind: s.kind, n: max(1, s.n/10)} }

func (s shape) String() string { return fmt.Sprintf("%s %s", count(s.n), s.holds) }

// order returns the shape's order with this number.
func (s shape) order(n int64) *ordersv1.OrderRequest {
	if s.form != nil {
		return s.form(n)
	}
	order := newOrder(n, s.accounts)
	if s.dress != nil {
		s.dress(order)
	}
	return order
}

// unfinished is how many calls of the store have yet to finish.
func (s shape) unfinished() int64 { return s.n * s.calls }

func unfinished(pool *activev1.Pool) int64 {
	return pool.GetQueued() + pool.GetRunning() + pool.GetRetrying()
}
