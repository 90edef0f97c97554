package test

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/orderd/orderd/client"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/test/internal/harness"
)

const (
	shopSecret    = "whsec_c2hvcCBzaG9wIHNob3Agc2hvcCBzaG9w"
	retiredSecret = "whsec_b2xkIG9sZCBvbGQgb2xkIG9sZCBvbGQg"
)

// A shopper places orders through the Go client.
type shopper struct {
	*client.Client
	t   *testing.T
	ctx context.Context
}

func newShopper(t *testing.T, server *harness.Server) shopper {
	t.Helper()
	c, err := client.New(client.Config{Servers: []string{server.Addr}})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	t.Cleanup(func() { cancel(); c.Close() })
	return shopper{c, t, ctx}
}

func (s shopper) buy(id int64, sku string) {
	s.t.Helper()
	order := &ordersv1.OrderRequest{Account: "hello", OrderId: id, Items: []*ordersv1.Item{{Sku: sku, Quantity: 1}}}
	if _, err := s.Order(s.ctx, order); err != nil {
		s.t.Fatal(err)
	}
}

// outcome waits for an order's final status.
func (s shopper) outcome(id int64) *ordersv1.OrderDetails {
	s.t.Helper()
	future, err := s.Find(s.ctx, id)
	if err != nil {
		s.t.Fatal(err)
	}
	order, err := future.Await(s.ctx)
	if err != nil {
		s.t.Fatal(err)
	}
	return order
}

func TestExampleWebhookThroughAChangeOfSecret(t *testing.T) {
	example := exec.Command(harness.Binary(t, "./examples/webhook"), "--listen", "127.0.0.1:0")
	example.Env = append(os.Environ(), "WEBHOOK_SECRET="+shopSecret)
	url := "http://me:hunter2@" + harness.Spawn(t, example).AwaitLog(`listening on (\S+)\n`)[1] + "/?key=hunter2"
	server := harness.Start(t, "--fulfill-url="+url, "--details-url="+url, "--webhook-secret="+retiredSecret,
		"--retry-min=100ms", "--retry-max=100ms", "--max-attempts=10000", "--log-level=debug")
	shopper := newShopper(t, server)

	// The wrong secret delays an order, and does not reject it.
	shopper.buy(1, "tea")
	server.AwaitLog(`401 Unauthorized: .*no matching signature`)
	server.Stop()
	log := server.Log()
	server.Restart("--webhook-secret=" + shopSecret)
	if got := shopper.outcome(1); got.GetReceipt() != "parcel 1" || got.GetDetails() != "parcel 1 is on its way" {
		t.Errorf("got %v", got)
	}

	shopper.buy(2, "unicorn")
	got := shopper.outcome(2)
	if got.GetStatus() != ordersv1.Status_STATUS_REJECTED || got.GetReason() != "unicorns are out of stock" || got.GetDetails() != "" {
		t.Errorf("want a rejection that is not looked up, got %v", got)
	}

	server.Stop()
	log += server.Log()
	for _, secret := range []string{"hunter2", shopSecret[len("whsec_"):], retiredSecret[len("whsec_"):]} {
		if strings.Contains(log, secret) {
			t.Errorf("the log holds %q:\n%s", secret, log)
		}
	}
}
