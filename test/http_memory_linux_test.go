//go:build integration

package test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/orderd/orderd/test/internal/harness"
)

func TestMemoryUnderHTTPBodies(t *testing.T) {
	emptyItems := `{"account": "hello", "orderId": 1, "items": [` + strings.Repeat("{},", 87_000) + `{}]}`
	item := `{"sku": "` + strings.Repeat("x", 230) + `", "quantity": 1}`
	for name, test := range map[string]struct {
		token, body string
		calls, want int
	}{
		"no token":    {"wrong", emptyItems, 440, http.StatusUnauthorized},
		"empty items": {"shop", emptyItems, 60, http.StatusBadRequest},
		"nested":      {"shop", `{"payload": {"a": ` + strings.Repeat("[", 250_000), 440, http.StatusBadRequest},
		"valid":       {"shop", `{"account": "bulk", "orderId": ID, "items": [` + strings.Repeat(item+",", 999) + item + `]}`, 200, http.StatusOK},
	} {
		t.Run(name, func(t *testing.T) {
			server := harness.Start(t, "--client-token=shop")
			api := jsonAPIOf(t, server)
			atOnce(t, test.calls, func(i int) error {
				answer, err := api.as(test.token).try("POST /v1/orders", strings.NewReader(strings.Replace(test.body, "ID", fmt.Sprint(1+i), 1)))
				if err == nil && answer.status != test.want && answer.header.Get("Retry-After") == "" {
					return fmt.Errorf("a call ended with %d: %s", answer.status, answer.body)
				}
				return err
			})
			api.as("shop").place("small")
			wantPeakUnder(t, server, 400)
		})
	}
}

func TestMemoryUnderUnreadHTTPReplies(t *testing.T) {
	server := harness.Start(t)
	shop := stubsOf(t, server.Conn())
	for id := range int64(40) {
		order := bigOrder(1 + id)
		// JSON takes six bytes for each of these, so a page of them overflows a socket's buffers.
		order.Items, order.Payload = nil, &structpb.Struct{Fields: map[string]*structpb.Value{"a": structpb.NewStringValue(strings.Repeat("\x01", 250_000))}}
		_, err := shop.Order(shop.ctx, order)
		noError(t, err)
	}
	shop.awaitSuccess(shop.order(1000))

	for _, path := range []string{"/v1/orders", "/v1/events:watch"} {
		t.Run(path, func(t *testing.T) {
			server.Restart()
			conns := make([]net.Conn, 100)
			atOnce(t, len(conns), func(i int) (err error) {
				if conns[i], err = net.Dial("tcp", server.HTTPAddr); err != nil {
					return err
				}
				t.Cleanup(func() { _ = conns[i].Close() })
				if _, err = fmt.Fprintf(conns[i], "GET %s HTTP/1.1\r\nHost: localhost\r\n\r\n", path); err != nil {
					return err
				}
				status := make([]byte, len("HTTP/1.1 200"))
				if _, err = io.ReadFull(conns[i], status); err == nil && !slices.Contains([]string{"HTTP/1.1 200", "HTTP/1.1 429"}, string(status)) {
					return fmt.Errorf("a call ended with %s", status)
				}
				return err
			})
			api := jsonAPIOf(t, server)
			api.place("small")
			api.call("GET /orders", "").ok() // The dashboard reads the same large page.
			wantPeakUnder(t, server, 400)
		})
	}
}
