package ctl

import (
	"context"
	"fmt"
	"slices"

	activev1 "github.com/orderd/orderd/gen/active/v1"
)

type poolCommand struct {
	Show   poolShowCommand   `cmd:"" default:"1" help:"Show the queue, the backends, the limits and one replica's workers. Plain \"pool\" does the same."`
	Pause  poolPauseCommand  `cmd:"" help:"Stop every replica from starting any work, or that of one account or backend. Orders are still accepted."`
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

// showPool prints what a call of PoolService returned.
func (c *console) showPool(pool *activev1.Pool, err error) error {
	if err != nil {
		return err
	}
	var t, busy table
	for _, worker := range pool.GetWorkers() {
		if worker.GetTicketId() != "" {
			busy = append(busy, []string{number(worker.GetNumber()), worker.GetTicketId(), age(worker.GetStartTime()), age(worker.GetHeartbeatTime())})
		}
	}
	state := "running"
	if pool.GetPaused() {
		state = "paused, until orderctl pool resume"
	} else if slices.ContainsFunc(pool.GetLimits(), (*activev1.Limit).GetPaused) {
		state = "running, except for what is paused below"
	}
	t.field("Pool", state)
	t.field("Calls", fmt.Sprintf("%d queued, %d running, %d retrying", pool.GetQueued(), pool.GetRunning(), pool.GetRetrying()))
	t.field("Node", pool.GetNode())
	t.field("Workers", fmt.Sprintf("%d of %d busy", len(busy), len(pool.GetWorkers())))
	t.field("Succeeded", number(pool.GetSucceeded()))
	t.field("Replaced", number(pool.GetReplaced()))
	t.field("Abandoned", number(pool.GetAbandoned()))
	c.show(pool, t, backendTable(pool), limitTable(pool.GetLimits()), busy.under("WORKER", "TICKET", "RUNNING FOR", "SILENT FOR"))
	return nil
}

func backendTable(pool *activev1.Pool) table {
	var t table
	for _, b := range pool.GetBackends() {
		name := b.GetName()
		if b.GetMethod() != orderMethod {
			name = "(" + kindOf(b.GetMethod()) + ")"
		}
		t = append(t, []string{
			name, number(b.GetQueued()), number(b.GetRunning()), number(b.GetRetrying()), number(b.GetScheduled()), number(b.GetAwaiting()),
			age(b.GetOldestTime()), number(b.GetErrors()), age(b.GetAnswerTime()), paceOf(b, pool),
		})
	}
	return t.under("BACKEND", "QUEUED", "RUNNING", "RETRYING", "SCHEDULED", "AWAITING", "OLDEST WAIT", "ERRORS", "LAST ANSWER", "PACE")
}

// paceOf names what holds back a backend as a whole.
func paceOf(b *activev1.Backend, pool *activev1.Pool) string {
	pausesIt := func(l *activev1.Limit) bool {
		return l.GetPaused() && l.GetMethod() == b.GetMethod() && l.GetScope() == nil && (l.GetBackend() == "" || l.GetBackend() == b.GetName())
	}
	switch {
	case b.GetUnknown():
		return "not configured on this replica"
	case pool.GetPaused() || slices.ContainsFunc(pool.GetLimits(), pausesIt):
		return "paused"
	case b.GetPaced():
		return "slowed down"
	case b.GetFetches():
		return "as it fetches"
	default:
		return "normal"
	}
}
