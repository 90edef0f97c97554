package test

import (
	"cmp"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/testenv"
	"github.com/orderd/orderd/test/internal/harness"
)

const (
	fixtures = "testdata/stores"
	// century keeps what a fixture holds from growing too old.
	century = "876000h"
)

var newFixture = flag.String("new-fixture", "", "write this version's stores to a folder of this name under "+fixtures)

// The orders of a fixture, by what has become of them.
const (
	confirmedOrder int64 = iota + 1
	rejectedOrder
	failedOrder
	retryingOrder
	runningOrder // when the server was killed
	cancelledOrder
	queuedOrder // with a lookup behind it
)

func fixtureOrder(id int64) *ordersv1.OrderRequest {
	return &ordersv1.OrderRequest{
		Account: "Zoë's", OrderId: id, Currency: "eur", Metadata: map[string]string{"gift": "yes", "note": "a\n\"b\""},
		Items: []*ordersv1.Item{{Sku: "tea", Quantity: 2, UnitPrice: 450}, {Sku: "coupon", Quantity: 1, UnitPrice: -100}},
	}
}

// A fixtureKind is a way to fill a store, and to check it afterwards. Each release keeps
// a SQLite and a PostgreSQL store of every kind that it supports.
type fixtureKind struct {
	prefix string // It begins the names of their files.
	// Both take a store, and the beginning of the names of the files that record it.
	fill, serve func(t *testing.T, store, recorded string)
}

var fixtureKinds = []fixtureKind{
	{"", func(t *testing.T, store, recorded string) { fillFixture(t, harness.Start, store, recorded) }, serveFixture},
	{"features-", fillFeatures, serveFeatures},
	{"steps-", fillSteps, serveSteps},
}

func TestEveryReleasedStoreOpensWhole(t *testing.T) {
	if *newFixture != "" {
		writeFixtures(t, filepath.Join(harness.Root(), "test", fixtures, *newFixture))
	}
	for _, kind := range fixtureKinds {
		for suffix, load := range map[string]func(*testing.T, string) string{"sqlite.db": loadSQLite, "postgres.sql": loadPostgres} {
			files, err := filepath.Glob(fixtures + "/*/" + kind.prefix + suffix)
			if err != nil || len(files) == 0 {
				t.Fatalf("no fixture is named %s%s (%v)", kind.prefix, suffix, err)
			}
			for _, file := range files {
				recorded := strings.TrimSuffix(filepath.ToSlash(file), filepath.Ext(file))
				t.Run(strings.TrimPrefix(recorded, fixtures+"/"), func(t *testing.T) { kind.serve(t, load(t, file), recorded) })
			}
		}
	}
}

// loadSQLite returns a copy of a fixture, with its WAL if it has one.
func loadSQLite(t *testing.T, file string) (store string) {
	store = newSQLitePath(t)
	copyFile(t, file, store)
	if _, err := os.Stat(file + "-wal"); err == nil {
		copyFile(t, file+"-wal", store+"-wal")
	}
	return store
}

func loadPostgres(t *testing.T, dump string) (store string) {
	store = testenv.Postgres(t)
	runProgram(t, "psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--file", dump, store)
	return store
}

// The first two releases took turns on these stores, and only the second wrote events.
func TestAFeedWithGapsStartsAfresh(t *testing.T) {
	for file, load := range map[string]func(*testing.T, string) string{"sqlite.db": loadSQLite, "postgres.sql": loadPostgres} {
		t.Run(file, func(t *testing.T) {
			store := load(t, fixtures+"/schema-2-mixed/"+file)
			api := stubsOf(t, harness.Start(t, "--store", store, "--no-backend", "--event-retention", century).Conn())
			page, err := api.ListOrderEvents(api.ctx, nil)
			if noError(t, err); len(page.GetEvents()) > 0 {
				t.Errorf("the feed has %v", page)
			}
			noError(t, onlyError(api.CancelOrder(api.ctx, &ordersv1.CancelOrderRequest{OrderId: queuedOrder})))
			api.wantEventsOf(page.GetNextCursor(), fmt.Sprint(queuedOrder))
		})
	}
}

func TestASnapshotOfAnyReleaseStartsPaused(t *testing.T) {
	for _, release := range []string{"schema-1", "schema-2"} {
		server := harness.Start(t, "--store", loadSQLite(t, fixtures+"/"+release+"/sqlite.db"), "--no-backend")
		wantRestored(t, server, true).resume()
		server.Restart()
		wantRestored(t, server, false)
	}
}

