package budget

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding/gzip"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/types/known/emptypb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

const (
	order       = ordersv1.OrderService_Order_FullMethodName
	getOrder    = ordersv1.OrderService_GetOrder_FullMethodName
	watchTicket = activev1.TicketService_WatchTicket_FullMethodName
	watchHealth = healthv1.Health_Watch_FullMethodName
)

var (
	gzipped   = grpc.UseCompressor(gzip.Name)
	megaReply = &ordersv1.GetOrderRequest{OrderId: 1<<20 - 4} // with its tag and length, 1 MiB
)

func large(account string) *ordersv1.OrderRequest {
	return &ordersv1.OrderRequest{Account: account, Currency: strings.Repeat("x", MaxRequestBytes-32)}
}

func TestLargeRequestsWaitTheirTurnAndSmallOnesDoNot(t *testing.T) {
	withRig(t, 10, func(t *testing.T, r rig) {
		stuck, giveUp := context.WithCancel(t.Context())
		defer giveUp()
		conn := r.dial()
		for range 21 { // a connection's share
			r.begin(stuck, conn, order, large("stuck"))
		}
		other := r.dial()
		must(t, other.Invoke(t.Context(), order, large("beside a full share"), new(emptypb.Empty)))
		for range 11 { // the rest of the total
			r.begin(stuck, other, order, large("stuck"), gzipped)
		}

		for range 50 { // These wait, on the connection that the small ones use.
			r.begin(stuck, other, order, large("stuck"))
		}

		shop, began := ordersv1.NewOrderServiceClient(other), time.Now()
		for _, options := range [][]grpc.CallOption{nil, {gzipped}} {
			_, err := shop.Order(t.Context(), &ordersv1.OrderRequest{Account: "small"}, options...)
			must(t, err)
		}
		_, err := shop.Order(t.Context(), large("too late"))
		wantOverloaded(t, err)
		if waited := time.Since(began); waited != maxWait {
			t.Errorf("the calls took %v, want %v for the large one and none for the small", waited, maxWait)
		}
		time.AfterFunc(maxWait/2, giveUp)
		_, err = shop.Order(t.Context(), large("in time"))
		must(t, err)
	})
}

func TestOnlySoManyRequestsWait(t *testing.T) {
	withRig(t, 10, func(t *testing.T, r rig) {
		conn, request := r.dial(), large("stuck")
		for range 21 + limits[queuedBytes].perConn/MaxRequestBytes {
			r.begin(t.Context(), conn, order, request)
		}
		began := time.Now()
		wantOverloaded(t, conn.Invoke(t.Context(), order, request, new(emptypb.Empty)))
		if waited := time.Since(began); waited != 0 {
			t.Errorf("the refusal took %v", waited)
		}
	})
}

func TestInterceptorsSeeRequestsRepliesAndEveryRefusal(t *testing.T) {
	var seen []string
	record := func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		id := request.(interface{ GetOrderId() int64 }).GetOrderId()
		reply, err := next(ctx, request)
		seen = append(seen, fmt.Sprintf("%T %d: %T, %v", request, id, reply, status.Code(err)))
		return reply, err
	}
	withRig(t, 10, func(t *testing.T, r rig) {
		conn := r.dial()
		must(t, conn.Invoke(t.Context(), getOrder, megaReply, new(emptypb.Empty)))
		if err := r.withhold(conn, forbidden).RecvMsg(new(emptypb.Empty)); status.Code(err) != codes.Unauthenticated {
			t.Errorf("a call that is refused before its request is sent: %v", err)
		}
	}, grpc.UnaryInterceptor(record))
	want := []string{
		"*ordersv1.GetOrderRequest 1048572: *ordersv1.OrderDetails, OK",
		"*ordersv1.CancelOrderRequest 0: <nil>, Unauthenticated",
	}
	if !slices.Equal(seen, want) {
		t.Errorf("the interceptor saw %q, want %q", seen, want)
	}
}

