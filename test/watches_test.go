//go:build integration

package test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"google.golang.org/grpc"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/test/internal/harness"
)

func TestTenThousandWatchesHoldNobodyUp(t *testing.T) {
	const watches = 10_000
	webhook := newHeldWebhook(t)
	server := harness.Start(t, "--fulfill-url", webhook.url)
	api := stubsOf(t, server.Conn()) // one connection for watchers and bystander alike
	watched := api.order(1)
	held := webhook.next(t)

	streams := make([]grpc.ServerStreamingClient[activev1.Ticket], watches)
	for i := range streams {
		var err error
		streams[i], err = api.WatchTicket(api.ctx, &activev1.WatchTicketRequest{Id: watched})
		noError(t, err)
	}
	for _, stream := range streams {
		_, err := stream.Header() // it is being served, though nothing has been read
		noError(t, err)
	}
	_, metrics := fetchPage(t, server, "/metrics")
	if !strings.Contains(metrics, `grpc_server_started_total{grpc_method="WatchTicket",grpc_service="active.v1.TicketService",grpc_type="server_stream"} 10000`) {
		t.Error("the server does not count 10000 watches")
	}
	t.Log(regexp.MustCompile(`(?m)^process_resident_memory_bytes .*`).FindString(metrics))

	bystander := api.order(2)
	webhook.next(t).confirm()
	api.awaitSuccess(bystander)

	held.confirm()
	for _, stream := range streams[watches/2:] { // the older half is never read
		if last, err := endOf(stream); last.GetState() != activev1.State_STATE_SUCCEEDED || !errors.Is(err, io.EOF) {
			t.Fatalf("a watch ended with %v, %v", last, err)
		}
	}
	server.Stop()
}

// Send blocks only once earlier messages have filled the stream's window, which
// a receipt, being the last, cannot do. A long run of wordy failures can.
func TestWatchesBlockedInSendHoldNobodyUp(t *testing.T) {
	const watches = 20
	webhook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if event, _ := io.ReadAll(r.Body); strings.Contains(string(event), `"orderId":"1"`) {
			http.Error(w, strings.Repeat("x", 1<<10), http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(webhook.Close)
	server := harness.Start(t, "--fulfill-url", webhook.URL, "--max-attempts=200", "--retry-min=1ms", "--retry-max=1ms")
	api := stubsOf(t, server.Conn(grpc.WithStaticStreamWindowSize(64<<10)))
	api.pause()
	watched := api.order(1)
	unread := make([]grpc.ServerStreamingClient[activev1.Ticket], watches)
	for i := range unread {
		unread[i] = api.watch(watched)
	}
	api.resume()
	if last, _ := endOf(api.watch(watched)); last.GetState() != activev1.State_STATE_FAILED {
		t.Fatalf("the watch that is read ended with %v", last)
	}

	api.awaitSuccess(api.order(2))
	_, metrics := fetchPage(t, server, "/metrics")
	if ended := captures(`grpc_server_handled_total{grpc_code="OK",grpc_method="WatchTicket".*} (\d+)`, metrics); len(ended) != 1 || ended[0] != "1" {
		t.Errorf("%v watches have ended, want only the one that was read", ended)
	}
	if last, _ := endOf(unread[0]); last.GetState() != activev1.State_STATE_FAILED {
		t.Errorf("a watch that was read late ended with %v", last)
	}
	server.Stop()
}
