package server

import (
	"io"
	"log/slog"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/durationpb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

func TestTheServerStartsWorksAndStopsWithALoggerThatBlocks(t *testing.T) {
	unread, log := io.Pipe()
	defer unread.Close()
	config := testConfig(t)
	config.Logger = slog.New(slog.NewTextHandler(log, nil))
	server := start(t, config)
	conn := server.dial(t)

	var header metadata.MD
	_, err := ordersv1.NewOrderServiceClient(conn).Order(t.Context(), &ordersv1.OrderRequest{Account: "hello", OrderId: 1}, grpc.Header(&header))
	must(t, err)
	ticket, err := activev1.NewTicketServiceClient(conn).GetTicket(t.Context(),
		&activev1.GetTicketRequest{Id: header.Get("ticket-id")[0], Wait: durationpb.New(time.Minute)})
	if ticket.GetState() != activev1.State_STATE_SUCCEEDED {
		t.Errorf("the ticket: %v, %v", ticket, err)
	}
	must(t, server.stop())
}