func TestTheKilledFirstReleasesStoreIsRefusedWithoutItsWAL(t *testing.T) {
	store := newSQLitePath(t)
	copyFile(t, fixtures+"/schema-1-killed/sqlite.db", store)
	wantRefusedUntouched(t, "is missing or empty", store)
}

// serveFixture compares a store with what its own version said of it, and then lets it finish its work.
func serveFixture(t *testing.T, store, recorded string) {
	api := stubsOf(t, harness.Start(t, "--store", store, "--no-backend", "--retention", century, "--retry-min=1ms").Conn())
	var orders ordersv1.ListOrdersResponse
	var tickets activev1.ListTicketsResponse
	recall(t, recorded, "orders", &orders)
	recall(t, recorded, "tickets", &tickets)
	gotOrders, gotTickets := listEverything(api)
	if len(gotOrders.GetOrders()) != len(orders.GetOrders()) || len(gotTickets.GetTickets()) != len(tickets.GetTickets()) {
		t.Fatalf("the store has\n%v\n%v", gotOrders, gotTickets)
	}
	// The store is compared on the fields that the release knew. The others are worked out as it is read.
	for _, order := range gotOrders.GetOrders() {
		if order.GetOrderNumber() != strconv.FormatInt(order.GetOrderId(), 10) {
			t.Errorf("order %d has the number %q", order.GetOrderId(), order.GetOrderNumber())
		}
	}
	for _, order := range slices.Concat(gotOrders.GetOrders(), orders.GetOrders()) {
		order.OrderNumber, order.WaitingFor, order.Backend = "", 0, ""
	}
	for _, ticket := range slices.Concat(gotTickets.GetTickets(), tickets.GetTickets()) {
		ticket.WaitingFor = 0
	}
	// What was running has changed already, by being recovered.
	for i, want := range orders.GetOrders() {
		if got := gotOrders.GetOrders()[i]; want.GetOrderId() != runningOrder && !proto.Equal(got, want) {
			t.Errorf("got %v\nwant %v", got, want)
		}
		_, err := api.Order(api.ctx, fixtureOrder(want.GetOrderId()))
		noError(t, err)
		if _, err := api.tryOrder(want.GetOrderId()); status.Code(err) != codes.AlreadyExists {
			t.Errorf("another order %d: %v", want.GetOrderId(), err)
		}
	}
	for i, want := range tickets.GetTickets() {
		// As JSON, because the bytes in an Any depend on the order of its maps.
		if got := gotTickets.GetTickets()[i]; want.GetState() != activev1.State_STATE_RUNNING && protojson.Format(got) != protojson.Format(want) {
			t.Errorf("got %v\nwant %v", got, want)
		}
	}

	api.resume()
	for _, ticket := range tickets.GetTickets() {
		// Only a pause that is not over is cut short. After the others, the order must run by itself.
		if ticket.GetRetryTime().AsTime().After(time.Now()) {
			_, _ = api.RetryTicket(api.ctx, &activev1.RetryTicketRequest{Id: ticket.GetId()}) // unless it has come due
		}
		if ticket.GetFinishTime() == nil {
			api.awaitSuccess(ticket.GetId())
		}
	}
	if pool, err := api.GetPool(api.ctx, nil); err != nil || pool.GetQueued()+pool.GetRunning()+pool.GetRetrying() != 0 {
		t.Errorf("at the end the pool is %v (%v)", pool, err)
	}
}

func listEverything(api stubs) (*ordersv1.ListOrdersResponse, *activev1.ListTicketsResponse) {
	orders, err := api.ListOrders(api.ctx, nil)
	noError(api.t, err)
	tickets, err := api.ListTickets(api.ctx, nil)
	noError(api.t, err)
	return orders, tickets
}

func runProgram(t *testing.T, name string, args ...string) {
	t.Helper()
	if output, err := exec.CommandContext(t.Context(), testenv.Program(t, name), args...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", name, err, output)
	}
}

func writeFixtures(t *testing.T, dir string) {
	noError(t, os.Mkdir(dir, 0o755)) // a released one is never written again
	for _, kind := range fixtureKinds {
		file, database, path := newSQLitePath(t), testenv.Postgres(t), dir+"/"+kind.prefix
		kind.fill(t, file, path+"sqlite")
		mustRun(t, "backup", "--store", file, path+"sqlite.db")
		kind.fill(t, database, path+"postgres")
		runProgram(t, "pg_dump", "--no-owner", "--no-privileges", "--file", path+"postgres.sql", database)
	}
}

