package test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/testenv"
	"github.com/orderd/orderd/test/internal/harness"
)

// The account has a marker of its own, since logs may hold a backend's reasons.
const marker, markedAccount = "Zanzibar", "Zanzibar@example.com"

func markedOrder(id int64) *ordersv1.OrderRequest {
	return &ordersv1.OrderRequest{
		OrderId: id, Account: markedAccount, Currency: "EUR", Metadata: map[string]string{marker: marker},
		Items: []*ordersv1.Item{{Sku: marker, Quantity: 2, UnitPrice: 1043}},
	}
}

// answering returns the URL of a webhook that answers with the marker.
func answering(t *testing.T, code int) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, marker, code) }))
	t.Cleanup(server.Close)
	return server.URL
}

// everythingAnswered returns all that the server lists, as it is sent.
func everythingAnswered(t *testing.T, server *harness.Server) (all []byte) {
	s := stubsOf(t, server.Conn())
	add := func(answer proto.Message, err error) {
		noError(t, err)
		all, err = proto.MarshalOptions{}.MarshalAppend(all, answer)
		noError(t, err)
	}
	add(s.ListOrders(s.ctx, nil))
	add(s.ListTickets(s.ctx, nil))
	add(s.ListOrderEvents(s.ctx, nil))
	add(activev1.NewAuditServiceClient(server.Conn()).ListAuditEntries(s.ctx, nil))
	return all
}

// everythingStored returns a dump or, of a SQLite store, a backup.
func everythingStored(t *testing.T, store string) []byte {
	if strings.Contains(store, "://") {
		dump, err := exec.Command(testenv.Program(t, "pg_dump"), store).Output()
		noError(t, err)
		return bytes.ReplaceAll(dump, fmt.Appendf(nil, "%x", marker), []byte(marker)) // Bytes are dumped in hex.
	}
	backup := filepath.Join(t.TempDir(), "backup.db")
	if output, code := harness.Run(t, "backup", "--store", store, backup); code != 0 {
		t.Fatal(output)
	}
	return contentsOf(t, backup)
}

// contentsOf returns the files whose names begin with a path. It is empty for a URL.
func contentsOf(t *testing.T, path string) (all []byte) {
	files, _ := filepath.Glob(path + "*")
	for _, file := range files {
		content, err := os.ReadFile(file)
		noError(t, err)
		all = append(all, content...)
	}
	return all
}

func wantMarker(t *testing.T, where string, content []byte, want bool) {
	t.Helper()
	if bytes.Contains(content, []byte(marker)) != want {
		t.Errorf("the marker is %d times in %s", bytes.Count(content, []byte(marker)), where)
	}
}

func TestNothingOfAnErasedOrderIsLeft(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, store string) {
		server := harness.Start(t, "--store", store, "--callback-timeout=1h", "--retry-min=1h", "--retry-max=1h", "--start-paused",
			"--fulfill-url", answering(t, http.StatusAccepted), "--details-url", answering(t, http.StatusOK),
			"--notify-url", answering(t, http.StatusServiceUnavailable))
		s := stubsOf(t, server.Conn())
		check := func(_ proto.Message, err error) { t.Helper(); noError(t, err) }
		check(s.Order(s.ctx, markedOrder(1)))
		amended := markedOrder(1)
		amended.Payload = shippedTo(strings.Repeat(marker, 2000))
		check(s.AmendOrder(s.ctx, &ordersv1.AmendOrderRequest{Order: amended, Reason: marker}))
		check(s.Order(s.ctx, markedOrder(2)))
		check(s.CancelOrder(s.ctx, &ordersv1.CancelOrderRequest{OrderId: 2, Reason: marker}))
		s.resume()
		s.awaitWait("1", activev1.Wait_WAIT_CALLBACK)
		check(s.HeartbeatOrder(s.ctx, &ordersv1.HeartbeatOrderRequest{OrderId: 1, Progress: marker}))
		if _, err := s.EraseOrder(s.ctx, &ordersv1.EraseOrderRequest{OrderId: 1}); status.Code(err) != codes.FailedPrecondition {
			t.Errorf("the erasure of an unfinished order got %v", err)
		}
		check(s.CompleteOrder(s.ctx, &ordersv1.CompleteOrderRequest{OrderId: 1, Answer: &ordersv1.CompleteOrderRequest_Receipt{Receipt: marker}}))
		lookup, err := s.FindOrderDetails(s.ctx, &ordersv1.FindOrderDetailsRequest{OrderId: 1})
		noError(t, err)
		s.awaitSuccess(lookup.GetId())
		server.AwaitLog(`(?s)(attempt failed.*){2}`) // Both notifications are pending.
		wantMarker(t, "the answers before", everythingAnswered(t, server), true)
		wantMarker(t, "the store before", everythingStored(t, store), true)

		before, err := s.GetOrder(s.ctx, &ordersv1.GetOrderRequest{OrderId: 1})
		noError(t, err)
		erased, err := s.EraseOrder(s.ctx, &ordersv1.EraseOrderRequest{OrderId: 1})
		noError(t, err)
		before.Erased, before.Account, before.Items, before.Metadata, before.Payload, before.Receipt = true, "", nil, nil, nil, ""
		before.Progress = ""
		if !proto.Equal(erased, before) || erased.GetTotal() != 2086 {
			t.Errorf("the erased order is {%v}, want {%v}", erased, before)
		}
		check(s.EraseOrder(s.ctx, &ordersv1.EraseOrderRequest{OrderId: 2}))
		if _, err := s.Order(s.ctx, amended); status.Code(err) != codes.AlreadyExists || fault.ReasonOf(err) != "ORDER_ERASED" {
			t.Errorf("a repeat of the order got %v", err)
		}
		later, err := s.FindOrderDetails(s.ctx, &ordersv1.FindOrderDetailsRequest{OrderId: 1})
		noError(t, err)
		for _, ticket := range []string{lookup.GetId(), later.GetId()} {
			var found ordersv1.OrderDetails
			if noError(t, s.awaitSuccess(ticket).GetResult().UnmarshalTo(&found)); !proto.Equal(&found, erased) {
				t.Errorf("a lookup has {%v}, want {%v}", &found, erased)
			}
		}

		wantMarker(t, "the answers", everythingAnswered(t, server), false)
		wantMarker(t, "a dump or a backup", everythingStored(t, store), false)
		server.Stop()
		wantMarker(t, "the store's files", contentsOf(t, store), false)
		if strings.Contains(server.Log(), markedAccount) {
			t.Errorf("the log names the account:\n%s", server.Log())
		}
	})
}

func TestOrderRetentionIsAnnouncedAtStart(t *testing.T) {
	for retention, want := range map[string]int{"2160h": 1, "0": 0} {
		server := harness.Start(t, "--order-retention="+retention)
		server.Stop()
		if got := strings.Count(server.Log(), "erased for good"); got != want || strings.Count(server.Log(), "2160h") != want {
			t.Errorf("--order-retention=%s: want %d announcements in:\n%s", retention, want, server.Log())
		}
	}
}
