package dashboard

import (
	"html"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/orderd/orderd/active"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

// link returns the first address on a page that matches a pattern, as a browser would read it.
func (r reply) link(pattern string) string {
	r.t.Helper()
	found := regexp.MustCompile(`(?:href|action)="(` + pattern + `)"`).FindStringSubmatch(r.body)
	if found == nil {
		r.t.Fatalf("%s has no link like %s:\n%s", r.at, pattern, r.body)
	}
	return html.UnescapeString(found[1])
}

// eventually fetches a page until it shows a text, for changes that no ticket announces.
func (s *site) eventually(path, text string) reply {
	s.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if page := s.get(path); strings.Contains(page.body, text) || time.Now().After(deadline) {
			return page.is(http.StatusOK, text)
		}
	}
}

// notificationOf returns the ticket id of an order's latest notification, once it has one.
func (s *site) notificationOf(number string) string {
	s.t.Helper()
	page := s.eventually("/notifications?key="+url.QueryEscape(number), `id="notification-`)
	return strings.TrimPrefix(page.link(`/tickets/\w+`), "/tickets/")
}

func TestAnyOrderNumberWorksInLinksAndSearch(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for _, number := range []string{
		"#1001", "000000123", "EU-2026-000123", "2026/07/1", "a/../b//", "7/cancel", "50% + ?x=1&y", "two  spaces", "Ünï 注文",
		"99999999999999999999", "-5", `back\slash`, markup,
	} {
		ticket := s.await(s.submit(newOrder(number, "acme", "fail")), failed)
		shows := func(page reply) reply {
			t.Helper()
			if page.is(http.StatusOK, ticket); !strings.Contains(html.UnescapeString(page.body), ">Order "+number+"<") {
				t.Fatalf("%s does not name the order %q:\n%s", page.at, number, page.body)
			}
			return page
		}
		shows(s.get("/find?q=" + url.QueryEscape(number)))
		shows(s.get(shows(s.get("/")).link(`/orders/[^"]+`)))
		page := shows(s.get(s.get("/orders").link(`/orders/[^"]+`)))
		shows(s.get(page.link(`/tickets\?key=[^"]+`)))
		s.post(page.link(`/orders/[^"]+/cancel`), "force=true").is(http.StatusOK)
		s.await(ticket, cancelled)
	}
	for _, path := range []string{"/orders/123", "/orders/0123", "/find?q=123", "/tickets?key=00123"} {
		s.get(path).is(http.StatusOK, "Order 000000123")
	}
	s.get("/orders/2026/07/1").is(http.StatusOK, "Order 2026/07/1")
}

func TestHealthyWaitsNeedNoAttention(t *testing.T) {
	t.Parallel()
	s := newSite(t, func(c *active.Config, _ *Config) { c.Workers = 1 })
	preorder := newOrder("1", "acme", "")
	preorder.StartTime = timestamppb.New(time.Now().Add(50*time.Hour + 30*time.Minute))
	s.submit(preorder)
	s.await(s.place(2, "acme", "call back"), awaiting)
	busy := s.await(s.place(3, "acme", "hang"), packing)
	s.get("/").is(http.StatusOK, "<h1>Healthy</h1>",
		"Queued <b>0</b>", "Running <b>1</b>", "Scheduled <b>1</b>", "Awaiting callback <b>1</b>")
	s.get("/orders").is(http.StatusOK, "Starts in 2d 2h", "Waiting for the backend to call back").lacks("overdue")
	s.get("/orders/1").is(http.StatusOK, "Waiting for its start time, in 2d 2h").lacks("Waiting for a worker")
	s.get("/orders/2").is(http.StatusOK, "Awaiting callback", "running pending", "it is retried in 59m", "Send again now").lacks("worker", "node-a")
	s.get("/orders?status=awaiting").is(http.StatusOK, `id="order-2"`).lacks(`id="order-1"`, `id="order-3"`)
	s.get("/orders?status=scheduled").is(http.StatusOK, `id="order-1"`).lacks(`id="order-2"`)

	queued := s.place(4, "acme", "")
	s.get("/orders/4").is(http.StatusOK, "Waiting for a worker").lacks("earlier work", "pause")
	lookup, err := s.orders.FindOrderDetails(t.Context(), &ordersv1.FindOrderDetailsRequest{OrderId: 1})
	check(t, err)
	s.get("/tickets/"+lookup.GetId()).is(http.StatusOK, "Waiting for earlier work").lacks("Waiting for a worker")
	s.post("/tickets/"+busy+"/cancel", "")
	s.await(queued, succeeded)
	s.get("/").is(http.StatusOK, "<h1>Healthy</h1>")
}

