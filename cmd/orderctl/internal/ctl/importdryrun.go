package ctl

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"maps"
	"math/big"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/orderd/orderd/client"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/orderspec"
)

// A dryRun answers valid orders as a server with an empty store would, and adds them up.
type dryRun struct {
	seed    maphash.Seed
	digests map[uint64]uint64 // Of each order, by that of its key. Millions must fit in memory.
	orders  map[string]int    // By currency, as are the sums.
	sums    map[string]*big.Int
}

func newDryRun() *dryRun {
	return &dryRun{seed: maphash.MakeSeed(), digests: map[uint64]uint64{}, orders: map[string]int{}, sums: map[string]*big.Int{}}
}

func (d *dryRun) orderBatch(orders []*ordersv1.OrderRequest) []client.OrderResult {
	results := make([]client.OrderResult, len(orders))
	for i, order := range orders {
		results[i].Err = d.order(proto.CloneOf(order))
	}
	return results
}

func (d *dryRun) order(order *ordersv1.OrderRequest) error {
	key, err := orderspec.Key(order)
	if err = cmp.Or(err, orderspec.CheckNew(order)); err != nil {
		return err
	}
	orderspec.Normalize(order)
	order.OrderId, order.OrderNumber, order.Priority = 0, "", 0 // A repeat may differ in these.
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(order)
	if err != nil {
		return err
	}
	name, digest := maphash.String(d.seed, key), maphash.Bytes(d.seed, encoded)
	if first, repeated := d.digests[name]; repeated && first != digest {
		return fmt.Errorf("an earlier order in the file has the number %s, and differs from this one", key)
	} else if !repeated {
		currency, sum := order.GetCurrency(), orderspec.Total(order.GetItems())
		d.digests[name], d.sums[currency] = digest, sum.Add(sum, cmp.Or(d.sums[currency], new(big.Int)))
		d.orders[currency]++
	}
	return nil
}

type currencyTotal struct {
	Currency string `json:"currency"`
	Orders   int    `json:"orders"`
	Total    string `json:"total"` // As in 20.86.
}

// totals counts a repeated order once. A nil dryRun has none.
func (d *dryRun) totals() (totals []currencyTotal) {
	if d == nil {
		return nil
	}
	for _, currency := range slices.Sorted(maps.Keys(d.sums)) {
		totals = append(totals, currencyTotal{currency, d.orders[currency], orderspec.FormatAmount(d.sums[currency], currency)})
	}
	return totals
}

func totalsTable(totals []currencyTotal) table {
	var rows table
	for _, t := range totals {
		rows = append(rows, []string{cmp.Or(t.Currency, "-"), strconv.Itoa(t.Orders), t.Total})
	}
	return rows.under("CURRENCY", "ORDERS", "TOTAL")
}
