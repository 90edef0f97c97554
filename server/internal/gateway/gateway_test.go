package gateway

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/server/internal/budget"
)

const (
	timeout = time.Second
	// portSize leaves places for seven calls, of which six may wait.
	portSize, waitingPlaces, allPlaces = 8, 6, 7
)

// slowTickets takes far longer than any timeout for each thing that it says.
type slowTickets struct {
	activev1.UnimplementedTicketServiceServer
}

func (slowTickets) GetTicket(ctx context.Context, _ *activev1.GetTicketRequest) (*activev1.Ticket, error) {
	select {
	case <-time.After(10 * timeout):
		return &activev1.Ticket{Progress: "news"}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s slowTickets) WatchTicket(_ *activev1.WatchTicketRequest, stream grpc.ServerStreamingServer[activev1.Ticket]) error {
	err := stream.SendHeader(nil)
	for sent := 0; sent < 2 && err == nil; sent++ {
		var ticket *activev1.Ticket
		if ticket, err = s.GetTicket(stream.Context(), nil); err == nil {
			err = stream.Send(ticket)
		}
	}
	return err
}

// serve runs a gateway on connections in memory, so that time can be fake.
func serve(t *testing.T, http2 bool) *http.Client {
	room, inner, outer := budget.New(prometheus.NewRegistry()), bufconn.Listen(64<<10), bufconn.Listen(64<<10)
	server := budget.NewServer()
	activev1.RegisterTicketServiceServer(server, slowTickets{})
	go func() { _ = server.Serve(room.ListenInProcess(inner)) }()
	services, err := grpc.NewClient("passthrough:///memory", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return inner.DialContext(ctx) }))
	if err != nil {
		t.Fatal(err)
	}
	var protocols http.Protocols
	protocols.SetHTTP1(!http2)
	protocols.SetUnencryptedHTTP2(http2)
	web := &http.Server{
		Handler:     New(Config{Services: services, ReadTimeout: timeout, WriteTimeout: timeout}),
		ReadTimeout: timeout, WriteTimeout: timeout, IdleTimeout: time.Hour, ConnState: budget.TrackHTTP, Protocols: &protocols,
	}
	go func() { _ = web.Serve(room.Listen(outer, portSize)) }()
	t.Cleanup(func() {
		_ = web.Close()
		_ = services.Close()
		server.Stop()
	})
	return &http.Client{Transport: &http.Transport{
		Protocols:   &protocols,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return outer.DialContext(ctx) },
	}}
}

// get returns the status and the whole body, or 0 and the error.
func get(ctx context.Context, client *http.Client, path string) (status int, body string) {
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://localhost"+path, nil)
	response, err := client.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(content)
}

const plainCall, longPoll, watch = "/v1/tickets/a", "/v1/tickets/a?wait=60s", "/v1/tickets/a:watch"

// HTTP/1 notices a deadline at the next write, while HTTP/2 resets the stream as soon as it passes.
func TestWaitingCallsOutliveTheTimeouts(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		for path, want := range map[string]int{longPoll: 1, watch: 2} {
			synctest.Test(t, func(t *testing.T) {
				if status, body := get(t.Context(), serve(t, http2), path); status != http.StatusOK || strings.Count(body, "news") != want {
					t.Errorf("%s, with HTTP/2 %v: got %d %s", path, http2, status, body)
				}
			})
		}
	}
}

func TestWatchesLeaveRoomAndPlacesComeBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := serve(t, false)
		// The second round finds no room unless the callers of the first gave it back by disconnecting.
		for round := range 2 {
			ctx, disconnect := context.WithCancel(t.Context())
			expect := func(path, refusal string) {
				t.Helper()
				answers := make(chan string, 1)
				go func() {
					status, body := get(ctx, client, path)
					answers <- http.StatusText(status) + body
				}()
				synctest.Wait()
				if len(answers) == 0 {
					if refusal != "" {
						t.Errorf("round %d: %s was admitted, want a refusal for %s", round, path, refusal)
					}
				} else if got := <-answers; refusal == "" || !strings.HasPrefix(got, "Too Many Requests") || !strings.Contains(got, refusal) {
					t.Errorf("round %d: %s got %s, want the refusal %q", round, path, got, refusal)
				}
			}
			for range waitingPlaces / 2 {
				expect(watch, "")
				expect(longPoll, "")
			}
			expect(watch, "HTTP long polls and streams")
			expect(longPoll, "HTTP long polls and streams")
			for range allPlaces - waitingPlaces {
				expect(plainCall, "")
			}
			expect(plainCall, "HTTP requests")
			disconnect()
			synctest.Wait()
		}
	})
}

func TestABadQueryValueIsToldWhatItsParameterTakes(t *testing.T) {
	for path, want := range map[string]string{
		"/v1/orders?account=a&status=confirmed":               "status must be one of STATUS_",
		"/v1/orders?since=2026-12-01":                         "since must be an RFC 3339 time, such as 2026-12-01T00:00:00Z",
		"/v1/orders?finishedSince=2026-12-01T00:00:00+01:00":  "finishedSince must be an RFC 3339 time",
		"/v1/orders?since=2026-12-01T00:00:00Z&pageSize=many": "page_size",
		"/v1/tickets?state=failed":                            "state must be one of STATE_",
	} {
		synctest.Test(t, func(t *testing.T) {
			status, body := get(t.Context(), serve(t, false), path)
			if status != http.StatusBadRequest || !strings.Contains(body, want) || !strings.Contains(body, "MALFORMED_REQUEST") {
				t.Errorf("%s: got %d %s, want %q", path, status, body, want)
			}
		})
	}
}
