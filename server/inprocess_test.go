package server

import (
	"context"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/connectivity"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/testenv/testcert"
)

// pageOf returns a function that reads a response, and fails the test unless it is 200.
func pageOf(t *testing.T) func(*http.Response, error) string {
	return func(response *http.Response, err error) string {
		t.Helper()
		must(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		must(t, err)
		if response.StatusCode != http.StatusOK {
			t.Fatalf("%s answered %s:\n%s", response.Request.URL, response.Status, body)
		}
		return string(body)
	}
}

//nolint:bodyclose // pageOf closes them
func TestDashboardCallsAsItsOperatorUnderMutualTLS(t *testing.T) {
	t.Parallel()
	authority := testcert.NewAuthority(t)
	served := authority.Issue(t)
	config := guardedConfig(t)
	config.TLSCert, config.TLSKey, config.TLSClientCA = served.CertFile, served.KeyFile, authority.CertFile
	site, page := "https://"+start(t, config).httpAddr, pageOf(t)
	cookies, err := cookiejar.New(nil)
	must(t, err)
	browser := http.Client{Jar: cookies, Transport: &http.Transport{TLSClientConfig: authority.Client(authority.Issue(t)), DisableKeepAlives: true}}

	page(browser.PostForm(site+"/sign-in", url.Values{"token": {"ops"}, "next": {"/orders"}}))
	page(browser.PostForm(site+"/pool/pause", url.Values{"back": {"/orders"}}))

	metrics := page(browser.Get(site + "/metrics"))
	for _, want := range []string{
		`grpc_server_handled_total{grpc_code="OK",grpc_method="ListOrders",grpc_service="orders.v1.OrderService",grpc_type="unary"} 2`,
		`grpc_server_handled_total{grpc_code="OK",grpc_method="PausePool",grpc_service="active.v1.PoolService",grpc_type="unary"} 1`,
		// The charts' sampler has run by now, with a token of its own.
		`grpc_server_handled_total{grpc_code="Unauthenticated",grpc_method="GetPool",grpc_service="active.v1.PoolService",grpc_type="unary"} 0`,
		"orderd_paused 1",
	} {
		if !strings.Contains(metrics, want+"\n") {
			t.Errorf("the metrics lack %s", want)
		}
	}
}

//nolint:bodyclose // pageOf closes them
func TestDashboardAnswersDuringADrain(t *testing.T) {
	t.Parallel()
	began, finish := make(chan struct{}), make(chan struct{})
	defer close(finish)
	config := testConfig(t)
	config.Drain = time.Minute
	config.Backend = fulfilWith(func(context.Context, *ordersv1.OrderDetails) (string, error) {
		close(began)
		<-finish
		return "", nil
	})
	server := start(t, config)
	conn := server.dial(t)
	place(t.Context(), t, conn, 1)
	<-began

	go func() { _ = server.stop() }()                        // The test's cleanup checks the result.
	conn.WaitForStateChange(t.Context(), connectivity.Ready) // The gRPC port has closed.
	browser := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	if page := pageOf(t)(browser.Get("http://" + server.httpAddr + "/orders/1")); !strings.Contains(page, "Processing") {
		t.Errorf("the page does not show the running order:\n%s", page)
	}
}
