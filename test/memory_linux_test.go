//go:build integration

package test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/orderd/orderd/client"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/text"
	"github.com/orderd/orderd/test/internal/harness"
)

// peakMB returns the most memory that the server has had resident. A cgroup's cap
// kills by that measure, but setting one takes root.
func peakMB(t *testing.T, server *harness.Server) int {
	t.Helper()
	report, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", server.PID()))
	noError(t, err)
	kB, err := strconv.Atoi(captures(`VmHWM:\s+(\d+) kB`, string(report))[0])
	noError(t, err)
	return kB * 1024 / 1e6
}

func wantPeakUnder(t *testing.T, server *harness.Server, limitMB int) {
	t.Helper()
	peak := peakMB(t, server)
	t.Logf("peak memory: %d MB, of %d allowed", peak, limitMB)
	if peak >= limitMB {
		t.Error("the server took too much memory")
	}
}

// bigOrder is valid, and just under the limit of a request.
func bigOrder(id int64) *ordersv1.OrderRequest {
	order := &ordersv1.OrderRequest{Account: "bulk", OrderId: id}
	item := &ordersv1.Item{Sku: strings.Repeat("x", 252), Quantity: 1}
	for range 1000 {
		order.Items = append(order.Items, item)
	}
	return order
}

// emptyItems is an order of so many empty items, encoded once for all calls.
func emptyItems(t *testing.T, count int) proto.Message {
	order := &ordersv1.OrderRequest{Account: "hello", OrderId: 1, Items: make([]*ordersv1.Item, count)}
	encoded, err := proto.Marshal(order)
	noError(t, err)
	opaque := new(emptypb.Empty)
	opaque.ProtoReflect().SetUnknown(encoded)
	return opaque
}

func overloaded(err error) bool {
	_, asksForPause := fault.Pause(err)
	return status.Code(err) == codes.ResourceExhausted && asksForPause
}

func namesItems(err error) bool {
	for _, detail := range status.Convert(err).Details() {
		if bad, ok := detail.(*errdetails.BadRequest); ok {
			return status.Code(err) == codes.InvalidArgument && bad.GetFieldViolations()[0].GetField() == "items"
		}
	}
	return false
}

// atOnce makes n calls at the same time, and fails the test if one returns an error.
func atOnce(t *testing.T, n int, call func(i int) error) {
	t.Helper()
	var calls errgroup.Group
	for i := range n {
		calls.Go(func() error { return call(i) })
	}
	noError(t, calls.Wait())
}

// unreadConns never let the server send more than 64 KiB of a reply that is not being read.
func unreadConns(server *harness.Server, n int) []*grpc.ClientConn {
	conns := make([]*grpc.ClientConn, n)
	for i := range conns {
		conns[i] = server.Conn(grpc.WithStaticStreamWindowSize(64 << 10))
	}
	return conns
}

func TestMemoryUnderRequestsOfEmptyItems(t *testing.T) {
	const calls = 500
	for name, test := range map[string]struct {
		token   string
		items   int
		options []grpc.CallOption
		refused func(error) bool
	}{
		"no token":   {"wrong", 131_000, nil, func(err error) bool { return status.Code(err) == codes.Unauthenticated }},
		"a token":    {"shop", 131_000, nil, namesItems},
		"compressed": {"shop", 131_000, []grpc.CallOption{grpc.UseCompressor(gzip.Name)}, namesItems},
		"decodable":  {"shop", 65_000, nil, namesItems},
	} {
		t.Run(name, func(t *testing.T) {
			server := harness.Start(t, "--client-token=shop")
			conns, request := unreadConns(server, 5), emptyItems(t, test.items)
			ctx := stubsOf(t, conns[0]).withHeader("authorization", "Bearer "+test.token).ctx
			var refused atomic.Int64
			var code atomic.Value
			atOnce(t, calls, func(i int) error {
				err := conns[i%len(conns)].Invoke(ctx, ordersv1.OrderService_Order_FullMethodName, request, new(emptypb.Empty), test.options...)
				if test.refused(err) {
					refused.Add(1)
					code.Store(status.Code(err))
				} else if !overloaded(err) {
					return fmt.Errorf("a call ended with %w", err)
				}
				return nil
			})
			wantPeakUnder(t, server, 400)

			_, metrics := fetchPage(t, server, "/metrics")
			counted := captures(fmt.Sprintf(`grpc_server_handled_total{grpc_code="%v",grpc_method="Order".*} (\d+)`, code.Load()), metrics)
			server.Stop()
			logged := strings.Count(server.Log(), fmt.Sprint("grpc.code=", code.Load()))
			if want := int(refused.Load()); len(counted) != 1 || counted[0] != strconv.Itoa(want) || logged != want {
				t.Errorf("of %d refusals, %v were counted and %d logged", want, counted, logged)
			}
		})
	}
}

