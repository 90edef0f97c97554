package testenv

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// DelaySyscall makes a process that the test started wait before each use of a
// system call, as a slow or hanging disk would. It lasts until the test ends or
// calls mend, which also lets a waiting call go on.
func DelaySyscall(t testing.TB, pid int, name string, delay time.Duration) (mend func()) {
	t.Helper()
	cmd := exec.Command(Program(t, "strace"), "--follow-forks", "--attach="+strconv.Itoa(pid), "--output="+os.DevNull,
		"--trace="+name, fmt.Sprintf("--inject=%s:delay_enter=%dus", name, delay.Microseconds()))
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	log, err := cmd.StderrPipe()
	must(t, err)
	must(t, cmd.Start())
	mend = sync.OnceFunc(func() {
		_ = cmd.Process.Kill() // the kernel lets go of all that a dead tracer held
		_ = cmd.Wait()
	})
	t.Cleanup(mend)
	// strace says this once it has every thread.
	if line, _ := bufio.NewReader(log).ReadString('\n'); !strings.Contains(line, " attached") {
		Missing(t, "needs the right to trace a process: "+line)
	}
	go io.Copy(io.Discard, log) //nolint:errcheck // it ends with the process
	return mend
}
