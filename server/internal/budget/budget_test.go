package budget

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding/gzip"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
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
		for range 16 {
			r.begin(stuck, conn, order, large("stuck"))
		}
		other := r.dial()
		must(t, other.Invoke(t.Context(), order, large("beside a full share"), new(emptypb.Empty)))
		for range 16 {
			r.begin(stuck, other, order, large("stuck"), gzipped)
		}

		shop, began := ordersv1.NewOrderServiceClient(r.dial()), time.Now()
		for _, options := range [][]grpc.CallOption{nil, {gzipped}} {
			_, err := shop.Order(t.Context(), &ordersv1.OrderRequest{Account: "small"}, options...)
			must(t, err)
		}
		_, err := shop.Order(t.Context(), large("too late"))
		wantOverloaded(t, err)
		if waited := time.Since(began); waited != patience {
			t.Errorf("the calls took %v, want %v for the large one and none for the small", waited, patience)
		}
		time.AfterFunc(patience/2, giveUp)
		_, err = shop.Order(t.Context(), large("in time"))
		must(t, err)
	})
}

func TestOnlySoManyRequestsWait(t *testing.T) {
	withRig(t, 10, func(t *testing.T, r rig) {
		conn, request := r.dial(), large("stuck")
		for range 16 + limits[waitingPlaces].perConn {
			r.begin(t.Context(), conn, order, request)
		}
		began := time.Now()
		wantOverloaded(t, conn.Invoke(t.Context(), order, request, new(emptypb.Empty)))
		if waited := time.Since(began); waited != 0 {
			t.Errorf("the refusal took %v", waited)
		}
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
				if bytes, slots := r.held(replyBytes), r.held(readSlots); bytes != 1<<20 || slots != 1 {
					t.Errorf("before it is %s, a reply holds %d bytes and %d slots", name, bytes, slots)
				}
				end(conn, stream, cancel)
				r.wantNothingHeld()
				cancel()
			}
		}
	})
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

func TestAnUnreadWatchQueuesOneReply(t *testing.T) {
	withRig(t, 10, func(t *testing.T, r rig) {
		watch := r.begin(t.Context(), r.dial(), watchTicket, &activev1.WatchTicketRequest{Id: strings.Repeat("x", 10_000-3)})
		for range 100 {
			if held := r.held(replyBytes); held != 30_000 {
				t.Fatalf("%d bytes are held, want one reply, and the next one twice", held)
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
		wordy := metadata.AppendToOutgoingContext(t.Context(), "note", strings.Repeat("x", smallInMemory))
		for range 2 { // Each takes two slots.
			r.begin(wordy, conn, getOrder, megaReply)
			r.begin(wordy, conn, watchHealth, new(emptypb.Empty))
		}
		for _, method := range []string{getOrder, healthv1.Health_Check_FullMethodName} {
			wantOverloaded(t, conn.Invoke(t.Context(), method, new(emptypb.Empty), new(emptypb.Empty)))
		}
		must(t, conn.Invoke(t.Context(), order, new(emptypb.Empty), new(emptypb.Empty)))

		// Another connection's probe finds no room, and makes some for its next try.
		time.Sleep(time.Second)
		prober := healthv1.NewHealthClient(r.dial())
		_, err := prober.Check(t.Context(), nil)
		wantOverloaded(t, err)
		synctest.Wait()
		_, err = prober.Check(t.Context(), nil)
		must(t, err)
	})
}

func TestTheUsualProbesOfAFullPortLeaveRoomForAnother(t *testing.T) {
	withRig(t, 10, func(t *testing.T, r rig) {
		const ofTheOthers = usualProbes * (maxGRPCConns - 1)
		if !r.free[probeSlots].TryAcquire(ofTheOthers) {
			t.Fatal("connections that hoard nothing can take every slot")
		}
		defer r.free[probeSlots].Release(ofTheOthers)
		conn := r.dial()
		for range usualProbes {
			r.begin(t.Context(), conn, watchHealth, new(emptypb.Empty))
		}
		_, err := healthv1.NewHealthClient(r.dial()).Check(t.Context(), nil)
		must(t, err)
	})
}

func TestRequestsWithUnsentBodiesMakeWayForAProbe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pipe := bufconn.Listen(4 << 10)
		web := &http.Server{Handler: http.NotFoundHandler(), ConnState: TrackHTTP}
		go func() { _ = web.Serve(New(prometheus.NewRegistry()).Listen(pipe, 2)) }()
		defer web.Close()
		send := func(socket net.Conn, text string) {
			_, _ = io.WriteString(socket, text) // A closed socket shows in answered.
			time.Sleep(time.Second)
		}
		open := func(text string) net.Conn {
			socket, err := pipe.Dial()
			must(t, err)
			send(socket, text)
			return socket
		}
		answered := func(socket net.Conn) bool {
			_, err := socket.Read(make([]byte, 1))
			return err == nil
		}
		const head = "GET /healthz HTTP/1.1\r\nHost: memory\r\nContent-Length: "
		older, newer := open(head+"1\r\n\r\n"), open(head+"1\r\n\r\n")
		if !answered(open(head + "0\r\n\r\n")) {
			t.Error("the probe got no answer")
		}
		send(older, "x")
		send(newer, "x")
		if answered(older) || !answered(newer) {
			t.Error("the older request should have made way, and no other")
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
		{1 << 20, 64, 4096, 512},
	} {
		if grpc, http := divideFiles(test.files, test.workers); grpc != test.grpc || http != test.http {
			t.Errorf("%+v: got %d and %d connections", test, grpc, http)
		}
	}
}
