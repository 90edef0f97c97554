// Package budget bounds the memory and the file descriptors that callers can
// make the server hold.
//
// grpc-go limits one message, and the calls on one connection, but no sum. Here
// everything that a caller causes is taken from a fixed total first:
//
//   - A connection takes a place on its port. See [Budget.Listen].
//   - A call takes a slot, until its handler has returned and its last reply has
//     been written. The slot covers a small request and a small reply, so small
//     calls never wait behind large ones.
//   - A large request takes its length before it is read, and the size that it
//     will have in memory before it is decoded. It waits its turn for both.
//   - A large reply takes its length until the caller has read it. It cannot
//     wait, because it is in memory already.
//   - A refusal takes a place while its connection is stuck in a write. See backlog.go.
//   - A call that comes as HTTP and JSON takes the same things. See [Exchange].
//
// A call for which there is no room gets RESOURCE_EXHAUSTED with RetryInfo. No
// connection may hold all of a total, and one that sits on a part that others
// need, by not sending or not reading, is closed.
package budget

import (
	"maps"
	"slices"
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
	// smallBytes is the length of request, and of reply, that a slot covers.
	smallBytes = 4 << 10
	// smallInMemory is what a slot covers of a decoded request, and of headers.
	smallInMemory = 16 << 10
	// patience is how long a request waits for its turn, and how long a peer may
	// leave a message unfinished while others need the room.
	patience = 10 * time.Second
	// usualProbes is how many health calls a connection may keep without counting
	// as a hoarder. A client watches health, and may check it too.
	usualProbes = 2
)

// A resource is something of which there is a fixed total.
type resource int

// Slots come in three kinds, so that neither strangers nor watches can crowd out orders.
const (
	probeSlots  resource = iota // for health, which needs no token, and reflection
	readSlots                   // for methods without side effects, watches included
	changeSlots                 // for all other methods
	// waitingPlaces are for requests that await their turn. Each has up to one
	// flow-control window of its body in memory.
	waitingPlaces
	requestBytes
	decodedBytes
	replyBytes
	// unreadRefusals are calls that never got a slot, and whose status awaits a write.
	unreadRefusals

	resourceCount
)

var limits = [resourceCount]struct {
	total, perConn int64
	what           string
}{
	// The usual probes of a full port fit, so only hoarders can use this total up.
	probeSlots:     {usualProbes*maxGRPCConns + 1024, 1024, "health and reflection calls"},
	readSlots:      {20_000, 16 << 10, "reads and watches"},
	changeSlots:    {10_000, 8 << 10, "calls"},
	waitingPlaces:  {1024, 512, "large requests"},
	requestBytes:   {8 << 20, 4 << 20, "large requests"},
	decodedBytes:   {48 << 20, 32 << 20, "large requests"},
	replyBytes:     {12 << 20, 8 << 20, "unread replies"},
	unreadRefusals: {8 << 10, 8 << 10, "unread refusals"},
}

// Budget holds the totals that all listeners and servers made from it share.
type Budget struct {
	free    [resourceCount]*semaphore.Weighted
	dropped *prometheus.CounterVec
	// searched is when each resource was last reclaimed, in Unix seconds.
	searched [resourceCount]atomic.Int64

	mu       sync.Mutex
	conns    map[string]*conn // by id
	accepted int
}

// New returns a budget of which nothing is taken.
func New(metrics prometheus.Registerer) *Budget {
	b := &Budget{conns: map[string]*conn{}, dropped: prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "orderd_connections_dropped_total",
		Help: "Connections that the server closed to stay within its limits.",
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

// The causes for which a connection is dropped.
const (
	causeIdle     = "idle"     // it made way for a new one
	causeFull     = "full"     // it was new, and none was idle
	causeHoarding = "hoarding" // it held what others needed
)

// reclaim closes the connections that hoard an exhausted resource. gRPC offers no
// gentler way to take back a reply. The connection in need is spared, or a slow
// caller would be cut off for competing with itself.
func (b *Budget) reclaim(r resource, inNeed *conn) {
	if now := time.Now().Unix(); b.searched[r].Swap(now) == now {
		return // Once a second is enough for a search of every open call.
	}
	for _, c := range b.openConns() {
		if c != inNeed && c.hoards(r) {
			b.drop(c, causeHoarding)
		}
	}
}

// dropEarliest closes the connection for which since returns the earliest time,
// among those for which it returns true. It reports whether there was one.
func (b *Budget) dropEarliest(cause string, since func(*conn) (time.Time, bool)) bool {
	var chosen *conn
	var earliest time.Time
	for _, c := range b.openConns() {
		if at, ok := since(c); ok && (chosen == nil || at.Before(earliest)) {
			chosen, earliest = c, at
		}
	}
	if chosen != nil {
		b.drop(chosen, cause)
	}
	return chosen != nil
}

func (b *Budget) openConns() []*conn {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Values(b.conns))
}

func (b *Budget) drop(c *conn, cause string) {
	b.dropped.WithLabelValues(cause).Inc()
	_ = c.Close()
}
