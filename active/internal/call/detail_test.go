package call

import (
	"bytes"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	activev1 "github.com/orderd/orderd/gen/active/v1"
)

func TestAChangeKeepsTheFieldsOfALaterBuild(t *testing.T) {
	novelty := protowire.AppendString(protowire.AppendTag(nil, 999, protowire.BytesType), "from the future")
	c := &Call{State: Queued, Detail: DecodeDetail(novelty)}
	c = c.Started(Claimant{}, 1, 1).Ended(End{Next: Succeeded}, 2)
	if !bytes.Contains(c.Encode(), novelty) || c.Size() < len(c.Encode()) {
		t.Errorf("the call has the size %d and is stored as %q", c.Size(), c.Encode())
	}
}

func TestSchemaOneReadsADetailAsATicket(t *testing.T) {
	want := &activev1.Ticket{
		Progress: "half", CancelRequested: true, Failure: &activev1.Failure{Code: 1}, Attempts: []*activev1.Attempt{{Number: 1}},
	}
	written, err := proto.Marshal(want)
	if err != nil {
		t.Fatal(err)
	}
	detail, got := DecodeDetail(written), &activev1.Ticket{}
	if err := proto.Unmarshal(detail.Encode(), got); err != nil || !proto.Equal(got, want) || len(detail.unknown) > 0 {
		t.Errorf("got %v (%v) with %d unknown bytes, want %v", got, err, len(detail.unknown), want)
	}
}
