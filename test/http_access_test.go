package test

import (
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/testenv/testcert"
	"github.com/orderd/orderd/test/internal/harness"
)

func TestHTTPWithoutTokensIsClosedToWebPages(t *testing.T) {
	server := harness.Start(t)
	api := jsonAPIOf(t, server)
	for _, route := range describedRoutes(t, server) {
		for _, page := range []jsonAPI{
			api.with("Host", "shop.example"),
			api.with("Origin", "https://shop.example"),
			api.with("Origin", "null"),
			api.with("Sec-Fetch-Site", "same-site"),
			api.with("Sec-Fetch-Site", "cross-site").with("Sec-Fetch-Dest", "document"),
		} {
			page.call(route, "").refused(403, "OTHER_SITE", "without tokens")
		}
	}
	// An old browser says nothing of where a form came from.
	api.with("Content-Type", "application/x-www-form-urlencoded").call("POST /v1/pool:pause", "").refused(415, "MALFORMED_REQUEST", "")

	typedIn := api.with("Host", "localhost:8051").with("Sec-Fetch-Site", "none")
	if decodeAnswer(typedIn.call("GET /v1/pool", ""), new(activev1.Pool)).GetPaused() {
		t.Error("a refused request paused the pool")
	}
}

func TestHTTPHasTheTokensTLSAndAuditTrailOfGRPC(t *testing.T) {
	authority := testcert.NewAuthority(t)
	served, admins := authority.Issue(t), filepath.Join(t.TempDir(), "admins")
	noError(t, os.WriteFile(admins, []byte("ops-e4a8b2670f1d4 Ada\n"), 0o600))
	server := harness.Start(t, "--client-token=shop", "--admin-token-file", admins, "--start-paused",
		"--tls-cert", served.CertFile, "--tls-key", served.KeyFile)
	cookies, err := cookiejar.New(nil)
	noError(t, err)
	api := jsonAPIOf(t, server)
	api.base = "https://" + server.HTTPAddr
	api.client = &http.Client{Jar: cookies, Transport: &http.Transport{TLSClientConfig: authority.Client()}}

	ticket := api.as("shop").with("Host", "orderd.example").place("1")
	watch := api.with("Authorization", "bearer shop").stream("/v1/tickets/" + ticket + ":watch")
	api.as("shop").call("POST /v1/pool:resume", "").refused(403, "ADMIN_ONLY", "ResumePool")
	api.as("guess").call("POST /v1/orders/%FF:cancel", "not JSON").refused(401, "BAD_TOKEN", "does not know")
	server.AwaitLog(`CancelOrder.*peer.address=127.0.0.1:.*Unauthenticated`)

	signedIn, err := api.client.PostForm(api.base+"/sign-in", url.Values{"token": {"ops-e4a8b2670f1d4"}})
	noError(t, err)
	noError(t, signedIn.Body.Close())
	api.call("GET /pool", "").ok()
	api.call("GET /v1/pool", "").refused(401, "BAD_TOKEN", "needs")

	api.as("ops-e4a8b2670f1d4").call("POST /v1/orders/1:cancel", `{"reason": "by phone"}`).ok()
	wantLine(t, watch, "STATE_CANCELLED")
	wantCleanEnd(t, watch)
	entries := decodeAnswer(api.as("ops-e4a8b2670f1d4").call("GET /v1/audit?ticketId="+ticket, ""), new(activev1.ListAuditEntriesResponse)).GetEntries()
	if len(entries) != 1 || !strings.Contains(entries[0].GetActor(), "Ada") || entries[0].GetAction() != "/orders.v1.OrderService/CancelOrder" || entries[0].GetNote() != "by phone" {
		t.Errorf("the audit trail has %v", entries)
	}
}
