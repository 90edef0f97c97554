// Package fault builds the gRPC errors that orderd itself returns.
package fault

import (
	"fmt"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/protoadapt"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/orderd/orderd/internal/text"
)

// Domain is the ErrorInfo domain of every error made here.
const Domain = "orderd"

// New returns a status error whose ErrorInfo has the given UPPER_CASE reason.
func New(code codes.Code, reason, format string, args ...any) error {
	return build(code, reason, fmt.Sprintf(format, args...))
}

// Field returns INVALID_ARGUMENT with a BadRequest that names the field.
func Field(field, format string, args ...any) error {
	problem := text.Clip(fmt.Sprintf(format, args...), text.MaxNote)
	return build(codes.InvalidArgument, "INVALID_FIELD", field+" "+problem, &errdetails.BadRequest{
		FieldViolations: []*errdetails.BadRequest_FieldViolation{{Field: field, Description: problem}},
	})
}

// Later is like New, with a RetryInfo that asks for a pause before the next try.
func Later(code codes.Code, reason string, pause time.Duration, format string, args ...any) error {
	return build(code, reason, fmt.Sprintf(format, args...), &errdetails.RetryInfo{RetryDelay: durationpb.New(pause)})
}

// Pause returns the delay in err's RetryInfo, if it has one.
func Pause(err error) (time.Duration, bool) {
	for _, detail := range status.Convert(err).Details() {
		if info, ok := detail.(*errdetails.RetryInfo); ok {
			return max(info.GetRetryDelay().AsDuration(), 0), true
		}
	}
	return 0, false
}

func build(code codes.Code, reason, message string, details ...protoadapt.MessageV1) error {
	plain := status.New(code, text.Clip(message, text.MaxNote))
	detailed, err := plain.WithDetails(append(details, &errdetails.ErrorInfo{Domain: Domain, Reason: reason})...)
	if err != nil {
		return plain.Err()
	}
	return detailed.Err()
}
