package dashboard

import (
	"fmt"
	"html"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/orderd/orderd/active"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

func TestEmptyPagesSaySo(t *testing.T) {
	s := newSite(t)
	s.get("/").is(http.StatusOK, "<h1>Healthy</h1>", "0 of 8 workers busy", "v1.2.3").lacks("Sign out", "Stuck")
	s.get("/orders").is(http.StatusOK, "No orders yet")
	s.get("/orders?status=failed").is(http.StatusOK, "No orders match")
	s.get("/tickets").is(http.StatusOK, "No tickets yet")
	s.get("/pool").is(http.StatusOK, "Every worker is idle")
}

func TestOverviewNamesWhatIsStuck(t *testing.T) {
	s := newSite(t)
	s.fill("acme")
	s.get("/").
		is(http.StatusOK, "<h1>Needs attention</h1>", "1 order failed", "1 order waiting to retry",
			"Order 3", "Order 4", "1 of 8 workers busy", "Order 5", "packing", "/ 10m", "/ 1h").
		lacks("Order 1", "Order 2").
		inOrder(`id="stuck"`, `id="backends"`, `id="charts"`)

	for id := range int64(overviewRows) {
		s.await(s.place(10+id, "acme", "fail"), failed)
	}
	page := s.get("/").is(http.StatusOK, "6 orders failed", `Failed <b class="bad">6<`, "at least 1 more with this error")
	if shown := strings.Count(page.body, ">down &lt;img"); shown != 1 {
		t.Errorf("the error of six orders shows %d times", shown)
	}
}

func TestFullPoolShowsEveryWorker(t *testing.T) {
	const orders = namedWorkers + 2
	s := newSite(t, func(c *active.Config, _ *Config) { c.Workers = 2 * orders })
	var tickets []string
	for id := range int64(orders) {
		tickets = append(tickets, s.place(id+1, "acme", "hang"))
	}
	for _, id := range tickets {
		s.await(id, packing)
	}
	s.get("/pool").is(http.StatusOK, tickets...)
}

func TestSamplesCountTheCallsAndTheirSuccesses(t *testing.T) {
	s := newSite(t)
	s.fill("acme")
	s.await(s.place(6, "acme", "defer"), retrying)
	s.post("/pool/pause", "").is(http.StatusOK)
	for id := range int64(3) {
		s.place(7+id, "acme", "")
	}
	s.takeSample(t.Context())
	if got := s.history.samples[0]; got.Queued != 3 || got.Running != 1 || got.Retrying != 2 || got.totals.GetSucceeded() != 1 || got.totals.GetRejectedCalls() != 1 {
		t.Errorf("sampled %+v, want 3 queued, 1 running and 2 retrying after 1 order confirmed and 1 rejected", got)
	}
}

func TestOverviewOutlivesTheStore(t *testing.T) {
	s := newSite(t)
	s.takeSample(t.Context())
	s.probes.Shutdown()
	s.get("/").is(http.StatusOK, "<h1>Unavailable</h1>", "shutting down")
	s.stop()
	s.takeSample(t.Context())
	s.get("/").is(http.StatusOK, "<h1>Unavailable</h1>", "0 queued", "<b>–</b>").lacks("Oldest wait")
	s.get("/orders").is(http.StatusServiceUnavailable, "The store is not answering", "live.js")
	s.post("/pool/pause", "").is(http.StatusServiceUnavailable).lacks("live.js")
}

var (
	listedRow = regexp.MustCompile(`<tr id="order-(\d+)"`)
	olderLink = regexp.MustCompile(`rel="next" href="([^"]+)"`)
)

// listed returns the ids of the orders on a page and on those after it.
func (s *site) listed(path string) (ids []string) {
	s.t.Helper()
	body := s.get(path).is(http.StatusOK).body
	for _, row := range listedRow.FindAllStringSubmatch(body, -1) {
		ids = append(ids, row[1])
	}
	if older := olderLink.FindStringSubmatch(body); older != nil {
		ids = append(ids, s.listed(html.UnescapeString(older[1]))...)
	}
	return ids
}

func TestOrdersAreFilteredAndPaged(t *testing.T) {
	s := newSite(t)
	s.fill("acme")
	const account = "Tom & Jerry + #1"
	var theirs []string
	for id := int64(100); id <= 100+pageSize; id++ {
		s.await(s.place(id, account, "reject"), failed)
		theirs = slices.Insert(theirs, 0, fmt.Sprint(id))
	}
	for query, want := range map[string][]string{
		"account=acme":                        {"5", "4", "3", "2", "1"},
		"account=acme&status=rejected":        {"2"},
		"status=confirmed":                    {"1"},
		"status=failed":                       {"3"},
		"status=accepted":                     {"4"},
		"status=processing":                   {"5"},
		"status=retrying":                     {"4"},
		"backend=default":                     {"5", "4"},
		"status=cancelled":                    nil,
		"account=" + url.QueryEscape(account): theirs,
	} {
		if got := s.listed("/orders?" + query); !slices.Equal(got, want) {
			t.Errorf("%s lists %v, want %v", query, got, want)
		}
	}
	s.get("/tickets?key=1").is(http.StatusOK, "Order 1", "Lookup of 1").lacks("Order 2")
	s.get("/tickets?state=retrying").is(http.StatusOK, "Order 4", "busy").lacks("Order 3")
}

func TestSearchFindsOrdersTicketsAndAccounts(t *testing.T) {
	s := newSite(t)
	ticket := s.place(7, "42", "")
	s.get("/find?q=+7+").isAt("/orders/7").is(http.StatusOK, "Order 7", "1,225.98 EUR", ticket)
	s.get("/find?q="+ticket).isAt("/tickets/"+ticket).is(http.StatusOK, "Order 7", "1,225.98 EUR")
	s.get("/find?q=42").isAt("/orders?account=42")
	s.get("/find?q=8").is(http.StatusNotFound, "No order, ticket, account or customer is called “8”")

	s.place(42, "acme", "")
	s.get("/find?q=42").is(http.StatusOK, "2 matches", `href="/orders/42"`, `href="/orders?account=42"`)

	express := newOrder("9", "acme", "")
	express.Customer, express.Priority = "Ann+1@example.com", ordersv1.Priority_PRIORITY_HIGH
	s.submit(express)
	s.get("/find?q=ann%2B1@EXAMPLE.com").is(http.StatusOK, `id="order-9"`).lacks(`id="order-42"`)
	s.get(s.get("/orders/9").is(http.StatusOK, `id="priority">High<`).link(`/orders\?customer=[^"]+`)).is(http.StatusOK, `id="order-9"`)
}

func TestBadInputIsExplained(t *testing.T) {
	s := newSite(t)
	s.get("/orders/9").is(http.StatusNotFound)
	s.get("/orders/nine").is(http.StatusNotFound, "there is no order nine")
	s.get("/orders/000").is(http.StatusBadRequest, "must not be all zeros")
	s.get("/orders/").is(http.StatusNotFound, "no such page")
	s.get("/orders?status=lost").is(http.StatusBadRequest, "There is no status")
	s.get("/orders?page=junk").is(http.StatusBadRequest, "page_token")
	s.get("/find?q=%00%ff").is(http.StatusNotFound, "“\uFFFD\uFFFD”")
	s.get("/nowhere").is(http.StatusNotFound, "no such page")
	s.get("/static/").is(http.StatusNotFound)
	s.get("/?span=1ns").is(http.StatusOK, "2m ago")
}

func TestTimelineKeepsTheLatestAttempts(t *testing.T) {
	s := newSite(t, func(c *active.Config, _ *Config) { c.MaxAttempts, c.RetryMax = 12, time.Millisecond })
	s.await(s.place(1, "acme", "fail"), failed)
	s.get("/orders/1").
		is(http.StatusOK, "2 earlier attempts are no longer kept", "Attempts 3 to 12 ", "UNAVAILABLE", "node-a")
	if shown := strings.Count(s.get("/orders/1").body, "down &lt;img"); shown != 1 {
		t.Errorf("ten equal errors show %d times", shown)
	}
}

func TestRejectedOrderIsReopenedOnlyOnPurpose(t *testing.T) {
	s := newSite(t)
	ticket := s.await(s.place(1, "acme", "reject"), failed)
	s.shop.mended.Store(true)
	s.get("/orders/1").is(http.StatusOK, `id="reopen"`).lacks(`id="retry"`, `id="cancel"`)
	s.post("/tickets/"+ticket+"/retry", "back=/orders/1").is(http.StatusConflict, "Nothing was changed", `href="/orders/1"`)
	s.post("/tickets/"+ticket+"/retry", "back=/orders/1&force=true").isAt("/orders/1")
	s.await(ticket, succeeded)
}

func TestConfirmedOrderIsSentAgainOnlyOnPurpose(t *testing.T) {
	s := newSite(t)
	ticket := s.await(s.place(1, "acme", "tea"), succeeded)
	s.get("/orders/1").is(http.StatusOK, `id="resend"`, `name="resend" value="true"`).lacks(`id="retry"`, `id="reopen"`, "Attempt 2 ")
	s.post("/tickets/"+ticket+"/retry", "back=/orders/1&force=true").is(http.StatusConflict, "Nothing was changed")
	s.post("/tickets/"+ticket+"/retry", "back=/orders/1&resend=true").isAt("/orders/1")
	s.await(ticket, succeeded)
	s.get("/orders/1").is(http.StatusOK, "Attempt 2 ")
}

func TestCancelOfAnUntouchedOrderYieldsToAnAttempt(t *testing.T) {
	s := newSite(t)
	s.post("/pool/pause", "").is(http.StatusOK, "<h1>Paused</h1>")
	untouched, started := s.place(1, "acme", ""), s.place(2, "acme", "hang")
	s.get("/orders/2").is(http.StatusOK, `action="/orders/2/cancel"`, "the backend has not seen it").lacks(`name="force"`, `id="complete"`)
	s.post("/orders/1/cancel", "").is(http.StatusOK)
	s.await(untouched, cancelled)

	s.post("/pool/resume", "").is(http.StatusOK)
	s.await(started, packing)
	s.post("/orders/2/cancel", "").is(http.StatusConflict)
	s.await(started, func(t *activev1.Ticket) bool { return packing(t) && !t.GetCancelRequested() })
	s.get("/orders/2").is(http.StatusOK, `name="force" value="true"`, "the backend may have acted")
}
