package call

import (
	"testing"

	"google.golang.org/protobuf/proto"

	activev1 "github.com/orderd/orderd/gen/active/v1"
)

func TestADetailOfSchemaOneIsATicket(t *testing.T) {
	want := &activev1.Ticket{
		Progress: "half", CancelRequested: true, Failure: &activev1.Failure{Code: 1}, Attempts: []*activev1.Attempt{{Number: 1}},
	}
	written, err := proto.Marshal(want)
	if err != nil {
		t.Fatal(err)
	}
	detail, got := DecodeDetail(written), &activev1.Ticket{}
	if err := proto.Unmarshal(detail.Encode(), got); err != nil || !proto.Equal(got, want) {
		t.Errorf("got %v (%v), want %v", got, err, want)
	}
}
