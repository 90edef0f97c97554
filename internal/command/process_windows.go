package command

import (
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

// groupAttributes keeps the console's Ctrl+C from a command, so that it can
// finish while the server drains.
func groupAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}

// killGroup ends the leader's tree of processes, since Windows cannot kill a group.
func killGroup(leader *os.Process) {
	_ = exec.Command("taskkill", "/F", "/T", "/PID", strconv.Itoa(leader.Pid)).Run()
	_ = leader.Kill() // in case there is no taskkill
}

// checkScript has nothing to add: Windows goes by the extension, as LookPath did.
func checkScript(string) error { return nil }
