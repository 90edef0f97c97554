package dashboard

import (
	"html"
	"net/http"
	"net/url"
	"strings"
	"testing"
)

// inOrder fails the test unless the texts follow one another in the body.
func (r reply) inOrder(texts ...string) reply {
	r.t.Helper()
	rest := r.body
	for _, text := range texts {
		var found bool
		if _, rest, found = strings.Cut(rest, text); !found {
			r.t.Fatalf("%s lacks %q in its place among %q:\n%s", r.at, text, texts, r.body)
		}
	}
	return r
}

func TestTimelineShowsWhoChangedACallAmongItsAttempts(t *testing.T) {
	s := newSite(t)
	ticket := s.await(s.place(1, "acme", "reject"), failed)
	s.await(s.place(2, "acme", "reject"), failed)
	s.shop.mended.Store(true)
	s.get("/orders/1").is(http.StatusOK).inOrder(`id="confirm-reopen"`, `name="reason"`)
	s.post("/tickets/"+ticket+"/retry", "force=true&reason=new+card").is(http.StatusOK)
	s.await(ticket, succeeded)
	s.get("/orders/1").is(http.StatusOK).inOrder(`id="confirm-resend"`, `name="reason"`)
	s.post("/tickets/"+ticket+"/retry", "resend=true&reason="+url.QueryEscape("lost "+markup)).is(http.StatusOK)
	s.await(ticket, succeeded)

	s.get("/orders/1").is(http.StatusOK).lacks(markup).
		inOrder("Attempt 1 ", "Retried by", "anonymous", "new card", "Attempt 2 ", "Retried by", "lost &lt;img", "Attempt 3 ", `id="finished"`)
	s.get("/orders/2").is(http.StatusOK).lacks("Retried by")
}

func TestALongTrailIsPaged(t *testing.T) {
	s := newSite(t, withToken)
	s.post("/sign-in", "token="+adminToken).is(http.StatusOK)
	s.get("/audit").is(http.StatusOK, "No entries")
	s.post("/accounts/pause?account=acme", "back=/audit").is(http.StatusOK, "Ada", "Limit set", "Orders of acme: paused")
	ticket := s.submit(newOrder("000123", "acme", ""))
	for range timelineEntries/2 + 1 {
		s.post("/orders/123/cancel", "back=/audit&reason=refunded").is(http.StatusOK)
		s.post("/tickets/"+ticket+"/retry", "back=/audit&force=true").is(http.StatusOK)
	}
	s.post("/pool/pause", "").is(http.StatusOK)
	s.post("/pool/resume", "back=/audit").is(http.StatusOK).
		inOrder("Pool resumed", "Pool paused", "Retried", ">000123</a>", "Cancelled", "refunded").lacks("Limit set")

	page := s.get("/orders/123").is(http.StatusOK, `href="/audit?ticket=`+ticket)
	if shown := strings.Count(page.body, `class="entry"`); shown != timelineEntries {
		t.Errorf("the order's page shows %d entries, want %d", shown, timelineEntries)
	}
	rows := 0
	for older := []string{"", "/audit?ticket=" + ticket}; older != nil; older = olderLink.FindStringSubmatch(page.body) {
		page = s.get(html.UnescapeString(older[1])).is(http.StatusOK).lacks("Pool paused", "Limit set")
		rows += strings.Count(page.body, ">000123</a>")
	}
	if rows != timelineEntries+2 {
		t.Errorf("the order's trail has %d entries, want %d", rows, timelineEntries+2)
	}
	s.get("/audit?page=junk").is(http.StatusBadRequest, "page_token")
	s.post("/accounts/resume?account=acme", "back=/audit").is(http.StatusOK, "Orders of acme: no limit")
}

func TestOnlyAFinishedOrderIsErased(t *testing.T) {
	s := newSite(t)
	pages := s.fill("acme")
	for _, page := range []string{"/orders/4", "/orders/5", pages[len(pages)-1]} {
		s.get(page).is(http.StatusOK).lacks(`id="erase"`)
	}
	s.post("/orders/4/erase", "").is(http.StatusConflict, "Nothing was changed")
	s.get("/orders/3").is(http.StatusOK, `id="erase"`, "an erased order cannot be completed")
}

func TestAnErasedOrderShowsWhatIsLeftAndCannotBeSent(t *testing.T) {
	s := newSite(t)
	s.await(s.place(1, "acme", ""), succeeded)
	s.await(s.place(2, "acme", "reject"), failed)
	s.await(s.place(3, "acme", "fail"), failed)
	for _, order := range []string{"/orders/1", "/orders/2", "/orders/3"} {
		s.post(order+"/erase", "reason=request+17&back="+order).isAt(order).is(http.StatusOK, "request 17", ">Erased</span>", "1,225.98 EUR").
			inOrder(`id="attempt-1"`, `id="finished"`, "Erased by").
			lacks("acme", "injected", "/orders?account=", "/retry", "/complete", "/erase", `name="reason"`, `id="items"`)
	}
	s.get("/orders/3").is(http.StatusOK, "UNAVAILABLE")
	s.get("/orders").is(http.StatusOK, ">erased<", "1,225.98 EUR").lacks("acme", "injected")
	s.get("/tickets").is(http.StatusOK, "Order 3").lacks("acme", "injected")
	s.get("/").is(http.StatusOK, "Order 3", ">erased<").lacks("acme", "injected", "/retry")
	s.post("/orders/3/cancel", "force=true").is(http.StatusOK, "nothing is stuck")

	s.place(4, "1", "")
	s.get("/find?q=1").is(http.StatusOK, "Confirmed, and erased")
}
