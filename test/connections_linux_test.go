//go:build integration

package test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/orderd/orderd/test/internal/harness"
)

func TestIdleConnectionsLeaveFilesForOrders(t *testing.T) {
	// Each greeting gets an answer, after which the connection may stay for minutes.
	for port, greeting := range map[string]string{
		"grpc": "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + "\x00\x00\x00\x04\x00\x00\x00\x00\x00", // and empty settings
		"http": "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n",
	} {
		t.Run(port, func(t *testing.T) {
			webhook := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
			t.Cleanup(webhook.Close)
			process := harness.Spawn(t, exec.Command("sh", "-c", `ulimit -n 1024 && exec "$@"`, "sh", harness.Binary(t, "./cmd/orderd"),
				"--listen=127.0.0.1:0", "--http-listen=127.0.0.1:0", "--store", newSQLitePath(t), "--fulfill-url", webhook.URL, "--max-attempts=1"))
			serving := process.AwaitLog(`listen=(\S+) http=(\S+) `)
			addrs := map[string]string{"grpc": serving[1], "http": serving[2]}
			dial := func() stubs {
				conn, err := grpc.NewClient(addrs["grpc"], grpc.WithTransportCredentials(insecure.NewCredentials()))
				noError(t, err)
				t.Cleanup(func() { _ = conn.Close() })
				return stubsOf(t, conn)
			}
			watcher := dial()
			watcher.pause()
			ticket := watcher.order(1)
			watch := watcher.watch(ticket)

			for i := range 1100 {
				idle, err := net.Dial("tcp", addrs[port])
				noError(t, err)
				t.Cleanup(func() { _ = idle.Close() })
				noError(t, idle.SetDeadline(time.Now().Add(harness.Patience/4)))
				_, err = io.WriteString(idle, greeting)
				noError(t, err)
				if _, err := idle.Read(make([]byte, 1<<10)); err != nil {
					t.Errorf("connection %d got no answer: %v", i, err)
					break
				}
			}

			watcher.resume()
			if last, _ := endOf(watch); last.GetFinishTime() == nil || last.GetFailure() != nil {
				t.Fatalf("the watch on the oldest connection ended with %v", last)
			}
			newcomer := dial()
			newcomer.awaitSuccess(newcomer.order(2))
			_, metrics := fetchPage(t, &harness.Server{HTTPAddr: addrs["http"]}, "/metrics")
			if dropped := captures(`orderd_connections_dropped_total{cause="idle"} (\d+)`, metrics); strings.Join(dropped, "") == "0" || len(dropped) != 1 {
				t.Errorf("%v idle connections are counted as dropped", dropped)
			}
		})
	}
}

// oneConnection sends every request over the same connection. An http.Transport would close
// it whenever its own writing goroutine is 50 ms late, as happens on a busy machine.
type oneConnection struct {
	conn    net.Conn
	replies *bufio.Reader
}

func (c oneConnection) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := request.Write(c.conn); err != nil {
		return nil, err
	}
	return http.ReadResponse(c.replies, request)
}

func TestEveryHTTPClientGetsAnAnswer(t *testing.T) {
	var files syscall.Rlimit
	noError(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files))
	if files.Max < 10_000 {
		t.Skip("the HTTP port needs ulimit -n 10000 to hold every client at once")
	}
	for name, test := range map[string]struct{ clients, orders int }{
		"busy keep-alive clients": {600, 5},
		"one burst":               {2000, 1},
	} {
		t.Run(name, func(t *testing.T) {
			shared := jsonAPIOf(t, harness.Start(t))
			var lost, refused atomic.Int64
			var connected sync.WaitGroup
			connected.Add(test.clients)
			atOnce(t, test.clients, func(client int) error {
				// Every client has one connection, and all are open before the first order is sent.
				conn, err := net.Dial("tcp", strings.TrimPrefix(shared.base, "http://"))
				connected.Done()
				if err != nil {
					return err
				}
				t.Cleanup(func() { _ = conn.Close() })
				connected.Wait()
				api := shared
				api.client = &http.Client{Transport: oneConnection{conn, bufio.NewReader(conn)}}
				for i := range test.orders {
					answer, err := api.try("POST /v1/orders", strings.NewReader(fmt.Sprintf(`{"account": "hello", "orderNumber": "%d-%d"}`, client, i)))
					if err != nil {
						t.Log(err)
						lost.Add(1)
						return nil
					}
					if answer.status != http.StatusOK {
						refused.Add(1)
					}
				}
				return nil
			})
			if lost.Load() > 0 || refused.Load() > 0 {
				t.Errorf("%d of %d clients lost their connection, and %d orders were refused", lost.Load(), test.clients, refused.Load())
			}
		})
	}
}
