//go:build unix

package test

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/orderd/orderd/test/internal/harness"
)

// A pipedServer logs to a pipe, which is read no further than the line that
// gives its addresses.
type pipedServer struct {
	*exec.Cmd
	stubs
	log      *os.File
	httpAddr string
}

func startPiped(t *testing.T, pkg string, flags ...string) pipedServer {
	t.Helper()
	log, stderr, err := os.Pipe()
	noError(t, err)
	t.Cleanup(func() { _ = log.Close() })
	cmd := exec.Command(harness.Binary(t, pkg), append(flags, "--listen=127.0.0.1:0", "--http-listen=127.0.0.1:0", "--store="+newSQLitePath(t))...)
	cmd.Stderr = stderr
	noError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Process.Kill() })
	noError(t, stderr.Close())

	var serving []string
	for lines := bufio.NewScanner(log); serving == nil; {
		if !lines.Scan() {
			t.Fatal("the server did not start")
		}
		serving = regexp.MustCompile(`serving listen=(\S+) http=(\S+)`).FindStringSubmatch(lines.Text())
	}
	conn, err := grpc.NewClient(serving[1], grpc.WithTransportCredentials(insecure.NewCredentials()))
	noError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return pipedServer{cmd, stubsOf(t, conn), log, serving[2]}
}

// dropsLines reports whether /metrics counts any dropped log lines.
func (s pipedServer) dropsLines() bool {
	_, metrics := fetchPage(s.t, &harness.Server{HTTPAddr: s.httpAddr}, "/metrics")
	return regexp.MustCompile(`(?m)^orderd_log_lines_dropped_total [1-9]`).MatchString(metrics)
}

// floodLog makes calls that are refused, and so logged, until lines are dropped.
func (s pipedServer) floodLog() {
	for !s.dropsLines() {
		for range 500 {
			if _, err := s.tryOrder(0); err == nil || s.ctx.Err() != nil {
				s.t.Fatalf("want a refusal, got %v", err)
			}
		}
	}
}

func (s pipedServer) exitCode() int {
	exited := make(chan error, 1)
	go func() { exited <- s.Wait() }()
	_ = receiveFrom(s.t, exited)
	return s.ProcessState.ExitCode()
}

func TestNothingThatHappensToTheLogStopsOrdersOrAShutdown(t *testing.T) {
	for _, reader := range []string{"stalls", "is gone"} {
		t.Run("the reader "+reader, func(t *testing.T) {
			server := startPiped(t, "./cmd/orderd")
			if reader == "is gone" {
				noError(t, server.log.Close())
			}
			server.floodLog()
			server.awaitSuccess(server.order(1))
			noError(t, server.Process.Signal(syscall.SIGTERM))
			if code := server.exitCode(); code != 0 {
				t.Errorf("exit code %d, want 0", code)
			}
		})
	}
}

func TestAProgramThatEmbedsTheServerOutlivesItsLogsReader(t *testing.T) {
	server := startPiped(t, "./test/internal/stuckd")
	noError(t, server.log.Close())
	server.floodLog()
	server.order(1)
}

func TestALogThatIsReadAgainTellsWhatItLostAndEndsProperly(t *testing.T) {
	server := startPiped(t, "./cmd/orderd")
	server.floodLog()
	noError(t, server.Process.Signal(syscall.SIGTERM))
	log, err := io.ReadAll(server.log)
	noError(t, err)
	if !strings.Contains(string(log), "log lines were dropped") || !strings.HasSuffix(string(log), "msg=stopped\n") {
		t.Errorf("the log ends:\n%s", log[max(0, len(log)-1000):])
	}
}

func TestAServerThatCannotPrintWhyItFailedStillExits(t *testing.T) {
	log, stderr, err := os.Pipe()
	noError(t, err)
	defer log.Close()
	defer stderr.Close()
	// The complaint quotes the flag, which is more than a pipe holds.
	cmd := exec.Command(harness.Binary(t, "./cmd/orderd"), "--"+strings.Repeat("x", 100_000))
	cmd.Stderr = stderr
	noError(t, cmd.Start())
	defer func() { _ = cmd.Process.Kill() }()
	if code := (pipedServer{Cmd: cmd, stubs: stubs{t: t}}).exitCode(); code != 1 {
		t.Errorf("exit code %d, want 1", code)
	}
}

