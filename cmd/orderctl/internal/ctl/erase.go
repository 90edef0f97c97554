package ctl

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/orderd/orderd/client"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

type eraseCommand struct {
	Numbers []orderNumber `arg:"" optional:"" name:"id" help:"The orders' numbers or ids."`
	Account string        `help:"Erase every finished order of this account. If none is left, remove its limits and pauses too."`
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
	wouldErase                  table // Filled by a dry run.
	hadLimit                    bool  // The account had a limit or a pause of its own.
}

func (c *eraseCommand) Run(ctx context.Context, a app) error {
	job := &eraser{app: a, dryRun: c.DryRun}
	var err error
	if c.Account != "" {
		err = job.eraseAccount(ctx, c.Account)
	} else {
		err = job.eraseOrders(ctx, c.Numbers)
	}
	return job.conclude(err)
}

func (e *eraser) eraseOrders(ctx context.Context, numbers []orderNumber) error {
	if !e.dryRun {
		return inParallel(ctx, e.console, "erasing", numbers, func(ctx context.Context, name orderNumber) error {
			_, err := e.Orders.EraseOrder(ctx, &ordersv1.EraseOrderRequest{OrderNumber: string(name)})
			return e.count(name, err)
		})
	}
	for _, name := range numbers {
		if order, err := e.getOrder(ctx, name); err == nil {
			e.preview(order)
		} else if err := e.count(name, err); err != nil {
			return err
		}
	}
	return nil
}

func (e *eraser) eraseAccount(ctx context.Context, account string) error {
	// The list is complete before anything changes, because an erased order leaves it.
	var numbers []orderNumber
	for order, err := range e.allOrders(ctx, &ordersv1.ListOrdersRequest{Account: account, PageSize: largestPage}) {
		switch {
		case err != nil:
			return err
		case e.dryRun:
			e.preview(order)
		default:
			numbers = append(numbers, numberOf(order))
		}
	}
	// While an order is unfinished the limits stay, or the end of a pause would ship it.
	if err := e.eraseOrders(ctx, numbers); err != nil || e.unfinished.Load() > 0 {
		return err
	}
	return e.removeLimits(ctx, account)
}

// removeLimits also asks for those that the account does not have, since that
// clears its name from the audit entries of the limits that it once had.
func (e *eraser) removeLimits(ctx context.Context, account string) error {
	pool, err := e.Pool.GetPool(ctx, &activev1.GetPoolRequest{})
	if err != nil {
		return err
	}
	e.hadLimit = slices.ContainsFunc(pool.GetLimits(), func(l *activev1.Limit) bool { return l.GetGroup() == account && kinds[l.GetMethod()] != "" })
	if e.dryRun {
		return nil
	}
	// An order that came during the erasure is held by the limits too.
	if left, err := e.hasOrders(ctx, account); err != nil {
		return err
	} else if left {
		return &failure{exit: exitConflict, message: "the account has placed another order since the erasure began"}
	}
	for method := range kinds {
		none := &activev1.Limit{Method: method, Scope: &activev1.Limit_Group{Group: account}}
		if _, err := e.Pool.SetLimit(ctx, &activev1.SetLimitRequest{Limit: none, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"*"}}}); err != nil {
			return err
		}
	}
	return nil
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

// preview counts an order as erasing it would.
func (e *eraser) preview(order *ordersv1.OrderDetails) {
	if order.GetFinishTime() == nil {
		e.countUnfinished(numberOf(order))
		return
	}
	e.erased.Add(1)
	e.wouldErase = append(e.wouldErase, orderRow(order))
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
		e.printTable(e.wouldErase.under(orderHeading...))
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
	case e.hadLimit:
		e.note("The account's limits and pauses go with its orders.")
	case counts.Erased+counts.Unfinished == 0:
		return &failure{exitNotFound, "the account has no orders", "Its name must match exactly, and orders that are erased no longer have one."}
	}
	return nil
}
