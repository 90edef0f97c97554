//go:build integration

package dashboard

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/orderd/orderd/active"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/testenv"
)

// TestInChromium starts one browser, and gives each case a window in it.
func TestInChromium(t *testing.T) {
	browser := startChromium(t)
	for name, run := range map[string]func(*testing.T, chromium){
		"sign in and out":      signInAndOut,
		"look as a viewer":     lookAsAViewer,
		"retry and erase":      retryAndErase,
		"steer":                steer,
		"pause an account":     pauseAnAccount,
		"settle":               settle,
		"long names":           longNames,
		"fit a phone":          fitAPhone,
		"follow a stall":       followAStall,
		"stay current":         stayCurrent,
		"text stays text":      textStaysText,
		"keep other sites out": keepOtherSitesOut,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(t, browser)
		})
	}
}

func signInAndOut(t *testing.T, browser chromium) {
	s := newSite(t, withToken)
	s.await(s.place(7, "acme", ""), succeeded)
	w := s.window(browser, "/orders/7")
	w.enter("[name=token]", "a-client-token")
	w.sees("[role=alert]", "not an admin, support or viewer token")
	w.enter("[name=token]", adminToken)
	w.sees("h1", "Order 7 Confirmed")
	w.until(`document.cookie === ""`)
	w.follow("#sign-out")
	w.sees("h1", "Sign in")
}

func lookAsAViewer(t *testing.T, browser chromium) {
	s := newSite(t, withToken)
	ticket := s.await(s.place(1, "acme", "fail"), failed)
	_, err := s.tickets.RetryTicket(t.Context(), &activev1.RetryTicketRequest{Id: ticket, Reason: markup + strings.Repeat("W", 150)})
	check(t, err)
	w := s.window(browser, "/")
	w.enter("[name=token]", viewerToken)
	w.sees("#caller", "Help desk "+markup)
	w.do(chromedp.EmulateViewport(360, 740))
	for _, page := range []string{"/orders/1", "/audit"} {
		w.do(chromedp.Navigate(s.server.URL + page))
		w.sees("main", markup+"WWW")
		w.until(`!document.querySelector(".injected, main script, main button") && document.documentElement.scrollWidth <= innerWidth`)
	}

	// The page's next refresh finds its session gone, and loads the form.
	_, err = chromedp.RunResponse(w.ctx, func(context.Context, *chromedp.Target) (chromedp.Void, error) {
		return chromedp.Void{}, s.config.Tokens.Replace(staff[:1])
	})
	check(t, err)
	w.sees("h1", "Sign in")
}

func retryAndErase(t *testing.T, browser chromium) {
	s := newSite(t, withToken)
	ticket := s.await(s.place(1, "acme", "fail"), failed)
	s.shop.mended.Store(true)
	w := s.window(browser, "/orders/1")
	w.enter("[name=token]", adminToken)
	w.click("#retry")
	w.enter("#confirm-retry [name=reason]", "warehouse is back")
	w.sees(".entry", "Retried by Ada")
	w.sees(".entry", "warehouse is back")
	s.await(ticket, succeeded)

	w.do(chromedp.Navigate(s.server.URL + "/orders/1"))
	w.click("#erase")
	w.follow("#confirm-erase .danger")
	w.sees("h1", "Order 1 Confirmed Erased")
	w.sees("#finished + .entry", "Erased by Ada")
	w.until(`!document.querySelector("main button") && !/acme|warehouse is back/.test(document.body.innerText)`)
}

func steer(t *testing.T, browser chromium) {
	s := newSite(t)
	exhausted := s.await(s.place(1, "acme", "fail"), failed)
	running := s.await(s.place(2, "acme", "hang"), packing)
	s.shop.mended.Store(true)

	w := s.window(browser, "/")
	w.follow("#stuck-" + exhausted + " button")
	s.await(exhausted, succeeded)

	w.click("#pause")
	w.follow("#confirm-pause .primary")
	w.sees("h1", "Paused")
	waiting := s.place(3, "acme", "")

	w.enter("[name=q]", "2")
	w.click("#cancel")
	w.follow("#confirm-cancel .danger")
	s.await(running, cancelled)
	w.click("#reopen")
	w.follow("#confirm-reopen .danger")
	w.sees("h1", "Order 2 Accepted")

	w.follow(`nav [href="/pool"]`)
	w.sees("#backends [data-label=Queued]", "2")
	w.follow("#resume")
	s.await(running, succeeded)
	s.await(waiting, succeeded)
}

