//go:build integration && unix

package test

import (
	"bufio"
	"io"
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
