package dashboard

import (
	"bytes"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/orderd/orderd/active"
	"github.com/orderd/orderd/server/internal/auth"
)

// actionsOn returns the path of every action.
func actionsOn(order, ticket string) []string {
	return []string{
		"/pool/resume", "/pool/pause", "/notifications/retry", "/accounts/pause?account=acme", "/accounts/resume?account=acme",
		"/backends/pause?backend=default", "/backends/resume?backend=default",
		"/orders/" + order + "/cancel", "/orders/" + order + "/complete", "/orders/" + order + "/erase",
		"/tickets/" + ticket + "/retry", "/tickets/" + ticket + "/cancel",
	}
}

func TestEveryPageAndActionNeedsAToken(t *testing.T) {
	s := newSite(t, withToken)
	pages := append(s.fill("acme"), "/find?q=1", "/notifications", "/audit", "/nowhere")
	ticket := s.await(s.place(6, "acme", "defer"), retrying)

	for _, header := range []map[string]string{
		nil,
		{"Authorization": "Bearer a-client-token"},
		{"Authorization": "Bearer"},
		{"Cookie": s.sessions.cookie + "=" + adminToken},
	} {
		for _, page := range pages {
			s.send(http.MethodGet, page, "", header).is(http.StatusUnauthorized, "Sign in").lacks("node-a", "v1.2.3", "EUR")
		}
		for _, action := range actionsOn("6", ticket) {
			s.send(http.MethodPost, action, "", header).is(http.StatusUnauthorized)
		}
	}
	s.send(http.MethodGet, "/orders/6", "", map[string]string{"Authorization": "bearer " + adminToken}).
		is(http.StatusOK, "The next attempt is due in").lacks("Attempt 2")
	if s.paused() {
		t.Error("a stranger paused the pool")
	}
	s.get("/static/base.css").is(http.StatusOK)
}

func TestAViewerSeesEveryPageWithoutButtonsOrStacks(t *testing.T) {
	s := newNotifyingSite(t, withToken)
	pages := append(s.fill("acme"), "/notifications", "/audit", "/orders?account=other", "/orders/6")
	s.await(s.place(6, "acme", "panic"), failed)
	admin := map[string]string{"Authorization": "Bearer " + adminToken}
	s.send(http.MethodPost, "/accounts/pause?account=other", "", admin).is(http.StatusOK)
	s.place(7, "other", "")
	s.send(http.MethodGet, "/orders/6", "", admin).is(http.StatusOK, `class="stack"`, `id="retry"`, `id="erase"`, "Ada")

	s.post("/sign-in", "token="+viewerToken).is(http.StatusOK, "Help desk", ">viewer<").lacks(markup)
	pages = append(pages, "/tickets/"+s.await(s.notificationOf("1"), retrying))
	for _, steer := range []string{"/pool/pause", "/pool/resume"} {
		for _, page := range pages {
			shown := s.get(page).is(http.StatusOK).lacks("popover", `class="stack"`)
			if forms := strings.Count(shown.body, `method="post"`); forms != 1 {
				t.Errorf("%s has %d forms that post, want only that to sign out:\n%s", page, forms, shown.body)
			}
		}
		s.send(http.MethodPost, steer, "", admin).is(http.StatusOK)
	}
}

func TestAViewersPostsAreRefused(t *testing.T) {
	s := newSite(t, withToken)
	ticket := s.await(s.place(1, "acme", "fail"), failed)
	s.post("/sign-in", "token="+viewerToken).is(http.StatusOK)
	for _, action := range actionsOn("1", ticket) {
		for _, form := range []string{"", "force=true&amend_count=0&answer=confirm"} {
			s.post(action, form).is(http.StatusForbidden, "Your token does not allow that", "A viewer token")
		}
	}
	s.get("/orders/1").is(http.StatusOK, "Failed", "acme")
	s.get("/audit").is(http.StatusOK, "No entries")
}

func TestSupportSeesOnlyTheButtonsThatItMayUse(t *testing.T) {
	s := newSite(t, withToken)
	pages := s.fill("acme")
	s.post("/sign-in", "token="+supportToken).is(http.StatusOK, ">support<")
	for _, page := range pages {
		s.get(page).is(http.StatusOK).lacks("/erase", "/pause", "/resume")
	}
	for _, action := range []string{"/orders/3/erase", "/pool/pause", "/accounts/pause?account=acme", "/backends/pause?backend=default"} {
		s.post(action, "").is(http.StatusForbidden, "A support token")
	}
	page := s.get("/orders/3").is(http.StatusOK, `id="retry"`, `id="complete"`, `id="cancel"`)
	s.post(page.link(`/orders/3/cancel`), "force=true&back=/orders/3").is(http.StatusOK, "Cancelled by", `id="reopen"`)
}

