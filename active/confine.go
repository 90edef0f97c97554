package active

import (
	"context"

	"github.com/orderd/orderd/active/internal/call"
)

// Confine marks the caller of an RPC as speaking for these backends alone. A call that was never sent
// to one of them is NOT_FOUND to it, by key or by ticket, and it can answer and send heartbeats only
// for their work. Lists, the feed and fetching are not confined, so the interceptor that
// calls Confine must decide about those.
func Confine(ctx context.Context, backends ...string) context.Context {
	return context.WithValue(ctx, confinementKey{}, call.Confinement(backends))
}

type confinementKey struct{}

func confinementOf(ctx context.Context) call.Confinement {
	backends, _ := ctx.Value(confinementKey{}).(call.Confinement)
	return backends
}

// unlessHidden returns the error of a read, which for a call that the caller must not see is that of a missing one.
func unlessHidden(ctx context.Context, c *call.Call, err error) error {
	if err == nil && !confinementOf(ctx).Sees(c) {
		return call.ErrNotFound
	}
	return err
}
