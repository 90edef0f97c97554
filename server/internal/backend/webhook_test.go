package backend

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/orderd/orderd/active"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

const (
	oldSecret   = "whsec_b2xkIG9sZCBvbGQgb2xkIG9sZCBvbGQg"
	newSecret   = "whsec_bmV3IG5ldyBuZXcgbmV3IG5ldyBuZXcg"
	otherSecret = "whsec_b3RoZXIgb3RoZXIgb3RoZXIgb3RoZXIg"
)

// reply answers with a status, a body, and headers as names and values.
func reply(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

// refuse rejects an order as a backend does.
func refuse(status int, reason string, header ...string) http.HandlerFunc {
	return reply(status, reason, append(header, "Orderd-Verdict", "rejected")...)
}

type delivery struct {
	*http.Request
	body []byte
}

// record starts a webhook that gives these answers in turn.
func record(t *testing.T, answers ...http.HandlerFunc) (url string, deliveries <-chan delivery) {
	received := make(chan delivery, len(answers))
	var count atomic.Int32
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		answer := answers[count.Add(1)-1]
		received <- delivery{r, body}
		answer(w, r)
	}), received
}

func TestWebhookGetsTheDocumentedEvents(t *testing.T) {
	t.Parallel()
	url, deliveries := record(t, reply(200, "parcel 7\n"), reply(200, "on its way"))
	r := newRig(t, Config{FulfillURL: url, DetailsURL: url}, active.Config{})
	order, ticket := r.settle(&ordersv1.OrderRequest{
		Account: "<b>&é", OrderId: 1234, Currency: "eur",
		Items: []*ordersv1.Item{{Sku: "tea", Quantity: 2, UnitPrice: 1299}, {Sku: "gift", Quantity: 1}},
	})
	if found := r.find(1234); order.GetReceipt() != "parcel 7\n" || found.GetDetails() != "on its way" {
		t.Fatalf("the replies were not kept verbatim: %v", found)
	}

	fulfill, details := <-deliveries, <-deliveries
	if fulfill.Method != http.MethodPost || fulfill.Header.Get("Content-Type") != "application/json" || fulfill.Header.Get("Accept-Encoding") != "identity" ||
		fulfill.Header.Get("webhook-id") != ticket.GetId() || fulfill.Header.Get("webhook-signature") != "" {
		t.Errorf("want an unsigned POST of JSON under the ticket's id, got %s %v", fulfill.Method, fulfill.Header)
	}
	if id := details.Header.Get("webhook-id"); id == "" || id == ticket.GetId() {
		t.Errorf("the lookup has the id %q, want one of its own", id)
	}
	if key := details.Header.Get("Idempotency-Key"); key != details.Header.Get("webhook-id") {
		t.Errorf("the lookup has the Idempotency-Key %q, want its own ticket id", key)
	}
	var got, lookup struct {
		Type      string
		Timestamp time.Time
		Data      map[string]json.RawMessage
	}
	check(t, json.Unmarshal(fulfill.body, &got))
	check(t, json.Unmarshal(details.body, &lookup))
	if got.Type != "order.fulfill" || !got.Timestamp.Equal(ticket.GetCreateTime().AsTime()) {
		t.Errorf("got %s, want order.fulfill at %v", fulfill.body, ticket.GetCreateTime().AsTime())
	}
	for field, want := range map[string]string{
		"orderId": `"1234"`, "account": `"<b>&é"`, "total": `"2598"`, "currency": `"EUR"`, "metadata": `{}`, "receipt": `""`,
		"workId": `"` + fulfill.Header.Get("Idempotency-Key") + `"`,
		"items":  `[{"sku":"tea","quantity":"2","unitPrice":"1299"},{"sku":"gift","quantity":"1","unitPrice":"0"}]`,
	} {
		if string(got.Data[field]) != want {
			t.Errorf("data.%s is %s, want %s", field, got.Data[field], want)
		}
	}
	if lookup.Type != "order.details" || string(lookup.Data["receipt"]) != `"parcel 7\n"` {
		t.Errorf("got %s, want order.details with the receipt", details.body)
	}
}

