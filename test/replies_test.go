package test

import (
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/test/internal/harness"
)

func TestALoginPageConfirmsOrdersUnlessRepliesAreStrict(t *testing.T) {
	login := webhookAt(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "<!DOCTYPE html><title>Sign in</title>")
	})
	server := harness.Start(t, "--fulfill-url="+login, "--max-attempts=1", "--no-strict-replies")
	shopper := newShopper(t, server)
	shopper.buy(1, "tea")
	if got := shopper.outcome(1); got.GetStatus() != ordersv1.Status_STATUS_CONFIRMED {
		t.Errorf("want a confirmation, got %v", got)
	}
	server.AwaitLog(`level=WARN .*--strict-replies.* object=1 `)

	server.Restart("--strict-replies")
	shopper.buy(2, "tea")
	if got := shopper.outcome(2); got.GetStatus() != ordersv1.Status_STATUS_FAILED || !strings.Contains(got.GetReason(), "HTML page") {
		t.Errorf("want a failure that names the page, got %v", got)
	}
}

func TestAnOrderThatAProxyConfirmedCanBeSentAgain(t *testing.T) {
	var ids []string
	webhook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if ids = append(ids, r.Header.Get("webhook-id")); len(ids) == 1 {
			_, _ = io.WriteString(w, "<html>Checking your browser</html>")
		} else {
			_, _ = io.WriteString(w, "parcel 7")
		}
	}))
	t.Cleanup(webhook.Close)
	ctl := operator{t, harness.Start(t, "--fulfill-url="+webhook.URL).Addr}
	ctl.run(0, "order", "1", "--account=a", "--wait").prints("Checking your browser")
	ticket := ctl.ticketOf("1")
	ctl.run(8, "ticket", "retry", ticket, "--force").warns("--resend")
	ctl.run(0, "ticket", "retry", ticket, "--resend")
	ctl.run(0, "find", "1").prints(`Receipt +parcel 7`)
	if webhook.Close(); !slices.Equal(ids, []string{ticket, ticket}) {
		t.Errorf("the webhook got the ids %q, want %s twice", ids, ticket)
	}
}

// Pages from a bot filter and from a web framework, with statuses that would end an order.
func TestAPageInTheBackendsPlaceIsRetriedAndShowsNoSecret(t *testing.T) {
	for _, status := range []int{http.StatusAccepted, http.StatusUnprocessableEntity} {
		t.Run(http.StatusText(status), func(t *testing.T) {
			url := webhookAt(t, func(w http.ResponseWriter, r *http.Request) {
				w.WriteHeader(status)
				_, _ = io.WriteString(w, "<html><body>Cannot POST "+r.URL.String()+"</body></html>")
			})
			shopper := newShopper(t, harness.Start(t, "--fulfill-url="+url+"/?key=hunter2", "--max-attempts=1"))
			shopper.buy(1, "tea")
			if got := shopper.outcome(1); got.GetStatus() != ordersv1.Status_STATUS_FAILED || strings.Contains(got.String(), "hunter2") {
				t.Errorf("want an order that ran out of attempts, without the URL's query, got %v", got)
			}
		})
	}
}

func TestRetryAfterDoesNotShortenAPause(t *testing.T) {
	url := webhookAt(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	api := stubsOf(t, harness.Start(t, "--fulfill-url="+url, "--retry-min=1h", "--retry-max=2h").Conn())
	watch, err := api.WatchTicket(api.ctx, &activev1.WatchTicketRequest{Id: api.order(1)})
	noError(t, err)
	var ticket *activev1.Ticket
	for ticket.GetState() != activev1.State_STATE_RETRYING {
		ticket, err = watch.Recv()
		noError(t, err)
	}
	if pause := time.Until(ticket.GetRetryTime().AsTime()); pause < 45*time.Minute {
		t.Errorf("the pause is %v, want the backoff of about an hour", pause)
	}
}

func TestAConnectionThatDiedWhileIdleCostsNoAttempt(t *testing.T) {
	var used sync.Map // the connections that have carried a request
	url := webhookAt(t, func(_ http.ResponseWriter, r *http.Request) {
		if _, again := used.LoadOrStore(r.RemoteAddr, true); again {
			panic(http.ErrAbortHandler) // closes the connection without a word
		}
	})
	api := stubsOf(t, harness.Start(t, "--fulfill-url="+url, "--max-attempts=1").Conn())
	for id := range int64(3) {
		api.awaitSuccess(api.order(id + 1))
	}
}

func TestAGzippedReplyIsAReadableReceipt(t *testing.T) {
	url := webhookAt(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		body := gzip.NewWriter(w)
		_, _ = io.WriteString(body, "parcel 7")
		_ = body.Close()
	})
	shopper := newShopper(t, harness.Start(t, "--fulfill-url="+url))
	shopper.buy(1, "tea")
	if got := shopper.outcome(1).GetReceipt(); got != "parcel 7" {
		t.Errorf("the receipt is %q", got)
	}
}

// webhookAt serves a handler until the test ends, and returns its URL.
func webhookAt(t *testing.T, handler http.HandlerFunc) string {
	webhook := httptest.NewServer(handler)
	t.Cleanup(webhook.Close)
	return webhook.URL
}
