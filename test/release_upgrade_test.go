package test

import (
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/testenv"
	"github.com/orderd/orderd/test/internal/harness"
)

const noWayBack = "there is no way back"

func onlyError[Reply any](_ Reply, err error) error { return err }

func upgradeInProgress(err error) bool {
	for _, detail := range status.Convert(err).Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok {
			return status.Code(err) == codes.FailedPrecondition && info.GetReason() == "UPGRADE_IN_PROGRESS"
		}
	}
	return false
}

// scheduleOnceUpgraded places a pre-order as soon as no lease of the release is live.
func (s stubs) scheduleOnceUpgraded(id int64) {
	s.t.Helper()
	preorder := &ordersv1.OrderRequest{Account: "hello", OrderId: id, StartTime: fromNow(time.Hour)}
	_, err := s.Order(s.ctx, preorder)
	for ; upgradeInProgress(err); _, err = s.Order(s.ctx, preorder) {
		time.Sleep(100 * time.Millisecond)
	}
	noError(s.t, err)
}

func wantTheReleaseRefused(t *testing.T, store string) {
	t.Helper()
	release := harness.Spawn(t, exec.Command(harness.ReleasedOrderd(t), serveFlags(store, "--no-backend")...))
	if said := release.AwaitLog(`serving|newer`)[0]; said != "newer" || release.Wait() == 0 {
		t.Errorf("the release runs on a store that it would get wrong:\n%s", release.Log())
	}
}

func TestNewFeaturesWaitForTheLastReplicaOfTheRelease(t *testing.T) {
	t.Parallel()
	store := testenv.Postgres(t)
	old := startSoloWorker(t, harness.StartReleased, store)
	running := old.order(1)
	request := old.nextRequest(running)
	current := startSoloWorker(t, harness.Start, store)
	current.pause()
	current.order(2)
	current.order(9)
	noError(t, onlyError(current.CancelOrder(current.ctx, &ordersv1.CancelOrderRequest{OrderId: 9})))

	ctx, later := current.ctx, fromNow(time.Hour)
	order := func(request *ordersv1.OrderRequest) error {
		request.Account = "hello"
		return onlyError(current.Order(ctx, request))
	}
	watch, err := current.WatchOrderEvents(ctx, &ordersv1.WatchOrderEventsRequest{})
	noError(t, err)
	for feature, err := range map[string]error{
		"an order number":     order(&ordersv1.OrderRequest{OrderNumber: "EU-3"}),
		"leading zeros":       order(&ordersv1.OrderRequest{OrderNumber: "003"}),
		"a payload":           order(&ordersv1.OrderRequest{OrderId: 3, Payload: shippedTo("Old Road")}),
		"a start time":        order(&ordersv1.OrderRequest{OrderId: 3, StartTime: later}),
		"an expiry time":      order(&ordersv1.OrderRequest{OrderId: 3, ExpireTime: later}),
		"a lookup by number":  onlyError(current.FindOrderDetails(ctx, &ordersv1.FindOrderDetailsRequest{OrderNumber: "EU-3"})),
		"a lookup that ends":  onlyError(current.FindOrderDetails(ctx, &ordersv1.FindOrderDetailsRequest{OrderId: 1, ExpireTime: later})),
		"an amendment":        onlyError(current.AmendOrder(ctx, &ordersv1.AmendOrderRequest{Order: &ordersv1.OrderRequest{Account: "hello", OrderId: 2, Currency: "EUR"}})),
		"a heartbeat":         onlyError(current.HeartbeatOrder(ctx, &ordersv1.HeartbeatOrderRequest{OrderId: 1})),
		"a reason for a stop": onlyError(current.CancelOrder(ctx, &ordersv1.CancelOrderRequest{OrderId: 1, Force: true, Reason: "refunded"})),
		"an erasure":          onlyError(current.EraseOrder(ctx, &ordersv1.EraseOrderRequest{OrderId: 9})),
		"a list of events":    onlyError(current.ListOrderEvents(ctx, &ordersv1.ListOrderEventsRequest{})),
		"the end of the feed": onlyError(current.ListOrderEvents(ctx, &ordersv1.ListOrderEventsRequest{Cursor: "now"})),
		"a watch of the feed": onlyError(watch.Recv()),
		"a limit":             current.trySetLimit(&activev1.Limit{MaxRunning: 1}),
		"an account's pause":  current.trySetLimit(&activev1.Limit{Scope: &activev1.Limit_Group{Group: "hello"}, Paused: true}),
	} {
		if !upgradeInProgress(err) {
			t.Errorf("%s: %v, want UPGRADE_IN_PROGRESS", feature, err)
		}
	}

	// The release gets these right, so they need not wait.
	noError(t, current.trySetLimit(&activev1.Limit{}))
	noError(t, order(&ordersv1.OrderRequest{OrderNumber: "2"}))
	noError(t, onlyError(current.CancelOrder(ctx, &ordersv1.CancelOrderRequest{OrderId: 2, Force: true, Reason: "refunded"})))
	noError(t, onlyError(current.CompleteOrder(ctx, &ordersv1.CompleteOrderRequest{OrderId: 1, Answer: &ordersv1.CompleteOrderRequest_Receipt{Receipt: "parcel"}})))
	request.answer(http.StatusUnprocessableEntity)
	old.server.Stop()
	if got, err := current.GetOrder(ctx, &ordersv1.GetOrderRequest{OrderId: 1}); got.GetReceipt() != "parcel" {
		t.Errorf("after the release's own answer, the order is {%v}, %v", got, err)
	}
	if strings.Contains(current.server.Log(), noWayBack) {
		t.Error("the store was upgraded, though no feature was used")
	}

	current.scheduleOnceUpgraded(3)
	current.server.AwaitLog(noWayBack)
	for line := range strings.Lines(current.server.Log()) {
		if strings.Contains(line, noWayBack) && !strings.Contains(line, ordersv1.OrderService_Order_FullMethodName) {
			t.Errorf("the warning does not name the request: %s", line)
		}
	}
	noError(t, onlyError(current.CancelOrder(ctx, &ordersv1.CancelOrderRequest{OrderId: 3})))
	current.wantEventsOf("", "3")
	wantTheReleaseRefused(t, store)
}