func TestEveryAttemptIsSignedWithEverySecretUnderOneID(t *testing.T) {
	t.Parallel()
	url, deliveries := record(t, reply(503, ""), reply(200, ""))
	r := newRig(t, Config{FulfillURL: url, Secrets: []string{oldSecret, newSecret}},
		active.Config{MaxAttempts: 2, RetryMin: time.Millisecond})
	_, ticket := r.settle(plain(1))
	if ticket.GetAttemptCount() != 2 {
		t.Fatalf("want two attempts, got %v", ticket)
	}
	for range 2 {
		got := <-deliveries
		if id := got.Header.Get("webhook-id"); id != ticket.GetId() {
			t.Errorf("webhook-id is %q, want %q", id, ticket.GetId())
		}
		for secret, valid := range map[string]bool{oldSecret: true, newSecret: true, otherSecret: false} {
			verifier, err := standardwebhooks.NewWebhook(secret)
			check(t, err)
			if err := verifier.Verify(got.body, got.Header); (err == nil) != valid {
				t.Errorf("verifying with %s: %v", secret, err)
			}
		}
	}
}

// tracing returns limits that trace, and the traceparent of the first attempt.
func tracing(t *testing.T) (limits active.Config, traceparent func() string) {
	spans := tracetest.NewSpanRecorder()
	return active.Config{Tracing: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))}, func() string {
		if len(spans.Started()) == 0 {
			t.Fatal("the attempt has no span")
		}
		span := spans.Started()[0].SpanContext()
		return fmt.Sprintf("00-%s-%s-%s", span.TraceID(), span.SpanID(), span.TraceFlags())
	}
}

func TestWebhookContinuesTheTrace(t *testing.T) {
	t.Parallel()
	url, deliveries := record(t, reply(200, ""))
	limits, traceparent := tracing(t)
	newRig(t, Config{FulfillURL: url}, limits).expect(plain(1), confirmed(""))
	if got := (<-deliveries).Header.Get("traceparent"); got != traceparent() {
		t.Errorf("traceparent is %q, want %q", got, traceparent())
	}
}

func TestURLCredentialsReachTheWebhookAndNoReason(t *testing.T) {
	t.Parallel()
	answers := []http.HandlerFunc{
		reply(500, ""),
		func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		reply(302, "", "Location", "/login?next=/hunter2-path?key=hunter2-query"),
		reply(302, "", "Location", "?again"),
		reply(308, "", "Location", "/hunter2-path/?key=hunter2-query"),
		reply(404, "<pre>Cannot POST /hunter2-path</pre>", "Content-Type", "text/html"),
		reply(404, `{"message":"Route POST:/orders?key=hunter2-query not found"}`, "Content-Type", "application/json"),
		reply(422, "<!doctype html><a href='/hunter2-path?key=hunter2-query'>"),
		refuse(422, "no route for /orders?key=hunter2-query"),
		refuse(402, `Parameters: {"key"=>"hunter2-query"}`),
		reply(404, `{"message":"Route POST:/hunter2-path not found"}`, "Content-Type", "application/json"),
		reply(401, "bad password hunter2@pass"),
		raw("POST /orders?key=hunter2-query HTTP/1.1\r\n\r\n", hangUp), // an echo server
	}
	url, deliveries := record(t, answers...)
	url = strings.Replace(url, "//", "//hunter2-user:hunter2%40pass@", 1) + "/hunter2-path?key=hunter2-query"
	r := newRig(t, Config{FulfillURL: url}, active.Config{})
	for i := range answers {
		if _, ticket := r.settle(plain(int64(i + 1))); ticket.GetFailure() == nil || strings.Contains(ticket.String(), "hunter2") {
			t.Errorf("want a failure without credentials, got %v", ticket)
		}
	}
	got := <-deliveries
	if user, password, _ := got.BasicAuth(); user != "hunter2-user" || password != "hunter2@pass" || got.RequestURI != "/hunter2-path?key=hunter2-query" {
		t.Errorf("the webhook got %s as %s:%s", got.RequestURI, user, password)
	}
}

func TestAnUntrustedCertificateIsRetried(t *testing.T) {
	t.Parallel()
	server := httptest.NewTLSServer(reply(200, "trusted"))
	t.Cleanup(server.Close)
	newRig(t, Config{FulfillURL: server.URL}, active.Config{}).
		expect(plain(1), retried("the webhook could not be reached: tls: failed to verify certificate*"))
}

