//go:build unix && !linux

package backend

import "syscall"

// groupAttributes makes a command lead a process group.
func groupAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true}
}
