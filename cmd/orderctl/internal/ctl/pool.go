package ctl

import (
	"context"

	activev1 "github.com/orderd/orderd/gen/active/v1"
)

type poolCommand struct {
	Show   poolShowCommand   `cmd:"" default:"1" help:"Show the queue, the limits and one replica's workers. Plain \"pool\" does the same."`
	Pause  poolPauseCommand  `cmd:"" help:"Stop every replica from starting calls, or with --account one account's orders. Orders are still accepted."`
	Resume poolResumeCommand `cmd:"" help:"End the pause that has the same flags."`
}

type poolShowCommand struct{}

func (poolShowCommand) Run(ctx context.Context, a app) error {
	return a.showPool(a.Pool.GetPool(ctx, &activev1.GetPoolRequest{}))
}

type poolPauseCommand struct{ scope }

func (c *poolPauseCommand) Run(ctx context.Context, a app) error {
	if c.given() {
		return a.showPool(a.changeLimit(ctx, c.scope, &activev1.Limit{Paused: true}, "paused"))
	}
	return a.showPool(a.Pool.PausePool(ctx, &activev1.PausePoolRequest{}))
}

type poolResumeCommand struct{ scope }

func (c *poolResumeCommand) Run(ctx context.Context, a app) error {
	pool, err := c.resume(ctx, a)
	if err := a.showPool(pool, err); err != nil {
		return err
	}
	// Whoever resumes expects orders to move, so name each pause that still holds them.
	if pool.GetPaused() {
		a.note("Still paused: the whole pool. To end that, run: orderctl pool resume")
	}
	for _, l := range pool.GetLimits() {
		if !l.GetPaused() || !c.boundBy(l) {
			continue
		}
		if flags, ok := flagsFor(l); ok {
			a.note("Still paused: %s. To end that, run: orderctl pool resume %s", subject(l), flags)
		} else {
			a.note("Still paused: %s.", subject(l))
		}
	}
	return nil
}

func (c *poolResumeCommand) resume(ctx context.Context, a app) (*activev1.Pool, error) {
	if c.given() {
		return a.changeLimit(ctx, c.scope, &activev1.Limit{Paused: false}, "paused")
	}
	return a.Pool.ResumePool(ctx, &activev1.ResumePoolRequest{})
}
