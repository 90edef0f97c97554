//go:build unix

package budget

import (
	"math"
	"syscall"
)

// maxOpenFiles returns the soft limit, which Go raised to the hard one at start-up.
func maxOpenFiles() int {
	var limit syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // It fails only for a bad argument.
	return int(min(limit.Cur, math.MaxInt32))
}
