package fault

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/protoadapt"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/orderd/orderd/internal/text"
)

func TestErrorsCarryTheirDetails(t *testing.T) {
	info := func(reason string) *errdetails.ErrorInfo {
		return &errdetails.ErrorInfo{Domain: "orderd", Reason: reason}
	}
	want := func(err error, code codes.Code, message string, details ...protoadapt.MessageV1) {
		t.Helper()
		wanted, _ := status.New(code, message).WithDetails(details...)
		if got := status.Convert(err).Proto(); !proto.Equal(got, wanted.Proto()) {
			t.Errorf("got {%v}, want {%v}", got, wanted.Proto())
		}
	}
	want(New(codes.NotFound, "GONE", "no order %d", 7), codes.NotFound, "no order 7", info("GONE"))
	want(Later(codes.Unavailable, "BUSY", time.Second, "%s", "100%"), codes.Unavailable, "100%",
		&errdetails.RetryInfo{RetryDelay: durationpb.New(time.Second)}, info("BUSY"))
	want(Field("items[0].sku", "is %s", "required"), codes.InvalidArgument, "items[0].sku is required",
		&errdetails.BadRequest{FieldViolations: []*errdetails.BadRequest_FieldViolation{{Field: "items[0].sku", Description: "is required"}}},
		info("INVALID_FIELD"))
	want(Unless(codes.Aborted, "NO", "", "never"), codes.Aborted, "never", info("NO"))
	want(Unless(codes.Aborted, "NO", Force, "not so"), codes.Aborted, "not so",
		&errdetails.ErrorInfo{Domain: "orderd", Reason: "NO", Metadata: map[string]string{"override": "force"}})
}

func TestAnOverrideIsReadFromTheDetailsAndNotTheText(t *testing.T) {
	for err, want := range map[error]Override{
		nil: "",
		New(codes.Aborted, "NO", "only force reopens it"): "",
		Unless(codes.Aborted, "NO", Force, "no"):          Force,
	} {
		if got := OverrideOf(err); got != want {
			t.Errorf("OverrideOf(%v) = %q, want %q", err, got, want)
		}
	}
}

func TestAnyTextMakesAnErrorThatCanBeSent(t *testing.T) {
	wild := "\xff\x00" + strings.Repeat("x", 1<<20)
	for _, err := range []error{New(codes.Internal, "R", "%s", wild), Later(codes.Internal, "R", 0, "%s", wild), Field("f", "%s", wild)} {
		sent, problem := proto.Marshal(status.Convert(err).Proto())
		if problem != nil || len(sent) > 3*text.MaxNote || len(status.Convert(err).Details()) == 0 {
			t.Errorf("%.60q takes %d bytes, with %d details: %v", err, len(sent), len(status.Convert(err).Details()), problem)
		}
	}
}

func TestPause(t *testing.T) {
	for _, test := range []struct {
		err   error
		want  time.Duration
		asked bool
	}{
		{nil, 0, false},
		{errors.New("plain"), 0, false},
		{New(codes.Unavailable, "R", "no RetryInfo"), 0, false},
		{Later(codes.Unavailable, "R", time.Minute, "later"), time.Minute, true},
		{fmt.Errorf("wrapped: %w", Later(codes.Unavailable, "R", time.Minute, "later")), time.Minute, true},
		{Later(codes.Unavailable, "R", -time.Minute, "in the past"), 0, true},
	} {
		if got, asked := Pause(test.err); got != test.want || asked != test.asked {
			t.Errorf("Pause(%v) = %v, %v; want %v, %v", test.err, got, asked, test.want, test.asked)
		}
	}
}
