package test

import (
	"errors"
	"io"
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
