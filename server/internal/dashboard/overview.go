package dashboard

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"google.golang.org/grpc/status"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/naming"
)

// overviewRows is the most rows of one kind on the overview. The rest are a link away.
const overviewRows = 5

// lateNotification is how long a notification that has not failed may wait before the overview says so.
const lateNotification = time.Minute

// A tone is a CSS class that says how worried to be.
type tone string

const (
	good tone = "good"
	warn tone = "warn"
	bad  tone = "bad"
)

type overviewView struct {
	Health        health
	Pool          poolView  // its Pool is nil while the store is down
	Stuck         *stuck    // nil unless it could be read
	Notifications callsView // those that are retrying
	Charts        []chart
	Span          time.Duration
	Spans         []time.Duration
}

type stuck struct {
	Failed   *ordersv1.ListOrdersResponse
	Retrying []call
}

// Workers returns the busy workers that fit on the overview.
func (v overviewView) Workers() []busyWorker {
	return v.Pool.Busy[:min(overviewRows, len(v.Pool.Busy))]
}

type health struct {
	Tone     tone
	Headline string
	Findings []finding
}

type finding struct{ Text, Link string }

func (d *Dashboard) overview(w http.ResponseWriter, r *http.Request) error {
	view := overviewView{Span: spans[0], Spans: spans}
	if span, err := time.ParseDuration(field(r, "span")); err == nil && slices.Contains(spans, span) {
		view.Span = span
	}
	points := d.history.last(view.Span)
	view.Charts = []chart{throughputChart(points, view.Span), backlogChart(points, view.Span)}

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
	d.render(w, r, http.StatusOK, overviewPage, view)
	return nil
}

func (d *Dashboard) readOverview(r *http.Request, view *overviewView) (err error) {
	if view.Pool, err = d.readPool(r, overviewRows); err != nil {
		return err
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
	notifications, notificationsErr := retrying(naming.NotificationMethod)
	if err := cmp.Or(ordersErr, lookupsErr, notificationsErr); err != nil {
		return err
	}
	view.Stuck = &stuck{failed, append(orders, lookups...)}
	view.Notifications = callsView{Calls: notifications, Path: view.Pool.Path}
	return nil
}

// diagnose says what an operator should know of a server that is up.
func (v overviewView) diagnose() health {
	var findings []finding
	note := func(n int64, noun, problem, link string) {
		if n > 0 {
			findings = append(findings, finding{
				fmt.Sprintf("%s %s %s", humanize.Comma(n), english.PluralWord(int(n), noun, ""), problem), link,
			})
		}
	}
	note(int64(len(v.Stuck.Failed.GetOrders())), "order", "out of attempts", "/orders?status=failed")
	if len(findings) > 0 && v.Stuck.Failed.GetNextPageToken() != "" {
		findings[0].Text = "At least " + findings[0].Text
	}
	counts, notifications := v.Pool.Counts, v.Pool.Counts.notifications
	note(counts.Retrying-notifications.retrying, "call", "waiting to retry", "/tickets?state=retrying")
	if notifications.retrying > 0 {
		note(notifications.undelivered, "notification", "undelivered", "/notifications?state=retrying")
	} else if notifications.oldest >= lateNotification {
		note(notifications.undelivered, "notification", "undelivered", "/notifications?state=queued")
	}
	var atRisk int64
	for _, worker := range v.Pool.Busy {
		if worker.risk() >= warnPercent {
			atRisk++
		}
	}
	note(atRisk, "worker", "nearing a watchdog limit", "/pool")
	note(v.Pool.GetAbandoned(), "handler", "abandoned and still running", "/pool")

	switch {
	case v.Pool.GetPaused():
		return health{warn, "Paused", slices.Insert(findings, 0, finding{Text: "Orders are accepted, but no replica starts any"})}
	case len(findings) > 0:
		return health{warn, "Needs attention", findings}
	case counts.Queued > 0 && len(v.Pool.Busy) == len(v.Pool.GetWorkers()):
		// Not all of them need wait for a worker: a lookup may be in line behind its order.
		note(counts.Queued, "call", "queued, and no worker is free", "/tickets?state=queued")
		return health{good, "Working at capacity", findings}
	default:
		return health{good, "Healthy", []finding{{Text: "The store is up and nothing is stuck"}}}
	}
}
