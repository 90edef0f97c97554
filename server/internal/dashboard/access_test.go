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
)

func TestEveryPageAndActionNeedsTheAdminToken(t *testing.T) {
	s := newSite(t, withToken)
	pages := append(s.fill("acme"), "/find?q=1", "/notifications", "/nowhere")
	ticket := s.await(s.place(6, "acme", "defer"), retrying)
	actions := []string{
		"/pool/resume", "/pool/pause", "/orders/6/cancel", "/orders/6/complete", "/notifications/retry",
		"/accounts/pause?account=acme", "/accounts/resume?account=acme",
		"/tickets/" + ticket + "/retry", "/tickets/" + ticket + "/cancel",
	}

	for _, header := range []map[string]string{
		nil,
		{"Authorization": "Bearer a-client-token"},
		{"Authorization": "Bearer"},
		{"Cookie": s.sessions.cookie + "=" + adminToken},
	} {
		for _, page := range pages {
			s.send(http.MethodGet, page, "", header).is(http.StatusUnauthorized, "Sign in").lacks("node-a", "v1.2.3", "EUR")
		}
		for _, action := range actions {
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

func TestSessionRunsFromSignInToSignOut(t *testing.T) {
	var log bytes.Buffer
	s := newSite(t, withToken, func(_ *active.Config, c *Config) { c.Logger = slog.New(slog.NewTextHandler(&log, nil)) })
	s.post("/sign-in", "token=a-client-token").is(http.StatusUnauthorized, "not an admin token").lacks("a-client-token")
	s.post("/sign-in", "next=/pool&token=+"+adminToken+"%0A").isAt("/pool").is(http.StatusOK, "Sign out")
	s.post("/pool/pause", "").is(http.StatusOK, "Paused")

	address, err := url.Parse(s.server.URL)
	check(t, err)
	cookie := s.browser.Jar.Cookies(address)[0].String()
	s.post("/sign-out", "").is(http.StatusUnauthorized)
	s.send(http.MethodGet, "/", "", map[string]string{"Cookie": cookie}).is(http.StatusUnauthorized)

	if strings.Contains(log.String()+cookie, "-token") {
		t.Errorf("a token is in the cookie %s or in the log:\n%s", cookie, &log)
	}
	if !strings.Contains(log.String(), "sign-in refused") || !strings.Contains(log.String(), "path=/pool/pause") {
		t.Errorf("the log lacks the refusal or the action:\n%s", &log)
	}
}

func TestSessionEndsWithTimeOrWithItsToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		valid := adminToken
		d := New(Config{IsAdmin: func(token string) bool { return token == valid }})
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
		time.Sleep(sessionLife - time.Second)
		if _, ok := d.adminToken(visit); !ok {
			t.Error("the session ended early")
		}
		valid = "another"
		if _, ok := d.adminToken(visit); ok {
			t.Error("the session outlived its token")
		}
		valid = adminToken
		time.Sleep(time.Second)
		if _, ok := d.adminToken(visit); ok {
			t.Error("the session outlived its time")
		}
	})
}

func TestHostNamesOtherThanLoopbackNeedTokens(t *testing.T) {
	open, guarded := New(Config{}), New(Config{IsAdmin: func(string) bool { return false }})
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
	d := New(Config{IsAdmin: func(string) bool { return true }})
	for next, want := range map[string]string{
		"/orders?account=a%2Fb": "/orders?account=a%2Fb",
		"":                      "/",
		"https://other.example": "/",
		"//other.example":       "/",
		`/\other.example`:       "/",
		`/a/../\other.example`:  "/",
		"/\t/other.example":     "/",
	} {
		request := httptest.NewRequest(http.MethodPost, "/sign-in", strings.NewReader("next="+url.QueryEscape(next)))
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		response := httptest.NewRecorder()
		d.ServeHTTP(response, request)
		if got := response.Header().Get("Location"); got != want {
			t.Errorf("next=%q leads to %q, want %q", next, got, want)
		}
	}
}
