// Package command runs an executable that is a backend, for orderd and for
// orderctl work, so that one script serves both.
package command

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/propagation"

	"github.com/orderd/orderd/internal/text"
)

// The exit codes that mean something besides 0.
const (
	// ExitRejected is EX_DATAERR of sysexits.h, which no crash or shell error uses.
	ExitRejected = 65
	// ExitDeferred is the HTTP status of the same meaning.
	ExitDeferred = 202
)

// outputGrace is how long a command's outputs are still read after it has
// ended, since a process that it left behind can hold them open for ever.
// It is less than the second after which a handler counts as abandoned.
const outputGrace = 500 * time.Millisecond

// ErrNotStarted is in the error of a run that cannot have had any effect.
var ErrNotStarted = errors.New("the command did not start")

// withheld matches the variables that a command does not inherit. orderd's settings, orderctl's
// token and the exporters' headers hold secrets, and the parent's own trace is not the attempt's.
var withheld = regexp.MustCompile(`(?i)^(ORDERD_|ORDERCTL_TOKEN|OTEL_[^=]*_HEADERS=|TRACEPARENT=|TRACESTATE=)`)

// Environment returns the part of this process's environment that commands get.
func Environment() []string { return slices.DeleteFunc(os.Environ(), withheld.MatchString) }

// A Command starts a new process for each attempt.
type Command struct {
	path            string
	args, inherited []string
}

// New checks that the executable can be run.
func New(name string, args, inherited []string) (*Command, error) {
	path, err := exec.LookPath(name)
	if err != nil {
		return nil, explainLookup(name, err)
	}
	if err := checkScript(path); err != nil {
		return nil, fmt.Errorf("cannot run %q: %w", name, err)
	}
	return &Command{path: path, args: args, inherited: inherited}, nil
}

func explainLookup(name string, err error) error {
	var advice string
	switch _, statErr := os.Stat(name); {
	case errors.Is(err, os.ErrPermission):
		advice = "; make it executable with chmod +x"
	case statErr == nil && errors.Is(err, exec.ErrNotFound):
		advice = "; for the file in this directory, write ./" + name
	case statErr != nil && strings.Contains(name, " "):
		advice = "; it is run without a shell, so put any arguments in a script"
	}
	return fmt.Errorf("cannot run %q: %w%s", name, cmp.Or(errors.Unwrap(err), err), advice)
}

// An Attempt is what one process is given.
type Attempt struct {
	Event            []byte // one line, without its end
	WorkID, TicketID string
	Number           int
	// OnLine is called when the process has written a line to standard error.
	OnLine func(last string)
}

// An Exit is how a process ended.
type Exit struct {
	*os.ProcessState
	Output   string // the start of standard output
	LastLine string // of standard error
	// LeftOpen is set after a success if a process that was left behind holds the input or an output open.
	LeftOpen error
}

// Rejection returns the reason for which a command has rejected an order.
func (e Exit) Rejection() string { return cmp.Or(e.LastLine, e.Failure()) }

// Failure says how the command ended.
func (e Exit) Failure() string {
	return strings.TrimSuffix("the command ended with "+e.String()+": "+e.LastLine, ": ")
}

// Run runs the command to its end, or kills it with its children when ctx ends.
func (c *Command) Run(ctx context.Context, attempt Attempt) (Exit, error) {
	stdout, stderr := head{limit: text.MaxReply}, newLastLine(attempt.OnLine)
	cmd := exec.Command(c.path, c.args...)
	cmd.Env = c.environment(ctx, attempt)
	// A shell's read fails on a line that has no end.
	cmd.Stdin = bytes.NewReader(append(attempt.Event, '\n'))
	cmd.Stdout, cmd.Stderr = &stdout, stderr
	cmd.WaitDelay = outputGrace

	err := run(ctx, cmd)
	switch {
	case cmd.Process == nil:
		return Exit{}, fmt.Errorf("%w: %w", ErrNotStarted, err)
	case cmd.ProcessState == nil:
		return Exit{}, fmt.Errorf("the command's exit status is unknown: %w", err)
	}
	exit := Exit{ProcessState: cmd.ProcessState, Output: stdout.String(), LastLine: stderr.String()}
	if exit.Success() {
		exit.LeftOpen = err
	}
	return exit, nil
}

// environment adds the variables that describe the attempt.
func (c *Command) environment(ctx context.Context, attempt Attempt) []string {
	variables := append(slices.Clip(c.inherited),
		"ORDERD_WORK_ID="+attempt.WorkID,
		"ORDERD_TICKET_ID="+attempt.TicketID,
		"ORDERD_ATTEMPT="+strconv.Itoa(attempt.Number))
	trace := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, trace)
	for name, value := range trace {
		variables = append(variables, strings.ToUpper(name)+"="+value)
	}
	return variables
}

func run(ctx context.Context, cmd *exec.Cmd) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// Linux ties the command's life to the thread that started it. While this
	// goroutine holds that thread, no other can end it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	cmd.SysProcAttr = groupAttributes()
	if err := cmd.Start(); err != nil {
		return err
	}
	// Unlike cmd.Cancel, this also reaches children that outlive the command.
	stop := context.AfterFunc(ctx, func() { killGroup(cmd.Process) })
	defer stop()
	return cmd.Wait()
}
