package test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/grpc/codes"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/test/internal/harness"
)

// serves is what firstWords returns for a server that starts.
const serves = "msg=serving"

// firstWords starts orderd on a new store, and returns its refusal or else serves.
func firstWords(t *testing.T, env []string, flags ...string) string {
	t.Helper()
	cmd := exec.Command(harness.Binary(t, "./cmd/orderd"), serveFlags(newSQLitePath(t), flags...)...)
	cmd.Env = append(os.Environ(), env...)
	process := harness.Spawn(t, cmd)
	defer process.Kill()
	said := process.AwaitLog(`orderd: error: .*\n|` + serves)[0]
	if said != serves && process.Wait() != 1 {
		t.Errorf("orderd did not exit 1 after: %s", said)
	}
	return said
}

// Each start lacks a backend, the last thing to be checked before a port is opened. So none listens off loopback.
func TestTokensOffLoopbackNeedTLSOrPlaintext(t *testing.T) {
	for flags, want := range map[string]string{
		"--listen=:0":             "--listen :0 is not loopback, so tokens would cross",
		"--listen=:0 --insecure":  "--plaintext",
		"--listen=:0 --plaintext": "no fulfilment backend",
		"--http-listen=:0 --store=postgres://127.0.0.1/none": "--http-listen :0 is not loopback, so tokens would cross",
	} {
		if said := firstWords(t, []string{"ORDERD_CLIENT_TOKEN=shop"}, strings.Fields(flags)...); !strings.Contains(said, want) {
			t.Errorf("%s: got %q, want %q", flags, said, want)
		}
	}
}

func TestRepliesAreStrictUnlessTurnedOff(t *testing.T) {
	login := webhookAt(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<!DOCTYPE html><title>Sign in</title>") })
	for _, test := range []struct {
		env, flags string
		want       ordersv1.Status
	}{
		{want: ordersv1.Status_STATUS_FAILED},
		{flags: "--no-strict-replies", want: ordersv1.Status_STATUS_CONFIRMED},
		{env: "ORDERD_STRICT_REPLIES=false", want: ordersv1.Status_STATUS_CONFIRMED},
		{env: "ORDERD_STRICT_REPLIES=false", flags: "--strict-replies", want: ordersv1.Status_STATUS_FAILED},
	} {
		t.Run(test.env+test.flags, func(t *testing.T) {
			shopper := newShopper(t, harness.StartEnv(t, strings.Fields(test.env), append(strings.Fields(test.flags), "--fulfill-url="+login, "--max-attempts=1")...))
			shopper.buy(1, "tea")
			if got := shopper.outcome(1); got.GetStatus() != test.want {
				t.Errorf("got %v, want %v", got, test.want)
			}
		})
	}
}

func TestHealthAnswersForEveryService(t *testing.T) {
	probe := healthv1.NewHealthClient(harness.Start(t).Conn())
	for _, service := range []string{"", "orders.v1.OrderService", "active.v1.TicketService", "active.v1.PoolService", "active.v1.AuditService"} {
		if got, err := probe.Check(t.Context(), &healthv1.HealthCheckRequest{Service: service}); got.GetStatus() != healthv1.HealthCheckResponse_SERVING {
			t.Errorf("%q: %v, %v", service, got, err)
		}
	}
}

func TestAStrayVariableStopsAServerWithoutABackend(t *testing.T) {
	const kubernetes = "ORDERD_PORT=tcp://127.0.0.1:1 ORDERD_PORT_50051_TCP_ADDR=127.0.0.1 ORDERD_SERVICE_HOST=127.0.0.1 " +
		"ORDERD_SERVICE_PORT_GRPC=1 ORDERD_DB_SERVICE_PORT=1"
	backend := answering(t, http.StatusOK)
	for env, want := range map[string]string{
		"ORDERD_FULFIL_URL=" + backend + "/" + hush:                        `"ORDERD_FULFIL_URL" is not a variable`,
		"ORDERD_FULFILL_URL=":                                              "ORDERD_FULFILL_URL is empty",
		"ORDERD_FULFILL_COMMAND=":                                          "ORDERD_FULFILL_COMMAND is empty",
		"ORDERD_FULFIL_URL=x ORDERD_NO_BACKEND=true":                       serves,
		"ORDERD_OTHER=x ORDERD_DETAILS_URL= ORDERD_FULFILL_URL=" + backend: serves,
		"ORDERD_HTTP_LISTEN= ORDERD_WORKERS=2":                             serves,
		kubernetes:                                                         serves,
	} {
		if said := firstWords(t, strings.Fields(env)); !strings.Contains(said, want) || strings.Contains(said, hush) {
			t.Errorf("%s: got %q, want %q", env, said, want)
		}
	}
}

func TestASlipWithATokenStopsStartUp(t *testing.T) {
	for env, want := range map[string]string{
		"ORDERD_ADMIN_TOKEN=":                                                        "ORDERD_ADMIN_TOKEN is empty and no other token",
		"ORDERD_CLIENT_TOKEN_FILE=":                                                  "ORDERD_CLIENT_TOKEN_FILE is empty and no other token",
		"ORDERD_ADMIN_TOKEN= ORDERD_PLACEHOLDER_TOKEN=x":                             "ORDERD_ADMIN_TOKEN is empty and no other token",
		"ORDERD_ADMIN_TOKEN= ORDERD_CLIENT_TOKEN=shop":                               serves,
		"ORDERD_ADMIN_TOKEN_FILE=" + tokenFile(t, "ada "+hush+"-9c1f0e6a52d84b7f\n"): "the token comes first",
	} {
		if said := firstWords(t, strings.Fields(env), "--no-backend"); !strings.Contains(said, want) || strings.Contains(said, hush) {
			t.Errorf("%s: got %q, want %q", env, said, want)
		}
	}
}

func TestABadTokenFileKeepsNoOtherFilesTokenAlive(t *testing.T) {
	clients, admins := tokenFile(t, "revoked"), tokenFile(t, "boss")
	server := harness.Start(t, "--client-token-file", clients, "--admin-token-file", admins)
	noError(t, os.WriteFile(clients, []byte("# revoked"), 0o600))
	noError(t, os.Remove(admins))
	noError(t, syscall.Kill(server.PID(), syscall.SIGHUP))
	server.AwaitLog("token files not reloaded")
	wantTokens(t, server, map[string]bool{"revoked": false, "boss": true})
}

func tokenFile(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "tokens")
	noError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// wantTokens checks which tokens the server knows.
func wantTokens(t *testing.T, server *harness.Server, known map[string]bool) {
	t.Helper()
	api := stubsOf(t, server.Conn())
	for token, want := range known {
		if _, err := api.withHeader("authorization", "Bearer "+token).tryOrder(1); (status.Code(err) != codes.Unauthenticated) != want {
			t.Errorf("an order with the token %q: %v", token, err)
		}
	}
}
