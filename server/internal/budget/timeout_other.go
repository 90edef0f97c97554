//go:build !linux

package budget

import (
	"net"
	"time"
)

// setUserTimeout does nothing, since only Linux has TCP_USER_TIMEOUT.
func setUserTimeout(net.Conn, time.Duration) {}
