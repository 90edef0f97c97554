// Package auth decides from its bearer token who a caller is and what it may do.
//
// One table, in this file, holds the rules. The HTTP routes and the dashboard
// reach the services through the same interceptors as gRPC callers do.
package auth

import (
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1alpha"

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
	Viewer  Role = "viewer"
	Support Role = "support"
	Admin   Role = "admin"
)

var roles = []Role{Client, Backend, Viewer, Support, Admin}

// allowed says who besides admins may call a method. It lists methods one by one,
// so that a new one starts out for admins only. Within a method, only admins see
// stacks, and [Role.MayForce] says who may use force.
var allowed = map[string][]Role{
	grpc_reflection_v1.ServerReflection_ServerReflectionInfo_FullMethodName:      {Client, Backend, Viewer, Support},
	grpc_reflection_v1alpha.ServerReflection_ServerReflectionInfo_FullMethodName: {Client, Backend, Viewer, Support},

	ordersv1.OrderService_GetOrder_FullMethodName:     {Client, Backend, Viewer, Support},
	activev1.TicketService_GetTicket_FullMethodName:   {Client, Backend, Viewer, Support},
	activev1.TicketService_WatchTicket_FullMethodName: {Client, Backend, Viewer, Support},

	ordersv1.OrderService_ListOrders_FullMethodName:       {Client, Viewer, Support},
	ordersv1.OrderService_ListOrderEvents_FullMethodName:  {Client, Viewer, Support},
	ordersv1.OrderService_WatchOrderEvents_FullMethodName: {Client, Viewer, Support},

	ordersv1.OrderService_Order_FullMethodName:            {Client},
	ordersv1.OrderService_OrderBatch_FullMethodName:       {Client},
	ordersv1.OrderService_FindOrderDetails_FullMethodName: {Client},
	ordersv1.OrderService_CancelOrder_FullMethodName:      {Client, Support},
	ordersv1.OrderService_AmendOrder_FullMethodName:       {Client, Support},
	activev1.TicketService_CancelTicket_FullMethodName:    {Client, Support},
	activev1.TicketService_RetryTicket_FullMethodName:     {Support},

	ordersv1.OrderService_CompleteOrder_FullMethodName:  {Backend, Support},
	ordersv1.OrderService_HeartbeatOrder_FullMethodName: {Backend},
	ordersv1.OrderService_FetchWork_FullMethodName:      {Backend},

	activev1.TicketService_ListTickets_FullMethodName:     {Viewer, Support},
	activev1.PoolService_GetPool_FullMethodName:           {Viewer, Support},
	activev1.AuditService_ListAuditEntries_FullMethodName: {Viewer, Support},
}

// May reports whether the role may call a method, given by its full name.
func (r Role) May(method string) bool {
	return r == Admin || slices.Contains(allowed[method], r)
}

// MayForce reports whether the role may cancel or amend an order that a backend may have acted on.
func (r Role) MayForce() bool { return r == Admin || r == Support }

// check is like [Role.May], but returns the refusal.
func (r Role) check(method string) error {
	if r.May(method) {
		return nil
	}
	var needed []string
	for _, role := range roles {
		if role.May(method) {
			needed = append(needed, role.token())
		}
	}
	// Programs older than the viewer and support roles expect ADMIN_ONLY from the methods that those share with admins.
	reason := "ADMIN_ONLY"
	if Client.May(method) || Backend.May(method) {
		reason = "WRONG_ROLE"
	}
	return fault.New(codes.PermissionDenied, reason, "%s needs %s", method, strings.Join(needed, " or "))
}

func (r Role) token() string {
	if r == Admin {
		return "an admin token"
	}
	return "a " + string(r) + " token"
}
