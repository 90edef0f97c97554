package dashboard

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	grpchealth "google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/orderd/orderd/active"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/server/internal/auth"
	"github.com/orderd/orderd/service"
)

// markup is in every text that the test backend says.
const markup = `<img src=x class=injected>"'</pre><script>document.title="injected"</script>`

// shop is a backend that treats an order as its metadata's "do" says, until it is mended.
type shop struct{ mended atomic.Bool }

func (s *shop) Fulfill(ctx context.Context, order *ordersv1.OrderDetails) (string, error) {
	do := order.GetMetadata()["do"]
	switch {
	case s.mended.Load():
	case strings.HasPrefix(do, "reject at ") && do != "reject at "+order.GetStep():
	case strings.HasPrefix(do, "reject"):
		return "", status.Error(codes.FailedPrecondition, "declined "+markup)
	case do == "fail":
		return "", status.Error(codes.Unavailable, "down "+markup)
	case do == "throttle":
		return "", fault.Later(codes.Unavailable, fault.Throttled, time.Hour, "slow down")
	case do == "unreachable":
		return "", fault.Later(codes.Unavailable, fault.Unreachable, time.Hour, "connection refused")
	case do == "defer":
		return "", fault.Later(codes.Unavailable, "BUSY", time.Hour, "busy %s", markup)
	case do == "panic":
		panic("out of boxes")
	case do == "call back":
		return "", active.ErrDeferred
	case do == "hang", do == "stall once" && active.Current(ctx).Number == 1:
		return "", awaitWarehouse(ctx)
	}
	return "receipt " + markup, nil
}

// Undo fails at the first step until the shop is mended.
func (s *shop) Undo(_ context.Context, order *ordersv1.OrderDetails) (string, error) {
	if order.GetStep() == "charge" && !s.mended.Load() {
		return "", status.Error(codes.Unavailable, "the webhook answered 500 Internal Server Error: the ledger is locked")
	}
	return "undid " + order.GetStep(), nil
}

func (*shop) Details(context.Context, *ordersv1.OrderDetails) (string, error) {
	return "shipped " + markup, nil
}

// notify is a storefront that is down, and asks for an hour's pause, until the shop is mended.
func (s *shop) notify(context.Context, *ordersv1.OrderEvent) error {
	if s.mended.Load() {
		return nil
	}
	return fault.Later(codes.Unavailable, "BUSY", time.Hour, "storefront down %s", markup)
}

func awaitWarehouse(ctx context.Context) error {
	active.Heartbeat(ctx, "packing "+markup)
	<-ctx.Done()
	return ctx.Err()
}

// site is a dashboard on the real runtime, service and SQLite store.
type site struct {
	*Dashboard
	t       *testing.T
	server  *httptest.Server
	browser *http.Client // keeps cookies and follows redirects
	shop    *shop
	runtime *active.Runtime
	probes  *grpchealth.Server
	orders  ordersv1.OrderServiceClient
	tickets activev1.TicketServiceClient
	pools   activev1.PoolServiceClient
	stop    func() // ends the runtime and closes its store
}

type option func(*active.Config, *Config)

const (
	adminToken   = "the-admin-token"
	viewerToken  = "the-viewer-token"
	supportToken = "the-support-token"
)

var staff = []auth.Token{
	{Secret: adminToken, Role: auth.Admin, Name: "Ada"},
	{Secret: viewerToken, Role: auth.Viewer, Name: "Help desk " + markup},
	{Secret: supportToken, Role: auth.Support},
	{Secret: "a-client-token", Role: auth.Client},
}

func staffTokens() *auth.Tokens {
	tokens := new(auth.Tokens)
	if err := tokens.Replace(staff); err != nil {
		panic(err)
	}
	return tokens
}

func withToken(_ *active.Config, c *Config) { c.Tokens = staffTokens() }

// asAdmin adds the admin's token to the calls that a test makes by itself.
type asAdmin struct{}

func (asAdmin) RequireTransportSecurity() bool { return false }

func (asAdmin) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + adminToken}, nil
}

