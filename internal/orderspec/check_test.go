package orderspec

import (
	"testing"

	"google.golang.org/protobuf/types/known/structpb"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
)

func TestWhatANewOrderMayNotHave(t *testing.T) {
	holding := func(number float64) *ordersv1.OrderRequest {
		list := &structpb.ListValue{Values: []*structpb.Value{structpb.NewNumberValue(number)}}
		return &ordersv1.OrderRequest{Payload: &structpb.Struct{Fields: map[string]*structpb.Value{"ids": structpb.NewListValue(list)}}}
	}
	for field, orders := range map[string][]*ordersv1.OrderRequest{
		"account":      {{Account: "ann "}, {Account: "\u00a0ann"}, {Account: "ann\u3000"}, {Account: "ann\u200b"}, {Account: "\ufeffann"}, {Account: " "}},
		"order_number": {{OrderNumber: "EU-1 "}, {OrderNumber: " 1001"}, {OrderNumber: "EU-1\u2028"}, {OrderNumber: "1.23457E+15"}, {OrderNumber: "1E+15"}},
		"payload":      {holding(1790463528817405953), holding(-(1 << 60))},
		"": {
			{Account: "Ann\u00a0Lee", OrderNumber: "EU 1"}, {OrderNumber: "12E14"}, {OrderNumber: "10.234"},
			holding(1 << 53), holding(1<<53 + 2), holding(1e19), holding(6.02e23), holding(0.1),
		},
	} {
		for _, order := range orders {
			if err := CheckNew(order); fault.FieldOf(err) != field {
				t.Errorf("{%v}: got %v, want a refusal of %q", order, err, field)
			}
		}
	}
}
