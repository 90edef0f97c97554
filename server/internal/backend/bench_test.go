package backend

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/service"
)

// BenchmarkWebhook shows what encoding and signing add to a bare POST.
func BenchmarkWebhook(b *testing.B) {
	server := httptest.NewServer(reply(http.StatusOK, "parcel 7"))
	defer server.Close()
	b.Run("bare", func(b *testing.B) {
		body := strings.Repeat("x", 500)
		for b.Loop() {
			response, err := server.Client().Post(server.URL, "application/json", strings.NewReader(body))
			check(b, err)
			_, err = io.ReadAll(response.Body)
			response.Body.Close()
			check(b, err)
		}
	})
	b.Run("backend", func(b *testing.B) {
		backend, err := New(Config{FulfillURL: server.URL, Secrets: []string{newSecret}, Workers: 1}, service.Default{})
		check(b, err)
		defer backend.Close()
		order := &ordersv1.OrderDetails{Account: "hello", OrderId: 1234, Currency: "EUR", Total: 3097, Items: []*ordersv1.Item{
			{Sku: "tea", Quantity: 2, UnitPrice: 1299}, {Sku: "cup", Quantity: 1, UnitPrice: 499},
		}}
		for b.Loop() {
			_, err := backend.Fulfill(b.Context(), order)
			check(b, err)
		}
	})
}