func pauseAnAccount(t *testing.T, browser chromium) {
	account := markup + " &account=other#+%2F" + strings.Repeat("W", 100)
	s := newSite(t, func(c *active.Config, _ *Config) { c.Workers = 1 })
	blocker := s.await(s.place(1, "acme", "hang"), packing)
	held := s.place(2, account, "")
	s.eventually("/", "Most waiting")

	w := s.window(browser, "/")
	w.do(chromedp.EmulateViewport(360, 740))
	w.click("#waiting .act > button")
	w.sees(":popover-open", account)
	w.follow("#waiting .primary")
	w.sees("#limits", account)
	w.until(`!document.querySelector(".injected, main script") && document.documentElement.scrollWidth <= innerWidth`)

	s.post("/tickets/"+blocker+"/cancel", "").is(http.StatusOK)
	s.await(s.place(3, "other", ""), succeeded)
	w.follow("#waiting td a")
	w.sees("#order-2", "Accepted")
	w.sees("#account", "Paused")
	w.follow("#account button")
	s.await(held, succeeded)
}

func settle(t *testing.T, browser chromium) {
	s := newNotifyingSite(t)
	s.await(s.submit(newOrder("#1001", "acme", "fail")), failed)
	s.await(s.submit(newOrder("000000123", "acme", "fail")), failed)
	notification := s.await(s.notificationOf("#1001"), retrying)

	w := s.window(browser, "/")
	w.enter("[name=q]", "#1001")
	w.click("#cancel")
	w.do(chromedp.SendKeys(chromedp.CSS("#confirm-cancel [name=reason]"), "refunded"))
	w.follow("#confirm-cancel .danger")
	w.sees("#finished", "refunded")
	w.sees("h1", "Order #1001 Cancelled")

	w.enter("[name=q]", "123")
	w.click("#complete")
	w.click("[value=confirm]")
	w.enter("[name=text]", "parcel 7")
	w.sees("h1", "Order 000000123 Confirmed")
	w.sees("#receipt", "parcel 7")

	w.follow(`nav [href="/notifications"]`)
	w.click("#notification-" + notification + " .act > button")
	w.follow("#cancel-" + notification + " .danger")
	w.sees("#notification-"+notification, "Cancelled")
}

func longNames(t *testing.T, browser chromium) {
	s := newSite(t)
	for _, do := range []string{"fail", "defer", "hang"} {
		s.await(s.submit(newOrder(do+strings.Repeat("W", 200), "acme", do)), func(t *activev1.Ticket) bool {
			return failed(t) || packing(t) || retrying(t) && do == "defer"
		})
	}
	w := s.window(browser, "/")
	for _, page := range []string{"/", "/orders", "/tickets"} {
		w.do(chromedp.Navigate(s.server.URL + page))
		w.until(`[...document.querySelectorAll("td a")].filter((a) => a.innerText === "acme" &&
			a.getBoundingClientRect().right <= a.closest("td").getBoundingClientRect().right).length === 3`)
	}
}

func fitAPhone(t *testing.T, browser chromium) {
	const number = "EU-2026-000124"
	s := newNotifyingSite(t)
	s.await(s.submit(newOrder(number, "acme", "fail")), failed)
	notification := s.await(s.notificationOf(number), retrying)
	s.post("/pool/pause", "").is(http.StatusOK)
	s.post("/tickets/"+notification+"/retry", "").is(http.StatusOK)
	w := s.window(browser, "/")
	for _, page := range []string{"/orders", "/tickets", "/notifications", "/"} {
		w.do(chromedp.EmulateViewport(360, 700), chromedp.Navigate(s.server.URL+page))
		w.until(`((cells) => cells.length > 0 && cells.every((td) => td.scrollWidth <= td.clientWidth))(
			[...document.querySelectorAll("td")].filter((td) => td.innerText.includes("` + number + `")))`)
	}
	w.until(`document.querySelector("#notifications .overdue")?.checkVisibility() === true`)
}

func followAStall(t *testing.T, browser chromium) {
	s := newSite(t, withHeartbeatTimeout(2*time.Second))
	s.post("/pool/pause", "").is(http.StatusOK)
	s.place(1, "acme", "stall once")
	w := s.window(browser, "/orders/1")
	w.sees("#waiting", "Waiting for a pause to end")

	s.post("/pool/resume", "").is(http.StatusOK)
	w.sees("#attempt-1", "Stalled")
	w.sees("#finished", "Confirmed")

	// What the reader has unfolded stays so when the page changes around it.
	w.click("#attempt-1 summary")
	w.sees("#attempt-1 .stack", "awaitWarehouse")
	w.until(`document.querySelector("h1").append("stale") ?? true`)
	w.until(`!document.querySelector("h1").innerText.includes("stale")`)
	w.until(`document.querySelector("#attempt-1 details").open`)
}

func stayCurrent(t *testing.T, browser chromium) {
	s := newSite(t)
	var sampler sync.WaitGroup
	sampler.Go(func() { s.Run(t.Context()) })
	t.Cleanup(sampler.Wait)

	w := s.window(browser, "/")
	w.sees("h1", "Healthy")
	w.do(chromedp.SendKeys(chromedp.CSS("[name=q]"), "half typed"))
	s.fill("acme")
	w.sees("h1", "Needs attention")
	w.sees("#workers", "Order 5")
	w.until(`document.querySelector("#workers progress").value > 0`)
	w.until(`document.querySelector(".plot .retrying .area").getBBox().height > 0`)
	w.until(`document.activeElement.value === "half typed" && document.title.startsWith("Needs attention")`)

	w.click("#pause")
	w.sees("#live", "Held")

	s.server.Close()
	w.sees("#live", "Offline")
}

