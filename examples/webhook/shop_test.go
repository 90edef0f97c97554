package main

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

func key(t *testing.T, secret string) *standardwebhooks.Webhook {
	t.Helper()
	key, err := standardwebhooks.NewWebhookRaw([]byte(secret))
	if err != nil {
		t.Fatal(err)
	}
	return key
}

func signed(t *testing.T, secret string, at time.Time, id, body string) *http.Request {
	t.Helper()
	signature, err := key(t, secret).Sign(id, at, []byte(body))
	if err != nil {
		t.Fatal(err)
	}
	request := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
	request.Header.Set("webhook-id", id)
	request.Header.Set("webhook-timestamp", strconv.FormatInt(at.Unix(), 10))
	request.Header.Set("webhook-signature", signature)
	return request
}

func ask(shop http.Handler, request *http.Request) answer {
	response := httptest.NewRecorder()
	shop.ServeHTTP(response, request)
	return answer{response.Code, response.Body.String()}
}

func orderOf(work, sku string) string { return amendedTo(work, sku, 0) }

func amendedTo(work, sku string, count int) string {
	return fmt.Sprintf(`{"type":"order.fulfill","data":{"orderNumber":"#1","workId":%q,"amendCount":%d,"items":[{"sku":%q}]}}`, work, count, sku)
}

func captureLog(t *testing.T) *strings.Builder {
	var logged strings.Builder
	log.SetOutput(&logged)
	t.Cleanup(func() { log.SetOutput(os.Stderr) })
	return &logged
}

func TestEachWorkIDShipsOnce(t *testing.T) {
	shop := newShop(key(t, "ours"), nil)
	var deliveries sync.WaitGroup
	for ticket := range 20 { // A restore gives the same work a new ticket.
		request := signed(t, "ours", time.Now(), strconv.Itoa(ticket), orderOf("first", "tea"))
		deliveries.Go(func() {
			if got := ask(shop, request); got != (answer{200, "parcel 1"}) {
				t.Errorf("a delivery of the first order got %v", got)
			}
		})
	}
	deliveries.Wait()
	if got := ask(shop, signed(t, "ours", time.Now(), "0", orderOf("second", "tea"))); got != (answer{200, "parcel 2"}) {
		t.Errorf("the second order got %v", got)
	}
}

func TestAnAmendedOrderIsDecidedAfreshOnlyUnderANewWorkID(t *testing.T) {
	shop, logged := newShop(key(t, "ours"), nil), captureLog(t)
	for _, step := range []struct {
		what, event    string
		status, alerts int
	}{
		{"the order", amendedTo("first", "unicorn", 0), 422, 0},
		{"an amendment of the rejected work", amendedTo("first", "tea", 1), 422, 0},
		{"the reopened order", amendedTo("second", "tea", 1), 200, 0},
		{"its repeat", amendedTo("second", "tea", 1), 200, 0},
		{"a late copy of the rejected work", amendedTo("first", "tea", 1), 422, 0},
		{"an amendment after it has shipped", amendedTo("second", "unicorn", 2), 200, 1},
		{"the repeat of that", amendedTo("second", "unicorn", 2), 200, 1},
	} {
		got := ask(shop, signed(t, "ours", time.Now(), "a", step.event))
		alerts := strings.Count(logged.String(), "ALERT")
		if got.status != step.status || got.status == 200 && got.text != "parcel 1" || alerts != step.alerts {
			t.Fatalf("%s got %v after %d alerts, want status %d after %d", step.what, got, alerts, step.status, step.alerts)
		}
	}
}

func TestEachNotificationIsNotedOnce(t *testing.T) {
	shop, logged := newShop(key(t, "ours"), nil), captureLog(t)
	for _, kind := range []string{"order.confirmed", "order.rejected", "order.failed", "order.cancelled", "order.reopened"} {
		for range 2 {
			got := ask(shop, signed(t, "ours", time.Now(), "id of "+kind, fmt.Sprintf(`{"type":%q,"data":{"orderNumber":"#1"}}`, kind)))
			if got.status != 200 || strings.Count(logged.String(), kind) != 1 {
				t.Errorf("%s got %v, and the log is:\n%s", kind, got, logged)
			}
		}
	}
}