// heartbeat returns when the watchdog last heard from a ticket's worker.
func (r *rig) heartbeat(ticketID string) time.Time {
	r.t.Helper()
	for _, worker := range r.pool().GetWorkers() {
		if worker.GetTicketId() == ticketID {
			return worker.GetHeartbeatTime().AsTime()
		}
	}
	r.t.Fatal("no worker has the ticket")
	return time.Time{}
}

func TestInterimResponsesAndBodyBytesAreHeartbeats(t *testing.T) {
	t.Parallel()
	steps := make(chan func(http.ResponseWriter))
	url, deliveries := record(t, func(w http.ResponseWriter, r *http.Request) {
		for {
			select {
			case step := <-steps:
				step(w)
			case <-r.Context().Done():
				return
			}
		}
	})
	r := newRig(t, Config{FulfillURL: url}, active.Config{})
	id := r.submit(plain(1))
	<-deliveries
	processing := func(w http.ResponseWriter) { w.WriteHeader(http.StatusProcessing) }
	hints := func(w http.ResponseWriter) { w.WriteHeader(http.StatusEarlyHints) }
	head := func(w http.ResponseWriter) { w.(http.Flusher).Flush() }
	dot := func(w http.ResponseWriter) { fmt.Fprint(w, "."); head(w) }
	for i, step := range []func(http.ResponseWriter){processing, hints, processing, head, dot, dot} {
		before := r.heartbeat(id)
		steps <- step
		r.eventually(fmt.Sprintf("step %d is heard", i), func() bool { return r.heartbeat(id).After(before) })
	}
}

func TestCancelAbortsTheRequest(t *testing.T) {
	t.Parallel()
	url, deliveries := record(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	r := newRig(t, Config{FulfillURL: url}, active.Config{})
	id := r.submit(plain(1))
	request := <-deliveries
	_, err := r.Tickets.CancelTicket(r.ctx, &activev1.CancelTicketRequest{Id: id})
	check(t, err)
	if ticket := r.watch(id, finished); ticket.GetState() != activev1.State_STATE_CANCELLED {
		t.Errorf("got %v", ticket)
	}
	r.eventually("the request is aborted", func() bool { return request.Context().Err() != nil })
}

func TestRetryAfterSetsTheNextAttempt(t *testing.T) {
	t.Parallel()
	const backoff, ceiling = 10 * time.Minute, 5 * time.Hour
	// The backend's clock is years off.
	const now, inAnHour, anHourAgo = "Sun, 01 Mar 2020 12:00:00 GMT", "Sun, 01 Mar 2020 13:00:00 GMT", "Sun, 01 Mar 2020 11:00:00 GMT"
	for value, want := range map[string]time.Duration{
		"1800":                          30 * time.Minute,
		inAnHour:                        time.Hour,
		"Sun Mar  1 14:00:00 2020":      2 * time.Hour,
		"9223372037":                    ceiling, // one more than a Duration holds
		strings.Repeat("9", 40):         ceiling,
		"Fri, 31 Dec 9999 23:59:59 GMT": ceiling,
		// Short pauses would use up every attempt in a moment.
		"120":     backoff,
		"0":       backoff,
		anHourAgo: backoff,
		"-5":      backoff,
		"soon":    backoff,
	} {
		t.Run(value, func(t *testing.T) {
			url := serve(t, reply(429, "", "Retry-After", value, "Date", now))
			r := newRig(t, Config{FulfillURL: url}, active.Config{MaxAttempts: 2, RetryMin: backoff, RetryMax: ceiling})
			ticket := r.watch(r.submit(plain(1)), func(t *activev1.Ticket) bool { return t.GetRetryTime() != nil })
			pause := ticket.GetRetryTime().AsTime().Sub(ticket.GetAttempts()[0].GetEndTime().AsTime())
			if (pause - want).Abs() > want/4 {
				t.Errorf("the pause is %v, want %v give or take the jitter", pause, want)
			}
		})
	}
}

func TestRetryAfterWithoutADateHeaderUsesOurClock(t *testing.T) {
	now := time.Date(2026, 12, 25, 10, 0, 0, 0, time.UTC)
	if got := retryAfter(http.Header{"Retry-After": {"Fri, 25 Dec 2026 10:01:30 GMT"}}, now); got != 90*time.Second {
		t.Errorf("got %v, want 1m30s", got)
	}
}
