// Package fault builds the gRPC errors that orderd itself returns.
package fault

import (
	"fmt"
	"strings"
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
	return build(code, &errdetails.ErrorInfo{Reason: reason}, fmt.Sprintf(format, args...))
}

// Field returns INVALID_ARGUMENT with a BadRequest that names the field.
func Field(field, format string, args ...any) error {
	problem := text.Clip(fmt.Sprintf(format, args...), text.MaxNote)
	return build(codes.InvalidArgument, &errdetails.ErrorInfo{Reason: "INVALID_FIELD"}, field+" "+problem, &errdetails.BadRequest{
		FieldViolations: []*errdetails.BadRequest_FieldViolation{{Field: field, Description: problem}},
	})
}

// FieldOf returns the field that an error of [Field] names, or "".
func FieldOf(err error) string {
	for _, detail := range status.Convert(err).Details() {
		if bad, ok := detail.(*errdetails.BadRequest); ok && len(bad.GetFieldViolations()) > 0 {
			return bad.GetFieldViolations()[0].GetField()
		}
	}
	return ""
}

// Later is like New, with a RetryInfo that asks for a pause before the next try.
func Later(code codes.Code, reason string, pause time.Duration, format string, args ...any) error {
	return build(code, &errdetails.ErrorInfo{Reason: reason}, fmt.Sprintf(format, args...), &errdetails.RetryInfo{RetryDelay: durationpb.New(pause)})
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

// An Override is the name of a request's boolean field that lifts a refusal.
type Override string

// The fields of RetryTicket that reopen a call.
const (
	Force  Override = "force"  // The call was rejected or cancelled.
	Resend Override = "resend" // The call succeeded.
)

// overrideKey is where ErrorInfo's metadata holds an Override.
const overrideKey = "override"

// Unless is like New, for a refusal that the override would lift. If that is
// empty, nothing would.
func Unless(code codes.Code, reason string, override Override, format string, args ...any) error {
	info := &errdetails.ErrorInfo{Reason: reason}
	if override != "" {
		info.Metadata = map[string]string{overrideKey: string(override)}
	}
	return build(code, info, fmt.Sprintf(format, args...))
}

// OverrideOf returns the override that would lift the refusal err, or "".
func OverrideOf(err error) Override {
	return Override(infoOf(err).GetMetadata()[overrideKey])
}

// Expired is the reason for which a retry is refused that only an amendment would allow.
const Expired = "EXPIRED"

// Amended is the reason for which a request is refused that was meant for earlier contents.
const Amended = "AMENDED"

// ReasonOf returns the reason of an error that was made here, or "".
func ReasonOf(err error) string { return infoOf(err).GetReason() }

// The reasons by which a handler's error tells the runtime why a backend failed it.
const (
	Throttled   = "BACKEND_THROTTLED"   // It said that it gets too many requests.
	Unreachable = "BACKEND_UNREACHABLE" // It may have got the request, and did not answer at all.
	Unsent      = "BACKEND_UNSENT"      // No byte of the request was sent, so it cannot have acted.
)

const processFailed = "PROCESS_FAILED"

// ProcessFailure is the error of a handler whose child process failed. During a
// shutdown it costs no attempt, because a supervisor such as systemd signals the
// children along with the server, and their exit status need not show that.
func ProcessFailure(message string) error {
	return New(codes.Unavailable, processFailed, "%s", message)
}

// IsProcessFailure reports whether err was made by [ProcessFailure].
func IsProcessFailure(err error) bool {
	return ReasonOf(err) == processFailed
}

// InWords says what it means to a caller that a stream was reset, which gRPC reports only
// in the text of an error and in the terms of HTTP/2. It returns any other error as it is.
func InWords(err error) error {
	switch reset := status.Convert(err); {
	case !strings.HasPrefix(reset.Message(), "stream terminated by RST_STREAM"):
		return err
	case reset.Code() == codes.DeadlineExceeded:
		return status.Error(reset.Code(), "the server did not answer in time")
	default:
		return status.Error(reset.Code(), "the request was cut off before the server had answered")
	}
}

// infoOf returns nil unless err was made here.
func infoOf(err error) *errdetails.ErrorInfo {
	for _, detail := range status.Convert(err).Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok && info.GetDomain() == Domain {
			return info
		}
	}
	return nil
}

func build(code codes.Code, info *errdetails.ErrorInfo, message string, details ...protoadapt.MessageV1) error {
	info.Domain = Domain
	plain := status.New(code, text.Clip(message, text.MaxNote))
	detailed, err := plain.WithDetails(append(details, info)...)
	if err != nil {
		return plain.Err()
	}
	return detailed.Err()
}