func record(t *testing.T, recorded, name string, message proto.Message) {
	noError(t, os.WriteFile(recorded+"-"+name+".json", []byte(protojson.Format(message)), 0o644))
}

func recall(t *testing.T, recorded, name string, into proto.Message) {
	content, err := os.ReadFile(recorded + "-" + name + ".json")
	noError(t, err)
	noError(t, protojson.Unmarshal(content, into))
	// An order that was stored before there were work ids has its ticket id as one.
	var orders []*ordersv1.OrderDetails
	switch list := into.(type) {
	case *ordersv1.ListOrdersResponse:
		orders = list.GetOrders()
	case *ordersv1.ListOrderEventsResponse:
		for _, event := range list.GetEvents() {
			orders = append(orders, event.GetOrder())
			// An event from before events had reasons shows that of the order, if that has not moved on.
			if event.GetStatus() == event.GetOrder().GetStatus() {
				event.Reason = cmp.Or(event.GetReason(), event.GetOrder().GetReason())
			}
		}
	}
	for _, order := range orders {
		order.WorkId, order.Backend = cmp.Or(order.GetWorkId(), order.GetTicketId()), cmp.Or(order.GetBackend(), "default")
	}
}

// starter is harness.Start or harness.StartReleased.
type starter func(t testing.TB, flags ...string) *harness.Server

// fillFixture brings an order into every state, records what the server says of them, and kills it.
func fillFixture(t *testing.T, start starter, store, recorded string) {
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		event, _ := io.ReadAll(r.Body)
		switch id := int64(regexp.MustCompile(`"orderId": ?"(\d)"`).FindSubmatch(event)[1][0] - '0'); id {
		case rejectedOrder:
			w.Header().Set("Orderd-Verdict", "rejected")
			http.Error(w, "out of stock", http.StatusUnprocessableEntity)
		case failedOrder:
			http.Error(w, "broken", http.StatusInternalServerError)
		case retryingOrder:
			w.Header().Set("Retry-After", "900")
			w.WriteHeader(http.StatusServiceUnavailable)
		case runningOrder:
			<-r.Context().Done()
		default:
			_, _ = io.WriteString(w, "parcel №1")
		}
	}))
	defer backend.Close()
	server := start(t, "--store", store, "--node=shop", "--max-attempts=2", "--retry-min=1ms",
		"--fulfill-url", backend.URL, "--details-url", backend.URL)
	defer server.Kill()
	api := stubsOf(t, server.Conn())
	lookUp := func(id int64) string {
		ticket, err := api.FindOrderDetails(api.ctx, &ordersv1.FindOrderDetailsRequest{OrderId: id})
		noError(t, err)
		return ticket.GetId()
	}
	place := func(id int64, until ordersv1.Status, attempts int32) {
		_, err := api.Order(api.ctx, fixtureOrder(id))
		for order := new(ordersv1.OrderDetails); err == nil && (order.GetStatus() != until || order.GetAttemptCount() != attempts); {
			order, err = api.GetOrder(api.ctx, &ordersv1.GetOrderRequest{OrderId: id})
		}
		noError(t, err)
	}

	place(confirmedOrder, ordersv1.Status_STATUS_CONFIRMED, 1)
	api.awaitSuccess(lookUp(confirmedOrder))
	place(rejectedOrder, ordersv1.Status_STATUS_REJECTED, 1)
	place(failedOrder, ordersv1.Status_STATUS_FAILED, 2)
	place(retryingOrder, ordersv1.Status_STATUS_ACCEPTED, 1)
	place(runningOrder, ordersv1.Status_STATUS_PROCESSING, 1)
	api.pause()
	place(cancelledOrder, ordersv1.Status_STATUS_ACCEPTED, 0)
	_, err := api.CancelOrder(api.ctx, &ordersv1.CancelOrderRequest{OrderId: cancelledOrder})
	noError(t, err)
	place(queuedOrder, ordersv1.Status_STATUS_ACCEPTED, 0)
	lookUp(queuedOrder)

	orders, tickets := listEverything(api)
	record(t, recorded, "orders", orders)
	record(t, recorded, "tickets", tickets)
}
