package ctl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/text/unicode/norm"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/orderd/orderd/client"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

type eraseCommand struct {
	Numbers  []orderNumber `arg:"" optional:"" name:"id" help:"The orders' numbers or ids."`
	Customer string        `help:"Erase every finished order of this customer, in any letter case. The orders keep their accounts."`
	Account  string        `help:"Erase every finished order of this account. If none is left, remove its limits and pauses too."`
	Reason   string        `placeholder:"TEXT" help:"Why, for the audit trail. It outlasts the erasure, so name nobody."`
	DryRun   bool          `help:"List the orders and change nothing."`
}

func (eraseCommand) Help() string {
	return "This cannot be undone. An order's number, status, total, currency and times stay, and it can never be sent or retried again."
}

func (c *eraseCommand) Validate() error {
	if (len(c.Numbers) == 0) == (c.Account == "" && c.Customer == "") {
		return errors.New("say which orders: either their ids, or else --account, --customer or both")
	}
	return nil
}

// An eraser counts what becomes of the orders that it is given, from any goroutine.
type eraser struct {
	app
	*eraseCommand
	erased, unfinished, missing atomic.Int64
	wouldErase                  table // Filled by a dry run.
	hadLimit                    bool  // The account had a limit or a pause of its own.
}

func (c *eraseCommand) Run(ctx context.Context, a app) error {
	job := &eraser{app: a, eraseCommand: c}
	if len(c.Numbers) > 0 {
		return job.conclude(job.eraseOrders(ctx, c.Numbers))
	}
	return job.conclude(job.eraseMatches(ctx))
}

func (e *eraser) eraseOrders(ctx context.Context, numbers []orderNumber) error {
	if !e.DryRun {
		return inParallel(ctx, e.console, "erasing", numbers, func(ctx context.Context, name orderNumber) error {
			_, err := e.Orders.EraseOrder(ctx, &ordersv1.EraseOrderRequest{OrderNumber: string(name), Reason: e.Reason})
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

func (e *eraser) eraseMatches(ctx context.Context) error {
	// The list is complete before anything changes, because an erased order may leave it.
	var numbers []orderNumber
	accountStays := e.Customer != ""
	for order, err := range e.allOrders(ctx, orderFilter{Account: e.Account, Customer: e.Customer}.request(largestPage)) {
		accountStays = accountStays || order.GetCustomer() != "" || order.GetErased()
		switch {
		case err != nil:
			return err
		case order.GetErased():
		case e.Customer != "" && order.GetCustomer() == "":
			return errors.New("the server has ignored --customer, so nothing was erased: upgrade it")
		case differInADot(e.Customer, order.GetCustomer()):
			e.note("Order %s is skipped: its customer, %q, may be somebody else.", numberOf(order), order.GetCustomer())
		case e.DryRun:
			e.preview(order)
		default:
			numbers = append(numbers, numberOf(order))
		}
	}
	if accountStays && e.Customer == "" {
		e.note("The account stays on the orders that name a customer, and so do its limits.")
	}
	// While an order is unfinished the limits stay, or the end of a pause would ship it.
	if err := e.eraseOrders(ctx, numbers); err != nil || e.unfinished.Load() > 0 || accountStays {
		return err
	}
	return e.removeLimits(ctx, e.Account)
}

// differInADot tells apart two names that the server matches, such as Sıla and Sila. The server
// has to take the Turkish ı for an i, because I is the capital of both.
func differInADot(a, b string) bool {
	x, y := []rune(norm.NFC.String(a)), []rune(norm.NFC.String(b))
	for n := range min(len(x), len(y)) {
		if pair := string([]rune{x[n], y[n]}); strings.Contains(pair, "ı") && strings.ContainsAny(pair, "iİ") {
			return true
		}
	}
	return false
}

// removeLimits also asks for those that the account does not have, since that
// clears its name from the audit entries of the limits that it once had.
func (e *eraser) removeLimits(ctx context.Context, account string) error {
	pool, err := e.Pool.GetPool(ctx, &activev1.GetPoolRequest{})
	if err != nil {
		return err
	}
	e.hadLimit = slices.ContainsFunc(pool.GetLimits(), func(l *activev1.Limit) bool { return l.GetGroup() == account && kinds[l.GetMethod()] != "" })
	if e.DryRun {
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
	}{e.erased.Load(), e.unfinished.Load(), e.missing.Load(), e.DryRun}
	verb := "erased"
	if e.DryRun && !e.json {
		verb = "would be erased"
		e.printTable(e.wouldErase.under(orderHeading...))
	}
	e.showCounts(counts, "%d %s, %d still unfinished.", counts.Erased, verb, counts.Unfinished)
	switch {
	case stopped != nil:
		e.note("The erasure stopped early. Running it again is safe.")
		return stopped
	case counts.NotFound > 0:
		return &failure{exitNotFound, fmt.Sprintf("%d of the orders were not found", counts.NotFound), "Check the ids and --server."}
	case counts.Unfinished > 0 && !e.DryRun:
		return &failure{exitConflict, "the unfinished orders were not erased", "Wait for them to finish, or cancel them, and then run the command again."}
	case e.hadLimit:
		e.note("The account's limits and pauses go with its orders.")
	case counts.Erased+counts.Unfinished > 0:
	case e.Customer != "":
		return &failure{exitNotFound, "the customer has no orders", "Orders that are erased no longer have one."}
	default:
		return &failure{exitNotFound, "the account has no orders to erase", "Its name must match exactly."}
	}
	return nil
}