func TestCallersThatStopSendingHoldOthersUpOnlyBriefly(t *testing.T) {
	withRig(t, 20, func(t *testing.T, r rig) {
		freeze := func(method string, turns resource, conns int64) {
			for range conns {
				conn := r.dial()
				for range limits[turns].perConn + 1 {
					r.withhold(conn, method)
				}
			}
		}
		shop := r.dial()
		place := func() error { return shop.Invoke(t.Context(), order, new(emptypb.Empty), new(emptypb.Empty)) }
		freeze(watchHealth, probeTurns, 8)
		freeze(order, requestTurns, 7)
		must(t, place())

		freeze(order, requestTurns, 1)
		wantOverloaded(t, place())
		time.Sleep(maxStall - maxWait)
		must(t, place())
	})
}

func TestRequestsOutsideTheProtocolAreRefused(t *testing.T) {
	withRig(t, 10, func(t *testing.T, r rig) {
		conn := r.dial()
		malformed := new(emptypb.Empty)
		malformed.ProtoReflect().SetUnknown([]byte{0x1a, 0x7f})
		oversized := &ordersv1.OrderRequest{Account: strings.Repeat("x", MaxRequestBytes)}
		for name, test := range map[string]struct {
			method   string
			requests []any
			options  []grpc.CallOption
			want     codes.Code
		}{
			"no request":           {order, nil, nil, codes.Internal},
			"two requests":         {watchTicket, []any{new(emptypb.Empty), new(emptypb.Empty)}, nil, codes.Internal},
			"malformed":            {order, []any{malformed}, nil, codes.Internal},
			"too long":             {order, []any{oversized}, nil, codes.ResourceExhausted},
			"too long, compressed": {order, []any{oversized}, []grpc.CallOption{gzipped}, codes.ResourceExhausted},
			"a large probe":        {watchHealth, []any{large("")}, nil, codes.ResourceExhausted},
			"a compressed one":     {watchHealth, []any{large("")}, []grpc.CallOption{gzipped}, codes.ResourceExhausted},
		} {
			stream, err := conn.NewStream(t.Context(), &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, test.method, test.options...)
			must(t, err)
			for _, request := range test.requests {
				_ = stream.SendMsg(request) // RecvMsg has the reason for a failure.
			}
			must(t, stream.CloseSend())
			if err := stream.RecvMsg(new(emptypb.Empty)); status.Code(err) != test.want {
				t.Errorf("%s: %v, want %v", name, err, test.want)
			}
		}
	})
}

func TestAReplyIsHeldUntilItIsReadOrAbandoned(t *testing.T) {
	withRig(t, 10, func(t *testing.T, r rig) {
		for name, end := range map[string]func(*grpc.ClientConn, grpc.ClientStream, func()){
			"read":         func(_ *grpc.ClientConn, s grpc.ClientStream, _ func()) { must(t, s.RecvMsg(new(emptypb.Empty))) },
			"cancelled":    func(_ *grpc.ClientConn, _ grpc.ClientStream, cancel func()) { cancel() },
			"disconnected": func(conn *grpc.ClientConn, _ grpc.ClientStream, _ func()) { must(t, conn.Close()) },
		} {
			for _, options := range [][]grpc.CallOption{nil, {gzipped}} {
				ctx, cancel := context.WithCancel(t.Context())
				conn := r.dial()
				stream := r.begin(ctx, conn, getOrder, megaReply, options...)
				if bytes := r.held(replyBytes); bytes != 1<<20 {
					t.Errorf("before it is %s, a reply holds %d bytes", name, bytes)
				}
				end(conn, stream, cancel)
				r.wantNothingHeld()
				cancel()
			}
		}
	})
}

