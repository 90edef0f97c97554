package budget

import (
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// setUserTimeout ignores a failure, after which keepalives still find a dead peer.
func setUserTimeout(accepted net.Conn, timeout time.Duration) {
	tcp, ok := accepted.(*net.TCPConn)
	if !ok {
		return
	}
	if raw, err := tcp.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(timeout.Milliseconds()))
		})
	}
}
