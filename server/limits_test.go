package server

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

func TestInputPastALimitIsRefused(t *testing.T) {
	t.Parallel()
	server := start(t, testConfig(t))
	orders := ordersv1.NewOrderServiceClient(server.dial(t))
	order := func(messageBytes, headerBytes int) error {
		ctx := metadata.AppendToOutgoingContext(t.Context(), "note", strings.Repeat("x", headerBytes))
		_, err := orders.Order(ctx, &ordersv1.OrderRequest{
			Account: "hello", OrderId: 1, Metadata: map[string]string{"note": strings.Repeat("x", messageBytes)},
		})
		return err
	}
	if err := order(256<<10, 0); status.Code(err) != codes.ResourceExhausted || !strings.Contains(err.Error(), "262144") {
		t.Errorf("a message past the limit: %v", err)
	}
	if err := order(0, 32<<10); err == nil || !strings.Contains(err.Error(), "32768") {
		t.Errorf("headers past the limit: %v", err)
	}
	// Had either been stored, this different order with its id would be refused.
	if err := order(255<<10, 31<<10); err != nil {
		t.Errorf("a call just within both limits: %v", err)
	}
	if got := server.httpStatus(t, "/healthz", "Note", strings.Repeat("x", 40<<10)); got != http.StatusRequestHeaderFieldsTooLarge {
		t.Errorf("HTTP headers past the limit: %d", got)
	}
}

// dialSilently opens a connection that never begins its handshake.
func dialSilently(t *testing.T, addr string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(time.Minute))) // grpc-go by itself would wait for two
	return conn
}

func TestSilentConnectionsAreClosed(t *testing.T) {
	t.Parallel()
	server := start(t, testConfig(t))
	for _, conn := range []net.Conn{dialSilently(t, server.grpcAddr), dialSilently(t, server.httpAddr)} {
		if _, err := io.ReadAll(conn); err != nil {
			t.Error(err)
		}
	}
}
