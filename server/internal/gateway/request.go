package gateway

import (
	"cmp"
	"context"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/text"
	"github.com/orderd/orderd/server/internal/budget"
)

// An exchange is one request and its response. It travels in the context, past the generated handler.
type exchange struct {
	room     *budget.Exchange
	response *response
	header   http.Header
	path     map[string]string // the route's parameters, by field
	query    url.Values
	body     body
	// unauthenticated is set if the server has tokens and the request shows none of them.
	unauthenticated bool
}

type exchangeKey struct{}

func exchangeOf(ctx context.Context) *exchange { return ctx.Value(exchangeKey{}).(*exchange) }

// read checks what can be checked without knowing the RPC, and returns the body.
func (e *exchange) read(r *http.Request, timeout time.Duration) (json []byte, err error) {
	if e.query, err = url.ParseQuery(r.URL.RawQuery); err != nil {
		return nil, malformed("the query is malformed: %v", err)
	}
	if err := e.checkURL(r.Method); err != nil {
		return nil, err
	}
	if err := checkContent(r); err != nil {
		return nil, err
	}
	if err := e.room.Admit(e.query.Has("wait") || strings.HasSuffix(r.URL.Path, ":watch")); err != nil {
		return nil, err
	}
	return e.room.ReadJSON(e.response, r, timeout)
}

func (e *exchange) checkURL(method string) error {
	for field, value := range e.path {
		if !utf8.ValidString(value) {
			return fault.Field(field, "is not UTF-8")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(e.query)) {
		if method == http.MethodPost {
			return badParameter(name, "is in the query, and a POST takes its fields in the body")
		}
		if !utf8.ValidString(e.query.Get(name)) {
			return badParameter(name, "is not UTF-8")
		}
	}
	return nil
}

// checkContent lets a POST do without a body and its type. A form always names
// a type, so it is refused even if it is empty.
func checkContent(r *http.Request) error {
	declared := r.Header.Get("Content-Type")
	mediaType, _, _ := mime.ParseMediaType(declared)
	switch encoding := r.Header.Get("Content-Encoding"); {
	case r.ContentLength == 0 && (declared == "" || r.Method == http.MethodGet):
		return nil
	case r.Method == http.MethodGet:
		return malformed("a GET takes its fields in the query, and no body")
	case mediaType != jsonType:
		return unsupported("the Content-Type must be %s, not %q", jsonType, declared)
	case encoding != "" && !strings.EqualFold(encoding, "identity"):
		return unsupported("the body must not be compressed, and its Content-Encoding is %q", encoding)
	default:
		return nil
	}
}

// checkQuery refuses the parameters that the generated handler has ignored.
func (e *exchange) checkQuery(request proto.Message) error {
	fields := request.ProtoReflect().Descriptor().Fields()
	for _, name := range slices.Sorted(maps.Keys(e.query)) {
		field := cmp.Or(fields.ByJSONName(name), fields.ByTextName(name))
		if field == nil {
			return badParameter(name, "is not a query parameter of this route")
		}
		if _, inPath := e.path[field.TextName()]; inPath {
			return badParameter(name, "is in the path, and cannot be in the query too")
		}
	}
	return nil
}

func badParameter(name, problem string) error {
	const maxName = 100
	return fault.Field(text.Clip(name, maxName), "%s", problem)
}

// maxForwardedHeader keeps the three headers together under the gRPC server's limit.
const maxForwardedHeader = 8 << 10

// outgoing returns the context of the gRPC call, with the only headers that it needs.
func (e *exchange) outgoing(ctx context.Context) context.Context {
	forwarded := metadata.MD{}
	for _, name := range []string{"authorization", "traceparent", "tracestate"} {
		value := e.header.Get(name)
		if value != "" && len(value) <= maxForwardedHeader && !strings.ContainsFunc(value, isUnprintable) {
			forwarded.Set(name, value)
		}
	}
	if e.unauthenticated && e.header.Get("authorization") != "" {
		// A reload may have added the token by now, and the call must not run without
		// its request. No token has a space in it.
		forwarded.Set("authorization", "Bearer not known")
	}
	return e.room.Outgoing(metadata.NewOutgoingContext(ctx, forwarded))
}

func isUnprintable(r rune) bool { return r < ' ' || r > '~' }
