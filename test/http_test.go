package test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/test/internal/harness"
)

// describedRoutes returns the routes in /openapi.json, with x for each parameter, by the name of their RPC.
func describedRoutes(t *testing.T, server *harness.Server) map[string]string {
	var description struct {
		Paths map[string]map[string]struct{ OperationID string }
	}
	noError(t, json.Unmarshal([]byte(jsonAPIOf(t, server).call("GET /openapi.json", "").ok().body), &description))
	routes := map[string]string{}
	for path, operations := range description.Paths {
		for method, operation := range operations {
			_, rpc, _ := strings.Cut(operation.OperationID, "_")
			routes[rpc] = strings.ToUpper(method) + " " + regexp.MustCompile(`{.*}`).ReplaceAllString(path, "x")
		}
	}
	return routes
}

func TestHTTPHasARouteToEveryRPC(t *testing.T) {
	server := harness.Start(t, "--admin-token=ops")
	routes, api := describedRoutes(t, server), jsonAPIOf(t, server)
	_, metrics := fetchPage(t, server, "/metrics")
	served := captures(`grpc_server_started_total{grpc_method="(\w+)",grpc_service="(?:[^g]|g[^r])`, metrics)
	if len(served) != len(routes) {
		t.Errorf("the RPCs are %v, and the routes %v", served, routes)
	}
	for _, rpc := range served {
		if routes[rpc] == "" {
			t.Fatalf("%s has no route: add one to server/internal/gateway/routes.yaml", rpc)
		}
		if challenge := api.call(routes[rpc], "").refused(401, "BAD_TOKEN", "needs").header.Get("WWW-Authenticate"); !strings.HasPrefix(challenge, "Bearer") {
			t.Errorf("%s challenges with %q", routes[rpc], challenge)
		}
		_, metrics = fetchPage(t, server, "/metrics")
		if !regexp.MustCompile(`grpc_server_handled_total{grpc_code="Unauthenticated",grpc_method="` + rpc + `".*} 1\n`).MatchString(metrics) {
			t.Errorf("%s did not call %s", routes[rpc], rpc)
		}
		api.as("ops").call(routes[rpc]+"?colour=red", "").refused(400, "INVALID_FIELD", "colour")
		if strings.HasPrefix(routes[rpc], "POST") {
			api.as("ops").call(routes[rpc], `{"colour": "red"}`).refused(400, "MALFORMED_REQUEST", `"colour"`)
		}
	}
}

func TestHTTPNamesAnOrderByAnyNumber(t *testing.T) {
	api := jsonAPIOf(t, harness.Start(t))
	api.call("POST /v1/pool:pause", "").ok()
	for _, number := range []string{"7", "EU/2026/1", "a//b", "a/../b", "/", "a:b", "100%", "%2F", "%252F/", "#1001", "a b+c?d=e&f", "Bestellung-ü/注文", "x:cancel", ":cancel", "x:watch", "batch"} {
		ticket := api.place(number)
		// Encoders differ in whether they escape a colon.
		for _, escaped := range []string{url.PathEscape(number), strings.ReplaceAll(url.QueryEscape(number), "+", "%20")} {
			order := decodeAnswer(api.call("GET /v1/orders/"+escaped, ""), new(ordersv1.OrderDetails))
			if order.GetOrderNumber() != number || order.GetTicketId() != ticket {
				t.Errorf("%s gave %v, want the order of ticket %s", escaped, order, ticket)
			}
			order = decodeAnswer(api.call("POST /v1/orders/"+escaped+":cancel", ""), order)
			if order.GetOrderNumber() != number || order.GetStatus() != ordersv1.Status_STATUS_CANCELLED {
				t.Errorf("cancelling %s gave %v", escaped, order)
			}
		}
	}
	api.place("x")
	api.call("POST /v1/orders/x%3Acancel", "").refused(405, "NO_SUCH_ROUTE", "POST /v1/orders/x%3Acancel")
	api.call("POST /v1/orders/x:cancel", `{"orderNumber": "7"}`).refused(400, "MALFORMED_REQUEST", `"x" in the path and "7" in the body`)
	api.call("POST /v1/orders/x:cancel", `{"orderId": 7}`).refused(400, "INVALID_FIELD", "another order")
	api.call("POST /v1/orders/x:amend", `{"order": {"account": "hello", "orderNumber": "y"}}`).refused(400, "MALFORMED_REQUEST", `"y" in the body`)
	api.call("POST /v1/tickets/x:cancel", `{"id": "y"}`).refused(400, "MALFORMED_REQUEST", `"y" in the body`)
	api.call("GET /v1/orders/x?orderNumber=7", "").refused(400, "INVALID_FIELD", "orderNumber is in the path")
	api.call("POST /v1/orders/007:cancel", `{"orderNumber": "7", "orderId": 7}`).ok()
	amended := decodeAnswer(api.call("POST /v1/orders/x:amend", `{"order": {"account": "hello", "currency": "EUR"}}`), new(ordersv1.OrderDetails))
	if amended.GetStatus() != ordersv1.Status_STATUS_ACCEPTED || amended.GetAmendCount() != 1 {
		t.Errorf("after the refusals and one amendment, the order is %v", amended)
	}
}

