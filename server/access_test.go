package server

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/emptypb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
)

type role int

// A set of roles has a bit for each.
const (
	nobody role = 1 << iota
	client
	warehouse
	viewer
	support
	admin

	anyToken = client | warehouse | viewer | support | admin
	anyone   = nobody | anyToken
)

// admittedRoles must name every method that the server registers.
var admittedRoles = map[string]role{
	"/grpc.health.v1.Health/Check":                                   anyone,
	"/grpc.health.v1.Health/List":                                    anyone,
	"/grpc.health.v1.Health/Watch":                                   anyone,
	"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo":      anyToken,
	"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo": anyToken,
	"/orders.v1.OrderService/Order":                                  client | admin,
	"/orders.v1.OrderService/FindOrderDetails":                       client | admin,
	"/orders.v1.OrderService/GetOrder":                               anyToken,
	"/orders.v1.OrderService/ListOrders":                             client | viewer | support | admin,
	"/orders.v1.OrderService/CancelOrder":                            client | support | admin,
	"/active.v1.TicketService/GetTicket":                             anyToken,
	"/active.v1.TicketService/WatchTicket":                           anyToken,
	"/active.v1.TicketService/CancelTicket":                          client | support | admin,
	"/active.v1.TicketService/ListTickets":                           viewer | support | admin,
	"/active.v1.TicketService/RetryTicket":                           support | admin,
	"/active.v1.PoolService/GetPool":                                 viewer | support | admin,
	"/active.v1.PoolService/PausePool":                               admin,
	"/active.v1.PoolService/ResumePool":                              admin,
	"/active.v1.PoolService/SetLimit":                                admin,
	"/orders.v1.OrderService/AmendOrder":                             client | support | admin,
	"/orders.v1.OrderService/ListOrderEvents":                        client | viewer | support | admin,
	"/orders.v1.OrderService/WatchOrderEvents":                       client | viewer | support | admin,
	"/orders.v1.OrderService/CompleteOrder":                          warehouse | support | admin,
	"/orders.v1.OrderService/HeartbeatOrder":                         warehouse | admin,
	"/orders.v1.OrderService/FetchWork":                              warehouse | admin,
	"/orders.v1.OrderService/OrderBatch":                             client | admin,
	"/orders.v1.OrderService/EraseOrder":                             admin,
	"/active.v1.AuditService/ListAuditEntries":                       viewer | support | admin,
}

func guardedConfig(t *testing.T) Config {
	config := testConfig(t)
	config.ClientTokens, config.ClientTokenFile = []string{"shop"}, writeFile(t, "till\n")
	config.BackendTokens, config.BackendTokenFile = []string{"dock"}, writeFile(t, "crane\n")
	config.ViewerTokens, config.ViewerTokenFile = []string{"desk"}, writeFile(t, "desk-5be07d31c9a2 Help desk\n")
	config.SupportTokens, config.SupportTokenFile = []string{"care"}, writeFile(t, "agent\n")
	config.AdminTokens, config.AdminTokenFile = []string{"ops"}, writeFile(t, "boss\n")
	return config
}

func authorized(t *testing.T, authorization string) context.Context {
	if authorization == "" {
		return t.Context()
	}
	return metadata.AppendToOutgoingContext(t.Context(), "authorization", authorization)
}

func TestEveryMethodAsEveryRole(t *testing.T) {
	guarded, open := start(t, guardedConfig(t)).dial(t), start(t, testConfig(t)).dial(t)
	methods := registeredMethods(t, open)
	// A watch of the feed answers only once there is an event.
	place(t.Context(), t, open, 1)
	place(authorized(t, "Bearer shop"), t, guarded, 1)
	if len(methods) != len(admittedRoles) {
		t.Fatalf("the table has %d methods, and the server these %d: %q", len(admittedRoles), len(methods), methods)
	}
	for _, method := range methods {
		roles, listed := admittedRoles[method]
		if !listed {
			t.Fatalf("who may call %s?", method)
		}
		// Whoever is let in gets the answer of a server without tokens.
		admitted := callEmpty(t.Context(), t, open, method)
		if admitted == codes.Unauthenticated || admitted == codes.PermissionDenied || admitted == codes.Unimplemented {
			t.Errorf("%s without any token set: %v", method, admitted)
		}
		for authorization, has := range map[string]role{
			"": nobody, "Bearer ": nobody, "Bearer op": nobody, "Bearer opss": nobody, "ops": nobody, "Basic ops": nobody,
			"Bearer shop": client, "Bearer till": client,
			"Bearer dock": warehouse, "Bearer crane": warehouse,
			"Bearer desk": viewer, "Bearer desk-5be07d31c9a2": viewer, "Bearer desk-5be07d31c9a2 Help desk": nobody,
			"Bearer care": support, "Bearer agent": support,
			"Bearer ops": admin, "bearer boss": admin,
		} {
			want := admitted
			switch {
			case has&roles != 0:
			case has == nobody:
				want = codes.Unauthenticated
			default:
				want = codes.PermissionDenied
			}
			if got := callEmpty(authorized(t, authorization), t, guarded, method); got != want {
				t.Errorf("%s with %q: %v, want %v", method, authorization, got, want)
			}
		}
	}
}

