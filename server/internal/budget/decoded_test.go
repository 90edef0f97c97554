package budget

import (
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
	"google.golang.org/protobuf/types/known/structpb"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

func repeat[T any](n int, element T) []T { return slices.Repeat([]T{element}, n) }

func listOf(n int, value *structpb.Value) proto.Message {
	return &structpb.ListValue{Values: repeat(n, value)}
}

// nested returns JSON objects, one inside the other.
func nested(levels int) proto.Message {
	value := structpb.NewNullValue()
	for range levels {
		value = structpb.NewStructValue(&structpb.Struct{Fields: map[string]*structpb.Value{"": value}})
	}
	return value.GetStructValue()
}

func estimate(t *testing.T, message proto.Message) (body []byte, size int64, err error) {
	body, err = proto.Marshal(message)
	must(t, err)
	size, err = decodedSize(body, message.ProtoReflect().Descriptor())
	return body, size, err
}

func liveBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestEstimateCoversWhatDecodingKeeps(t *testing.T) {
	metadata := map[string]string{}
	for i := range 25_000 {
		metadata[strconv.Itoa(i)] = ""
	}
	fullOrder := &ordersv1.OrderDetails{Items: repeat(30, &ordersv1.Item{Sku: "x", Quantity: 1})}
	for name, message := range map[string]proto.Message{
		"empty items":    &ordersv1.OrderRequest{Items: repeat(maxMessages, new(ordersv1.Item))},
		"metadata":       &ordersv1.OrderRequest{Metadata: metadata},
		"1,000 orders":   &ordersv1.ListOrdersResponse{Orders: repeat(1000, fullOrder)},
		"empty orders":   &ordersv1.ListOrdersResponse{Orders: repeat(maxMessages, new(ordersv1.OrderDetails))},
		"JSON nulls":     listOf(MaxRequestBytes/4, structpb.NewNullValue()),
		"JSON objects":   listOf(15_000, structpb.NewStructValue(nested(1).(*structpb.Struct))),
		"empty strings":  &fieldmaskpb.FieldMask{Paths: repeat(MaxRequestBytes/2, "")},
		"packed numbers": &descriptorpb.SourceCodeInfo_Location{Path: repeat(MaxRequestBytes-4, int32(1))},
	} {
		body, size, err := estimate(t, message)
		must(t, err)
		decoded, before := message.ProtoReflect().New().Interface(), liveBytes()
		must(t, proto.Unmarshal(body, decoded))
		if kept := liveBytes() - before; kept > size {
			t.Errorf("%s: %d bytes became %d, and the estimate was %d", name, len(body), kept, size)
		}
		runtime.KeepAlive([]any{body, decoded})
	}
}

func TestCountsAreRefusedByTheirField(t *testing.T) {
	for want, message := range map[string]proto.Message{
		"items has too many":  &ordersv1.OrderRequest{Items: repeat(maxMessages+1, new(ordersv1.Item))},
		"orders has too many": &ordersv1.ListOrdersResponse{Orders: repeat(1000, &ordersv1.OrderDetails{Items: repeat(100, new(ordersv1.Item))})},
		"fields is nested":    nested(86),
	} {
		_, _, err := estimate(t, message)
		if status.Code(err) != codes.InvalidArgument || !strings.HasPrefix(status.Convert(err).Message(), want) {
			t.Errorf("got %v, want INVALID_ARGUMENT with %q", err, want)
		}
	}
	_, _, err := estimate(t, nested(85))
	must(t, err)
}
