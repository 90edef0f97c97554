package peer

import (
	"context"
	"log/slog"
	"os"
	"strconv"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
	"github.com/jackc/pgx/v5/pgxpool"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

// DBOS is a DBOS workflow of three empty steps behind the Order RPC. A workflow
// starts at once, since one of DBOS's queues would only add a claim to its writes.
type DBOS struct {
	Listen      string `required:""`
	Store       string `required:""`
	Connections int32  `required:""`
}

// Run serves until ctx ends. It leaves DBOS running, as the process is about to end.
func (d DBOS) Run(ctx context.Context) error {
	config, err := pgxpool.ParseConfig(d.Store)
	if err != nil {
		return err
	}
	config.MaxConns = d.Connections
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return err
	}
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	engine, err := dbos.NewContext(context.WithoutCancel(ctx), dbos.Config{AppName: "bench", SystemDBPool: pool, Logger: logger})
	if err != nil {
		return err
	}
	dbos.RegisterWorkflow(engine, threeSteps)
	if err := dbos.Launch(engine); err != nil {
		return err
	}

	var s server
	s.accept = func(_ context.Context, order *ordersv1.OrderRequest) error {
		// This returns once the workflow is stored.
		workflow, err := dbos.RunWorkflow(engine, threeSteps, jobOf(order), dbos.WithWorkflowID(strconv.FormatInt(order.GetOrderId(), 10)))
		if err != nil {
			return err
		}
		go func() {
			if _, err := workflow.GetResult(); err != nil {
				logger.Error("a workflow failed", "error", err)
				return
			}
			s.finished.Add(1)
		}()
		return nil
	}
	return s.serve(ctx, d.Listen)
}

func threeSteps(ctx dbos.Context, _ orderJob) (receipt string, err error) {
	for range 3 {
		if receipt, err = dbos.RunAsStep(ctx, func(context.Context) (string, error) { return "receipt", nil }); err != nil {
			return "", err
		}
	}
	return receipt, nil
}
