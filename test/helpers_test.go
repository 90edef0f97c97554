package test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/durationpb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/testenv"
	"github.com/orderd/orderd/test/internal/harness"
)

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// onEachStore runs a test on a new store of either kind.
func onEachStore(t *testing.T, test func(t *testing.T, store string)) {
	t.Run("sqlite", func(t *testing.T) { test(t, newSQLitePath(t)) })
	t.Run("postgres", func(t *testing.T) { test(t, testenv.Postgres(t)) })
}

func newSQLitePath(t *testing.T) string { return filepath.Join(t.TempDir(), "orderd.db") }

func projectFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(harness.Root(), path))
	noError(t, err)
	return strings.ReplaceAll(string(content), "\r\n", "\n")
}

// stubs are the generated clients on one connection, without retries.
type stubs struct {
	ordersv1.OrderServiceClient
	activev1.TicketServiceClient
	activev1.PoolServiceClient
	t   *testing.T
	ctx context.Context // ends when the test has taken too long
}

func stubsOf(t *testing.T, conn *grpc.ClientConn) stubs {
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	t.Cleanup(cancel)
	return stubs{
		ordersv1.NewOrderServiceClient(conn), activev1.NewTicketServiceClient(conn), activev1.NewPoolServiceClient(conn), t, ctx,
	}
}

func (s stubs) withHeader(name, value string) stubs {
	s.ctx = metadata.AppendToOutgoingContext(s.ctx, name, value)
	return s
}

func (s stubs) tryOrder(id int64) (ticket string, err error) {
	var header metadata.MD
	if _, err := s.Order(s.ctx, &ordersv1.OrderRequest{Account: "hello", OrderId: id}, grpc.Header(&header)); err != nil {
		return "", err
	}
	return header.Get("ticket-id")[0], nil
}

func (s stubs) order(id int64) (ticket string) {
	s.t.Helper()
	ticket, err := s.tryOrder(id)
	noError(s.t, err)
	return ticket
}

func (s stubs) pause() {
	s.t.Helper()
	_, err := s.PausePool(s.ctx, nil)
	noError(s.t, err)
}

func (s stubs) resume() {
	s.t.Helper()
	_, err := s.ResumePool(s.ctx, nil)
	noError(s.t, err)
}

// watch returns a stream whose first message has been read.
func (s stubs) watch(ticket string) grpc.ServerStreamingClient[activev1.Ticket] {
	s.t.Helper()
	stream, err := s.WatchTicket(s.ctx, &activev1.WatchTicketRequest{Id: ticket})
	noError(s.t, err)
	_, err = stream.Recv()
	noError(s.t, err)
	return stream
}

// awaitSuccess returns the ticket, and fails the test unless it succeeds.
func (s stubs) awaitSuccess(id string) *activev1.Ticket {
	s.t.Helper()
	ticket, err := s.GetTicket(s.ctx, &activev1.GetTicketRequest{Id: id, Wait: durationpb.New(time.Minute)})
	if ticket.GetState() != activev1.State_STATE_SUCCEEDED {
		s.t.Fatalf("ticket %s: %v, %v", id, ticket, err)
	}
	return ticket
}

// endOf reads a stream to its end, and returns its last message and its error.
func endOf[T any](stream grpc.ServerStreamingClient[T]) (last *T, err error) {
	for {
		next, err := stream.Recv()
		if err != nil {
			return last, err
		}
		last = next
	}
}

func fetchPage(t *testing.T, server *harness.Server, path string) (status int, body string) {
	t.Helper()
	response, err := http.Get("http://" + server.HTTPAddr + path)
	noError(t, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	noError(t, err)
	return response.StatusCode, string(content)
}

// heldWebhook answers a request only when the test tells it to.
type heldWebhook struct {
	url      string
	requests chan heldRequest
}

type heldRequest struct {
	http.Header
	confirm func()
	answer  func(status int)
	ended   <-chan struct{} // closed once it is answered, or its caller has gone
}

// newHeldWebhook must come before the server that calls it, to be closed after.
func newHeldWebhook(t *testing.T) heldWebhook {
	requests := make(chan heldRequest, 16)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // until then, a caller's leaving goes unnoticed
		ctx, confirm := context.WithCancel(r.Context())
		statuses := make(chan int, 1)
		requests <- heldRequest{r.Header, confirm, func(status int) { statuses <- status }, r.Context().Done()}
		select {
		case status := <-statuses:
			w.WriteHeader(status)
		case <-ctx.Done():
		}
	}))
	t.Cleanup(server.Close)
	return heldWebhook{server.URL, requests}
}

func (w heldWebhook) next(t *testing.T) heldRequest {
	t.Helper()
	return receiveFrom(t, w.requests)
}

func receiveFrom[T any](t *testing.T, channel <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-channel:
	case <-time.After(harness.Patience):
		t.Fatalf("no %T came", value)
	}
	return value
}

// wantEventsOf checks whose events follow a cursor, and returns the cursor after them.
func (s stubs) wantEventsOf(cursor string, numbers ...string) (next string) {
	s.t.Helper()
	// Asking for the end of the feed makes all that has been committed readable.
	_, err := s.ListOrderEvents(s.ctx, &ordersv1.ListOrderEventsRequest{Cursor: "now"})
	noError(s.t, err)
	page, err := s.ListOrderEvents(s.ctx, &ordersv1.ListOrderEventsRequest{Cursor: cursor})
	noError(s.t, err)
	var got []string
	for _, event := range page.GetEvents() {
		got = append(got, event.GetOrder().GetOrderNumber())
	}
	if !slices.Equal(got, numbers) {
		s.t.Fatalf("after cursor %q come events of the orders %q, want %q", cursor, got, numbers)
	}
	return page.GetNextCursor()
}

func onlyError[Reply any](_ Reply, err error) error { return err }
