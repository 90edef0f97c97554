package dashboard

import (
	"net/http"
	"slices"
	"time"

	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/orderspec"
)

// overviewRows is the most rows of one kind on the overview. The rest are a link away.
const overviewRows = 5

func firstRows[Row any](rows []Row) []Row { return rows[:min(overviewRows, len(rows))] }

type overviewView struct {
	Health        health
	Pool          poolView  // its Pool is nil while the store is down
	Stuck         *stuck    // nil unless it could be read
	Notifications callsView // those that are retrying
	Charts        []chart
	Span          time.Duration
	Spans         []time.Duration
}

func (v overviewView) Workers() []busyWorker  { return firstRows(v.Pool.Busy) }
func (v overviewView) Limits() []limitRow     { return firstRows(v.Pool.LimitRows()) }
func (v overviewView) Backends() []backendRow { return firstRows(v.Pool.OrderBackends) }

// A waitingAccount is one of those with the most orders that are due.
type waitingAccount struct {
	*pauseSwitch
	Orders int64
}

func (v overviewView) Waiting() (accounts []waitingAccount) {
	if v.Pool.Orders.Queued+v.Pool.Orders.Retrying > 0 { // Otherwise the survey is out of date.
		for _, account := range v.Pool.survey().GetBacklogs() {
			accounts = append(accounts, waitingAccount{v.Pool.switchFor(accountKind, account.GetGroup()), account.GetCalls()})
		}
	}
	return accounts
}

// SurveyAge says how old the counts of Waiting are.
func (v overviewView) SurveyAge() time.Duration { return age(v.Pool.survey().GetTime()) }

func (d *Dashboard) overview(r *http.Request) (overviewView, error) {
	view := overviewView{Span: spans[0], Spans: spans}
	if span, err := time.ParseDuration(field(r, "span")); err == nil && slices.Contains(spans, span) {
		view.Span = span
	}
	points := d.history.last(view.Span)
	view.Charts = []chart{
		throughputChart(points, view.Span), backlogChart(points, view.Span),
		latencyChart(points, view.Span), errorChart(points, view.Span),
	}

	// This is the page that people open in an outage, so it shows whatever it can.
	probe, _ := d.api.health.Check(r.Context(), &healthv1.HealthCheckRequest{})
	switch err := d.readOverview(r, &view); {
	case err != nil:
		view.Health = health{bad, "Unavailable", findings{{Text: status.Convert(err).Message()}}}
	case probe.GetStatus() != healthv1.HealthCheckResponse_SERVING:
		view.Health = health{bad, "Unavailable", findings{{Text: "This replica is shutting down, or cannot write to its store; its log says which"}}}
	default:
		view.Health = diagnose(view.Pool, view.Stuck, &d.history)
	}
	return view, nil
}

func (d *Dashboard) readOverview(r *http.Request, view *overviewView) (err error) {
	if view.Pool, err = d.readPool(r, overviewRows); err != nil {
		return err
	}
	if view.Stuck, err = d.readStuck(r.Context(), view.Pool.survey()); err != nil {
		return err
	}
	view.Notifications.Path = view.Pool.Path
	view.Notifications.Calls, _, err = d.listCalls(r.Context(), &activev1.ListTicketsRequest{
		Method: orderspec.NotificationMethod, State: activev1.State_STATE_RETRYING, PageSize: overviewRows,
	})
	return err
}
