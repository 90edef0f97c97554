package server

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"testing"
	"time"

	"google.golang.org/grpc"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

// answering returns the URL of a webhook that always gives one answer.
func answering(t *testing.T, status int, body string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// afterHandler returns a ticket once the handler of its first attempt has returned.
func afterHandler(ctx context.Context, t *testing.T, conn *grpc.ClientConn, id string) (ticket *activev1.Ticket) {
	t.Helper()
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	watch, err := activev1.NewTicketServiceClient(conn).WatchTicket(ctx, &activev1.WatchTicketRequest{Id: id})
	must(t, err)
	for len(ticket.GetAttempts()) == 0 || ticket.GetAttempts()[0].GetEndTime() == nil && ticket.GetWaitingFor() != activev1.Wait_WAIT_CALLBACK {
		ticket, err = watch.Recv()
		must(t, err)
	}
	return ticket
}

func TestOnlyACallbackTimeoutMakes202APromise(t *testing.T) {
	webhook := func(status int, body string) func(*testing.T, *Config) {
		return func(t *testing.T, c *Config) { c.FulfillURL = answering(t, status, body) }
	}
	command := func(t *testing.T, c *Config) {
		if runtime.GOOS == "windows" {
			t.Skip("needs a shell")
		}
		c.FulfillCommand = writeFile(t, "#!/bin/sh\nexit 202\n")
		must(t, os.Chmod(c.FulfillCommand, 0o700))
	}
	const waits, confirms, retries = activev1.State_STATE_RUNNING, activev1.State_STATE_SUCCEEDED, activev1.State_STATE_RETRYING
	for name, test := range map[string]struct {
		backend       func(*testing.T, *Config)
		with, without activev1.State
	}{
		"status 202":         {webhook(http.StatusAccepted, "queued"), waits, retries},
		"status 201":         {webhook(http.StatusCreated, "parcel"), confirms, confirms},
		"a bot filter's 202": {webhook(http.StatusAccepted, "<!doctype html><html><body>One moment</body></html>"), retries, retries},
		"exit code 202":      {command, waits, retries},
	} {
		t.Run(name, func(t *testing.T) {
			for timeout, want := range map[time.Duration]activev1.State{time.Hour: test.with, 0: test.without} {
				config := testConfig(t)
				config.CallbackTimeout, config.RetryMin, config.RetryMax = timeout, time.Hour, time.Hour
				test.backend(t, &config)
				conn := start(t, config).dial(t)
				if ticket := afterHandler(t.Context(), t, conn, place(t.Context(), t, conn, 1)); ticket.GetState() != want {
					t.Errorf("with a callback timeout of %v: {%v}, want %v", timeout, ticket, want)
				}
			}
		})
	}
}

func TestABackendTokenSettlesAnOrderAndALookups202IsItsAnswer(t *testing.T) {
	config := guardedConfig(t)
	config.CallbackTimeout = time.Hour
	config.FulfillURL = answering(t, http.StatusAccepted, "queued")
	config.DetailsURL = config.FulfillURL
	conn := start(t, config).dial(t)
	orders, shop, dock := ordersv1.NewOrderServiceClient(conn), authorized(t, "Bearer shop"), authorized(t, "Bearer dock")
	id := place(shop, t, conn, 1)
	lookup, err := orders.FindOrderDetails(shop, &ordersv1.FindOrderDetailsRequest{OrderId: 1})
	must(t, err)
	afterHandler(dock, t, conn, id)

	waiting, err := orders.HeartbeatOrder(dock, &ordersv1.HeartbeatOrderRequest{OrderId: 1, Progress: "picking"})
	if waiting.GetStatus() != ordersv1.Status_STATUS_PROCESSING || waiting.GetWaitingFor() != activev1.Wait_WAIT_CALLBACK || waiting.GetReason() != "" {
		t.Errorf("HeartbeatOrder: {%v}, %v", waiting, err)
	}
	if progress := afterHandler(shop, t, conn, id).GetProgress(); progress != "picking" {
		t.Errorf("the progress is %q", progress)
	}
	_, err = orders.CompleteOrder(dock, &ordersv1.CompleteOrderRequest{OrderId: 1, Answer: &ordersv1.CompleteOrderRequest_Receipt{Receipt: "parcel"}})
	must(t, err)

	var found ordersv1.OrderDetails
	must(t, afterHandler(shop, t, conn, lookup.GetId()).GetResult().UnmarshalTo(&found))
	if found.GetReceipt() != "parcel" || found.GetDetails() != "queued" {
		t.Errorf("the lookup found {%v}", &found)
	}
}
