package harness

import (
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Process is a running program, which is killed when its test ends.
type Process struct {
	t      testing.TB
	cmd    *exec.Cmd
	output transcript
	exited chan struct{}
}

// Spawn starts cmd and collects both its outputs.
func Spawn(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &p.output, &p.output
	cmd.WaitDelay = time.Second // a child may hold the pipe
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // Wait reads the outcome from ProcessState
	}()
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			const tail = 8 << 10
			log := p.Log()
			before := log[:max(0, len(log)-tail)]
			t.Logf("the output of process %d ends:\n%s", p.PID(), log[len(before):])
			if early := errorLine.FindAllString(before, 10); len(early) > 0 {
				t.Logf("its first errors before that:\n%s", strings.Join(early, "\n"))
			}
		}
	})
	return p
}

// errorLine finds what a flood of later lines would push out of a failed test's output.
var errorLine = regexp.MustCompile(`.*level=ERROR.*`)

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Log returns what the process has printed so far.
func (p *Process) Log() string {
	text, _ := p.output.read()
	return text
}

// AwaitLog waits for output that matches a regular expression, and returns the
// match and its groups.
func (p *Process) AwaitLog(pattern string) []string {
	p.t.Helper()
	wanted := regexp.MustCompile(pattern)
	timeout := time.After(Patience)
	for exited := false; ; {
		text, grown := p.output.read()
		if match := wanted.FindStringSubmatch(text); match != nil {
			return match
		}
		if exited {
			p.t.Fatalf("the process ended without printing %s", pattern)
		}
		select {
		case <-grown:
		case <-p.exited:
			exited = true
		case <-timeout:
			p.t.Fatalf("the process never printed %s", pattern)
		}
	}
}

// Kill is kill -9. It returns once the process is gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // it may have ended already
	<-p.exited
}

// Terminate sends SIGTERM and returns at once.
func (p *Process) Terminate() {
	p.t.Helper()
	if err := p.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		p.t.Fatal(err)
	}
}

// Stop sends SIGTERM, and fails the test unless the process then exits 0.
func (p *Process) Stop() {
	p.t.Helper()
	p.Terminate()
	if code := p.Wait(); code != 0 {
		p.t.Fatalf("exit code %d after SIGTERM, want 0", code)
	}
}

// Wait returns the exit code once there is one: -1 if a signal ended the process.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.t.Fatal("the process did not exit")
	}
	return p.cmd.ProcessState.ExitCode()
}

// transcript is output that can be waited on.
type transcript struct {
	mu    sync.Mutex
	text  strings.Builder
	grown chan struct{} // closed by the next write; nil while nobody has asked
}

func (tr *transcript) Write(b []byte) (int, error) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if tr.grown != nil {
		close(tr.grown)
		tr.grown = nil
	}
	return tr.text.Write(b)
}

func (tr *transcript) read() (text string, grown <-chan struct{}) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if tr.grown == nil {
		tr.grown = make(chan struct{})
	}
	return tr.text.String(), tr.grown
}