func TestOrderShowsItsPayloadTimesAndAmendments(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	order := newOrder("A", "acme", "")
	order.StartTime = timestamppb.New(time.Date(2090, 1, 2, 3, 4, 5, 0, time.UTC))
	s.submit(order)
	s.get("/orders/A").is(http.StatusOK, "2090-01-02 03:04:05 UTC", "&#34;street&#34;: &#34;&lt;img").lacks("Expiry time", "Amended")
	order.ExpireTime = timestamppb.New(time.Date(2091, 1, 2, 3, 4, 5, 0, time.UTC))
	_, err := s.orders.AmendOrder(t.Context(), &ordersv1.AmendOrderRequest{Order: order})
	check(t, err)
	s.get("/orders/A").is(http.StatusOK, "2091-01-02 03:04:05 UTC", `id="amended">once<`)

	stale := newOrder("B", "acme", "")
	stale.ExpireTime = timestamppb.New(time.Now().Add(-time.Hour))
	s.await(s.submit(stale), cancelled)
	s.get("/orders/B").is(http.StatusOK, "orderctl amend").lacks(`id="reopen"`)
	s.get("/").is(http.StatusOK, "health bad", "1 order expired in the last 15m")
	if s.takeSample(t.Context()); s.history.samples[0].totals.GetExpired() != 1 {
		t.Errorf("the totals are %v, want one order expired", s.history.samples[0].totals)
	}
}

func TestRefusalsInABatchAreAnAlarm(t *testing.T) {
	t.Parallel()
	s := newSite(t, func(c *active.Config, _ *Config) { c.QueueLimit = 1 })
	s.await(s.place(1, "acme", "call back"), awaiting)
	_, err := s.orders.OrderBatch(t.Context(), &ordersv1.OrderBatchRequest{Orders: []*ordersv1.OrderRequest{newOrder("2", "acme", ""), newOrder("3", "acme", "")}})
	check(t, err)
	s.get("/").is(http.StatusOK, "health bad", "The queue is full", "2 orders refused")
}

func TestOverdueRetryLooksOverdue(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	ticket := s.await(s.place(1, "acme", "defer"), retrying)
	s.get("/").is(http.StatusOK).lacks("overdue")
	s.post("/pool/pause", "").is(http.StatusOK)
	s.post("/tickets/"+ticket+"/retry", "").is(http.StatusOK)
	for _, page := range []string{"/", "/orders", "/tickets", "/orders/1"} {
		s.eventually(page, "overdue by ").is(http.StatusOK, `overdue"`, "Waiting for a pause to end")
	}
}

func TestOperatorSettlesAFailedOrder(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for _, c := range []struct {
		number, path, form string
		status             ordersv1.Status
		says               string
	}{
		{"A", "cancel", "force=true&reason=refunded", ordersv1.Status_STATUS_CANCELLED, "refunded"},
		{"B", "complete", "amend_count=0&answer=confirm&text=parcel+%ff", ordersv1.Status_STATUS_CONFIRMED, "parcel \uFFFD"},
		{"C", "complete", "amend_count=0&answer=reject&text=no+stock", ordersv1.Status_STATUS_REJECTED, "no stock"},
	} {
		s.await(s.submit(newOrder(c.number, "acme", "fail")), failed)
		page := "/orders/" + c.number
		s.get(page).is(http.StatusOK, `id="cancel"`, `id="complete"`)
		s.post(page+"/cancel", "reason=unwarned").is(http.StatusConflict)
		s.post(page+"/complete", "amend_count=0").is(http.StatusBadRequest, "Choose whether")
		s.post(page+"/complete", "amend_count=1&answer=confirm").is(http.StatusConflict)
		s.post(page+"/complete", "amend_count=0&work_id=earlier&answer=confirm").is(http.StatusConflict)
		s.post(page+"/"+c.path, c.form+strings.Repeat("x", maxForm)).is(http.StatusBadRequest, "too large")

		s.post(page+"/"+c.path, c.form+"&back="+page).isAt(page).lacks(`id="cancel"`, `id="complete"`)
		if got := s.stored(c.number); got.GetStatus() != c.status || got.GetReason()+got.GetReceipt() != c.says {
			t.Errorf("%s left %v, want %v and %q", c.form, got, c.status, c.says)
		}
	}
	s.get("/").is(http.StatusOK, "<h1>Healthy</h1>")
}

func TestUndeliveredNotificationsAreRetriedOrCancelled(t *testing.T) {
	t.Parallel()
	s := newNotifyingSite(t)
	s.get("/notifications").is(http.StatusOK, "No notifications")
	s.await(s.place(99, "acme", "defer"), retrying)
	var tickets []string
	for number := range strings.FieldsSeq("#1 #2 #3 #4 #5 #6") {
		s.submit(newOrder(number, "acme", ""))
		tickets = append(tickets, s.await(s.notificationOf(number), retrying))
	}
	s.get("/").is(http.StatusOK, "<h1>Needs attention</h1>", "6 notifications undelivered", "1 order waiting to retry", "Order 99", "storefront down", "order.confirmed", "Retrying <b class=\"warn\">1<")
	s.get("/orders/%231").is(http.StatusOK, "/tickets/"+tickets[0], "order.confirmed")

	s.shop.mended.Store(true)
	s.post(s.get("/notifications?key=%231").link(`/tickets/\w+/cancel`), "").is(http.StatusOK)
	s.await(tickets[0], cancelled)
	s.post(s.get("/notifications?key=%232").link(`/tickets/\w+/retry`), "").is(http.StatusOK)
	s.await(tickets[1], succeeded)
	s.get("/notifications").is(http.StatusOK, "4 undelivered", "Retry 4 now").lacks("Order 99")
	s.post("/notifications/retry", "").is(http.StatusOK)
	for _, ticket := range tickets[2:] {
		s.await(ticket, succeeded)
	}
	s.get("/").is(http.StatusOK, "Order 99").lacks("undelivered")
	s.get("/notifications?state=cancelled").is(http.StatusOK, tickets[0])
}
