package budget

import (
	"bytes"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// A deafPeer makes calls, and does not read its socket.
type deafPeer struct {
	net.Conn
	frames *http2.Framer
	calls  atomic.Uint32
}

// dialDeaf returns once the server is stuck in a write to the new peer.
func (r rig) dialDeaf() *deafPeer {
	socket, err := r.pipe.Dial()
	must(r.t, err)
	r.t.Cleanup(func() { _ = socket.Close() })
	p := &deafPeer{Conn: socket, frames: http2.NewFramer(socket, nil)}
	_, err = io.WriteString(socket, http2.ClientPreface)
	must(r.t, err)
	must(r.t, p.frames.WriteSettings())
	for before := r.stuck(); r.stuck() == before; {
		must(r.t, p.call("/"+strings.Repeat("{", 10_000), "application/grpc")) // The refusal quotes the name.
	}
	return p
}

// stuck counts the connections that are stuck in a write.
func (r rig) stuck() (n int) {
	synctest.Wait()
	for _, c := range r.openConns() {
		if c.writeState.Load() != notWriting {
			n++
		}
	}
	return n
}

// call sends no request, so a call that gets a slot fails too.
func (p *deafPeer) call(method, contentType string) error {
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for _, header := range [][2]string{{":method", "POST"}, {":path", method}, {":authority", "memory"}, {"content-type", contentType}} {
		_ = encoder.WriteField(hpack.HeaderField{Name: header[0], Value: header[1]})
	}
	return p.frames.WriteHeaders(http2.HeadersFrameParam{
		StreamID: 2*p.calls.Add(1) - 1, BlockFragment: block.Bytes(), EndHeaders: true, EndStream: true,
	})
}

func (p *deafPeer) startReading() {
	go func() { _, _ = io.Copy(io.Discard, p) }()
	synctest.Wait()
}

func TestAFailedCallIsHeldUntilItsStatusIsWritten(t *testing.T) {
	for name, test := range map[string]struct {
		method string
		holds  resource
	}{
		"refused by an interceptor": {forbidden, unreadRefusals},
		"an unknown method":         {"/no/such", unreadRefusals},
		"a malformed method":        {"nonsense", unreadRefusals},
		"failed in its handler":     {order, changeSlots},
		"a failed stream":           {watchHealth, probeSlots},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, 10, func(t *testing.T, r rig) {
				peer := r.dialDeaf()
				for range 10 {
					must(t, peer.call(test.method, "application/grpc"))
				}
				if held := r.held(test.holds); held != 10 {
					t.Errorf("%d of 10 calls are held", held)
				}
				peer.startReading()
				r.wantNothingHeld()
			})
		})
	}
}

func TestAPeerThatDoesNotReadIsNotRead(t *testing.T) {
	withRig(t, 10, func(t *testing.T, r rig) {
		const calls = 100
		peer := r.dialDeaf()
		before := peer.calls.Load()
		go func() {
			for range calls {
				// gRPC refuses this before any hook sees it, and quotes the type.
				_ = peer.call(order, strings.Repeat("{", 10_000))
			}
		}()
		synctest.Wait()
		if sent := peer.calls.Load() - before; sent > 15 {
			t.Errorf("%d calls were sent, which is more than the buffers hold", sent)
		}
		peer.startReading()
		if sent := peer.calls.Load() - before; sent != calls {
			t.Errorf("%d of %d calls were sent once the peer read", sent, calls)
		}
	})
}

func TestTooManyUnreadRefusalsCloseTheConnectionStuckLongest(t *testing.T) {
	withRig(t, 10, func(t *testing.T, r rig) {
		taken := limits[unreadRefusals].total - 4
		r.free[unreadRefusals].TryAcquire(taken)
		defer r.free[unreadRefusals].Release(taken)
		older, newer := r.dialDeaf(), r.dialDeaf()
		for _, peer := range []*deafPeer{older, older, newer, newer, newer} {
			time.Sleep(time.Second)
			must(t, peer.call(forbidden, "application/grpc"))
		}
		if held, open := r.held(unreadRefusals), len(r.openConns()); held != 3 || open != 1 {
			t.Errorf("%d connections hold %d refusals, want only the newer one with its 3", open, held)
		}
		newer.startReading()
	})
}
