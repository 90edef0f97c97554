//go:build integration

package test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"google.golang.org/protobuf/encoding/protojson"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/testenv"
	"github.com/orderd/orderd/test/internal/harness"
)

const (
	afternoonOrders  = 10_000
	afternoonWorkers = 256
	outageStartsAt   = 3_000 // entries in the ledger
	outageEndsAt     = 100   // orders that have run out of attempts
)

// A flakyShop is a webhook that hangs on 5% of requests, answers 503 to 10%,
// rejects 1% of orders, and goes down once.
type flakyShop struct {
	verifier *standardwebhooks.Webhook

	mu                  sync.Mutex
	ledger              map[string]ledgerEntry // by work id
	requests            map[int64]uint64       // by order
	down                bool
	hangs, busy, repeat int
}

type ledgerEntry struct {
	ticket       string
	order, total int64
	status       ordersv1.Status
	text         string // the receipt or the reason
}

// Besides HTTP statuses, the shop has these answers.
const (
	shopHangs = -iota - 1
	shopIsDown
)

func (s *flakyShop) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	var event struct {
		Data struct {
			OrderID int64 `json:"orderId,string"`
			Total   int64 `json:"total,string"`
		}
	}
	if s.verifier.Verify(body, r.Header) != nil || json.Unmarshal(body, &event) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	switch status, text := s.decide(r.Header.Get("Idempotency-Key"), r.Header.Get("webhook-id"), event.Data.OrderID, event.Data.Total); status {
	case shopIsDown:
		panic(http.ErrAbortHandler)
	case shopHangs:
		<-r.Context().Done()
	default:
		if status == http.StatusUnprocessableEntity {
			w.Header().Set("Orderd-Verdict", "rejected")
		}
		w.WriteHeader(status)
		fmt.Fprint(w, text)
	}
}

func (s *flakyShop) decide(work, ticket string, order, total int64) (status int, text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.down {
		return shopIsDown, ""
	}
	// The dice depend on nothing that scheduling decides, and no order is so
	// unlucky that it runs out of attempts without the outage.
	s.requests[order]++
	roll := rand.New(rand.NewPCG(uint64(order), s.requests[order])).IntN(100)
	if s.requests[order] > 3 {
		roll = 99
	}
	if roll < 10 {
		s.busy++
		return http.StatusServiceUnavailable, "busy"
	}

	entry, seen := s.ledger[work]
	if seen {
		s.repeat++
	} else {
		entry = ledgerEntry{ticket, order, total, ordersv1.Status_STATUS_CONFIRMED, fmt.Sprint("parcel ", len(s.ledger))}
		if order%100 == 0 {
			entry.status, entry.text = ordersv1.Status_STATUS_REJECTED, fmt.Sprint("no stock for ", order)
		}
		s.ledger[work] = entry
		s.down = len(s.ledger) == outageStartsAt
	}
	switch {
	case roll < 15: // the worst moment: it has acted, and orderd cannot know
		s.hangs++
		return shopHangs, ""
	case entry.status == ordersv1.Status_STATUS_REJECTED:
		return http.StatusUnprocessableEntity, entry.text
	default:
		return http.StatusOK, entry.text
	}
}

func (s *flakyShop) comeBack() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.down = false
}

func TestTenThousandOrdersThroughABadAfternoon(t *testing.T) {
	t.Run("SQLite", func(t *testing.T) { badAfternoon(t, filepath.Join(t.TempDir(), "orderd.db")) })
	t.Run("PostgreSQL", func(t *testing.T) { badAfternoon(t, testenv.Postgres(t)) })
}

