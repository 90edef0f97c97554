package client_test

import (
	"context"
	"net"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/orderd/orderd/client"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

// A scripted server fails on cue, in memory, so that synctest can run its
// outages in no time. The tests against the real binary are in ../test.
type scripted struct {
	listener *bufconn.Listener
	health   *health.Server
	calls    atomic.Int32
	down     atomic.Bool // Refuses new connections.
}

// script answers the nth call of any method, counting from 1.
func script(t *testing.T, answer func(n int32, stream grpc.ServerStream) error) *scripted {
	s := &scripted{listener: bufconn.Listen(1 << 16), health: health.NewServer()}
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		return answer(s.calls.Add(1), stream)
	}), grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second}))
	grpc_health_v1.RegisterHealthServer(server, s.health)
	go func() { _ = server.Serve(s.listener) }()
	t.Cleanup(server.Stop)
	return s
}

func accept(_ int32, stream grpc.ServerStream) error { return stream.SendMsg(&emptypb.Empty{}) }

func connect(t *testing.T, config client.Config, replicas ...*scripted) *client.Client {
	t.Helper()
	addresses := []string{"127.0.0.1:1", "127.0.0.1:2"}
	config.Servers = addresses[:len(replicas)]
	c, err := client.New(config, grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
		replica := replicas[slices.Index(addresses, address)]
		if replica.down.Load() {
			return nil, net.ErrClosed
		}
		return replica.listener.DialContext(ctx)
	}))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return c
}

func TestLinksNoDatabaseDriver(t *testing.T) {
	for _, pkg := range []string{".", "../cmd/orderctl"} {
		output, err := exec.Command("go", "list", "-deps", pkg).Output()
		if err != nil || !strings.Contains(string(output), "google.golang.org/grpc\n") {
			t.Fatalf("go list %s: %v\n%s", pkg, err, output)
		}
		for dependency := range strings.Lines(string(output)) {
			for _, unwanted := range []string{"database/sql", "sqlite", "pgx", "orderd/active"} {
				if strings.Contains(dependency, unwanted) {
					t.Errorf("%s links %s", pkg, dependency)
				}
			}
		}
	}
}

func TestBadConfigIsRefused(t *testing.T) {
	for want, config := range map[string]client.Config{
		"no server address":      {},
		`"b" is not a host:port`: {Servers: []string{"a:1", "b"}},
		"line break":             {Servers: []string{"a:1"}, Token: "secret\n"},
	} {
		_, err := client.New(config)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want an error with %q and without the token", err, want)
		}
	}
}

func TestOrderSendsTheTokenAndReadsTheTicketHeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := script(t, func(n int32, stream grpc.ServerStream) error {
			if got := metadata.ValueFromIncomingContext(stream.Context(), "authorization"); !slices.Equal(got, []string{"Bearer secret"}) {
				t.Errorf("authorization is %q", got)
			}
			if n == 1 {
				_ = stream.SetHeader(metadata.Pairs("ticket-id", "t1"))
			}
			return accept(n, stream)
		})
		c := connect(t, client.Config{Token: "secret"}, server)
		if future, err := c.Order(t.Context(), &ordersv1.OrderRequest{}); err != nil || future.ID() != "t1" {
			t.Errorf("got %v, %v; want ticket t1", future, err)
		}
		if _, err := c.Order(t.Context(), &ordersv1.OrderRequest{}); err == nil || !strings.Contains(err.Error(), "is stored") {
			t.Errorf("without the header: got %v, want an error that says the order is stored", err)
		}
	})
}

func TestCallsTakeTurnsAmongHealthyReplicas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := script(t, accept), script(t, accept)
		c := connect(t, client.Config{}, a, b)
		spread := func(calls int) [2]int32 {
			synctest.Wait()
			for range calls {
				if _, err := c.Orders.GetOrder(t.Context(), &ordersv1.GetOrderRequest{}); err != nil {
					t.Fatal(err)
				}
			}
			return [2]int32{a.calls.Swap(0), b.calls.Swap(0)}
		}
		spread(1) // Connects.
		if got := spread(10); got != [2]int32{5, 5} {
			t.Errorf("both healthy: calls went %v", got)
		}
		a.health.Shutdown()
		if got := spread(10); got != [2]int32{0, 10} {
			t.Errorf("the first shutting down: calls went %v", got)
		}
	})
}

func TestALoneServerIsAskedDespiteIllHealth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := script(t, accept)
		server.health.Shutdown()
		if _, err := connect(t, client.Config{}, server).Orders.GetOrder(t.Context(), &ordersv1.GetOrderRequest{}); err != nil {
			t.Error(err)
		}
	})
}