func TestAReplicaWithNewFlagsHoldsItsWorkBesideTheRelease(t *testing.T) {
	t.Parallel()
	store := testenv.Postgres(t)
	old := startSoloWorker(t, harness.StartReleased, store)
	busy := old.nextRequest(old.order(1))
	warehouse, sent := acceptingWebhook(t)
	storefront, notified := acceptingWebhook(t)
	server := harness.Start(t, "--store", store, "--fulfill-url", warehouse, "--callback-timeout=1h", "--notify-url", storefront)
	server.AwaitLog("until every replica of the older release has stopped")

	// The new replica has idle workers, and leaves the order to the release.
	api := stubsOf(t, server.Conn())
	held := api.order(2)
	busy.confirm()
	old.nextRequest(held).confirm()
	api.awaitSuccess(held)

	old.server.Stop()
	api.order(3)
	server.AwaitLog(noWayBack)
	api.awaitWait("3", activev1.Wait_WAIT_CALLBACK)
	noError(t, onlyError(api.CancelOrder(api.ctx, &ordersv1.CancelOrderRequest{OrderId: 3, Force: true})))
	for _, got := range []postedEvent{receiveFrom(t, sent), receiveFrom(t, notified)} {
		if got.Data.OrderNumber != "3" {
			t.Errorf("the new replica's first request is %+v, want one for order 3", got)
		}
	}
}

func TestTheReleaseRefusesAStoreThatIsNewOrHasUsedAFeature(t *testing.T) {
	t.Parallel()
	t.Run("new", func(t *testing.T) {
		onEachStore(t, func(t *testing.T, store string) {
			harness.Start(t, "--store", store, "--no-backend").Stop()
			wantTheReleaseRefused(t, store)
		})
	})
	t.Run("upgraded", func(t *testing.T) {
		old := harness.StartReleased(t)
		old.Stop()
		current := harness.Start(t, "--store", old.Store)
		api := stubsOf(t, current.Conn())
		api.awaitSuccess(api.order(1))
		api.wantEventsOf("") // Reading the feed is a use, and the feed begins there.
		api.awaitSuccess(api.order(2))
		api.wantEventsOf("", "2")
		current.Stop()
		wantTheReleaseRefused(t, old.Store)
	})
}