func TestMemoryUnderBigOrders(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		server := harness.Start(t, "--store", store, "--no-backend")
		conns := unreadConns(server, 5)
		api := stubsOf(t, conns[0])
		atOnce(t, 500, func(i int) error {
			shop := ordersv1.NewOrderServiceClient(conns[i%len(conns)])
			_, err := shop.Order(api.ctx, bigOrder(int64(1+i)))
			for overloaded(err) {
				_, err = shop.Order(api.ctx, bigOrder(int64(1+i)))
			}
			if err == nil && i%10 == 0 { // Small ones come in the midst of it, and get no second try.
				_, err = api.tryOrder(int64(1000 + i))
			}
			return err
		})
		api.awaitSuccess(api.order(2000))
		wantPeakUnder(t, server, 400)
	})
}

func TestMemoryUnderUnreadReplies(t *testing.T) {
	const orders = 1000
	server := harness.Start(t)
	api := stubsOf(t, server.Conn())
	shop, err := client.New(client.Config{Servers: []string{server.Addr}})
	noError(t, err)
	defer shop.Close()

	// Order 1 has a finished lookup, whose result is as big as the order. The others wait.
	_, err = api.Order(api.ctx, bigOrder(1))
	noError(t, err)
	lookup, err := api.FindOrderDetails(api.ctx, &ordersv1.FindOrderDetailsRequest{OrderId: 1})
	noError(t, err)
	api.awaitSuccess(lookup.GetId())
	api.pause()
	atOnce(t, 8, func(first int) error {
		for i := first; i < orders; i += 8 {
			if _, err := shop.Order(api.ctx, bigOrder(int64(2+i))); err != nil {
				return err
			}
		}
		return nil
	})

	for _, test := range []struct {
		name, method string
		calls        int
		request      func(i int) proto.Message
	}{
		{"lists", ordersv1.OrderService_ListOrders_FullMethodName, 150,
			func(int) proto.Message { return new(ordersv1.ListOrdersRequest) }},
		{"watches of a big result", activev1.TicketService_WatchTicket_FullMethodName, 1000,
			func(int) proto.Message { return &activev1.WatchTicketRequest{Id: lookup.GetId()} }},
		{"cancels", ordersv1.OrderService_CancelOrder_FullMethodName, orders,
			func(i int) proto.Message { return &ordersv1.CancelOrderRequest{OrderId: int64(2 + i)} }},
	} {
		t.Run(test.name, func(t *testing.T) {
			server.Restart()
			idle, conns := peakMB(t, server), unreadConns(server, 5)
			streams := make([]grpc.ClientStream, test.calls)
			atOnce(t, test.calls, func(i int) (err error) {
				if streams[i], err = conns[i%len(conns)].NewStream(t.Context(), &grpc.StreamDesc{ServerStreams: true}, test.method); err != nil {
					return err
				}
				if err = streams[i].SendMsg(test.request(i)); err == nil {
					_, err = streams[i].Header() // It comes with the reply, or with the refusal.
				}
				return err
			})
			bystander := stubsOf(t, conns[0])
			bystander.order(1_000_000)
			wantPeakUnder(t, server, idle+150)

			for _, stream := range streams {
				// On a slow machine the server may have closed a connection that read nothing for 10 s.
				if err := stream.RecvMsg(new(emptypb.Empty)); err != nil && !overloaded(err) && status.Code(err) != codes.Unavailable {
					t.Fatal("a reply that was read late:", err)
				}
			}
			if _, err := bystander.ListOrders(bystander.ctx, nil); err != nil {
				t.Error("a list, once all was read:", err)
			}
		})
	}
}

// peakResident returns the most memory that a process has ever held, in bytes.
func peakResident(t *testing.T, pid int) int {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		t.Fatal(err)
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int
	if _, err := fmt.Sscan(rest, &kibibytes); err != nil {
		t.Fatal(err)
	}
	return kibibytes << 10
}

func TestFloodingBackendsCostLittleMemory(t *testing.T) {
	const floods, size = 4, 100_000_000
	webhook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		chunk := strings.Repeat("x", size/1000)
		for range 1000 {
			_, _ = io.WriteString(w, chunk)
		}
	}))
	t.Cleanup(webhook.Close)
	flood := fmt.Sprintf("head -c %d /dev/zero", size)
	for name, flag := range map[string]string{
		"webhook": "--fulfill-url=" + webhook.URL,
		"command": "--fulfill-command=" + backendScript(t, flood+"; "+flood+" >&2"),
	} {
		t.Run(name, func(t *testing.T) {
			server := harness.Start(t, flag)
			shopper := newShopper(t, server)
			before := peakResident(t, server.PID())
			for id := range int64(floods) {
				shopper.buy(id+1, "tea")
			}
			for id := range int64(floods) {
				if got := shopper.outcome(id + 1); !strings.HasSuffix(got.GetReceipt(), text.CutMark) {
					t.Errorf("want a cut receipt, got %v: %s", got.GetStatus(), got.GetReason())
				}
			}
			grown := peakResident(t, server.PID()) - before
			t.Logf("memory grew by %d MB", grown/1e6)
			if grown > size/2 {
				t.Error("that is more than half of one flood")
			}
		})
	}
}
