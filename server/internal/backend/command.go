package backend

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/orderd/orderd/active"
	"github.com/orderd/orderd/internal/command"
	"github.com/orderd/orderd/internal/event"
	"github.com/orderd/orderd/internal/fault"
)

// An executable delivers each event to a new process.
type executable struct {
	*command.Command
	rules rules
}

func newCommand(name string, rules rules, inherited []string) (executable, error) {
	found, err := command.New(name, nil, inherited)
	return executable{found, rules}, err
}

// inheritedEnvironment returns the part of the server's environment that commands get.
func inheritedEnvironment(store string) []string {
	variables := command.Environment()
	// A PGPASSWORD that does not open the store is there for the command's own database.
	if postgres, err := pgconn.ParseConfig(store); err == nil {
		variables = slices.DeleteFunc(variables, func(variable string) bool { return variable == "PGPASSWORD="+postgres.Password })
	}
	return variables
}

func (c executable) deliver(ctx context.Context, e event.Event) (string, error) {
	line, err := e.Encode()
	if err != nil {
		return "", err
	}
	attempt := active.Current(ctx)
	exit, err := c.Run(ctx, command.Attempt{
		Event: line, WorkID: attempt.WorkID, TicketID: attempt.TicketID, Number: attempt.Number,
		OnLine: func(line string) { active.Heartbeat(ctx, line) },
	})
	switch {
	case errors.Is(err, command.ErrNotStarted):
		return "", failure(fault.Unsent, 0, "%v", err)
	case err != nil:
		return "", failure(fault.Unreachable, 0, "%v", err)
	case exit.Success():
		if exit.LeftOpen != nil {
			active.Logger(ctx).Warn("the command left a process behind that holds its input or output open", "error", exit.LeftOpen)
		}
		return exit.Output, nil
	case exit.ExitCode() == command.ExitDeferred && c.rules.purpose == orders:
		if !c.rules.callbacks {
			return "", failure(backendFailed, 0, "the command ended with %s (%s)", exit.ProcessState, howToDefer)
		}
		return "", active.ErrDeferred
	case exit.ExitCode() == command.ExitRejected:
		return "", rejection(exit.Rejection())
	default:
		return "", fault.ProcessFailure(exit.Failure())
	}
}

func (executable) close() {}
