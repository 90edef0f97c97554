package backend

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"github.com/orderd/orderd/active"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/text"
)

const (
	// exitRejected is EX_DATAERR of sysexits.h, which no crash or shell error uses.
	exitRejected = 65
	// exitDeferred is the HTTP status of the same meaning.
	exitDeferred = 202
	// outputGrace is how long a command's outputs are still read after it has
	// ended, since a process that it left behind can hold them open for ever.
	// It is less than the second after which a handler counts as abandoned.
	outputGrace = 500 * time.Millisecond
)

// A command delivers each event to a new process.
type command struct {
	path      string
	inherited []string // the part of the server's environment that it gets
	rules     rules
}

func newCommand(name string, rules rules, inherited []string) (*command, error) {
	path, err := exec.LookPath(name)
	if err != nil {
		return nil, explainLookup(name, err)
	}
	if err := checkScript(path); err != nil {
		return nil, fmt.Errorf("cannot run %q: %w", name, err)
	}
	return &command{path: path, inherited: inherited, rules: rules}, nil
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

func (c *command) deliver(ctx context.Context, e event) (string, error) {
	line, err := e.encode()
	if err != nil {
		return "", err
	}
	stdout := head{limit: text.MaxReply}
	stderr := newLastLine(func(line string) { active.Heartbeat(ctx, line) })
	cmd := exec.Command(c.path)
	cmd.Env = attemptEnvironment(ctx, c.inherited)
	// A shell's read fails on a line that has no end.
	cmd.Stdin = bytes.NewReader(append(line, '\n'))
	cmd.Stdout, cmd.Stderr = &stdout, stderr
	cmd.WaitDelay = outputGrace

	err = run(ctx, cmd)
	switch state := cmd.ProcessState; {
	case cmd.Process == nil:
		return "", failure(fault.Unsent, 0, "the command did not start: %v", err)
	case state == nil:
		return "", failure(fault.Unreachable, 0, "the command's exit status is unknown: %v", err)
	case state.Success():
		if err != nil {
			active.Logger(ctx).Warn("the command left a process behind that holds its input or output open", "error", err)
		}
		return stdout.String(), nil
	case state.ExitCode() == exitDeferred && c.rules.purpose == orders:
		if !c.rules.callbacks {
			return "", failure(backendFailed, 0, "the command ended with %s (%s)", state, howToDefer)
		}
		return "", active.ErrDeferred
	case state.ExitCode() == exitRejected:
		return "", rejection(cmp.Or(stderr.String(), "the command ended with "+state.String()))
	default:
		return "", fault.ProcessFailure(explain("the command ended with "+state.String(), stderr.String()))
	}
}

func (*command) close() {}

// run runs cmd to its end, or kills it with its children when ctx ends.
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
