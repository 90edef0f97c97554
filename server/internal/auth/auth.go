// Package auth decides from its bearer token what a caller may do.
package auth

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"slices"

	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors"
	grpcauth "github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/auth"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1alpha"

	"github.com/orderd/orderd/active"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
)

// forClients lists methods one by one, so that a new one starts out admin-only.
var forClients = []string{
	ordersv1.OrderService_Order_FullMethodName,
	ordersv1.OrderService_FindOrderDetails_FullMethodName,
	ordersv1.OrderService_GetOrder_FullMethodName,
	ordersv1.OrderService_ListOrders_FullMethodName,
	ordersv1.OrderService_CancelOrder_FullMethodName,
	activev1.TicketService_GetTicket_FullMethodName,
	activev1.TicketService_WatchTicket_FullMethodName,
	activev1.TicketService_CancelTicket_FullMethodName,
	grpc_reflection_v1.ServerReflection_ServerReflectionInfo_FullMethodName,
	grpc_reflection_v1alpha.ServerReflection_ServerReflectionInfo_FullMethodName,
}

// Tokens are those that the server accepts.
type Tokens struct {
	clients, admins digests
}

// New returns the Tokens of both roles. Either list may be empty.
func New(clients, admins []string) (*Tokens, error) {
	t := &Tokens{clients: digestsOf(clients), admins: digestsOf(admins)}
	if slices.ContainsFunc(clients, t.IsAdmin) {
		return nil, errors.New("a client token is also an admin token: give each role its own")
	}
	return t, nil
}

// IsAdmin reports whether token is an admin's.
func (t *Tokens) IsAdmin(token string) bool { return t.admins.contain(digestOf(token)) }

// Guarded reports whether a call needs a token, as all but health checks do.
func Guarded(_ context.Context, call interceptors.CallMeta) bool {
	return call.Service != grpc_health_v1.Health_ServiceDesc.ServiceName
}

// Authorize is the AuthFunc of guarded calls.
func (t *Tokens) Authorize(ctx context.Context) (context.Context, error) {
	token, err := grpcauth.AuthFromMD(ctx, "bearer")
	if err != nil {
		return nil, fault.New(codes.Unauthenticated, "BAD_TOKEN", `this server needs the header "authorization: Bearer TOKEN"`)
	}
	shown := digestOf(token)
	method, _ := grpc.Method(ctx)
	switch {
	case t.admins.contain(shown):
		return ctx, nil
	case !t.clients.contain(shown):
		return nil, fault.New(codes.Unauthenticated, "BAD_TOKEN", "this server does not know that token")
	case !slices.Contains(forClients, method):
		return nil, fault.New(codes.PermissionDenied, "ADMIN_ONLY", "%s needs an admin token", method)
	}
	return active.Restrict(ctx), nil
}

// Tokens are compared as digests, whose one length gives nothing away.
type (
	digest  [sha256.Size]byte
	digests []digest
)

func digestOf(token string) digest { return sha256.Sum256([]byte(token)) }

func digestsOf(tokens []string) digests {
	all := make(digests, len(tokens))
	for i, token := range tokens {
		all[i] = digestOf(token)
	}
	return all
}

func (all digests) contain(shown digest) bool {
	found := 0
	for _, known := range all {
		found |= subtle.ConstantTimeCompare(known[:], shown[:])
	}
	return found == 1
}
