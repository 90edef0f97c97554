package ctl

import (
	"context"
	"errors"
	"slices"

	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/orderd/orderd/client"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

type limitCommand struct {
	scope
	Rate       rate           `placeholder:"N/s" help:"Most attempts that start in a second, or as N/m or N/h in a minute or an hour. Not for accounts."`
	Running    ceiling[int32] `placeholder:"N" help:"Most attempts that run at one time."`
	Unfinished ceiling[int64] `placeholder:"N" help:"Most unfinished orders. Further ones are refused until some finish. Not for backends."`
	Lift       bool           `help:"Lift all three. To lift one, give it the value \"none\". A pause stays until orderctl pool resume."`
}

// named returns the mask paths of the settings that have a flag.
func (c *limitCommand) named() (paths []string) {
	for path, given := range map[string]bool{"max_per_second": c.Rate.given, "max_running": c.Running.given, "max_unfinished": c.Unfinished.given} {
		if given || c.Lift {
			paths = append(paths, path)
		}
	}
	return paths
}

func (c *limitCommand) Validate() error {
	switch {
	case c.Lift && (c.Rate.given || c.Running.given || c.Unfinished.given):
		return errors.New("--lift lifts the whole limit; to lift one setting, write only that, as in --running none")
	case c.Rate.given && c.byAccount():
		return errors.New("--rate is for all accounts together; hold an account back with --running")
	case c.Unfinished.given && c.Backend != "":
		return errors.New("--unfinished is not for a backend; hold one back with --rate or --running")
	default:
		return c.scope.Validate()
	}
}

func (c *limitCommand) Run(ctx context.Context, a app) (err error) {
	var pool *activev1.Pool
	if paths := c.named(); len(paths) > 0 {
		settings := &activev1.Limit{MaxPerSecond: c.Rate.perSecond, MaxRunning: c.Running.most, MaxUnfinished: c.Unfinished.most}
		pool, err = a.changeLimit(ctx, c.scope, settings, paths...)
	} else {
		pool, err = a.Pool.GetPool(ctx, &activev1.GetPoolRequest{})
	}
	if err != nil {
		return err
	}
	a.showLimits(slices.DeleteFunc(pool.GetLimits(), func(l *activev1.Limit) bool { return !c.boundBy(l) }))
	return nil
}

// changeLimit sets the named settings of a scope's limit, and leaves the others as they are.
func (a app) changeLimit(ctx context.Context, s scope, settings *activev1.Limit, paths ...string) (*activev1.Pool, error) {
	settings.Method, settings.Backend = s.method(), s.Backend
	if s.Account != "" {
		settings.Scope = &activev1.Limit_Group{Group: s.Account}
	} else if s.EachAccount {
		settings.Scope = &activev1.Limit_EachGroup{EachGroup: true}
	}
	pool, err := a.Pool.SetLimit(ctx, &activev1.SetLimitRequest{Limit: settings, UpdateMask: &fieldmaskpb.FieldMask{Paths: paths}})
	if client.Reason(err) == "TOO_MANY_LIMITS" {
		return nil, advised(err, "Lift one with --lift. A limit with --each-account covers any number of accounts.")
	}
	if err == nil && s.Account != "" {
		// A misspelt name must not look like an account that is now held back.
		if known, err := a.hasOrders(ctx, s.Account); err == nil && !known {
			a.note("Account %q has no orders so far. Its name must match exactly.", s.Account)
		}
	}
	return pool, err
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
		if l.GetGroup() == "" {
			inherited = nil
		}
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
