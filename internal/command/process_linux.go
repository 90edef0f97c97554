package command

import "syscall"

// groupAttributes makes a command lead a process group, and die with the server.
func groupAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
