package budget

import (
	"context"
	"math"
	"net"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
)

// callerHeader names the HTTP connection for which an in-process call is made.
// It means nothing on any other listener.
const callerHeader = "orderd-caller"

// ListenInProcess is [Budget.Listen] for the connection through which the HTTP
// port calls the services. All callers share it, so none may use up its share or
// get it closed. A call that is made for an [Exchange] therefore counts against
// that one's connection. The rest, which are the dashboard's, have totals of their own.
func (b *Budget) ListenInProcess(inner net.Listener) net.Listener {
	l := New(prometheus.NewRegistry()).listen(inner, math.MaxInt32)
	l.callers = b
	return l
}

// Outgoing returns the context for the exchange's call through [Budget.ListenInProcess].
func (e *Exchange) Outgoing(ctx context.Context) context.Context {
	return metadata.AppendToOutgoingContext(ctx, callerHeader, e.conn.id)
}

// newCall finds the connection that a call counts against. If that is an HTTP
// caller's, it becomes the call's peer, so that the log has its address.
func newCall(ctx context.Context, m *method) call {
	from, _ := peer.FromContext(ctx)
	c := call{claim: claim{ctx: ctx, conn: connAt(from.LocalAddr)}, method: m}
	if callers := c.conn.port.callers; callers != nil {
		for _, id := range metadata.ValueFromIncomingContext(ctx, callerHeader) {
			if caller, open := callers.conns.Load(id); open {
				c.conn, c.forwarded = caller.(*conn), true
				c.ctx = peer.NewContext(ctx, &peer.Peer{Addr: c.conn.RemoteAddr(), LocalAddr: c.conn.LocalAddr()})
			}
		}
	}
	return c
}
