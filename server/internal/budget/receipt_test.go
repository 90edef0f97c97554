package budget

import (
	"net"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc/test/bufconn"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

func TestAReplyThatGRPCLosesIsGivenBackAndNoOther(t *testing.T) {
	port := New(prometheus.NewRegistry()).Listen(bufconn.Listen(1), 1).(*listener)
	accepted, _ := net.Pipe()
	c := &call{claim: claim{conn: newConn(accepted, port)}}
	encode := func(letter string) (free func(), encoded []byte, written <-chan struct{}) {
		buffers, err := c.encode(&ordersv1.OrderDetails{Receipt: strings.Repeat(letter, 8)})
		must(t, err)
		return buffers.Free, buffers[0].ReadOnlyData(), c.lastReply.whenWritten()
	}

	// The first reply's receipt goes back to the pool, where the next one is likely to find it.
	free, _, _ := encode("a")
	free()
	_, _, lost := encode("b")
	free, kept, unwritten := encode("c")
	encode("d")

	for waiting, deadline := true, time.After(time.Minute); waiting; runtime.GC() {
		select {
		case <-lost:
			waiting = false
		case <-deadline:
			t.Fatal("a reply that nothing refers to is still held")
		default:
		}
	}
	select {
	case <-unwritten:
		t.Error("a reply was given back before it was written")
	default:
	}
	if !strings.HasSuffix(string(kept), "cccccccc") {
		t.Errorf("an unwritten reply has become %q", kept)
	}
	free()
	<-unwritten
}