func TestHTTPTakesJSONAsItIsSaved(t *testing.T) {
	api := jsonAPIOf(t, harness.Start(t))
	const order = "{\r\n  \"account\": \"café\",\r\n  \"order_id\": \"1\"\r\n}\r\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(order)
	noError(t, err)
	ticket := api.call("POST /v1/orders", `{"account":"café","orderId":1}`).ok().header.Get("Ticket-Id")
	chunked, err := api.try("POST /v1/orders", io.MultiReader(strings.NewReader(strings.Repeat(" ", 100_000)+order)))
	noError(t, err)
	for i, answer := range []jsonAnswer{
		api.with("Content-Type", "Application/JSON; charset=utf-8").call("POST /v1/orders", order),
		api.call("POST /v1/orders", "\uFEFF"+order),
		api.call("POST /v1/orders", utf16),
		api.with("Traceparent", strings.Repeat("é", 17_000)).with("Cookie", "a=é").call("POST /v1/orders", order),
		chunked,
	} {
		if got := answer.ok().header.Get("Ticket-Id"); got != ticket || ticket == "" {
			t.Errorf("spelling %d got the ticket %q, want %q", i, got, ticket)
		}
	}
}

func TestHTTPRefusalsNameTheirCause(t *testing.T) {
	api := jsonAPIOf(t, harness.Start(t, "--queue-limit=1", "--start-paused"))
	api.place("1")
	for _, test := range []struct {
		route, body   string
		status        int
		reason, words string
	}{
		{"GET /v1", "", 404, "NO_SUCH_ROUTE", "/openapi.json"},
		{"GET /v1/order", "", 404, "NO_SUCH_ROUTE", "GET /v1/order "},
		{"DELETE /v1/orders/1", "", 405, "NO_SUCH_ROUTE", "DELETE"},
		{"GET /v1/pool:pause", "", 405, "NO_SUCH_ROUTE", "GET"},
		{"GET /v1/orders/2", "", 404, "ORDER_NOT_FOUND", ""},
		{"GET /v1/orders/%FF", "", 400, "INVALID_FIELD", "order_number is not UTF-8"},
		{"GET /v1/orders?account=%FF", "", 400, "INVALID_FIELD", "account is not UTF-8"},
		{"GET /v1/pool?%zz", "", 400, "MALFORMED_REQUEST", "%zz"},
		{"GET /v1/orders?pageSize=many", "", 400, "MALFORMED_REQUEST", "page_size"},
		{"GET /v1/orders?account=a&account=b", "", 400, "MALFORMED_REQUEST", "account"},
		{"GET /v1/orders", `{"account": "a"}`, 400, "MALFORMED_REQUEST", "no body"},
		{"POST /v1/orders/1:cancel?force=true", "", 400, "INVALID_FIELD", "force is in the query"},
		{"POST /v1/orders", "", 400, "INVALID_FIELD", ""},
		{"POST /v1/orders", `{"items": [{"price": 1}]}`, 400, "MALFORMED_REQUEST", `unknown field "price"`},
		{"POST /v1/orders", `{"account": "hello", "orderId": 1} {}`, 400, "MALFORMED_REQUEST", "line 1:36"},
		{"POST /v1/orders", "{\"account\": \"caf\xe9\"}", 400, "MALFORMED_REQUEST", "UTF-8"},
		{"POST /v1/orders", `{"payload": {"a": ` + strings.Repeat("[", 200_000), 400, "MALFORMED_REQUEST", "depth"},
		{"POST /v1/orders", `{"account": "other", "orderId": 1}`, 409, "CONFLICTING_CALL", "account"},
		{"POST /v1/orders", strings.Repeat(" ", 256<<10+1), 413, "TOO_LARGE", "262144"},
		{"POST /v1/orders", `{"payload": {"a": [` + strings.Repeat("0,", 50_000) + `0]}}`, 413, "", "262144"},
		{"GET /v1/tickets/none:watch", "", 404, "TICKET_NOT_FOUND", ""},
		{"GET /v1/events:watch?cursor=now", "", 400, "INVALID_FIELD", "cursor"},
	} {
		api.call(test.route, test.body).refused(test.status, test.reason, test.words)
	}
	endless, err := api.try("POST /v1/orders", io.MultiReader(strings.NewReader(strings.Repeat(" ", 256<<10+1))))
	noError(t, err)
	endless.refused(413, "TOO_LARGE", "262144")
	for _, contentType := range []string{"", "text/plain", "application/x-www-form-urlencoded", "application/jsonp"} {
		api.with("Content-Type", contentType).call("POST /v1/pool:resume", "{}").refused(415, "MALFORMED_REQUEST", contentType)
	}
	api.with("Content-Encoding", "gzip").call("POST /v1/pool:resume", "{}").refused(415, "MALFORMED_REQUEST", "gzip")

	full := api.call("POST /v1/orders", `{"account": "hello", "orderId": 2}`).refused(http.StatusTooManyRequests, "QUEUE_FULL", "")
	if pause := full.header.Get("Retry-After"); pause != "1" {
		t.Errorf("a full queue asks for a pause of %q", pause)
	}
}