func newSite(t *testing.T, options ...option) *site {
	t.Helper()
	return startSite(t, false, options)
}

func newNotifyingSite(t *testing.T, options ...option) *site {
	t.Helper()
	return startSite(t, true, options)
}

func startSite(t *testing.T, notifies bool, options []option) *site {
	t.Helper()
	s := &site{t: t, shop: new(shop)}
	config := Config{OwnToken: viewerToken, Version: "v1.2.3", Logger: slog.New(slog.DiscardHandler)}
	runtimeConfig := active.Config{
		Store: filepath.Join(t.TempDir(), "orderd.db"), Node: "node-a", Logger: config.Logger,
		Workers: 8, MaxAttempts: 3, Drain: -1, RetryMin: time.Millisecond, RetryMax: time.Hour,
		HeartbeatTimeout: 10 * time.Minute, Timeout: time.Hour, CallbackTimeout: time.Hour,
	}
	for _, apply := range options {
		apply(&runtimeConfig, &config)
	}
	runtime, err := active.Open(t.Context(), runtimeConfig)
	check(t, err)
	s.runtime, s.probes = runtime, grpchealth.NewServer()
	ordersv1.RegisterOrderServiceServer(runtime, service.New(runtime, s.shop))
	if notifies {
		check(t, service.Notify(t.Context(), runtime, s.shop.notify))
	}

	var guards []grpc.ServerOption
	if config.Tokens != nil {
		guards = append(guards, grpc.UnaryInterceptor(config.Tokens.InterceptUnary), grpc.StreamInterceptor(config.Tokens.InterceptStream))
	}
	rpc := grpc.NewServer(guards...)
	check(t, runtime.Mount(rpc))
	healthv1.RegisterHealthServer(rpc, s.probes)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	plain := grpc.WithTransportCredentials(insecure.NewCredentials())
	conn, err := grpc.NewClient(listener.Addr().String(), plain)
	check(t, err)
	config.Services = conn
	own, err := grpc.NewClient(listener.Addr().String(), plain, grpc.WithPerRPCCredentials(asAdmin{}))
	check(t, err)
	s.orders, s.tickets, s.pools = ordersv1.NewOrderServiceClient(own), activev1.NewTicketServiceClient(own), activev1.NewPoolServiceClient(own)

	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = rpc.Serve(listener) })
	running.Go(func() { _ = runtime.Run(ctx) })
	s.stop = sync.OnceFunc(func() {
		cancel()
		conn.Close()
		own.Close()
		rpc.Stop()
		running.Wait()
		check(t, runtime.Close())
	})
	t.Cleanup(s.stop)

	s.Dashboard = New(config)
	s.server = httptest.NewServer(s.Dashboard)
	t.Cleanup(s.server.Close)
	s.browser = s.server.Client()
	s.browser.Jar, err = cookiejar.New(nil)
	check(t, err)
	return s
}

// place submits an order for the shop to treat as do says, and returns its ticket's id.
func (s *site) place(id int64, account, do string) string {
	s.t.Helper()
	return s.submit(newOrder(fmt.Sprint(id), account, do))
}

func newOrder(number, account, do string) *ordersv1.OrderRequest {
	return &ordersv1.OrderRequest{
		OrderNumber: number, Account: account, Currency: "eur", Metadata: map[string]string{"do": do, markup: markup},
		Items:   []*ordersv1.Item{{Sku: markup, Quantity: 2, UnitPrice: 61299}},
		Payload: &structpb.Struct{Fields: map[string]*structpb.Value{"street": structpb.NewStringValue(markup)}},
	}
}

func (s *site) submit(request *ordersv1.OrderRequest) (ticket string) {
	s.t.Helper()
	_, err := s.orders.Order(s.t.Context(), request)
	check(s.t, err)
	return s.stored(request.GetOrderNumber()).GetTicketId()
}

func (s *site) stored(number string) *ordersv1.OrderDetails {
	s.t.Helper()
	order, err := s.orders.GetOrder(s.t.Context(), &ordersv1.GetOrderRequest{OrderNumber: number})
	check(s.t, err)
	return order
}

