package ctl

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/orderd/orderd/client"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/command"
	"github.com/orderd/orderd/internal/event"
)

type workCommand struct {
	Backend string        `required:"" placeholder:"NAME" help:"A backend that has fetch: true."`
	Workers int           `default:"1" help:"How many commands run at once."`
	Drain   time.Duration `default:"8s" help:"How long running commands get to finish after Ctrl-C or SIGTERM."`
	Name    string        `placeholder:"NAME" help:"This worker's name in attempts. The default is the host name."`
	Command []string      `arg:"" help:"After --, the executable and its arguments. It is run like that of orderd --fulfill-command."`
}

func (c *workCommand) Validate() error {
	if c.Workers < 1 {
		return errors.New("--workers must be at least 1")
	}
	return nil
}

func (c *workCommand) Run(ctx context.Context, a app) error {
	executable, err := command.New(c.Command[0], c.Command[1:], command.Environment())
	if err != nil {
		return &failure{exit: exitUsage, message: err.Error()}
	}
	log := slog.New(slog.NewTextHandler(a.stderr, nil)) // It quotes whatever a terminal would obey.
	log.Info("fetching work", "backend", c.Backend, "workers", c.Workers)
	return a.Work(ctx, client.Worker{
		Backend: c.Backend, Concurrency: c.Workers, Drain: c.Drain, Name: c.Name, Logger: log,
		Handle: func(ctx context.Context, work *ordersv1.Work) (string, error) {
			return perform(ctx, executable, work, log.With("order", work.GetData().GetOrderNumber(), "type", work.GetType()))
		},
	})
}

func perform(ctx context.Context, executable *command.Command, work *ordersv1.Work, log *slog.Logger) (receipt string, err error) {
	order := work.GetData()
	line, err := event.Event{Type: work.GetType(), Timestamp: order.GetCreateTime().AsTime(), Order: order}.Encode()
	if err != nil {
		return "", err
	}
	exit, err := executable.Run(ctx, command.Attempt{
		Event: line, WorkID: order.GetWorkId(), TicketID: order.GetTicketId(), Number: int(order.GetAttemptCount()),
		OnLine: func(line string) { client.Progress(ctx, line) },
	})
	switch {
	case err != nil:
		return "", err
	case exit.Success():
		log.Info("done")
		return exit.Output, nil
	case exit.ExitCode() == command.ExitRejected:
		log.Info("rejected", "reason", exit.Rejection())
		return "", client.Rejection(exit.Rejection())
	case exit.ExitCode() == command.ExitDeferred:
		log.Info("left for a later answer")
		return "", client.ErrDeferred
	default:
		return "", errors.New(exit.Failure())
	}
}
