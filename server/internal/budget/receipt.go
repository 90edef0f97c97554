package budget

import (
	"runtime"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc/mem"
)

// A receipt poses as the pool of one reply's buffer, to learn when gRPC has written it.
type receipt struct {
	mem.NopBufferPool
	claim *atomic.Pointer[claim] // The reply's claim, or nil between replies.
	small []byte
}

// Receipts are used again, since runtime.AddCleanup costs more than encoding a small reply.
var receipts = sync.Pool{New: func() any {
	r := &receipt{claim: new(atomic.Pointer[claim]), small: make([]byte, 0, smallBytes)}
	// gRPC forgets to free a reply whose call is cancelled just as it is queued.
	runtime.AddCleanup(r, releaseHeld, r.claim)
	return r
}}

func releaseHeld(held *atomic.Pointer[claim]) {
	if c := held.Swap(nil); c != nil {
		c.release()
	}
}

// bufferFor never returns room for less than smallBytes, since gRPC does not say
// when it has finished with a tiny buffer.
func (r *receipt) bufferFor(size int) []byte {
	if size <= smallBytes {
		return r.small
	}
	return make([]byte, 0, size)
}

func (r *receipt) Put(*[]byte) {
	releaseHeld(r.claim)
	receipts.Put(r)
}
