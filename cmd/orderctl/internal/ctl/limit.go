package ctl

import (
	"context"
	"errors"
	"slices"

	"github.com/orderd/orderd/client"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

type limitCommand struct {
	scope
	Rate       rate           `placeholder:"N/s" help:"Most attempts that start in a second, or as N/m or N/h in a minute or an hour. Not for accounts."`
	Running    ceiling[int32] `placeholder:"N" help:"Most attempts that run at one time."`
	Unfinished ceiling[int64] `placeholder:"N" help:"Most unfinished orders. Further ones are refused until some finish."`
	Lift       bool           `help:"Lift all three. To lift one, give it the value \"none\". A pause stays until orderctl pool resume."`
}

func (c *limitCommand) setsAValue() bool {
	return c.Rate.given || c.Running.given || c.Unfinished.given
}

func (c *limitCommand) Validate() error {
	switch {
	case c.Lift && c.setsAValue():
		return errors.New("--lift lifts the whole limit; to lift one setting, write only that, as in --running none")
	case c.Rate.given && c.byAccount():
		return errors.New("--rate is for all accounts together; hold an account back with --running")
	default:
		return c.scope.Validate()
	}
}

func (c *limitCommand) Run(ctx context.Context, a app) (err error) {
	var pool *activev1.Pool
	if c.Lift || c.setsAValue() {
		pool, err = a.changeLimit(ctx, c.scope, c.apply)
	} else {
		pool, err = a.Pool.GetPool(ctx, &activev1.GetPoolRequest{})
	}
	if err != nil {
		return err
	}
	a.showLimits(slices.DeleteFunc(pool.GetLimits(), func(l *activev1.Limit) bool { return !c.boundBy(l) }))
	return nil
}

func (c *limitCommand) apply(l *activev1.Limit) {
	if c.Lift || c.Rate.given {
		l.MaxPerSecond = c.Rate.perSecond
	}
	if c.Lift || c.Running.given {
		l.MaxRunning = c.Running.most
	}
	if c.Lift || c.Unfinished.given {
		l.MaxUnfinished = c.Unfinished.most
	}
}

// changeLimit edits the limit of a scope. SetLimit replaces a limit whole, so it is
// read first, to keep what the edit does not touch.
func (a app) changeLimit(ctx context.Context, s scope, edit func(*activev1.Limit)) (*activev1.Pool, error) {
	pool, err := a.Pool.GetPool(ctx, &activev1.GetPoolRequest{})
	if err != nil {
		return nil, err
	}
	l := s.limitIn(pool)
	edit(l)
	pool, err = a.Pool.SetLimit(ctx, &activev1.SetLimitRequest{Limit: l})
	if client.Reason(err) == "TOO_MANY_LIMITS" {
		return nil, advised(err, "Lift one with --lift. A limit with --each-account covers any number of accounts.")
	}
	if err == nil && s.Account != "" {
		a.noteIfUnknown(ctx, s.Account)
	}
	return pool, err
}

// noteIfUnknown keeps a misspelt name from looking like an account that is now held back.
func (a app) noteIfUnknown(ctx context.Context, account string) {
	page, err := a.Orders.ListOrders(ctx, &ordersv1.ListOrdersRequest{Account: account, PageSize: 1})
	if err == nil && len(page.GetOrders()) == 0 {
		a.note("Account %q has no orders so far. Its name must match exactly.", account)
	}
}

func (c *console) showLimits(limits []*activev1.Limit) {
	switch {
	case c.json:
		for _, l := range limits {
			c.printMessage(l)
		}
	case len(limits) == 0:
		c.printf("No limits.")
	default:
		c.printTable(limitTable(limits))
	}
}

func limitTable(limits []*activev1.Limit) table {
	var t table
	each := map[string]*activev1.Limit{} // By method. The server lists these before those of single accounts.
	for _, l := range limits {
		paused, inherited := "-", each[l.GetMethod()]
		if l.GetPaused() {
			paused = "paused"
		}
		t = append(t, []string{
			subject(l), rate{perSecond: l.GetMaxPerSecond()}.String(),
			ceilingCell(l.GetMaxRunning(), inherited.GetMaxRunning()), ceilingCell(l.GetMaxUnfinished(), inherited.GetMaxUnfinished()), paused,
		})
		if l.GetEachGroup() {
			each[l.GetMethod()] = l
		}
	}
	return t.under("LIMIT ON", "RATE", "RUNNING", "UNFINISHED", "PAUSE")
}

func ceilingCell[T int32 | int64](own, ofEachAccount T) string {
	switch {
	case own > 0:
		return number(own)
	case ofEachAccount > 0:
		return number(ofEachAccount) + " (as each)"
	default:
		return "-"
	}
}