func TestAReplyThatGRPCLosesIsGivenBack(t *testing.T) {
	accepted, _ := net.Pipe()
	conn := newConn(accepted, New(prometheus.NewRegistry()).listen(nil, 1))
	c := call{claim: claim{ctx: t.Context(), conn: conn}, method: describe(getOrder)}
	encode := func() (any, error) { return c.encode(&ordersv1.OrderDetails{Receipt: strings.Repeat("x", 3<<20)}) }
	kept, err := encode()
	must(t, err)
	_, err = encode() // This one is lost.
	must(t, err)

	for deadline := time.Now().Add(time.Minute); !conn.tryTake(replyBytes, 4<<20); runtime.GC() {
		if time.Now().After(deadline) {
			t.Fatal("a reply that nothing refers to is still held")
		}
	}
	_, err = encode()
	wantOverloaded(t, err) // The reply that is kept still counts.
	runtime.KeepAlive(kept)
}

func TestUnreadRepliesGiveWayToThoseWhoRead(t *testing.T) {
	withRig(t, 20, func(t *testing.T, r rig) {
		first, second := r.dial(), r.dial()
		shop := ordersv1.NewOrderServiceClient(r.dial())
		for range 8 {
			r.begin(t.Context(), first, getOrder, megaReply)
		}
		wantOverloaded(t, first.Invoke(t.Context(), getOrder, megaReply, new(emptypb.Empty)))
		time.Sleep(time.Hour)
		_, err := shop.GetOrder(t.Context(), megaReply)
		must(t, err)
		if held := r.held(replyBytes); held != 8<<20 {
			t.Fatalf("%d bytes are held, though nobody needed the room", held)
		}

		for range 4 {
			r.begin(t.Context(), second, getOrder, megaReply)
		}
		_, err = shop.GetOrder(t.Context(), &ordersv1.GetOrderRequest{OrderId: 100})
		must(t, err)
		_, err = shop.FindOrderDetails(t.Context(), &ordersv1.FindOrderDetailsRequest{OrderId: 1 << 20})
		must(t, err) // Its caller could not safely ask again.
		if held := r.held(replyBytes); held != 4<<20 {
			t.Errorf("%d bytes are held, want only those of the connection that has not had its time", held)
		}

		for range 8 {
			r.begin(t.Context(), r.dial(), getOrder, megaReply)
		}
		_, err = shop.GetOrder(t.Context(), megaReply)
		wantOverloaded(t, err)
	})
}

func TestAnUnreadWatchQueuesOneLargeReply(t *testing.T) {
	withRig(t, 10, func(t *testing.T, r rig) {
		const size = 200_000
		watch := r.begin(t.Context(), r.dial(), watchTicket, &activev1.WatchTicketRequest{Id: strings.Repeat("x", size-4)}, gzipped)
		for range 20 {
			if held := r.held(replyBytes); held != 2*size {
				t.Fatalf("%d bytes are held, want one reply in the queue and the next one", held)
			}
			must(t, watch.RecvMsg(new(activev1.Ticket)))
		}
	})
}

func TestWatchesAndProbesLeaveSlotsForOrders(t *testing.T) {
	withRig(t, 10, func(t *testing.T, r rig) {
		for _, slots := range []resource{readSlots, probeSlots} {
			r.free[slots].TryAcquire(limits[slots].total - 4)
			defer r.free[slots].Release(limits[slots].total - 4)
		}
		conn := r.dial()
		for range 4 {
			r.begin(t.Context(), conn, watchTicket, &activev1.WatchTicketRequest{Id: strings.Repeat("x", 1000)})
			r.begin(t.Context(), conn, watchHealth, new(emptypb.Empty))
		}
		for _, method := range []string{getOrder, healthv1.Health_Check_FullMethodName} {
			wantOverloaded(t, conn.Invoke(t.Context(), method, new(emptypb.Empty), new(emptypb.Empty)))
		}
		must(t, conn.Invoke(t.Context(), order, new(emptypb.Empty), new(emptypb.Empty)))
	})
}

