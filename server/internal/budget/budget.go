// Package budget bounds the memory and the file descriptors that callers can
// make the server hold.
//
// grpc-go limits one message, and the calls on one connection, but no sum. Here a
// connection takes a place on its port, and a call takes a slot, which covers a
// small request and a small reply. Larger ones take their size from fixed totals.
//
// A call for which there is no room gets RESOURCE_EXHAUSTED with RetryInfo. No
// connection may hold all of a total, and one that has stalled is closed when
// others need what it holds. That is enough for callers that are many, slow or
// frozen. Hostile ones are left to a proxy.
package budget

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"

	"github.com/orderd/orderd/internal/orderspec"
)

// MaxRequestBytes is the length of the largest request.
const MaxRequestBytes = orderspec.MaxRequestBytes

const (
	smallBytes    = 4 << 10          // the length of request, and of reply, that a slot covers
	smallInMemory = 16 << 10         // what a slot covers of a decoded request
	maxWait       = 10 * time.Second // how long a call or a new connection waits for room
	maxStall      = 15 * time.Second // how long a peer may send or read nothing while others need the room
)

// A resource is something of which there is a fixed total.
type resource int

// Slots and turns come in kinds, so that neither strangers nor watches can crowd out orders.
const (
	probeSlots  resource = iota // for health, which needs no token, and reflection
	readSlots                   // for methods without side effects, watches included
	changeSlots                 // for all other methods
	// gRPC tells the length of a request only after reading it, so only a few are read at a time.
	probeTurns
	requestTurns
	queuedBytes  // of large requests that wait to be decoded
	decodedBytes // of large messages, until their calls end
	replyBytes   // of large replies, until their callers have read them

	resourceCount
)

var limits = [resourceCount]struct {
	total, perConn int64
	what           string
	awaitsPeer     bool // It is given back only when the peer sends or reads.
}{
	// Each client of a full port may watch health, and check it too.
	probeSlots:   {2*maxConns + 1024, 1024, "health and reflection requests", false},
	readSlots:    {20_000, 16 << 10, "reads and watches", false},
	changeSlots:  {10_000, 8 << 10, "orders and other changes", false},
	probeTurns:   {32, 4, "unfinished requests", true},
	requestTurns: {128, 16, "unfinished requests", true},
	queuedBytes:  {32 << 20, 24 << 20, "large requests", false},
	decodedBytes: {48 << 20, 32 << 20, "large requests", false},
	replyBytes:   {12 << 20, 8 << 20, "unread replies", true},
}

// The causes for which a connection is dropped.
const (
	causeIdle     = "idle"     // it made way for a new one
	causeFull     = "full"     // it was new, and no place came free
	causeHoarding = "hoarding" // it had stalled, and held what others needed
)

// Budget holds the totals that all listeners made from it share.
type Budget struct {
	free      [resourceCount]*semaphore.Weighted
	reclaimed [resourceCount]atomic.Int64 // when each was last reclaimed, in Unix seconds
	conns     sync.Map                    // the open ones, by id
	lastID    atomic.Int64
	dropped   *prometheus.CounterVec
}

// New returns a budget of which nothing is taken.
func New(metrics prometheus.Registerer) *Budget {
	b := &Budget{dropped: prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "orderd_connections_dropped_total",
		Help: "Connections that the server closed to stay within its limits, by cause: " +
			"idle (to make room for a new one), full (the port had no room) or hoarding (it held memory that others needed).",
	}, []string{"cause"})}
	for r, limit := range limits {
		b.free[r] = semaphore.NewWeighted(limit.total)
	}
	for _, cause := range []string{causeIdle, causeFull, causeHoarding} {
		b.dropped.WithLabelValues(cause)
	}
	metrics.MustRegister(b.dropped)
	return b
}

// reclaim closes the connections that have stalled while they hold an exhausted
// resource, since gRPC has no gentler way to take it back. The connection in need
// is spared, or a slow caller would be cut off for competing with itself.
func (b *Budget) reclaim(r resource, inNeed *conn) {
	if now := time.Now().Unix(); !limits[r].awaitsPeer || b.reclaimed[r].Swap(now) == now {
		return // Once a second is enough for a search of every connection.
	}
	for _, open := range b.conns.Range {
		if c := open.(*conn); c != inNeed && c.stalled(r) {
			b.drop(c, causeHoarding)
		}
	}
}

func (b *Budget) drop(c *conn, cause string) {
	b.dropped.WithLabelValues(cause).Inc()
	_ = c.Close()
}
