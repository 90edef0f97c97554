package testenv

import (
	"math/rand/v2"
	"net"
	"net/netip"
	"testing"
)

// ReservePort returns a loopback address on which another program can listen, and
// listen again after a restart, until the test ends.
//
// A port that the kernel picks will not do, since it may pick it for somebody else
// while it is closed. These are below the kernel's range, and a UDP socket on the same
// number keeps the tests of every process from choosing it again.
func ReservePort(t testing.TB) netip.AddrPort {
	t.Helper()
	for range 100 {
		address := netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), 20000+rand.N[uint16](10000))
		reservation, err := net.ListenPacket("udp", address.String())
		if err != nil {
			continue
		}
		t.Cleanup(func() { _ = reservation.Close() })
		if probe, err := net.Listen("tcp", address.String()); err == nil && probe.Close() == nil {
			return address
		}
	}
	t.Fatal("found no free port")
	return netip.AddrPort{}
}
