// Package dashboard serves the web pages on which an operator sees whether
// orderd is healthy, what is stuck and why it is slow, and steers it.
//
// The server renders every page whole, charts included. It calls the services as
// a gRPC client, with the operator's token, so a page can show and do only what
// that token allows. The one script fetches the open page again and patches in
// what changed, so html/template alone turns data into markup.
package dashboard

import (
	"cmp"
	"embed"
	"log/slog"
	"net/http"

	"google.golang.org/grpc"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/server/internal/auth"
)

//go:embed static templates
var files embed.FS

// Config is what a dashboard shows and who may see it.
type Config struct {
	// Services reaches OrderService, TicketService, PoolService, AuditService and gRPC health.
	// The dashboard knows of the server only what they tell it.
	Services grpc.ClientConnInterface
	// OwnToken is a viewer's token, with which the pool is sampled for the charts.
	OwnToken string

	Version string
	Logger  *slog.Logger
	// Tokens is nil while no token is set. Everyone is an admin then, and only
	// loopback host names are answered.
	Tokens *auth.Tokens
}

// Dashboard is the handler for everything under "/". It guards itself. Its
// charts fill while [Dashboard.Run] runs.
type Dashboard struct {
	config   Config
	api      api
	handler  http.Handler
	sessions *sessions
	history  history
}

type api struct {
	ordersv1.OrderServiceClient
	activev1.TicketServiceClient
	activev1.PoolServiceClient
	activev1.AuditServiceClient
	health healthv1.HealthClient
}

// New returns a dashboard.
func New(config Config) *Dashboard {
	config.Logger = cmp.Or(config.Logger, slog.Default())
	d := &Dashboard{config: config, sessions: newSessions(), api: api{
		ordersv1.NewOrderServiceClient(config.Services),
		activev1.NewTicketServiceClient(config.Services),
		activev1.NewPoolServiceClient(config.Services),
		activev1.NewAuditServiceClient(config.Services),
		healthv1.NewHealthClient(config.Services),
	}}

	pages := http.NewServeMux()
	pages.Handle("GET /{$}", show(d, "overview.html", d.overview))
	pages.Handle("GET /find", d.handle(d.find))
	pages.Handle("GET /orders", show(d, "orders.html", d.orders))
	pages.Handle("GET /orders/{id...}", show(d, "ticket.html", d.order)) // An order number may hold slashes.
	pages.Handle("GET /tickets", show(d, "tickets.html", d.tickets))
	pages.Handle("GET /tickets/{id}", show(d, "ticket.html", d.ticket))
	pages.Handle("GET /notifications", show(d, "notifications.html", d.notifications))
	pages.Handle("GET /pool", show(d, "pool.html", d.pool))
	pages.Handle("GET /audit", show(d, "audit.html", d.audit))
	pages.Handle("GET /", d.handle(noSuchPage))
	pages.Handle("POST /orders/{id}/cancel", d.action("CancelOrder", d.cancelOrder))
	pages.Handle("POST /orders/{id}/complete", d.action("CompleteOrder", d.completeOrder))
	pages.Handle("POST /orders/{id}/erase", d.action("EraseOrder", d.eraseOrder))
	pages.Handle("POST /notifications/retry", d.action("RetryTicket", d.retryNotifications))
	pages.Handle("POST /tickets/{id}/cancel", d.action("CancelTicket", d.cancelTicket))
	pages.Handle("POST /tickets/{id}/retry", d.action("RetryTicket", d.retryTicket))
	pages.Handle("POST /pool/pause", d.action("PausePool", d.pause))
	pages.Handle("POST /pool/resume", d.action("ResumePool", d.resume))
	for _, kind := range []switchKind{accountKind, backendKind} {
		pages.Handle("POST /"+string(kind)+"s/pause", d.action("SetLimit", d.setPaused(kind, true)))
		pages.Handle("POST /"+string(kind)+"s/resume", d.action("SetLimit", d.setPaused(kind, false)))
	}

	all := http.NewServeMux()
	all.Handle("GET /static/{file}", http.FileServerFS(files))
	all.Handle("/", d.signedIn(pages))
	if config.Tokens != nil {
		all.HandleFunc("POST /sign-in", d.signIn)
		all.HandleFunc("POST /sign-out", d.signOut)
	}
	d.handler = d.guard(all)
	return d
}

func (d *Dashboard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	d.handler.ServeHTTP(w, r)
}
