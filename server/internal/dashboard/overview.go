package dashboard

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"google.golang.org/grpc/status"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/orderspec"
)

// overviewRows is the most rows of one kind on the overview. The rest are a link away.
const overviewRows = 5

type overviewView struct {
	Health        health
	Pool          poolView  // its Pool is nil while the store is down
	Stuck         *stuck    // nil unless it could be read
	Notifications callsView // those that are retrying
	Waiting       []waitingAccount
	CountAge      time.Duration // of Waiting
	Charts        []chart
	Span          time.Duration
	Spans         []time.Duration
	trend         trend
}

type stuck struct {
	Failed   *ordersv1.ListOrdersResponse
	Retrying []call
}

// Workers returns the busy workers that fit on the overview.
func (v overviewView) Workers() []busyWorker {
	return v.Pool.Busy[:min(overviewRows, len(v.Pool.Busy))]
}

// Limits returns the limits that fit on the overview.
func (v overviewView) Limits() []limitRow {
	return v.Pool.Limits[:min(overviewRows, len(v.Pool.Limits))]
}

// A waitingAccount is one of those with the most orders that are due.
type waitingAccount struct {
	accountSwitch
	Orders int64
	For    activev1.Wait
}

func (d *Dashboard) overview(r *http.Request) (overviewView, error) {
	view := overviewView{Span: spans[0], Spans: spans, trend: d.history.trend()}
	if span, err := time.ParseDuration(field(r, "span")); err == nil && slices.Contains(spans, span) {
		view.Span = span
	}
	points := d.history.last(view.Span)
	view.Charts = []chart{
		throughputChart(points, view.Span), backlogChart(points, view.Span),
		latencyChart(points, view.Span), errorChart(points, view.Span),
	}

	// This is the page that people open in an outage, so it shows whatever it can.
	err := d.readOverview(r, &view)
	if unready := d.config.Ready(); unready != nil {
		err = unready
	}
	if err != nil {
		view.Health = health{bad, "Unavailable", []finding{{Text: status.Convert(err).Message()}}}
	} else {
		view.Health = view.diagnose()
	}
	return view, nil
}

func (d *Dashboard) readOverview(r *http.Request, view *overviewView) (err error) {
	if view.Pool, err = d.readPool(r, overviewRows); err != nil {
		return err
	}
	// The count passes no interceptor, so it is shown only now that the token has been good for GetPool.
	if count, orders := d.backlogs.read(), view.Pool.Counts.orders; orders.queued+orders.retrying > 0 {
		view.CountAge = time.Since(count.at).Truncate(time.Second)
		for _, account := range count.accounts {
			view.Waiting = append(view.Waiting, waitingAccount{
				switchFor(account.Group, view.Pool.Pool, view.Pool.Path), account.Calls, view.Pool.holding(account.Group),
			})
		}
	}
	failed, err := d.api.ListOrders(r.Context(), &ordersv1.ListOrdersRequest{
		Status: ordersv1.Status_STATUS_FAILED, PageSize: overviewRows,
	})
	if err != nil {
		return err
	}
	// Each method has its own rows, so that failing notifications cannot hide an order.
	retrying := func(method string) ([]call, error) {
		calls, _, err := d.listCalls(r.Context(), &activev1.ListTicketsRequest{
			Method: method, State: activev1.State_STATE_RETRYING, PageSize: overviewRows,
		})
		return calls, err
	}
	orders, ordersErr := retrying(orderMethod)
	lookups, lookupsErr := retrying(lookupMethod)
	notifications, notificationsErr := retrying(orderspec.NotificationMethod)
	if err := cmp.Or(ordersErr, lookupsErr, notificationsErr); err != nil {
		return err
	}
	view.Stuck = &stuck{failed, append(orders, lookups...)}
	view.Notifications = callsView{Calls: notifications, Path: view.Pool.Path}
	return nil
}