func textStaysText(t *testing.T, browser chromium) {
	s := newSite(t)
	pages := s.fill(markup + strings.Repeat("W", 150))
	w := s.window(browser, "/")
	w.do(chromedp.EmulateViewport(360, 740))
	for _, page := range pages {
		w.do(chromedp.Navigate(s.server.URL + page))
		w.until(fmt.Sprintf(`document.querySelector("main").textContent.includes(%q)`, markup))
		w.until(`!document.querySelector(".injected, main script")`)
		w.until(`document.documentElement.scrollWidth <= innerWidth`)
	}

	// Were markup ever to get through, the page's policy would keep it from running.
	w.stopWatchingConsole()
	w.until(`new Promise((refused) => {
		document.addEventListener("securitypolicyviolation", () => refused(true));
		document.body.append(Object.assign(document.createElement("script"), {text: "0"}));
	})`)
}

func keepOtherSitesOut(t *testing.T, browser chromium) {
	s := newSite(t)
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `<!doctype html><a href="`+s.server.URL+`">link</a>
			<form method="post" action="`+s.server.URL+`/pool/pause"><button>post</button></form>`)
	}))
	defer other.Close()

	w := s.window(browser, "/")
	w.do(chromedp.Navigate(other.URL))
	w.follow("button")
	w.sees("body", "refuses requests made by another site")
	w.do(chromedp.Navigate(other.URL))
	w.follow("a")
	w.sees("h1", "Healthy")
}

type chromium struct{ ctx context.Context }

func startChromium(t *testing.T) chromium {
	t.Helper()
	// The sandbox cannot start as root or in most containers, and only the test's own pages are opened.
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testenv.Program(t, "chromium")), chromedp.NoSandbox, chromedp.DisableGPU)
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(release)
	browser, quit := chromedp.NewContext(allocator)
	t.Cleanup(quit)
	check(t, chromedp.Do(browser))
	return chromium{browser}
}

// A window fails its test if a script throws or the page's policy blocks anything.
type window struct {
	t                   *testing.T
	ctx                 context.Context
	stopWatchingConsole func()
}

func (s *site) window(browser chromium, path string) window {
	s.t.Helper()
	ctx, closeWindow := chromedp.NewContext(browser.ctx, chromedp.WithNewWindow(true))
	s.t.Cleanup(closeWindow)
	check(s.t, chromedp.Do(ctx))
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	s.t.Cleanup(cancel)

	watching, stop := context.WithCancel(ctx)
	messages := chromedp.Console(watching)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for message, err := range messages {
			if err == nil && (message.IsException() || message.Source == "security") {
				s.t.Errorf("the console says: %s", message)
			}
		}
	})
	w := window{s.t, ctx, func() { stop(); watcher.Wait() }}
	s.t.Cleanup(w.stopWatchingConsole)
	w.do(chromedp.EmulateViewport(1280, 900), chromedp.Navigate(s.server.URL+path))
	return w
}

func (w window) do(steps ...chromedp.Action[chromedp.Void]) {
	w.t.Helper()
	check(w.t, chromedp.Do(w.ctx, steps...))
}

func (w window) click(selector string) {
	w.t.Helper()
	w.do(chromedp.Click(chromedp.CSS(selector)))
}

// follow clicks and waits for the page that follows.
func (w window) follow(selector string) {
	w.t.Helper()
	_, err := chromedp.RunResponse(w.ctx, chromedp.Click(chromedp.CSS(selector)))
	check(w.t, err)
}

// enter types into a field, submits its form and waits for the page that follows.
func (w window) enter(selector, text string) {
	w.t.Helper()
	_, err := chromedp.RunResponse(w.ctx, chromedp.SendKeys(chromedp.CSS(selector), text+"\r"))
	check(w.t, err)
}

// until waits for a JavaScript expression to be true, with no page load in between.
func (w window) until(expression string) {
	w.t.Helper()
	_, err := chromedp.Run(w.ctx, chromedp.Evaluate[bool](`(async () => {
		while (!await (`+expression+`)) await new Promise((wake) => setTimeout(wake, 50));
		return true;
	})()`, chromedp.EvalAwaitPromise))
	if err != nil {
		w.t.Fatalf("waiting for %s: %v", expression, err)
	}
}

// sees waits for an element to show a text.
func (w window) sees(selector, text string) {
	w.t.Helper()
	w.until(fmt.Sprintf(`document.querySelector(%q)?.innerText.replace(/\s+/g, " ").includes(%q)`, selector, text))
}

func withHeartbeatTimeout(limit time.Duration) option {
	return func(c *active.Config, _ *Config) { c.HeartbeatTimeout = limit }
}
