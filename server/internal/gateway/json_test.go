package gateway

import (
	"slices"
	"testing"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
)

func TestAMasksKeysArriveAsWritten(t *testing.T) {
	for document, want := range map[string][]string{
		`{"updateMask": "payload.address.streetName,metadata.gift_wrap"}`: {"payload.address.streetName", "metadata.gift_wrap"},
		`{"update_mask": "startTime, expire_time, metadata.Größe 2"}`:     {"startTime", "expire_time", "metadata.Größe 2"},
		`{"updateMask": "*"}`:                          {"*"},
		`{"updateMask": ""}`:                           nil,
		`{"order": {"payload": {"updateMask": "no"}}}`: nil,
	} {
		var request ordersv1.AmendOrderRequest
		if err := (&body{json: []byte(document)}).Decode(&request); err != nil || !slices.Equal(request.GetUpdateMask().GetPaths(), want) {
			t.Errorf("%s: got %q, %v; want %q", document, request.GetUpdateMask().GetPaths(), err, want)
		}
	}
}

func TestAMaskThatIsNoTextIsRefused(t *testing.T) {
	err := (&body{json: []byte(`{"updateMask": ["paused"]}`)}).Decode(new(activev1.SetLimitRequest))
	if fault.FieldOf(err) != "updateMask" {
		t.Errorf("got %v", err)
	}
}
