package budget

import (
	"net"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sys/unix"
)

func TestAnAcceptedSocketHasAUserTimeout(t *testing.T) {
	port, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer port.Close()
	peer, err := net.Dial("tcp", port.Addr().String())
	must(t, err)
	defer peer.Close()
	accepted, err := New(prometheus.NewRegistry()).Listen(port, 1).Accept()
	must(t, err)
	defer accepted.Close()

	raw, err := accepted.(*conn).Conn.(*net.TCPConn).SyscallConn()
	must(t, err)
	must(t, raw.Control(func(fd uintptr) {
		if ms, err := unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT); ms != 20_000 {
			t.Errorf("TCP_USER_TIMEOUT is %d ms (%v), want 20 s", ms, err)
		}
	}))
}
