package test

import (
	"compress/gzip"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/testenv"
	"github.com/orderd/orderd/test/internal/harness"
)

// replying answers with a status, a body, and headers as names and values.
func replying(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for pair := range slices.Chunk(header, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func TestOnlyTheBackendSettlesAnOrder(t *testing.T) {
	const (
		confirmed, rejected, retried = ordersv1.Status_STATUS_CONFIRMED, ordersv1.Status_STATUS_REJECTED, ordersv1.Status_STATUS_FAILED

		login = "<!DOCTYPE html><title>Sign in</title>"
		fatal = "<br />\n<b>Fatal error</b>:  Uncaught PDOException in <b>/srv/hook.php</b> on line <b>3</b><br />\n"
	)
	cases := []struct {
		name            string
		answer          http.HandlerFunc
		strict, lenient ordersv1.Status
		says            string // part of the receipt or the reason, by default
	}{
		{"a login page", replying(200, login), retried, confirmed, "Orderd-Verdict: confirmed"},
		{"a page without html", replying(200, "<head><title>Sign in</title></head>"), retried, confirmed, "HTML page"},
		{"a fatal error in PHP", replying(200, fatal), retried, confirmed, "PHP error"},
		{"a challenge", replying(202, "", "x-amzn-waf-action", "challenge"), retried, retried, "firewall"},
		{"an unpaid host", replying(402, "DEPLOYMENT_DISABLED"), retried, rejected, "Orderd-Verdict: rejected"},
		{"a promise", replying(202, "queued"), retried, confirmed, "--callback-timeout"},
		{"a declared 202", replying(202, "queued", "Orderd-Verdict", "confirmed"), confirmed, confirmed, "queued"},
		{"a declared page", replying(201, login, "Orderd-Verdict", "confirmed"), confirmed, confirmed, login},
		{"a declared rejection", replying(422, login, "Orderd-Verdict", "rejected"), rejected, rejected, login},
		{"a fragment", replying(200, "<b>parcel 7</b>"), confirmed, confirmed, "<b>parcel 7</b>"},
	}
	url := webhookAt(t, func(w http.ResponseWriter, r *http.Request) { cases[eventOf(t, r).Data.OrderID-1].answer(w, r) })
	for mode, flags := range map[string][]string{"by default": nil, "lenient": {"--no-strict-replies"}} {
		t.Run(mode, func(t *testing.T) {
			server := harness.Start(t, append(flags, "--fulfill-url="+url, "--max-attempts=1")...)
			for i, test := range cases {
				t.Run(test.name, func(t *testing.T) {
					shopper, want, says := newShopper(t, server), test.strict, test.says
					if flags != nil {
						want, says = test.lenient, ""
					}
					shopper.buy(int64(i+1), "tea")
					if got := shopper.outcome(int64(i + 1)); got.GetStatus() != want || !strings.Contains(got.GetReceipt()+got.GetReason(), says) {
						t.Errorf("got {%v}, want %v with %q", got, want, says)
					}
				})
			}
		})
	}
}

// A webhookEvent is the part of a webhook's request that these tests read.
type webhookEvent struct {
	Type   string
	Reason *string
	Data   struct {
		OrderID int64 `json:"orderId,string"`
		WorkID  string
	}
	header http.Header
}

func eventOf(t *testing.T, r *http.Request) webhookEvent {
	event := webhookEvent{header: r.Header}
	if err := json.NewDecoder(r.Body).Decode(&event); err != nil {
		t.Error(err)
	}
	return event
}

func TestAChallengeDeliversNoNotificationAndItsReasonIsThatOfItsMoment(t *testing.T) {
	var reopened atomic.Bool
	delivered := make(chan webhookEvent, 3)
	mailer := webhookAt(t, func(w http.ResponseWriter, r *http.Request) {
		if event := eventOf(t, r); reopened.Load() {
			delivered <- event
		} else {
			w.Header().Set("x-amzn-waf-action", "challenge")
		}
		w.WriteHeader(http.StatusAccepted)
	})
	sent := make(chan webhookEvent, 2)
	var restocked atomic.Bool
	shop := webhookAt(t, func(w http.ResponseWriter, r *http.Request) {
		if sent <- eventOf(t, r); !restocked.Swap(true) {
			replying(422, "sold out", "Orderd-Verdict", "rejected")(w, r)
		}
	})
	server := harness.Start(t, "--fulfill-url="+shop, "--notify-url="+mailer, "--retry-min=10ms", "--retry-max=10ms")
	api := stubsOf(t, server.Conn())
	ticket := api.order(1)
	server.AwaitLog("firewall's challenge")
	noError(t, onlyError(api.RetryTicket(api.ctx, &activev1.RetryTicketRequest{Id: ticket, Force: true})))
	api.awaitSuccess(ticket)
	reopened.Store(true)

	for _, want := range [][2]string{{"order.rejected", "sold out"}, {"order.reopened", "sold out"}, {"order.confirmed", ""}} {
		got := receiveFrom(t, delivered)
		if got.Reason == nil || [2]string{got.Type, *got.Reason} != want || got.header.Get("Idempotency-Key") != got.header.Get("webhook-id") {
			t.Errorf("got %+v, want %q under the notification's own id", got, want)
		}
	}
	first, second := receiveFrom(t, sent), receiveFrom(t, sent)
	for _, event := range []webhookEvent{first, second} {
		if event.header.Get("Idempotency-Key") != event.Data.WorkID || event.header.Get("webhook-id") != ticket || event.Reason != nil {
			t.Errorf("the backend got %+v for the ticket %s", event, ticket)
		}
	}
	if first.Data.WorkID == second.Data.WorkID {
		t.Errorf("the reopened order kept the work id %q", first.Data.WorkID)
	}
}

func TestOnlyAnOrderThatReachedNoBackendIsCancelledWithoutForce(t *testing.T) {
	for url, want := range map[string]codes.Code{
		"http://" + testenv.ReservePort(t).String():                                            codes.OK,
		webhookAt(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }): codes.FailedPrecondition,
	} {
		api := stubsOf(t, harness.Start(t, "--fulfill-url="+url, "--retry-min=1h", "--retry-max=1h").Conn())
		ticket := api.awaitRetrying(api.order(1))
		if _, err := api.CancelOrder(api.ctx, &ordersv1.CancelOrderRequest{OrderId: 1}); status.Code(err) != want {
			t.Errorf("a cancel after {%v} got %v, want %v", ticket.GetAttempts()[0], err, want)
		}
	}
}

func (s stubs) awaitRetrying(id string) (ticket *activev1.Ticket) {
	s.t.Helper()
	watch, err := s.WatchTicket(s.ctx, &activev1.WatchTicketRequest{Id: id})
	noError(s.t, err)
	for ticket.GetState() != activev1.State_STATE_RETRYING {
		ticket, err = watch.Recv()
		noError(s.t, err)
	}
	return ticket
}

func TestAnOrderThatAProxyConfirmedCanBeSentAgain(t *testing.T) {
	var ids []string
	webhook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if ids = append(ids, r.Header.Get("webhook-id")); len(ids) == 1 {
			_, _ = io.WriteString(w, "Checking your browser")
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
	ticket := api.awaitRetrying(api.order(1))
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
