package ctl

import (
	"context"

	activev1 "github.com/orderd/orderd/gen/active/v1"
)

type poolCommand struct {
	Show   poolShowCommand   `cmd:"" default:"1" help:"Show the queue and one replica's workers. Plain \"pool\" does the same."`
	Pause  poolPauseCommand  `cmd:"" help:"Stop every replica from starting calls. Orders are still accepted."`
	Resume poolResumeCommand `cmd:"" help:"Start calls again."`
}

type poolShowCommand struct{}

func (poolShowCommand) Run(ctx context.Context, a app) error {
	return a.showPool(a.Pool.GetPool(ctx, &activev1.GetPoolRequest{}))
}

type poolPauseCommand struct{}

func (poolPauseCommand) Run(ctx context.Context, a app) error {
	return a.showPool(a.Pool.PausePool(ctx, &activev1.PausePoolRequest{}))
}

type poolResumeCommand struct{}

func (poolResumeCommand) Run(ctx context.Context, a app) error {
	return a.showPool(a.Pool.ResumePool(ctx, &activev1.ResumePoolRequest{}))
}
