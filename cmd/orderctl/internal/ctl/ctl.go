// Package ctl is the orderctl command.
package ctl

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/alecthomas/kong"

	"github.com/orderd/orderd/client"
	"github.com/orderd/orderd/internal/version"
)

const description = `Submits, follows and recovers the orders of an orderd server.

Exit codes: 0 done, 1 other error, 2 bad usage or input, 3 rejected, 4 failed or cancelled, 5 not found, 6 unreachable or busy, 7 not allowed, 8 conflict, 130 interrupted.`

type commandLine struct {
	Connection connection `embed:"" group:"Connection:"`

	JSON    bool             `help:"Print JSON, one object a line."`
	Timeout time.Duration    `env:"ORDERCTL_TIMEOUT" placeholder:"DURATION" help:"Give up on the whole command after this long. Accepted orders go on."`
	Version kong.VersionFlag `help:"Print the version."`

	Order         orderCommand         `cmd:"" help:"Submit an order. Safe to repeat."`
	Find          findCommand          `cmd:"" help:"Wait for an order's final status, and look it up at the backend."`
	Get           getCommand           `cmd:"" help:"Show an order as it stands."`
	List          listCommand          `cmd:"" help:"List orders, newest first."`
	Cancel        cancelCommand        `cmd:"" help:"Cancel orders that have reached no backend or can be undone, or with --force any that is not confirmed or rejected."`
	Amend         amendCommand         `cmd:"" help:"Change an order's items, customer, priority, payload or times. It keeps its ticket."`
	Complete      completeCommand      `cmd:"" help:"Give the backend's answer to an order that waits for it, or has failed."`
	Heartbeat     heartbeatCommand     `cmd:"" help:"Say that the backend is still working on an order."`
	Work          workCommand          `cmd:"" help:"Fetch a backend's work, and run a command for each piece."`
	Events        eventsCommand        `cmd:"" help:"Print the orders that finished or were reopened, oldest first."`
	Retry         retryCommand         `cmd:"" help:"Recover the orders that an outage held up."`
	Import        importCommand        `cmd:"" help:"Submit the orders in a JSON or CSV file. Safe to repeat."`
	Export        exportCommand        `cmd:"" help:"Write orders to standard output as JSON Lines or CSV, newest first."`
	Erase         eraseCommand         `cmd:"" help:"Remove for good what finished orders say about people."`
	Audit         auditCommand         `cmd:"" help:"List who changed an order or steered the pool, newest first."`
	Notifications notificationsCommand `cmd:"" help:"List, retry and cancel undelivered notifications."`
	Ticket        ticketCommand        `cmd:"" help:"Follow and steer the tickets of orders, lookups and notifications."`
	Pool          poolCommand          `cmd:"" help:"Show, pause and resume the workers and the backends."`
	Limit         limitCommand         `cmd:"" help:"Show and set limits on all orders, on a backend, on each account or on one."`
}

// singleValued are the flags that must have one value, and not an empty one.
var singleValued = []string{
	"account", "customer", "backend", "priority", "waiting-for", "status", "since", "method", "key", "group", "state", "order", "ticket",
	"until", "finished-since", "finished-until",
	"payload", "start-time", "expire-time", "cursor", "cursor-file", "rate", "running", "unfinished", "work-id",
}

// AfterApply keeps --account "$UNSET" from exporting or retrying every account's
// orders, and a second value from replacing the first in silence.
func (line *commandLine) AfterApply(command *kong.Context) error {
	typed := map[string]bool{}
	for _, given := range command.Path {
		flag := given.Flag
		switch {
		case flag == nil:
			continue
		case !slices.Contains(singleValued, flag.Name):
		case flag.Target.IsZero():
			return fmt.Errorf("--%s is empty", flag.Name)
		case typed[flag.Name]:
			return fmt.Errorf("--%s is given twice, and takes one value", flag.Name)
		}
		typed[flag.Name] = true
	}
	if typed["token"] && !typed["token-file"] { // A flag beats a variable.
		line.Connection.TokenFile = ""
	}
	return nil
}

// An app is what a command works with.
type app struct {
	*client.Client
	*console
}

// Run runs one command line and returns its exit code.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	var line commandLine
	parser := kong.Must(&line,
		kong.Name("orderctl"),
		kong.Description(description),
		kong.Vars{"version": "orderctl " + version.String()},
		kong.Writers(stdout, stderr),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, FlagsLast: true, WrapUpperBound: 110}),
	)
	if len(args) == 0 {
		args = []string{"--help"}
	}
	terminal := &console{stdin: stdin, stdout: stdout, stderr: stderr}
	for _, arg := range args {
		// kong would replace the bytes, and an order be stored under another name.
		if !utf8.ValidString(arg) {
			return terminal.report(&failure{exitUsage, "an argument is not UTF-8", "Check the encoding of the terminal or the script."})
		}
	}
	command, err := parser.Parse(args)
	if err != nil {
		return terminal.report(&failure{exitUsage, err.Error(), "See orderctl --help."})
	}
	terminal.json = line.JSON
	err = line.run(ctx, command, terminal)
	if err != nil && ctx.Err() != nil {
		err = &failure{exitInterrupted, "interrupted", "What the server has accepted goes on."}
	}
	return terminal.report(err)
}

func (line *commandLine) run(ctx context.Context, command *kong.Context, terminal *console) error {
	if line.Timeout != 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, line.Timeout)
		defer cancel()
	}
	a := app{console: terminal}
	if !line.Import.DryRun { // That needs no server.
		var err error
		if a.Client, err = line.Connection.open(ctx, terminal); err != nil {
			return err
		}
		defer a.Close()
	}
	command.BindTo(ctx, (*context.Context)(nil))
	if err := command.Run(a); err != nil {
		return err
	}
	return terminal.writeErr
}