func TestSIGHUPLeavesAnOrderRunning(t *testing.T) {
	webhook := newHeldWebhook(t)
	server := harness.Start(t, "--fulfill-url="+webhook.url)
	api := stubsOf(t, server.Conn())
	ticket := api.order(1)
	request := webhook.next(t)
	noError(t, syscall.Kill(server.PID(), syscall.SIGHUP))
	server.AwaitLog("SIGHUP")
	request.confirm()
	if attempts := api.awaitSuccess(ticket).GetAttemptCount(); attempts != 1 {
		t.Errorf("%d attempts, want 1", attempts)
	}
	server.Stop()
}

// A signal that orderd ignored, rather than caught, would be ignored by its commands too.
func TestCommandsStillDieOfSIGHUPAndSIGPIPE(t *testing.T) {
	script := backendScript(t, `for signal in HUP PIPE; do sh -c "kill -$signal \$\$; echo survived $signal"; done; true`)
	shopper := newShopper(t, harness.Start(t, "--fulfill-command="+script))
	shopper.buy(1, "tea")
	if got := shopper.outcome(1); got.GetReceipt()+got.GetReason() != "" {
		t.Errorf("got %v", got)
	}
}

func TestTracesGoOutAsJSONAndToTheConsoleInSpiteOfStrayCommas(t *testing.T) {
	exports := make(chan string, 16)
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		exports <- r.Header.Get("Content-Type") + " " + r.Header.Get("Tenant") + " " + string(body)
	}))
	t.Cleanup(collector.Close)
	server := harness.StartEnv(t, []string{
		"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.URL,
		"OTEL_EXPORTER_OTLP_PROTOCOL=http/json",
		"OTEL_TRACES_EXPORTER=otlp,console,",
		"OTEL_EXPORTER_OTLP_HEADERS=tenant=shop,",
		"OTEL_RESOURCE_ATTRIBUTES=team=checkout,",
		"OTEL_BSP_SCHEDULE_DELAY=20",
	}, "--log-format=json")
	stubsOf(t, server.Conn()).order(1)
	if export := receiveFrom(t, exports); !strings.HasPrefix(export, "application/json shop {") || !strings.Contains(export, "checkout") {
		t.Errorf("the collector got %s", export)
	}
	server.AwaitLog(`"Name":"orders.v1.OrderService/Order"`)
	server.Stop()
	for line := range strings.Lines(server.Log()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("not JSON: %s", line)
		}
	}
}

func TestRiskySecretsGetAWarningAtStartUp(t *testing.T) {
	server := harness.StartEnv(t, []string{"ORDERCTL_TOKEN=hunter2"}, "--fulfill-command="+backendScript(t, `printf %s "$ORDERCTL_TOKEN"`),
		"--details-url="+webhookAt(t, func(http.ResponseWriter, *http.Request) {}), "--webhook-secret=whsec_c2hvcnQ=")
	for _, warning := range []string{"commands inherit ORDERCTL_TOKEN", "secret under 24 bytes"} {
		if !strings.Contains(server.Log(), warning) {
			t.Errorf("the log lacks %q", warning)
		}
	}
	shopper := newShopper(t, server)
	shopper.buy(1, "tea")
	if got := shopper.outcome(1); got.GetReceipt() != "hunter2" {
		t.Errorf("the command did not get the token: %v", got)
	}
}

func TestACommandThatDrawsAProgressBarIsNotSilent(t *testing.T) {
	t.Parallel()
	script := backendScript(t, `for step in $(seq 30); do printf '%s of 30\r' "$step" >&2; sleep 0.1; done`)
	api := stubsOf(t, harness.Start(t, "--fulfill-command="+script, "--heartbeat-timeout=2s", "--max-attempts=1").Conn())
	api.awaitSuccess(api.order(1))
}
