package ctl

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/orderd/orderd/client"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

type eraseCommand struct {
	Numbers []orderNumber `arg:"" optional:"" name:"id" help:"The orders' numbers or ids."`
	Account string        `help:"Erase every finished order of this account."`
	DryRun  bool          `help:"List the orders and change nothing."`
}

func (eraseCommand) Help() string {
	return "This cannot be undone. An order's number, status, total, currency and times stay, and it can never be sent or retried again."
}

func (c *eraseCommand) Validate() error {
	if (len(c.Numbers) == 0) == (c.Account == "") {
		return errors.New("say which orders: either their ids, or else --account")
	}
	return nil
}

// An eraser counts what becomes of the orders that it is given, from any goroutine.
type eraser struct {
	app
	dryRun                      bool
	erased, unfinished, missing atomic.Int64
}

func (c *eraseCommand) Run(ctx context.Context, a app) error {
	// Without this, a dry run or an empty list would pass for a success.
	if a.serverIsFirstRelease(ctx) {
		return &failure{exitOther, "the server is too old for erasing orders", adviceToUpgrade}
	}
	job := &eraser{app: a, dryRun: c.DryRun}
	if c.DryRun {
		return job.rehearse(ctx, c)
	}
	// The list is complete before anything changes, because an erased order leaves its account's list.
	numbers := c.Numbers
	if c.Account != "" {
		for order, err := range a.allOrders(ctx, &ordersv1.ListOrdersRequest{Account: c.Account, PageSize: largestPage}) {
			if err != nil {
				return err
			}
			numbers = append(numbers, numberOf(order))
		}
	}
	return job.conclude(inParallel(ctx, a.console, "erasing", numbers, job.erase))
}

func (e *eraser) erase(ctx context.Context, name orderNumber) error {
	_, err := e.Orders.EraseOrder(ctx, &ordersv1.EraseOrderRequest{OrderNumber: string(name)})
	return e.count(name, err)
}

// count returns only an error that the other orders would meet as well.
func (e *eraser) count(name orderNumber, err error) error {
	switch {
	case err == nil:
		e.erased.Add(1)
	case client.Reason(err) == "NOT_FINISHED":
		e.countUnfinished(name)
	case status.Code(err) == codes.NotFound:
		e.missing.Add(1)
		e.note("There is no order %s.", name)
	default:
		return err
	}
	return nil
}

func (e *eraser) countUnfinished(name orderNumber) {
	const mostNamed = 20
	if n := e.unfinished.Add(1); n <= mostNamed {
		e.note("Order %s is unfinished, and is skipped.", name)
	} else if n == mostNamed+1 {
		e.note("So are more, which orderctl list shows.")
	}
}

// rehearse prints the orders that would be erased.
func (e *eraser) rehearse(ctx context.Context, c *eraseCommand) error {
	var rows table
	consider := func(order *ordersv1.OrderDetails) {
		if order.GetFinishTime() == nil {
			e.countUnfinished(numberOf(order))
			return
		}
		e.erased.Add(1)
		rows = append(rows, orderRow(order))
	}
	for _, name := range c.Numbers {
		if order, err := e.getOrder(ctx, name); err == nil {
			consider(order)
		} else if err := e.count(name, err); err != nil {
			return err
		}
	}
	if c.Account != "" {
		for order, err := range e.allOrders(ctx, &ordersv1.ListOrdersRequest{Account: c.Account, PageSize: largestPage}) {
			if err != nil {
				return err
			}
			consider(order)
		}
	}
	if !e.json {
		e.printTable(rows.under(orderHeading...))
	}
	return e.conclude(nil)
}

// conclude prints the counts, and fails unless every order is erased.
func (e *eraser) conclude(stopped error) error {
	counts := struct {
		Erased     int64 `json:"erased"`
		Unfinished int64 `json:"unfinished"`
		NotFound   int64 `json:"notFound,omitempty"`
		DryRun     bool  `json:"dryRun,omitempty"`
	}{e.erased.Load(), e.unfinished.Load(), e.missing.Load(), e.dryRun}
	switch {
	case e.json:
		e.printJSON(json.Marshal(counts))
	case e.dryRun:
		e.printf("%d would be erased, %d still unfinished.", counts.Erased, counts.Unfinished)
	default:
		e.printf("%d erased, %d still unfinished.", counts.Erased, counts.Unfinished)
	}
	switch {
	case stopped != nil:
		e.note("The erasure stopped early. Running it again is safe.")
		return stopped
	case counts.NotFound > 0:
		return &failure{exitNotFound, fmt.Sprintf("%d of the orders were not found", counts.NotFound), "Check the ids and --server."}
	case counts.Unfinished > 0 && !e.dryRun:
		return &failure{exitConflict, "the unfinished orders were not erased", "Wait for them to finish, or cancel them, and then run the command again."}
	case counts.Erased+counts.Unfinished == 0:
		e.note("The account has no orders. Its name must match exactly, and orders that are erased no longer have one.")
	}
	return nil
}
