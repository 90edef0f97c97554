package test

import (
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/testenv"
	"github.com/orderd/orderd/test/internal/harness"
)

// auditTrail pages through the entries, and returns them oldest first.
func auditTrail(s stubs, server *harness.Server, ticket string) (trail []string) {
	s.t.Helper()
	request := &activev1.ListAuditEntriesRequest{TicketId: ticket, PageSize: 3}
	for more := true; more; more = request.GetPageToken() != "" {
		page, err := activev1.NewAuditServiceClient(server.Conn()).ListAuditEntries(s.ctx, request)
		noError(s.t, err)
		for _, e := range page.GetEntries() {
			trail = append(trail, fmt.Sprintf("%s %s %s: %s", e.GetActor(), path.Base(e.GetAction()), e.GetKey(), e.GetNote()))
		}
		request.PageToken = page.GetNextPageToken()
	}
	slices.Reverse(trail)
	return trail
}

func TestEachActionThatChangesSomethingIsAuditedOnce(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, store string) {
		tokens := filepath.Join(t.TempDir(), "tokens")
		noError(t, os.WriteFile(tokens, []byte("ann-7fa3e1c07d5b9 Ann Lee\n"), 0o600))
		flags := []string{"--admin-token-file", tokens, "--callback-timeout=1h", "--fulfill-url", answering(t, http.StatusAccepted)}
		server := harness.Start(t, append(flags, "--store", store, "--start-paused")...)
		s := stubsOf(t, server.Conn()).withHeader("authorization", "Bearer ann-7fa3e1c07d5b9")
		check := func(_ proto.Message, err error) { t.Helper(); noError(t, err) }
		first, second := s.order(1), s.order(2)
		lookup, err := s.FindOrderDetails(s.ctx, &ordersv1.FindOrderDetailsRequest{OrderId: 2})
		noError(t, err)
		for range 2 { // The second round changes nothing.
			s.pause()
			check(s.AmendOrder(s.ctx, &ordersv1.AmendOrderRequest{Order: &ordersv1.OrderRequest{Account: "hello", OrderId: 1, Currency: "EUR"}, Reason: "moved"}))
			check(s.CancelOrder(s.ctx, &ordersv1.CancelOrderRequest{OrderId: 1, Reason: "refunded"}))
			check(s.CancelTicket(s.ctx, &activev1.CancelTicketRequest{Id: lookup.GetId()}))
			check(s.SetLimit(s.ctx, &activev1.SetLimitRequest{Limit: &activev1.Limit{Method: ordersv1.OrderService_Order_FullMethodName, MaxRunning: 8}}))
		}
		if _, err := s.RetryTicket(s.ctx, &activev1.RetryTicketRequest{Id: first, Reason: "refused"}); err == nil {
			t.Error("a cancelled order was reopened without force")
		}
		check(s.RetryTicket(s.ctx, &activev1.RetryTicketRequest{Id: first, Force: true, Reason: "paid after all"}))
		s.resume()
		s.awaitWait("2", activev1.Wait_WAIT_CALLBACK)
		check(s.HeartbeatOrder(s.ctx, &ordersv1.HeartbeatOrderRequest{OrderId: 2, Progress: "packing"}))
		check(s.CompleteOrder(s.ctx, &ordersv1.CompleteOrderRequest{OrderId: 2, Answer: &ordersv1.CompleteOrderRequest_Rejection{Rejection: "sold out"}}))
		if got, want := auditTrail(s, server, second), []string{"Ann Lee CompleteOrder 2: sold out"}; !slices.Equal(got, want) {
			t.Errorf("the order's entries are %q, want %q", got, want)
		}
		check(s.EraseOrder(s.ctx, &ordersv1.EraseOrderRequest{OrderId: 2}))
		server.Stop()

		// A copy has the trail, and goes on with it.
		other := newSQLitePath(t)
		if path.Ext(store) == ".db" && os.Getenv("TEST_POSTGRES_URL") != "" {
			other = testenv.Postgres(t)
		}
		if output, code := harness.Run(t, "copy", "--from", store, "--to", other); code != 0 {
			t.Fatal(output)
		}
		server = harness.Start(t, append(flags, "--store", other)...)
		s = stubsOf(t, server.Conn()).withHeader("authorization", "Bearer ann-7fa3e1c07d5b9")
		s.pause()
		want := []string{
			"--start-paused PausePool : ", "Ann Lee AmendOrder 1: changed currency: moved", "Ann Lee CancelOrder 1: refunded", "Ann Lee CancelTicket 2: ",
			`Ann Lee SetLimit : {"method":"/orders.v1.OrderService/Order","maxRunning":8}`, "Ann Lee RetryTicket 1: paid after all",
			"Ann Lee ResumePool : ", "Ann Lee CompleteOrder 2: ", "Ann Lee EraseOrder 2: ", "Ann Lee PausePool : ",
		}
		if got := auditTrail(s, server, ""); !slices.Equal(got, want) {
			t.Errorf("the trail is\n%q, want\n%q", got, want)
		}
	})
}
