package call

import (
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/anypb"

	storedv1 "github.com/orderd/orderd/active/internal/gen/stored/v1"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// Detail is the part of a call that is stored as one encoded value, because no query filters on it.
type Detail struct {
	Result          *anypb.Any
	Failure         *activev1.Failure
	Progress        string
	History         []*activev1.Attempt // The latest attempts, oldest first.
	CancelRequested bool
	CancelReason    string // The message of the call's failure, once the running attempt has stopped.

	// Start and Expire bound when an attempt may start. Either may be zero.
	Start, Expire Time
	// Heard is the time of the last heartbeat from outside the handler, or of the
	// handler deferring its answer. An Awaiting call stalls Patience after Heard.
	Heard    Time
	Patience time.Duration
	// NotBefore is the earliest time for a retry, if the last attempt's handler asked for a pause.
	NotBefore Time
	// Amendments counts the times that the request was replaced. FirstDigest
	// identifies the request from before the first of them.
	Amendments  int32
	FirstDigest []byte
	// Erased is set once the call's personal data has been removed.
	Erased bool

	accepted Time // When the call was accepted. Set only if Seq gives the wrong time.
	// unknown holds the fields that a later build wrote. They are written back,
	// so that this build loses nothing when it runs beside that one.
	unknown protoreflect.RawFields
	// damaged is the length of a stored detail that could not be decoded.
	damaged int
}

// Encode returns the stored form.
func (d *Detail) Encode() []byte {
	// Marshal fails only on invalid UTF-8, and text is cleaned before it gets here.
	encoded, _ := proto.Marshal(&storedv1.Detail{
		Result: d.Result, Failure: d.Failure, Progress: d.Progress, Attempts: d.History,
		CancelRequested: d.CancelRequested, CancelReason: d.CancelReason, Accepted: int64(d.accepted),
		Start: int64(d.Start), Expire: int64(d.Expire), Heard: int64(d.Heard), Patience: d.Patience.Microseconds(),
		Amendments: d.Amendments, FirstDigest: d.FirstDigest, NotBefore: int64(d.NotBefore), Erased: d.Erased,
	})
	return append(encoded, d.unknown...)
}

// DecodeDetail is the inverse of Encode. It does not fail: a call can go on
// without its detail, and one damaged row must not stop a claim or a list.
func DecodeDetail(encoded []byte) Detail {
	var stored storedv1.Detail
	if err := proto.Unmarshal(encoded, &stored); err != nil {
		return Detail{Progress: "the stored history of this call is damaged", damaged: len(encoded)}
	}
	return Detail{
		Result: stored.GetResult(), Failure: stored.GetFailure(), Progress: stored.GetProgress(), History: stored.GetAttempts(),
		CancelRequested: stored.GetCancelRequested(), CancelReason: stored.GetCancelReason(), accepted: Time(stored.GetAccepted()),
		Start: Time(stored.GetStart()), Expire: Time(stored.GetExpire()),
		Heard: Time(stored.GetHeard()), Patience: time.Duration(stored.GetPatience()) * time.Microsecond,
		Amendments: stored.GetAmendments(), FirstDigest: stored.GetFirstDigest(), NotBefore: Time(stored.GetNotBefore()),
		Erased: stored.GetErased(), unknown: stored.ProtoReflect().GetUnknown(),
	}
}

// Attempt returns the attempt with a number, or nil if the history lacks it.
func (d *Detail) Attempt(number int32) *activev1.Attempt {
	for _, attempt := range d.History {
		if attempt.GetNumber() == number {
			return attempt
		}
	}
	return nil
}

func (d *Detail) size() int {
	size := len(d.Progress) + len(d.CancelReason) + proto.Size(d.Result) + proto.Size(d.Failure) + len(d.unknown) + d.damaged
	for _, attempt := range d.History {
		size += proto.Size(attempt)
	}
	return size
}