func TestTheUsualProbesOfAFullPortLeaveRoomForAnother(t *testing.T) {
	withRig(t, 10, func(t *testing.T, r rig) {
		const ofTheOthers = 2 * (maxConns - 1)
		if !r.free[probeSlots].TryAcquire(ofTheOthers) {
			t.Fatal("the usual probes can take every slot")
		}
		defer r.free[probeSlots].Release(ofTheOthers)
		conn := r.dial()
		for range 2 {
			r.begin(t.Context(), conn, watchHealth, new(emptypb.Empty))
		}
		_, err := healthv1.NewHealthClient(r.dial()).Check(t.Context(), nil)
		must(t, err)
	})
}

func TestBusyHTTPClientsTakeTurnsOnAFullPort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const places, clients = 4, 20
		pipe := bufconn.Listen(4 << 10)
		slow := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(2 * minIdle) })
		web := &http.Server{Handler: YieldWhenCrowded(slow), ConnState: TrackHTTP}
		go func() { _ = web.Serve(New(prometheus.NewRegistry()).Listen(pipe, places)) }()
		defer web.Close()

		var all errgroup.Group
		for range clients {
			client := http.Client{Transport: &http.Transport{
				DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return pipe.DialContext(ctx) },
			}}
			all.Go(func() error {
				for range 10 { // These last longer than a new connection waits.
					response, err := client.Post("http://memory", "", nil) // net/http would quietly repeat a GET.
					if err != nil {
						return err
					}
					_ = response.Body.Close()
					time.Sleep(minIdle / 2)
				}
				return nil
			})
		}
		must(t, all.Wait())
	})
}

func TestAConnectionThatWaitsDoesNotHoldUpAStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pipe := bufconn.Listen(1)
		port := New(prometheus.NewRegistry()).Listen(pipe, 0)
		go func() { _, _ = pipe.Dial() }()
		time.AfterFunc(time.Second, func() { _ = port.Close() })
		began := time.Now()
		if _, err := port.Accept(); err == nil || time.Since(began) > 2*time.Second {
			t.Errorf("after %v, Accept returned %v", time.Since(began), err)
		}
	})
}

func TestANewConnectionReplacesTheIdlest(t *testing.T) {
	withRig(t, 3, func(t *testing.T, r rig) {
		open := func(method string, request *ordersv1.OrderRequest) grpc.ClientStream {
			time.Sleep(time.Second)
			return r.begin(t.Context(), r.dial(), method, request)
		}
		ended := func(stream grpc.ClientStream) <-chan struct{} {
			go func() {
				for stream.RecvMsg(new(emptypb.Empty)) == nil {
					continue
				}
			}()
			synctest.Wait()
			return stream.Context().Done()
		}
		wantOpen := func(what string, end <-chan struct{}, want bool) {
			t.Helper()
			synctest.Wait()
			select {
			case <-end:
				if want {
					t.Errorf("%s was closed", what)
				}
			default:
				if !want {
					t.Errorf("%s is still open", what)
				}
			}
		}
		stuck, probe := &ordersv1.OrderRequest{Account: "stuck"}, new(ordersv1.OrderRequest)
		busy, older, newer := ended(open(order, stuck)), ended(open(watchHealth, probe)), ended(open(watchHealth, probe))

		open(order, stuck)
		wantOpen("the older idle connection", older, false)
		wantOpen("the newer idle connection", newer, true)
		open(order, stuck)
		wantOpen("the last idle connection", newer, false)
		if err := r.dial().Invoke(t.Context(), order, probe, new(emptypb.Empty)); status.Code(err) != codes.Unavailable {
			t.Errorf("a call while every connection is busy: %v", err)
		}
		wantOpen("the busy connection", busy, true)
	})
}

func TestFilesAreLeftForTheStoreAndBackends(t *testing.T) {
	for _, test := range []struct{ files, workers, grpc, http int }{
		{1024, 64, 288, 96},
		{1024, 1000, 96, 32},
		{256, 64, 24, 8},
		{1 << 20, 64, 4096, 4096},
	} {
		if grpc, http := divideFiles(test.files, test.workers); grpc != test.grpc || http != test.http {
			t.Errorf("%+v: got %d and %d connections", test, grpc, http)
		}
	}
}