func TestHTTPCarriesATraceToTheBackend(t *testing.T) {
	webhook := newHeldWebhook(t)
	server := harness.StartEnv(t, []string{"OTEL_TRACES_EXPORTER=console"}, "--fulfill-url", webhook.url)
	jsonAPIOf(t, server).with("Traceparent", "00-"+callerTrace+"-"+callerSpan+"-01").place("1")
	if got := webhook.next(t).Get("Traceparent"); !strings.Contains(got, callerTrace) {
		t.Errorf("the backend got the traceparent %q", got)
	}
}

func TestHTTPStreamsFollowAnOrderAndEndCleanlyAtShutdown(t *testing.T) {
	server := harness.Start(t, "--start-paused")
	api := jsonAPIOf(t, server)
	feed := api.stream("/v1/events:watch") // It is answered before there is any event.
	first := api.place("1")
	watch := api.stream("/v1/tickets/" + first + ":watch")
	wantLine(t, watch, "STATE_QUEUED")
	api.call("POST /v1/pool:resume", "").ok()
	wantLine(t, watch, "STATE_SUCCEEDED")
	wantCleanEnd(t, watch)
	wantLine(t, feed, "STATUS_CONFIRMED")

	lookup := decodeAnswer(api.call("POST /v1/orders/1:find", ""), new(activev1.Ticket))
	lookup = decodeAnswer(api.call("GET /v1/tickets/"+lookup.GetId()+"?wait=20s", ""), lookup)
	if !lookup.GetResult().MessageIs(new(ordersv1.OrderDetails)) {
		t.Errorf("the lookup ended as %v", lookup)
	}

	api.call("POST /v1/pool:pause", "").ok()
	second := api.place("2")
	watch = api.stream("/v1/tickets/" + second + ":watch")
	polled := make(chan jsonAnswer, 1)
	go func() {
		answer, _ := api.try("GET /v1/tickets/"+second+"?wait=60s", nil)
		polled <- answer
	}()
	awaitStarted(t, server, "GetTicket", 2)
	server.Stop()
	receiveFrom(t, polled).refused(http.StatusServiceUnavailable, "SHUTTING_DOWN", "")
	for _, lines := range []*bufio.Scanner{watch, feed} {
		wantLine(t, lines, "SHUTTING_DOWN")
		wantCleanEnd(t, lines)
	}
}

// awaitStarted returns once the server has begun so many calls of a method.
func awaitStarted(t *testing.T, server *harness.Server, method string, calls int) {
	t.Helper()
	started := regexp.MustCompile(fmt.Sprintf(`grpc_server_started_total{grpc_method="%s".*} %d\n`, method, calls))
	for api := jsonAPIOf(t, server); !started.MatchString(api.call("GET /metrics", "").body); {
		time.Sleep(10 * time.Millisecond)
	}
}
