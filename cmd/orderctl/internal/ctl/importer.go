package ctl

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"strings"
	"time"

	"google.golang.org/grpc/status"

	"github.com/orderd/orderd/client"
	"github.com/orderd/orderd/cmd/orderctl/internal/orderfile"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/orderspec"
)

type importCounts struct {
	Accepted int `json:"accepted"`
	Bad      int `json:"bad"`
	Erased   int `json:"erased,omitempty"`
	Expired  int `json:"expired,omitempty"`

	parsed   int // Entries that were orders, valid or not.
	foreign  int // Lines that look like another format than JSON.
	finished int // Accepted ones that carry a final status.
}

// An importer submits the entries of a file in their order, and counts what becomes of them.
type importer struct {
	app
	importCounts
	dryRun *dryRun // It answers in place of the server during a dry run.
}

// submit returns only an error that every later order would meet as well.
func (m *importer) submit(ctx context.Context, entries []orderfile.Entry) error {
	var orders []*ordersv1.OrderRequest
	for _, entry := range entries {
		if entry.Problem == nil && !entry.Erased {
			orders = append(orders, entry.Order)
		}
	}
	results, stopped := m.send(ctx, orders)
	for _, entry := range entries {
		if entry.Problem == nil && !entry.Erased {
			entry.Problem, results = results[0].Err, results[1:]
		}
		if stopped == nil || !errors.Is(entry.Problem, stopped) {
			m.count(ctx, entry)
		}
	}
	return stopped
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

func (m *importer) count(ctx context.Context, entry orderfile.Entry) {
	m.advance(entry.Bytes)
	if entry.Order != nil {
		m.parsed++
	} else if entry.Foreign {
		m.foreign++
	}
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
	case m.cameTooLate(ctx, entry.Order):
		m.Expired++
		m.note("%s: order %s is past its expiry time, so it is cancelled and not sent", entry.Place, numberOf(entry.Order))
	default:
		m.Accepted++
		if entry.Finished {
			m.finished++
		}
	}
}

// cameTooLate asks the server about an order whose expiry time has passed, since an
// earlier import may have been in time.
func (m *importer) cameTooLate(ctx context.Context, order *ordersv1.OrderRequest) bool {
	past := order.GetExpireTime() != nil && time.Now().After(order.GetExpireTime().AsTime())
	if !past || m.dryRun != nil {
		return past
	}
	stored, err := m.getOrder(ctx, numberOf(order))
	return err == nil && expiredOnArrival(stored)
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
	if m.Erased > 0 {
		others = fmt.Sprintf(", %d skipped as erased", m.Erased)
	}
	if m.Expired > 0 {
		others += fmt.Sprintf(", %d expired", m.Expired)
	}
	m.printf("%d %s, %d bad%s.", m.Accepted, verb, m.Bad, others)
	m.printTable(totalsTable(totals))
}

// conclude gives the warnings that the counts call for, and the command's error.
func (m *importer) conclude(stopped error) error {
	if m.finished > 0 {
		m.note("Warning: a final status is ignored, on %d of the lines. A store that lacks such an order fulfils it afresh, "+
			"even a cancelled or rejected one. To move a store with its history, use orderd copy.", m.finished)
	}
	if m.foreign > 0 && m.parsed == 0 {
		m.note("The input was read as JSON. If it is CSV, add --csv. If it is compressed, unpack it first.")
	}
	switch {
	case stopped != nil:
		m.note("The import stopped early. Running it again is safe: no order is stored twice.")
		return stopped
	case m.Bad > 0 && m.dryRun != nil:
		return &failure{exit: exitUsage, message: "the orders named above would not be imported"}
	case m.Bad > 0:
		return &failure{exitUsage, "the orders named above were not imported", "Correct them and import the file again: no order is stored twice."}
	case m.Expired > 0:
		return &failure{exit: exitFailed, message: "the orders named above have expired"}
	case m.parsed == 0:
		m.note("The input holds no orders.")
	}
	return nil
}
