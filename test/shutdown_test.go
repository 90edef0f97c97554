package test

import (
	"net/http"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/test/internal/harness"
)

// healthWatch follows a server's gRPC health.
type healthWatch struct {
	grpc.ServerStreamingClient[healthv1.HealthCheckResponse]
	t      *testing.T
	server *harness.Server
}

func watchHealth(t *testing.T, server *harness.Server) healthWatch {
	t.Helper()
	conn := server.Conn()
	stream, err := healthv1.NewHealthClient(conn).Watch(stubsOf(t, conn).ctx, nil)
	noError(t, err)
	watch := healthWatch{stream, t, server}
	watch.wantReady(true)
	return watch
}

// wantReady waits for the next change of health, and checks that every kind of probe agrees.
func (w healthWatch) wantReady(ready bool) {
	w.t.Helper()
	wantStatus, wantHTTP, wantExit := healthv1.HealthCheckResponse_SERVING, http.StatusOK, 0
	if !ready {
		wantStatus, wantHTTP, wantExit = healthv1.HealthCheckResponse_NOT_SERVING, http.StatusServiceUnavailable, 1
	}
	if update, err := w.Recv(); update.GetStatus() != wantStatus {
		w.t.Fatalf("gRPC health: %v, %v; want %v", update, err, wantStatus)
	}
	if got, body := fetchPage(w.t, w.server, "/readyz"); got != wantHTTP {
		w.t.Errorf("/readyz: %d %s", got, body)
	}
	if got, body := fetchPage(w.t, w.server, "/healthz"); got != http.StatusOK {
		w.t.Errorf("/healthz: %d %s", got, body)
	}
	if output, code := harness.Run(w.t, "health", "--listen", w.server.Addr); code != wantExit {
		w.t.Errorf("orderd health exited %d: %s", code, output)
	}
}

func TestShutdownDelayServesOnButStartsNothing(t *testing.T) {
	webhook := newHeldWebhook(t)
	server := harness.Start(t, "--fulfill-url", webhook.url, "--shutdown-delay=1h")
	api, health := stubsOf(t, server.Conn()), watchHealth(t, server)
	running := api.order(1)
	request := webhook.next(t)

	server.Terminate()
	server.AwaitLog("shutting down")
	health.wantReady(false)
	late := stubsOf(t, server.Conn()).order(2) // even on a new connection
	request.confirm()
	api.awaitSuccess(running)
	if ticket, err := api.GetTicket(api.ctx, &activev1.GetTicketRequest{Id: late}); ticket.GetState() != activev1.State_STATE_QUEUED {
		t.Errorf("an order accepted after SIGTERM: %v, %v", ticket, err)
	}

	server.Terminate()
	if code := server.Wait(); code != -1 {
		t.Errorf("a second SIGTERM should end the process at once, but it exited %d", code)
	}
	server.Restart()
	webhook.next(t).confirm()
	api.awaitSuccess(late)
}

func TestDrainLetsRunningOrdersFinish(t *testing.T) {
	webhook := newHeldWebhook(t)
	server := harness.Start(t, "--fulfill-url", webhook.url, "--drain=1h")
	api, health := stubsOf(t, server.Conn()), watchHealth(t, server)
	watch := api.watch(api.order(1))
	request := webhook.next(t)

	server.Terminate()
	if _, err := endOf(health); status.Code(err) != codes.Unavailable {
		t.Errorf("the health watch ended with %v", err)
	}
	if code, _ := fetchPage(t, server, "/readyz"); code != http.StatusServiceUnavailable {
		t.Errorf("/readyz during the drain: %d", code)
	}
	request.confirm()
	if last, err := endOf(watch); last.GetState() != activev1.State_STATE_SUCCEEDED {
		t.Errorf("the watch ended with %v, %v", last, err)
	}
	if code := server.Wait(); code != 0 {
		t.Errorf("exit code %d", code)
	}
}
