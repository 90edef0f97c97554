package testenv

import (
	"net"
	"net/netip"
	"testing"
)

func TestAReservedPortIsFreeAndIsGivenOutOnce(t *testing.T) {
	given := map[netip.AddrPort]bool{}
	for range 500 { // Chance alone would all but certainly repeat one.
		address := ReservePort(t)
		if given[address] {
			t.Fatalf("%v was given out twice", address)
		}
		given[address] = true
		listener, err := net.Listen("tcp", address.String())
		if err != nil {
			t.Fatal(err)
		}
		listener.Close()
	}
}