func TestSessionRunsFromSignInToSignOut(t *testing.T) {
	var log bytes.Buffer
	s := newSite(t, withToken, func(_ *active.Config, c *Config) { c.Logger = slog.New(slog.NewTextHandler(&log, nil)) })
	s.post("/sign-in", "token=a-client-token").is(http.StatusUnauthorized, "not an admin, support or viewer token").lacks("a-client-token")
	s.post("/sign-in", "next=/pool&token=+"+adminToken+"%0A").isAt("/pool").is(http.StatusOK, "Sign out")
	s.post("/pool/pause", "").is(http.StatusOK, "Paused")
	s.post("/accounts/pause?account=acme", "").is(http.StatusOK, "acme")

	address, err := url.Parse(s.server.URL)
	check(t, err)
	cookie := s.browser.Jar.Cookies(address)[0].String()
	s.post("/sign-out", "").is(http.StatusUnauthorized)
	s.send(http.MethodGet, "/", "", map[string]string{"Cookie": cookie}).is(http.StatusUnauthorized)

	if strings.Contains(log.String()+cookie, "-token") {
		t.Errorf("a token is in the cookie %s or in the log:\n%s", cookie, &log)
	}
	if !strings.Contains(log.String(), "sign-in refused") || strings.Contains(log.String(), "acme") {
		t.Errorf("the log lacks the refusal, or holds an account:\n%s", &log)
	}
}

func TestSessionEndsWithTimeOrWithItsToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tokens := staffTokens()
		d := New(Config{Tokens: tokens})
		signIn := func() (roleNow func() auth.Role) {
			form := httptest.NewRequest(http.MethodPost, "https://orders.example/sign-in", strings.NewReader("token="+adminToken))
			form.Header.Set("Content-Type", "application/x-www-form-urlencoded")
			response := httptest.NewRecorder()
			d.ServeHTTP(response, form)
			cookie, err := http.ParseSetCookie(response.Header().Get("Set-Cookie"))
			check(t, err)
			if !cookie.HttpOnly || !cookie.Secure || cookie.SameSite != http.SameSiteLaxMode {
				t.Errorf("the cookie is not protected: %s", cookie)
			}
			visit := httptest.NewRequest(http.MethodGet, "/", nil)
			visit.AddCookie(cookie)
			return func() auth.Role {
				if _, caller := d.identify(visit); mayLook(caller) {
					return caller.Role
				}
				return ""
			}
		}

		role := signIn()
		time.Sleep(sessionLife - time.Second)
		if role() != auth.Admin {
			t.Error("the session ended early")
		}
		time.Sleep(time.Second)
		if role() != "" {
			t.Error("the session outlived its time")
		}

		role = signIn()
		for _, change := range []struct {
			what   string
			tokens []auth.Token
			want   auth.Role
		}{
			{"read again", staff, auth.Admin},
			{"made a viewer's", []auth.Token{{Secret: adminToken, Role: auth.Viewer}}, auth.Viewer},
			{"made a client's", []auth.Token{{Secret: adminToken, Role: auth.Client}}, ""},
			{"removed", nil, ""},
			{"put back", staff, ""},
		} {
			check(t, tokens.Replace(change.tokens))
			if got := role(); got != change.want {
				t.Errorf("after its token was %s, the session has the role %q, want %q", change.what, got, change.want)
			}
		}
	})
}

func TestHostNamesOtherThanLoopbackNeedTokens(t *testing.T) {
	open, guarded := New(Config{}), New(Config{Tokens: staffTokens()})
	answers := func(d *Dashboard, host string) bool {
		request, response := httptest.NewRequest(http.MethodGet, "/static/icon.svg", nil), httptest.NewRecorder()
		request.Host = host
		d.ServeHTTP(response, request)
		return response.Code == http.StatusOK
	}
	for host, loopback := range map[string]bool{
		"localhost": true, "LOCALHOST.:8051": true, "127.0.0.1:8051": true, "127.8.0.1": true, "[::1]:8051": true,
		"": false, "orders.example": false, "localhost.example:8051": false, "127.0.0.1.example": false,
		"0.0.0.0:8051": false, "192.0.2.1:8051": false,
	} {
		if got := answers(open, host); got != loopback {
			t.Errorf("without tokens, host %q is answered: %t", host, got)
		}
		if !answers(guarded, host) {
			t.Errorf("with tokens, host %q is refused", host)
		}
	}
}

func TestOtherSitesMayOnlyLink(t *testing.T) {
	s := newSite(t)
	for _, header := range []map[string]string{
		{"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
		{"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "document"},
		{"Origin": "http://other.example"},
		{"Origin": "null"},
	} {
		s.send(http.MethodPost, "/pool/pause", "", header).is(http.StatusForbidden, "another site")
		s.send(http.MethodPost, "/accounts/pause?account=acme", "", header).is(http.StatusForbidden, "another site")
	}
	for destination, code := range map[string]int{
		"document": http.StatusOK, "iframe": http.StatusForbidden, "image": http.StatusForbidden, "empty": http.StatusForbidden,
	} {
		s.send(http.MethodGet, "/", "", map[string]string{"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": destination}).is(code)
	}
	s.get("/pool/pause").is(http.StatusNotFound)
	if s.paused() {
		t.Error("another site paused the pool")
	}
}

func TestRedirectsStayOnTheSite(t *testing.T) {
	d := New(Config{Tokens: staffTokens()})
	for next, want := range map[string]string{
		"/orders?account=a%2Fb": "/orders?account=a%2Fb",
		"":                      "/",
		"https://other.example": "/",
		"//other.example":       "/",
		`/\other.example`:       "/",
		`/a/../\other.example`:  "/",
		"/\t/other.example":     "/",
	} {
		request := httptest.NewRequest(http.MethodPost, "/sign-in", strings.NewReader("token="+adminToken+"&next="+url.QueryEscape(next)))
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		response := httptest.NewRecorder()
		d.ServeHTTP(response, request)
		if got := response.Header().Get("Location"); got != want {
			t.Errorf("next=%q leads to %q, want %q", next, got, want)
		}
	}
}
