package client_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/orderd/orderd/client"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

// batchServer answers each batch by whether the order at each place has room, and keeps the batches.
func batchServer(t *testing.T, hasRoom func(call int32, place int) bool) (*scripted, *[]*ordersv1.OrderBatchRequest) {
	var batches []*ordersv1.OrderBatchRequest
	return script(t, func(n int32, stream grpc.ServerStream) error {
		request, response := new(ordersv1.OrderBatchRequest), new(ordersv1.OrderBatchResponse)
		if err := stream.RecvMsg(request); err != nil {
			return err
		}
		batches = append(batches, request)
		for i, order := range request.GetOrders() {
			result := &ordersv1.OrderResult{TicketId: fmt.Sprint(order.GetOrderId())}
			if !hasRoom(n, i) {
				full := &activev1.Failure{Code: int32(codes.ResourceExhausted), Message: "the queue is full"}
				result = &ordersv1.OrderResult{Failure: full, Reason: "QUEUE_FULL", RetryDelay: durationpb.New(7 * time.Second)}
			}
			response.Results = append(response.Results, result)
		}
		return stream.SendMsg(response)
	}), &batches
}

func ordersUpTo(last int64) (orders []*ordersv1.OrderRequest) {
	for id := range last {
		orders = append(orders, &ordersv1.OrderRequest{OrderId: id + 1, Account: "a"})
	}
	return orders
}

func TestBatchesAreSplitAtTheLimitsAndBeforeARivalOrder(t *testing.T) {
	server, batches := batchServer(t, func(int32, int) bool { return true })
	orders := ordersUpTo(1005)
	for _, order := range orders[1000:1003] {
		order.Metadata = map[string]string{"k": strings.Repeat("x", 100<<10)}
	}
	orders[1004] = &ordersv1.OrderRequest{OrderNumber: "01004", Account: "rival"}
	_, err := connect(t, client.Config{}, server).OrderBatch(t.Context(), orders)
	var lengths []int
	var sent []*ordersv1.OrderRequest
	for _, batch := range *batches {
		lengths, sent = append(lengths, len(batch.GetOrders())), append(sent, batch.GetOrders()...)
	}
	inSequence := slices.EqualFunc(sent, orders, func(a, b *ordersv1.OrderRequest) bool { return proto.Equal(a, b) })
	if want := []int{1000, 2, 2, 1}; err != nil || !slices.Equal(lengths, want) || !inSequence {
		t.Errorf("got batches of %v (in sequence: %v) and %v, want %v", lengths, inSequence, err, want)
	}
}

func TestABatchWaitsForAsLongAsTheQueueMoves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const room = 20
		server, _ := batchServer(t, func(call int32, place int) bool { return call <= room && place == 0 })
		start := time.Now()
		results, err := connect(t, client.Config{}, server).OrderBatch(t.Context(), ordersUpTo(1001))
		if took := time.Since(start); client.Reason(err) != "QUEUE_FULL" || took < room*7*time.Second {
			t.Errorf("got %v after %v, want a full queue after the pauses that it asked for", err, took)
		}
		for i, result := range results {
			if i < room && (result.Err != nil || result.Future.ID() != fmt.Sprint(i+1)) || i >= room && client.Reason(result.Err) != "QUEUE_FULL" {
				t.Fatalf("order %d: got %v", i+1, result)
			}
		}
	})
}
