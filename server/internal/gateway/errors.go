package gateway

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/http"
	"strconv"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/orderd/orderd/internal/fault"
)

var (
	errOtherHost = fault.New(codes.PermissionDenied, "OTHER_SITE",
		"without tokens this server answers only to localhost and loopback addresses; set a token to reach it by another name")
	errOtherSite = fault.New(codes.PermissionDenied, "OTHER_SITE", "without tokens this server refuses requests made by a web page")
)

func malformed(format string, args ...any) error {
	return fault.New(codes.InvalidArgument, "MALFORMED_REQUEST", format, args...)
}

func unsupported(format string, args ...any) error {
	return &runtime.HTTPStatusError{HTTPStatus: http.StatusUnsupportedMediaType, Err: malformed(format, args...)}
}

func handleBadRoute(_ context.Context, _ *runtime.ServeMux, _ runtime.Marshaler, w http.ResponseWriter, r *http.Request, httpStatus int) {
	code := codes.NotFound
	if httpStatus == http.StatusMethodNotAllowed {
		code = codes.Unimplemented
	}
	err := fault.New(code, "NO_SUCH_ROUTE", "%s %s is not a route; /openapi.json lists them", r.Method, r.URL.EscapedPath())
	writeError(w, &runtime.HTTPStatusError{HTTPStatus: httpStatus, Err: err})
}

func handleError(_ context.Context, _ *runtime.ServeMux, _ runtime.Marshaler, w http.ResponseWriter, r *http.Request, err error) {
	if b, ok := r.Body.(*body); ok && b.refusal != nil {
		err = b.refusal
	} else if status.Code(err) == codes.InvalidArgument && fault.ReasonOf(err) == "" {
		// A generated handler's complaint has no reason, and may quote the whole request.
		err = malformed("%s", cmp.Or(explainQuery(r.URL), status.Convert(err).Message()))
	}
	writeError(w, err)
}

// writeError answers with a google.rpc.Status, and with the headers by which HTTP says the same.
func writeError(w http.ResponseWriter, err error) {
	code := status.Code(err)
	httpStatus := runtime.HTTPStatusFromCode(code)
	pause, asksForPause := fault.Pause(err)
	switch chosen, ok := errors.AsType[*runtime.HTTPStatusError](err); {
	case ok:
		httpStatus, err = chosen.HTTPStatus, chosen.Err
	case asksForPause:
		w.Header().Set("Retry-After", strconv.Itoa(max(1, int(math.Ceil(pause.Seconds())))))
	case code == codes.ResourceExhausted: // The request is too large, and 429 would invite it again.
		httpStatus = http.StatusRequestEntityTooLarge
	case code == codes.Unauthenticated:
		w.Header().Set("WWW-Authenticate", `Bearer realm="orderd"`)
	}
	content, _ := codec.Marshal(status.Convert(err).Proto()) // If that fails, the HTTP status still tells.
	w.Header().Set("Content-Type", jsonType)
	w.WriteHeader(httpStatus)
	_, _ = w.Write(content)
}