func registeredMethods(t *testing.T, conn *grpc.ClientConn) (methods []string) {
	stream, err := reflectionv1.NewServerReflectionClient(conn).ServerReflectionInfo(t.Context())
	must(t, err)
	must(t, stream.Send(&reflectionv1.ServerReflectionRequest{MessageRequest: &reflectionv1.ServerReflectionRequest_ListServices{}}))
	reply, err := stream.Recv()
	must(t, err)
	for _, service := range reply.GetListServicesResponse().GetService() {
		found, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(service.GetName()))
		must(t, err)
		list := found.(protoreflect.ServiceDescriptor).Methods()
		for i := range list.Len() {
			methods = append(methods, "/"+service.GetName()+"/"+string(list.Get(i).Name()))
		}
	}
	return methods
}

// callEmpty sends an empty request to a method of any kind, and returns the code of its first answer.
func callEmpty(ctx context.Context, t *testing.T, conn *grpc.ClientConn, method string) codes.Code {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, method)
	must(t, err)
	if err := stream.SendMsg(&emptypb.Empty{}); !errors.Is(err, io.EOF) {
		must(t, err)
	}
	return status.Code(stream.RecvMsg(&emptypb.Empty{}))
}

// fulfilWith is a backend made of one function.
type fulfilWith func(context.Context, *ordersv1.OrderDetails) (string, error)

func (f fulfilWith) Fulfill(ctx context.Context, order *ordersv1.OrderDetails) (string, error) {
	return f(ctx, order)
}

func (fulfilWith) Details(context.Context, *ordersv1.OrderDetails) (string, error) { return "", nil }

// place submits an order and returns its ticket's id.
func place(ctx context.Context, t *testing.T, conn *grpc.ClientConn, id int64) string {
	t.Helper()
	var header metadata.MD
	_, err := ordersv1.NewOrderServiceClient(conn).Order(ctx, &ordersv1.OrderRequest{Account: "hello", OrderId: id}, grpc.Header(&header))
	must(t, err)
	return header.Get("ticket-id")[0]
}

func TestClientsSeeNoStacksAndCancelNoOrderTickets(t *testing.T) {
	config := guardedConfig(t)
	config.Backend = fulfilWith(func(context.Context, *ordersv1.OrderDetails) (string, error) { panic("out of boxes") })
	conn := start(t, config).dial(t)
	tickets := activev1.NewTicketServiceClient(conn)
	shop, ops := authorized(t, "Bearer shop"), authorized(t, "Bearer ops")
	id := place(shop, t, conn, 1)

	watch, err := tickets.WatchTicket(shop, &activev1.WatchTicketRequest{Id: id})
	must(t, err)
	var watched *activev1.Ticket
	for watched.GetState() != activev1.State_STATE_RETRYING {
		watched, err = watch.Recv()
		must(t, err)
	}
	polled, err := tickets.GetTicket(shop, &activev1.GetTicketRequest{Id: id})
	must(t, err)
	viewed, err := tickets.ListTickets(authorized(t, "Bearer desk"), &activev1.ListTicketsRequest{})
	must(t, err)
	hasStack := func(attempt *activev1.Attempt) bool { return attempt.GetStack() != "" }
	if slices.ContainsFunc(slices.Concat(watched.GetAttempts(), polled.GetAttempts()), hasStack) {
		t.Errorf("a client saw a stack:\n%v\n%v", watched, polled)
	}
	if slices.ContainsFunc(viewed.GetTickets()[0].GetAttempts(), hasStack) {
		t.Errorf("a viewer saw a stack:\n%v", viewed)
	}
	if _, err := tickets.CancelTicket(shop, &activev1.CancelTicketRequest{Id: id}); status.Code(err) != codes.PermissionDenied {
		t.Errorf("a client cancelling an order's ticket: %v", err)
	}
	if cancelled, err := tickets.CancelTicket(authorized(t, "Bearer care"), &activev1.CancelTicketRequest{Id: id}); err != nil || slices.ContainsFunc(cancelled.GetAttempts(), hasStack) {
		t.Errorf("support cancelling it: %v, %v", cancelled, err)
	}
	cancelled, err := tickets.CancelTicket(ops, &activev1.CancelTicketRequest{Id: id})
	if err != nil || !slices.ContainsFunc(cancelled.GetAttempts(), hasStack) {
		t.Errorf("an admin cancelling it: %v, %v", cancelled, err)
	}
}

