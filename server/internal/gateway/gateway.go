// Package gateway serves every RPC as HTTP and JSON.
//
// grpc-gateway generates the handlers from routes.yaml. They call the services as
// a gRPC client, so tokens, roles, metrics and the audit trail need nothing here.
// What this package adds is what those handlers leave out. They would read a body
// of any type from anybody, ignore a misspelt name, misread numbers, refuse a whole
// batch for one order, let the path overwrite the body, and hold as much memory as
// callers ask for.
package gateway

import (
	"context"
	_ "embed"
	"net/http"
	"net/url"
	"time"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/server/internal/auth"
	"github.com/orderd/orderd/server/internal/budget"
	activeroutes "github.com/orderd/orderd/server/internal/gateway/gen/active/v1"
	orderroutes "github.com/orderd/orderd/server/internal/gateway/gen/orders/v1"
	"github.com/orderd/orderd/server/internal/origin"
)

//go:embed gen/orderd.swagger.json
var openAPI []byte

// ServeOpenAPI answers with the description of the routes.
func ServeOpenAPI(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", jsonType)
	_, _ = w.Write(openAPI)
}

// Config is what a gateway calls, and for whom.
type Config struct {
	// Services must lead to a listener from [budget.Budget.ListenInProcess].
	Services grpc.ClientConnInterface
	// Tokens is nil while no token is set. Everyone is an admin then, and requests
	// that web pages make are refused.
	Tokens *auth.Tokens
	// ReadTimeout is the time for a body to arrive, and WriteTimeout for a reply or
	// one line of a stream to leave. Neither runs while a call waits.
	ReadTimeout, WriteTimeout time.Duration
}

type gateway struct {
	Config
	routes *runtime.ServeMux
}

// New returns the handler for everything under /v1. It must be served on a
// listener from [budget.Budget.Listen].
func New(config Config) http.Handler {
	g := &gateway{Config: config}
	g.routes = runtime.NewServeMux(
		runtime.WithMiddlewares(g.admit),
		runtime.WithMarshalerOption(runtime.MIMEWildcard, codec),
		runtime.WithErrorHandler(handleError),
		runtime.WithRoutingErrorHandler(handleBadRoute),
		// The default would unescape a path before it splits it, and an order number may hold "/" or ":".
		runtime.WithUnescapingMode(runtime.UnescapingModeAllExceptReserved),
		// These two would let a form's POST stand for another method.
		runtime.WithDisablePathLengthFallback(),
		runtime.WithDisableHTTPMethodOverride(),
		runtime.WithDisableChunkedEncoding(),        // net/http sees to that.
		runtime.WithIncomingHeaderMatcher(noHeader), // See exchange.outgoing.
		runtime.WithOutgoingHeaderMatcher(func(name string) (string, bool) { return name, name == "ticket-id" }),
		runtime.WithOutgoingTrailerMatcher(noHeader),
	)
	ctx, services := context.Background(), forwarder{config.Services}
	// The generated functions never return an error.
	_ = orderroutes.RegisterOrderServiceHandlerClient(ctx, g.routes, ordersv1.NewOrderServiceClient(services))
	_ = activeroutes.RegisterTicketServiceHandlerClient(ctx, g.routes, activev1.NewTicketServiceClient(services))
	_ = activeroutes.RegisterPoolServiceHandlerClient(ctx, g.routes, activev1.NewPoolServiceClient(services))
	_ = activeroutes.RegisterAuditServiceHandlerClient(ctx, g.routes, activev1.NewAuditServiceClient(services))
	return g
}

func noHeader(string) (string, bool) { return "", false }

func (g *gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	switch {
	case g.Tokens != nil: // A browser adds no token by itself, and lets no other site's page add one.
		g.routes.ServeHTTP(w, r)
	case !origin.IsLoopback(r):
		writeError(w, errOtherHost)
	case !origin.IsOwn(r):
		writeError(w, errOtherSite)
	default:
		g.routes.ServeHTTP(w, r)
	}
}

// admit runs between the routing of a request and its generated handler.
func (g *gateway) admit(generated runtime.HandlerFunc) runtime.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request, path map[string]string) {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		room := budget.NewExchange(r)
		defer room.End()
		e := &exchange{room: room, header: r.Header, path: path, response: newResponse(w, room, g.WriteTimeout, cancel)}
		defer e.response.allowWrite() // for what net/http sends once the handler has returned

		forwarded := r.WithContext(context.WithValue(ctx, exchangeKey{}, e))
		forwarded.Body = &e.body
		if g.isUnauthenticated(r) {
			// The request stays unread. The call is still made, so that it is
			// refused, counted and logged like any other with a bad token.
			e.unauthenticated, forwarded.Form = true, url.Values{}
			for field := range path {
				path[field] = ""
			}
		} else if content, err := e.read(r, g.ReadTimeout); err == nil {
			e.body = body{json: content, path: path}
		} else {
			writeError(e.response, err)
			return
		}
		generated(e.response, forwarded, path)
	}
}

func (g *gateway) isUnauthenticated(r *http.Request) bool {
	token, ok := auth.Bearer(r.Header.Get("Authorization"))
	return g.Tokens != nil && (!ok || g.Tokens.Identify(token) == nil)
}
