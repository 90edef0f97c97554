// Package auth decides from its bearer token what a caller may do.
package auth

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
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

// Role is what a token stands for.
type Role string

// The roles.
const (
	Client  Role = "client"
	Backend Role = "backend"
	Admin   Role = "admin"
)

var roles = []Role{Client, Backend, Admin}

// allowed says who besides admins may call a method. It lists methods one by one,
// so that a new one starts out for admins only.
var allowed = map[string][]Role{
	grpc_reflection_v1.ServerReflection_ServerReflectionInfo_FullMethodName:      {Client, Backend},
	grpc_reflection_v1alpha.ServerReflection_ServerReflectionInfo_FullMethodName: {Client, Backend},

	ordersv1.OrderService_GetOrder_FullMethodName:     {Client, Backend},
	activev1.TicketService_GetTicket_FullMethodName:   {Client, Backend},
	activev1.TicketService_WatchTicket_FullMethodName: {Client, Backend},

	ordersv1.OrderService_ListOrders_FullMethodName:       {Client},
	ordersv1.OrderService_ListOrderEvents_FullMethodName:  {Client},
	ordersv1.OrderService_WatchOrderEvents_FullMethodName: {Client},
	ordersv1.OrderService_Order_FullMethodName:            {Client},
	ordersv1.OrderService_FindOrderDetails_FullMethodName: {Client},
	ordersv1.OrderService_CancelOrder_FullMethodName:      {Client},
	ordersv1.OrderService_AmendOrder_FullMethodName:       {Client},
	activev1.TicketService_CancelTicket_FullMethodName:    {Client},

	ordersv1.OrderService_CompleteOrder_FullMethodName:  {Backend},
	ordersv1.OrderService_HeartbeatOrder_FullMethodName: {Backend},
}

// Tokens are those that the server accepts.
type Tokens struct {
	of map[Role]digests
}

// New returns the Tokens of the roles. A role may have none.
func New(given map[Role][]string) (*Tokens, error) {
	t := &Tokens{of: map[Role]digests{}}
	for _, role := range roles {
		for _, token := range given[role] {
			if other := t.roleOf(token); other != "" && other != role {
				return nil, fmt.Errorf("a %s token is also %s token: give each role its own", other, withArticle(role))
			}
			t.of[role] = append(t.of[role], digestOf(token))
		}
	}
	return t, nil
}

func withArticle(role Role) string {
	if role == Admin {
		return "an admin"
	}
	return "a " + string(role)
}

// roleOf is empty for a token that is not known.
func (t *Tokens) roleOf(token string) (found Role) {
	shown := digestOf(token)
	for _, role := range roles {
		if t.of[role].contain(shown) {
			found = role
		}
	}
	return found
}

// IsAdmin reports whether token is an admin's.
func (t *Tokens) IsAdmin(token string) bool { return t.roleOf(token) == Admin }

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
	method, _ := grpc.Method(ctx)
	switch role := t.roleOf(token); {
	case role == Admin:
		return ctx, nil
	case role == "":
		return nil, fault.New(codes.Unauthenticated, "BAD_TOKEN", "this server does not know that token")
	case slices.Contains(allowed[method], role):
		return active.Restrict(ctx), nil
	case len(allowed[method]) > 0:
		return nil, fault.New(codes.PermissionDenied, "WRONG_ROLE", "%s needs %s token or an admin token", method, withArticle(allowed[method][0]))
	default:
		return nil, fault.New(codes.PermissionDenied, "ADMIN_ONLY", "%s needs an admin token", method)
	}
}

// Tokens are compared as digests, whose one length gives nothing away.
type (
	digest  [sha256.Size]byte
	digests []digest
)

func digestOf(token string) digest { return sha256.Sum256([]byte(token)) }

func (all digests) contain(shown digest) bool {
	found := 0
	for _, known := range all {
		found |= subtle.ConstantTimeCompare(known[:], shown[:])
	}
	return found == 1
}
