//go:build unix && !linux

package command

import "syscall"

// groupAttributes makes a command lead a process group.
func groupAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true}
}
