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
	"context"
	"embed"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"

	"github.com/orderd/orderd/active"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/server/internal/auth"
)

//go:embed static templates
var files embed.FS

// Config is what a dashboard shows and who may see it.
type Config struct {
	// Services reaches OrderService, TicketService, PoolService and AuditService.
	Services grpc.ClientConnInterface
	// Metrics are the runtime's, which the charts and the counts of calls come from.
	Metrics prometheus.Gatherer
	// Backlogs is [active.Runtime.Backlogs], for which there is no RPC.
	Backlogs func(ctx context.Context, method string, n int) ([]active.Backlog, error)
	// Ready returns why the server cannot take calls, or nil.
	Ready func() error
	// The watchdog's two limits, which busy workers are drawn against.
	HeartbeatTimeout, Timeout time.Duration

	Version string
	Logger  *slog.Logger
	// Tokens is nil while no token is set. Everyone is an admin then, and only
	// loopback host names are answered.
	Tokens *auth.Tokens
}

// Dashboard is the handler for everything under "/". It guards itself. Its
// charts and its list of waiting accounts fill while [Dashboard.Run] runs.
type Dashboard struct {
	config   Config
	api      api
	handler  http.Handler
	sessions *sessions
	history  history
	backlogs backlogs
}

type api struct {
	ordersv1.OrderServiceClient
	activev1.TicketServiceClient
	activev1.PoolServiceClient
	activev1.AuditServiceClient
}

// New returns a dashboard.
func New(config Config) *Dashboard {
	config.Logger = cmp.Or(config.Logger, slog.Default())
	d := &Dashboard{config: config, sessions: newSessions(), api: api{
		ordersv1.NewOrderServiceClient(config.Services),
		activev1.NewTicketServiceClient(config.Services),
		activev1.NewPoolServiceClient(config.Services),
		activev1.NewAuditServiceClient(config.Services),
	}}
	d.backlogs.wanted = make(chan struct{}, 1)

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
	pages.Handle("POST /orders/{id}/cancel", d.action(d.cancelOrder))
	pages.Handle("POST /orders/{id}/complete", d.action(d.completeOrder))
	pages.Handle("POST /orders/{id}/erase", d.action(d.eraseOrder))
	pages.Handle("POST /notifications/retry", d.action(d.retryNotifications))
	pages.Handle("POST /tickets/{id}/cancel", d.action(d.cancelTicket))
	pages.Handle("POST /tickets/{id}/retry", d.action(d.retryTicket))
	pages.Handle("POST /pool/pause", d.action(d.pause))
	pages.Handle("POST /pool/resume", d.action(d.resume))
	pages.Handle("POST /accounts/pause", d.action(d.setAccountPaused(true)))
	pages.Handle("POST /accounts/resume", d.action(d.setAccountPaused(false)))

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

// Run samples the pool and counts the waiting accounts until ctx ends.
func (d *Dashboard) Run(ctx context.Context) {
	var counter sync.WaitGroup
	counter.Go(func() { d.keepBacklogs(ctx) }) // A slow count must leave no gap in the charts.
	d.keepHistory(ctx)
	counter.Wait()
}

func (d *Dashboard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	d.handler.ServeHTTP(w, r)
}