// await returns a ticket's id once the ticket is as wanted.
func (s *site) await(id string, wanted func(*activev1.Ticket) bool) string {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	defer cancel()
	stream, err := s.tickets.WatchTicket(ctx, &activev1.WatchTicketRequest{Id: id})
	check(s.t, err)
	for last := new(activev1.Ticket); !wanted(last); {
		next, err := stream.Recv()
		if err != nil {
			s.t.Fatalf("the ticket got no further than %v: %v", last, err)
		}
		last = next
	}
	return id
}

func succeeded(t *activev1.Ticket) bool { return t.GetState() == activev1.State_STATE_SUCCEEDED }
func failed(t *activev1.Ticket) bool    { return t.GetState() == activev1.State_STATE_FAILED }
func cancelled(t *activev1.Ticket) bool { return t.GetState() == activev1.State_STATE_CANCELLED }
func retrying(t *activev1.Ticket) bool  { return t.GetState() == activev1.State_STATE_RETRYING }
func awaiting(t *activev1.Ticket) bool  { return t.GetWaitingFor() == activev1.Wait_WAIT_CALLBACK }
func packing(t *activev1.Ticket) bool   { return t.GetProgress() != "" }

// fill leaves orders 1 to 5 confirmed, rejected, failed, waiting to retry and
// running, and returns the paths of all pages that then show their text.
func (s *site) fill(account string) []string {
	s.t.Helper()
	s.await(s.place(1, account, ""), succeeded)
	s.await(s.place(2, account, "reject"), failed)
	s.await(s.place(3, account, "fail"), failed)
	s.await(s.place(4, account, "defer"), retrying)
	s.await(s.place(5, account, "hang"), packing)
	lookup, err := s.orders.FindOrderDetails(s.t.Context(), &ordersv1.FindOrderDetailsRequest{OrderId: 1})
	check(s.t, err)
	return []string{
		"/", "/pool", "/tickets", "/orders?account=" + url.QueryEscape(account),
		"/orders/1", "/orders/2", "/orders/3", "/orders/4", "/orders/5", "/tickets/" + s.await(lookup.GetId(), succeeded),
	}
}

func (s *site) paused() bool {
	s.t.Helper()
	pool, err := s.pools.GetPool(s.t.Context(), &activev1.GetPoolRequest{})
	check(s.t, err)
	return pool.GetPaused()
}

// reply is a response after redirects, with its body read.
type reply struct {
	t    *testing.T
	code int
	at   string // the path and query that answered
	body string
}

func (s *site) get(path string) reply {
	s.t.Helper()
	return s.send(http.MethodGet, path, "", nil)
}

func (s *site) post(path, form string) reply {
	s.t.Helper()
	return s.send(http.MethodPost, path, form, nil)
}

func (s *site) send(method, path, form string, header map[string]string) reply {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.server.URL+path, strings.NewReader(form))
	check(s.t, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for name, value := range header {
		request.Header.Set(name, value)
	}
	response, err := s.browser.Do(request)
	check(s.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check(s.t, err)
	return reply{s.t, response.StatusCode, response.Request.URL.RequestURI(), string(body)}
}

func (r reply) is(code int, texts ...string) reply {
	r.t.Helper()
	if r.code != code {
		r.t.Fatalf("%s answered %d, want %d:\n%s", r.at, r.code, code, r.body)
	}
	for _, text := range texts {
		if !strings.Contains(r.body, text) {
			r.t.Fatalf("%s lacks %q:\n%s", r.at, text, r.body)
		}
	}
	return r
}

func (r reply) lacks(texts ...string) reply {
	r.t.Helper()
	for _, text := range texts {
		if strings.Contains(r.body, text) {
			r.t.Fatalf("%s has %q:\n%s", r.at, text, r.body)
		}
	}
	return r
}

func (r reply) isAt(path string) reply {
	r.t.Helper()
	if r.at != path {
		r.t.Fatalf("arrived at %s, want %s", r.at, path)
	}
	return r
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