func badAfternoon(t *testing.T, store string) {
	verifier, err := standardwebhooks.NewWebhook(shopSecret)
	if err != nil {
		t.Fatal(err)
	}
	shop := &flakyShop{verifier: verifier, ledger: map[string]ledgerEntry{}, requests: map[int64]uint64{}}
	webhook := httptest.NewServer(shop)
	t.Cleanup(webhook.Close)
	orderctl := harness.Binary(t, "./cmd/orderctl")
	server := harness.Start(t, "--store="+store, "--fulfill-url="+webhook.URL, "--webhook-secret="+shopSecret,
		fmt.Sprint("--workers=", afternoonWorkers), "--heartbeat-timeout=1s",
		"--max-attempts=7", "--no-pace", "--retry-min=10ms", "--retry-max=50ms")
	conn := server.Conn()
	orders, pool := ordersv1.NewOrderServiceClient(conn), activev1.NewPoolServiceClient(conn)
	ctx, cancel := context.WithTimeout(t.Context(), 2*harness.Patience)
	defer cancel()

	// await is the test's only way to wait, so the pool is watched throughout.
	await := func(what string, reached func(*activev1.Pool) bool) {
		t.Helper()
		for ; ; time.Sleep(20 * time.Millisecond) {
			now, err := pool.GetPool(ctx, &activev1.GetPoolRequest{})
			if err != nil {
				t.Fatalf("waiting until %s: %v", what, err)
			}
			if size := len(now.GetWorkers()); size != afternoonWorkers {
				t.Fatalf("the pool has %d workers, want %d", size, afternoonWorkers)
			}
			if reached(now) {
				return
			}
		}
	}
	count := func(status ordersv1.Status, atMost int32) int32 {
		page, err := orders.ListOrders(ctx, &ordersv1.ListOrdersRequest{Status: status, PageSize: atMost})
		if err != nil {
			t.Fatal(err)
		}
		return int32(len(page.GetOrders()))
	}
	// start runs orderctl; the function that it returns waits for the output.
	start := func(args ...string) func() string {
		cmd := exec.CommandContext(ctx, orderctl, append([]string{"--server", server.Addr, "--connect-timeout", harness.Patience.String()}, args...)...)
		var stdout, stderr strings.Builder
		cmd.Stdout, cmd.Stderr = &stdout, &stderr
		ended := make(chan error, 1)
		go func() { ended <- cmd.Run() }()
		return func() string {
			await("orderctl ends", func(*activev1.Pool) bool { return len(ended) > 0 })
			if err := <-ended; err != nil {
				t.Fatalf("orderctl %q: %v\n%s", args, err, &stderr)
			}
			return stdout.String()
		}
	}
	idle := func(p *activev1.Pool) bool {
		return p.GetQueued()+p.GetRunning()+p.GetRetrying()+p.GetAbandoned() == 0 &&
			count(ordersv1.Status_STATUS_ACCEPTED, 1)+count(ordersv1.Status_STATUS_PROCESSING, 1) == 0
	}

	imported := start("import", writeAfternoonOrders(t))
	await("the outage has used up orders", func(*activev1.Pool) bool {
		return count(ordersv1.Status_STATUS_FAILED, outageEndsAt) == outageEndsAt
	})
	shop.comeBack()
	imported()
	await("the other orders are done", idle)
	t.Log(start("retry", "--failed")())
	await("the retried orders are done", idle)
	export := start("export")()

	shop.mu.Lock()
	defer shop.mu.Unlock()
	compareExport(t, export, shop.ledger)
	await("every hang has cost a worker", func(p *activev1.Pool) bool { return p.GetReplaced() >= int64(shop.hangs) })
	t.Logf("the shop hung %d times, answered 503 %d times and saw %d repeats", shop.hangs, shop.busy, shop.repeat)
	if shop.hangs < afternoonOrders*5/100 || shop.busy < afternoonOrders*10/100 || shop.repeat < shop.hangs {
		t.Error("the afternoon was not as bad as it should be")
	}
	server.Stop()
}

func writeAfternoonOrders(t *testing.T) (path string) {
	var lines strings.Builder
	for id := 1; id <= afternoonOrders; id++ {
		fmt.Fprintf(&lines, `{"orderId":%d,"account":"shopper-%d","currency":"EUR","items":[{"sku":"tea","quantity":2,"unitPrice":%[1]d}]}`+"\n", id, id%250)
	}
	path = filepath.Join(t.TempDir(), "orders.jsonl")
	if err := os.WriteFile(path, []byte(lines.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func compareExport(t *testing.T, export string, ledger map[string]ledgerEntry) {
	t.Helper()
	byTicket := map[string]ledgerEntry{} // An export has no work ids.
	for _, entry := range ledger {
		byTicket[entry.ticket] = entry
	}
	exported := map[int64]bool{}
	for line := range strings.Lines(export) {
		var order ordersv1.OrderDetails
		if err := protojson.Unmarshal([]byte(line), &order); err != nil {
			t.Fatal(err)
		}
		got := ledgerEntry{order.GetTicketId(), order.GetOrderId(), order.GetTotal(), order.GetStatus(), order.GetReceipt() + order.GetReason()}
		if want := byTicket[got.ticket]; got != want || got.total != 2*got.order || exported[got.order] {
			t.Fatalf("the export has %sand the ledger %+v", line, want)
		}
		exported[got.order] = true
	}
	if len(exported) != afternoonOrders || len(ledger) != afternoonOrders {
		t.Errorf("the export has %d orders and the ledger %d, want %d", len(exported), len(ledger), afternoonOrders)
	}
}