func TestOnlySupportAndAdminsUseForce(t *testing.T) {
	conn := start(t, guardedConfig(t)).dial(t)
	orders, shop, ops := ordersv1.NewOrderServiceClient(conn), authorized(t, "Bearer shop"), authorized(t, "Bearer ops")
	_, err := activev1.NewPoolServiceClient(conn).PausePool(ops, nil)
	must(t, err)
	place(shop, t, conn, 1)
	for ctx, want := range map[context.Context]codes.Code{shop: codes.PermissionDenied, authorized(t, "Bearer care"): codes.OK, ops: codes.OK} {
		amendment := &ordersv1.AmendOrderRequest{Order: &ordersv1.OrderRequest{Account: "hello", OrderId: 1, Currency: "EUR"}, Force: true}
		if _, err := orders.AmendOrder(ctx, amendment); status.Code(err) != want {
			t.Errorf("a forced amendment: %v, want %v", err, want)
		}
		if _, err := orders.CancelOrder(ctx, &ordersv1.CancelOrderRequest{OrderId: 1, Force: true}); status.Code(err) != want {
			t.Errorf("a forced cancel: %v, want %v", err, want)
		}
	}
}

func TestTheAuditTrailNamesTheToken(t *testing.T) {
	config := testConfig(t)
	config.AdminTokens, config.AdminTokenFile = []string{"hunter2"}, writeFile(t, "boss-9c1f0e6a52d8 Ada Lovelace\n")
	conn := start(t, config).dial(t)
	pool, ada := activev1.NewPoolServiceClient(conn), authorized(t, "Bearer boss-9c1f0e6a52d8")
	_, err := pool.PausePool(ada, nil)
	must(t, err)
	_, err = pool.ResumePool(authorized(t, "Bearer hunter2"), nil)
	must(t, err)
	trail, err := activev1.NewAuditServiceClient(conn).ListAuditEntries(ada, nil)
	must(t, err)
	if got := trail.GetEntries(); len(got) != 2 || got[0].GetActor() != "admin-f52fbd32" || got[1].GetActor() != "Ada Lovelace" {
		t.Errorf("the trail is %v", got)
	}
}

func TestARefusalSaysWhichTokensWouldDo(t *testing.T) {
	conn := start(t, guardedConfig(t)).dial(t)
	for _, test := range []struct{ token, method, reason, needs string }{
		{"desk", ordersv1.OrderService_Order_FullMethodName, "WRONG_ROLE", "a client token or an admin token"},
		{"dock", ordersv1.OrderService_ListOrders_FullMethodName, "WRONG_ROLE", "a client token or a viewer token or a support token or an admin token"},
		{"shop", activev1.PoolService_GetPool_FullMethodName, "ADMIN_ONLY", "a viewer token or a support token or an admin token"},
		{"desk", activev1.PoolService_PausePool_FullMethodName, "ADMIN_ONLY", "an admin token"},
	} {
		err := conn.Invoke(authorized(t, "Bearer "+test.token), test.method, &emptypb.Empty{}, &emptypb.Empty{})
		if fault.ReasonOf(err) != test.reason || status.Convert(err).Message() != test.method+" needs "+test.needs {
			t.Errorf("%+v: %s, %v", test, fault.ReasonOf(err), err)
		}
	}
}

func TestAnyTokenAloneShutsOutStrangers(t *testing.T) {
	for name, config := range map[string]Config{
		"backend": {BackendTokens: []string{"dock"}},
		"viewer":  {ViewerTokens: []string{"desk"}},
		"support": {SupportTokens: []string{"care"}},
	} {
		guarded := testConfig(t)
		guarded.BackendTokens, guarded.ViewerTokens, guarded.SupportTokens = config.BackendTokens, config.ViewerTokens, config.SupportTokens
		if got := callEmpty(t.Context(), t, start(t, guarded).dial(t), activev1.PoolService_PausePool_FullMethodName); got != codes.Unauthenticated {
			t.Errorf("with only a %s token set, PausePool without one: %v", name, got)
		}
	}
}

func TestTokensLeaveOnlyProbesAndMetricsOpenOverHTTP(t *testing.T) {
	server := start(t, guardedConfig(t))
	for _, test := range []struct {
		path, authorization string
		open                bool
	}{
		{"/healthz", "", true},
		{"/readyz", "", true},
		{"/metrics", "", true},
		{"/", "", false},
		{"/", "Bearer shop", false},
		{"/", "Bearer dock", false},
		{"/", "Bearer desk", true},
		{"/", "Bearer care", true},
		{"/", "Bearer ops", true},
	} {
		if got := server.httpStatus(t, test.path, "Authorization", test.authorization); (got == http.StatusOK) != test.open {
			t.Errorf("GET %s with %q: %d", test.path, test.authorization, got)
		}
	}
}
