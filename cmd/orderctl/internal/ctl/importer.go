package ctl

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/orderd/orderd/client"
	"github.com/orderd/orderd/cmd/orderctl/internal/orderfile"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/orderspec"
)

type importCounts struct {
	Accepted  int `json:"accepted"`
	Bad       int `json:"bad"`
	Skipped   int `json:"skipped,omitempty"`
	Erased    int `json:"erased,omitempty"`
	Cancelled int `json:"cancelled,omitempty"`
}

// An importer submits the entries of a file in their order, and counts what becomes of them.
type importer struct {
	app
	importCounts
	skippedFor map[string]int // By reason.
	dryRun     *dryRun        // It answers in place of the server during a dry run.
}

// submit returns only an error that every later order would meet as well.
func (m *importer) submit(ctx context.Context, entries []orderfile.Entry) error {
	var orders []*ordersv1.OrderRequest
	for i, entry := range entries {
		if !isToSend(entry) {
			continue
		}
		// A late order is not sent, so that its number stays free for a corrected one.
		switch err := m.checkInTime(ctx, entry.Order); {
		case errors.Is(err, errExpired):
			entries[i].Problem = err
		case err != nil:
			return err
		default:
			orders = append(orders, entry.Order)
		}
	}
	results, stopped := m.send(ctx, orders)
	for _, entry := range entries {
		var result client.OrderResult
		if isToSend(entry) {
			result, results = results[0], results[1:]
			if entry.Problem = result.Err; entry.Problem == nil {
				entry.Problem = m.checkInTime(ctx, entry.Order) // It may have expired while the queue was full.
			}
		}
		if stopped == nil || !errors.Is(entry.Problem, stopped) {
			m.count(ctx, entry, result.Cancelled)
		}
	}
	return stopped
}

func isToSend(entry orderfile.Entry) bool {
	return entry.Problem == nil && entry.Skipped == "" && !entry.Erased
}

// send is OrderBatch with no end to its patience for a full queue, since a file may be far longer than the queue.
func (m *importer) send(ctx context.Context, orders []*ordersv1.OrderRequest) ([]client.OrderResult, error) {
	if m.dryRun != nil {
		return m.dryRun.orderBatch(orders), nil
	}
	for {
		results, err := m.OrderBatch(ctx, orders) // Those that got in on an earlier round are repeats.
		if !noRoom(err) {
			return results, err
		}
		pause, _ := fault.Pause(err)
		select {
		case <-time.After(cmp.Or(pause, time.Second)):
		case <-ctx.Done():
			return results, err
		}
	}
}

func (m *importer) count(ctx context.Context, entry orderfile.Entry, cancelled bool) {
	m.advance(entry.Bytes)
	if client.Reason(entry.Problem) == orderErased {
		entry.Erased, entry.Problem = true, m.compareWithErased(ctx, entry.Order)
	}
	switch {
	case entry.Problem != nil:
		m.Bad++
		m.note("%s: %s", entry.Place, status.Convert(entry.Problem).Message())
	case entry.Erased:
		m.Erased++
		m.note("%s: order %s has been erased, and is skipped", entry.Place, numberOf(entry.Order))
	case cancelled:
		m.Cancelled++
		m.note("%s: order %s has been cancelled, and stays so", entry.Place, numberOf(entry.Order))
	case entry.Skipped != "":
		m.Skipped++
		m.skippedFor[entry.Skipped]++
	default:
		m.Accepted++
	}
}

var errExpired = errors.New("is past its expiry time")

// checkInTime asks the server about an order whose expiry time has passed, since an
// earlier import may have been in time.
func (m *importer) checkInTime(ctx context.Context, order *ordersv1.OrderRequest) error {
	if order.GetExpireTime() == nil || time.Now().Before(order.GetExpireTime().AsTime()) {
		return nil
	}
	if m.dryRun == nil {
		if stored, err := m.getOrder(ctx, numberOf(order)); status.Code(err) != codes.NotFound && !expiredOnArrival(stored) {
			return err
		}
	}
	return fmt.Errorf("order %s %w", numberOf(order), errExpired)
}

// compareWithErased keeps a new order that reuses an erased one's number from being
// skipped as a repeat, as far as what is left of the erased one can tell.
func (m *importer) compareWithErased(ctx context.Context, order *ordersv1.OrderRequest) error {
	erased, err := m.getOrder(ctx, numberOf(order))
	if err != nil {
		return err
	}
	if orderspec.Total(order.GetItems()).Cmp(big.NewInt(erased.GetTotal())) != 0 || !strings.EqualFold(order.GetCurrency(), erased.GetCurrency()) {
		return fmt.Errorf("the number %s belongs to an erased order with another total; give this order a number of its own", numberOf(order))
	}
	return nil
}

func (m *importer) printCounts(complete bool) {
	totals := m.dryRun.totals()
	if m.json {
		m.printJSON(json.Marshal(struct {
			importCounts
			Complete bool            `json:"complete"`
			DryRun   bool            `json:"dryRun,omitempty"`
			Totals   []currencyTotal `json:"totals,omitempty"`
		}{m.importCounts, complete, m.dryRun != nil, totals}))
		return
	}
	verb, others := "accepted", ""
	if m.dryRun != nil {
		verb = "would be submitted"
	}
	if m.Skipped > 0 {
		others = fmt.Sprintf(", %d skipped", m.Skipped)
	}
	if m.Erased > 0 {
		others += fmt.Sprintf(", %d skipped as erased", m.Erased)
	}
	if m.Cancelled > 0 {
		others += fmt.Sprintf(", %d skipped as cancelled", m.Cancelled)
	}
	m.printf("%d %s, %d bad%s.", m.Accepted, verb, m.Bad, others)
	m.printTable(totalsTable(totals))
}

// conclude gives the warnings that the counts call for, and the command's error.
func (m *importer) conclude(stopped error) error {
	for _, reason := range slices.Sorted(maps.Keys(m.skippedFor)) {
		m.note("Skipped %d because %s.", m.skippedFor[reason], reason)
	}
	if m.Cancelled > 0 {
		m.note("To send a cancelled order after all, give it a new number, or reopen it with orderctl ticket retry --force.")
	}
	switch {
	case stopped != nil:
		m.note("The import stopped early. Running it again is safe: no order is stored twice.")
		return stopped
	case m.Bad > 0 && m.dryRun != nil:
		return &failure{exit: exitUsage, message: "the orders named above would not be imported"}
	case m.Bad > 0:
		return &failure{exitUsage, "the orders named above were not imported", "Correct them and import the file again: no order is stored twice."}
	case m.importCounts == importCounts{}:
		m.note("The input holds no orders.")
	}
	return nil
}
