package dashboard

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/orderspec"
)

const pageSize = 25

// An orderFilter is one tab of the list of orders.
type orderFilter struct {
	name   string
	status ordersv1.Status
	wait   activev1.Wait
}

// String has the form of an enum's value, which is what slug and label read.
func (f orderFilter) String() string {
	if f.name == "" {
		return f.status.String()
	}
	return "WAIT_" + f.name
}

var (
	orderFilters = []orderFilter{
		{status: ordersv1.Status_STATUS_ACCEPTED},
		{name: "SCHEDULED", wait: activev1.Wait_WAIT_START_TIME},
		{name: "RETRYING", wait: activev1.Wait_WAIT_RETRY},
		{status: ordersv1.Status_STATUS_PROCESSING},
		{name: "AWAITING", wait: activev1.Wait_WAIT_CALLBACK},
		{status: ordersv1.Status_STATUS_CONFIRMED},
		{status: ordersv1.Status_STATUS_REJECTED},
		{status: ordersv1.Status_STATUS_FAILED},
		{status: ordersv1.Status_STATUS_CANCELLED},
	}
	states = []activev1.State{
		activev1.State_STATE_QUEUED, activev1.State_STATE_RUNNING, activev1.State_STATE_RETRYING,
		activev1.State_STATE_SUCCEEDED, activev1.State_STATE_FAILED, activev1.State_STATE_CANCELLED,
	}
)

// listing is what surrounds the rows of a list.
type listing struct {
	Tabs          []tab
	Chosen        string // the slug of the current tab; empty for all
	Newest, Older string // links to other pages, where there are any
}

type tab struct {
	Label, Link string
	Current     bool
}

// choose reads the query parameter that selects one of values, and returns a
// tab for each. With none selected it returns the zero value, which filters nothing.
func choose[E fmt.Stringer](r *http.Request, name string, values []E) (chosen E, list listing, err error) {
	list.Chosen = field(r, name)
	known := list.Chosen == ""
	list.Tabs = []tab{{"All", linkWith(r, name, ""), known}}
	for _, value := range values {
		current := slug(value) == list.Chosen
		if current {
			chosen, known = value, true
		}
		list.Tabs = append(list.Tabs, tab{label(value), linkWith(r, name, slug(value)), current})
	}
	if !known {
		err = status.Errorf(codes.InvalidArgument, "There is no %s %q.", name, list.Chosen)
	}
	return chosen, list, err
}

func (l listing) paged(r *http.Request, nextToken string) listing {
	if field(r, "page") != "" {
		l.Newest = linkWith(r, "page", "")
	}
	if nextToken != "" {
		l.Older = linkWith(r, "page", nextToken)
	}
	return l
}

// linkWith returns a link to the same list from its start, with one parameter changed.
func linkWith(r *http.Request, name, value string) string {
	query := r.URL.Query()
	query.Del("page")
	query.Del(name)
	if value != "" {
		query.Set(name, value)
	}
	return (&url.URL{Path: r.URL.Path, RawQuery: query.Encode()}).String()
}

type ordersView struct {
	listing
	Account, Customer, Backend string
	Switches                   []*pauseSwitch // of the account and the backend that the list is narrowed to
	Orders                     []orderRow
}

func (d *Dashboard) orders(r *http.Request) (ordersView, error) {
	chosen, list, err := choose(r, "status", orderFilters)
	if err != nil {
		return ordersView{}, err
	}
	view := ordersView{Account: field(r, "account"), Customer: strings.TrimSpace(field(r, "customer")), Backend: field(r, "backend")}
	request := &ordersv1.ListOrdersRequest{
		Account: view.Account, Backend: view.Backend, Status: chosen.status, WaitingFor: chosen.wait, PageSize: pageSize, PageToken: field(r, "page"),
	}
	if view.Customer != "" {
		request.Customer = &view.Customer
	}
	page, err := d.api.ListOrders(r.Context(), request)
	if err != nil {
		return ordersView{}, err
	}
	pool, err := d.readPool(r, 0)
	if err != nil {
		return ordersView{}, err
	}
	view.listing = list.paged(r, page.GetNextPageToken())
	for _, order := range page.GetOrders() {
		view.Orders = append(view.Orders, rowOf(order, pool.survey()))
	}
	if view.Account != "" {
		view.Switches = append(view.Switches, pool.switchFor(accountKind, view.Account))
	}
	if view.Backend != "" {
		view.Switches = append(view.Switches, pool.switchFor(backendKind, view.Backend))
	}
	return view, nil
}

// callsView is a list of calls.
type callsView struct {
	listing
	Key   string // the order that it is narrowed to
	Calls []call
	Path  string // of the page, for its buttons to come back to
}

// readCalls lists the calls of a method, or of all methods, that the request's query asks for.
func (d *Dashboard) readCalls(r *http.Request, method string) (callsView, error) {
	chosen, list, err := choose(r, "state", states)
	if err != nil {
		return callsView{}, err
	}
	key := d.unpadded(r.Context(), field(r, "key"))
	calls, next, err := d.listCalls(r.Context(), &activev1.ListTicketsRequest{
		Method: method, Key: orderspec.KeyOfNumber(key), State: chosen, PageSize: pageSize, PageToken: field(r, "page"),
	})
	return callsView{list.paged(r, next), key, calls, r.URL.RequestURI()}, err
}

func (d *Dashboard) tickets(r *http.Request) (callsView, error) { return d.readCalls(r, "") }

type notificationsView struct {
	callsView
	Undelivered int64
	Retrying    int64 // as many as one click retries
}

func (d *Dashboard) notifications(r *http.Request) (notificationsView, error) {
	calls, err := d.readCalls(r, orderspec.NotificationMethod)
	if err != nil {
		return notificationsView{}, err
	}
	view := notificationsView{callsView: calls}
	// The counts and their button are for all orders, which would mislead beside the list of one.
	if calls.Key == "" {
		pool, err := d.api.GetPool(r.Context(), &activev1.GetPoolRequest{})
		if err != nil {
			return notificationsView{}, err
		}
		undelivered := backlogOf(pool, orderspec.NotificationMethod)
		view.Undelivered, view.Retrying = undelivered.unfinished(), min(undelivered.Retrying, retriedPerClick)
	}
	return view, nil
}
