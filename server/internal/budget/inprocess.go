package budget

import (
	"context"
	"math"
	"net"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
)

// callerHeader names the HTTP connection for which an in-process call is made.
// It means nothing on any other listener.
const callerHeader = "orderd-caller"

// ListenInProcess is [Budget.Listen] for the connection through which the HTTP
// port calls the services. All callers share it, so none may use up its share or
// get it closed. A call that is made for an [Exchange] therefore counts against
// that one's connection. The rest, which are the dashboard's, have totals of their own.
func (b *Budget) ListenInProcess(inner net.Listener) net.Listener {
	l := newListener(inner, New(prometheus.NewRegistry()), math.MaxInt32)
	l.callers = b
	return l
}

// Outgoing returns the context for the exchange's call through [Budget.ListenInProcess].
func (e *Exchange) Outgoing(ctx context.Context) context.Context {
	return metadata.AppendToOutgoingContext(ctx, callerHeader, e.conn.id)
}

type forwardedKey struct{}

// withCaller makes the HTTP connection that a call is made for, if any, its peer.
// The log then has that one's address too.
func withCaller(ctx context.Context, headers metadata.MD) (context.Context, error) {
	callers, ids := connOf(ctx).listener.callers, headers[callerHeader]
	if callers == nil || len(ids) == 0 {
		return ctx, nil
	}
	callers.mu.Lock()
	c := callers.conns[ids[0]]
	callers.mu.Unlock()
	if c == nil {
		return nil, status.Error(codes.Canceled, "the caller's connection has closed")
	}
	ctx = peer.NewContext(ctx, &peer.Peer{Addr: c.RemoteAddr(), LocalAddr: c.LocalAddr()})
	return context.WithValue(ctx, forwardedKey{}, true), nil
}