func TestRefusedRequestsShipNothing(t *testing.T) {
	now := time.Now()
	altered := signed(t, "ours", now, "a", orderOf("a", "gold"))
	altered.Header = signed(t, "ours", now, "a", orderOf("a", "tea")).Header
	for name, test := range map[string]struct {
		request *http.Request
		status  int
	}{
		"unsigned":     {httptest.NewRequest(http.MethodPost, "/", strings.NewReader(orderOf("a", "tea"))), 401},
		"wrong secret": {signed(t, "theirs", now, "a", orderOf("a", "tea")), 401},
		"an hour old":  {signed(t, "ours", now.Add(-time.Hour), "a", orderOf("a", "tea")), 401},
		"altered":      {altered, 401},
		"not JSON":     {signed(t, "ours", now, "a", "tea"), 400},
		"too long":     {signed(t, "ours", now, "a", orderOf("a", strings.Repeat("a", maxEvent))), 400},
		"unknown type": {signed(t, "ours", now, "a", `{"type":"order.refund"}`), 400},
		"out of stock": {signed(t, "ours", now, "a", orderOf("a", "unicorn")), 422},
	} {
		t.Run(name, func(t *testing.T) {
			shop := newShop(key(t, "ours"), nil)
			if got := ask(shop, test.request); got.status != test.status {
				t.Errorf("got %v, want status %d", got, test.status)
			}
			if got := ask(shop, signed(t, "ours", now, "b", orderOf("b", "tea"))); got.text != "parcel 1" {
				t.Errorf("the next order got %v, want the first parcel", got)
			}
		})
	}
}

func TestProbe(t *testing.T) {
	for name, handler := range map[string]http.Handler{"shop": newShop(key(t, "ours"), nil), "stranger": http.NotFoundHandler()} {
		server := httptest.NewServer(handler)
		t.Cleanup(server.Close)
		// A container listens on a port with no host.
		port := server.URL[strings.LastIndex(server.URL, ":"):]
		if err := probe(port); (err == nil) != (name == "shop") {
			t.Errorf("probing the %s: %v", name, err)
		}
	}
}

func TestServingNeedsASecret(t *testing.T) {
	if err := serve("127.0.0.1:0", "", nil); !strings.Contains(err.Error(), "WEBHOOK_SECRET") {
		t.Errorf("got %v, want an error that names WEBHOOK_SECRET", err)
	}
}

func TestAStepIsUndoneOnceWhicheverComesFirst(t *testing.T) {
	shop := newShop(key(t, "ours"), nil)
	do := func(step, work string) string {
		return fmt.Sprintf(`{"type":"order.fulfill","data":{"step":%q,"workId":%q}}`, step, work)
	}
	undo := func(step, work string) string {
		return fmt.Sprintf(`{"type":"order.undo","data":{"step":%q,"workId":"undo %s","undoesWorkId":%[2]q}}`, step, work)
	}
	for _, delivery := range []struct {
		event string
		want  answer
	}{
		{do("charge", "a"), answer{200, "charged"}},
		{undo("charge", "a"), answer{200, "refunded"}},
		{undo("charge", "a"), answer{200, "refunded"}},
		{do("charge", "a"), answer{422, "this step was undone"}},
		{undo("reserve", "b"), answer{200, "nothing to undo"}},
		{do("reserve", "b"), answer{422, "this step was undone"}},
		{do("ship", "c"), answer{200, "parcel 1"}},
		{undo("ship", "c"), answer{422, "the van has left"}},
		{do("ship", "c"), answer{200, "parcel 1"}},
	} {
		if got := ask(shop, signed(t, "ours", time.Now(), "id", delivery.event)); got != delivery.want {
			t.Errorf("%s got %v, want %v", delivery.event, got, delivery.want)
		}
	}
}
