package test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/orderd/orderd/test/internal/harness"
)

// An operator runs the real orderctl against some servers.
type operator struct {
	t       *testing.T
	servers string
}

func (o operator) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, harness.Binary(o.t, "./cmd/orderctl"), args...)
	cmd.Env = append(os.Environ(), "ORDERCTL_SERVER="+o.servers, "ORDERCTL_CONNECT_TIMEOUT="+harness.Patience.String())
	return cmd
}

// start runs orderctl in the background.
func (o operator) start(args ...string) *harness.Process {
	o.t.Helper()
	return harness.Spawn(o.t, o.command(o.t.Context(), args...))
}

// run runs orderctl to its end, which must be with the given exit code.
func (o operator) run(exit int, args ...string) ctlOutput {
	o.t.Helper()
	return o.pipe("", exit, args...)
}

// pipe is run with a standard input.
func (o operator) pipe(input string, exit int, args ...string) ctlOutput {
	o.t.Helper()
	harness.Binary(o.t, "./cmd/orderctl") // The build is not part of the wait.
	ctx, cancel := context.WithTimeout(o.t.Context(), harness.Patience)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := o.command(ctx, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != exit {
		o.t.Fatalf("orderctl %.200q: %v, want exit %d\n%s%s", args, err, exit, &stdout, &stderr)
	}
	return ctlOutput{o.t, stdout.String(), stderr.String()}
}

// ticketOf returns the id of an order's ticket.
func (o operator) ticketOf(order string) string {
	o.t.Helper()
	return o.run(0, "get", order, "--json").column("ticketId")
}

// await runs orderctl again and again until it prints the pattern, for what no
// command can wait for.
func (o operator) await(pattern string, args ...string) ctlOutput {
	o.t.Helper()
	wanted := regexp.MustCompile("(?m)" + pattern)
	for deadline := time.Now().Add(harness.Patience); ; time.Sleep(20 * time.Millisecond) {
		if output := o.run(0, args...); wanted.MatchString(output.stdout) {
			return output
		} else if time.Now().After(deadline) {
			o.t.Fatalf("orderctl %q never printed %s, and last printed:\n%s", args, pattern, output.stdout)
		}
	}
}

type ctlOutput struct {
	t              *testing.T
	stdout, stderr string
}

// prints checks that stdout matches each regular expression.
func (o ctlOutput) prints(patterns ...string) ctlOutput {
	o.t.Helper()
	return o.match(o.stdout, patterns)
}

// warns checks that stderr matches each regular expression.
func (o ctlOutput) warns(patterns ...string) ctlOutput {
	o.t.Helper()
	return o.match(o.stderr, patterns)
}

func (o ctlOutput) match(text string, patterns []string) ctlOutput {
	o.t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
			o.t.Errorf("no %s in:\n%s", pattern, text)
		}
	}
	return o
}

// column returns one string field of every JSON line, joined by spaces.
func (o ctlOutput) column(field string) string {
	o.t.Helper()
	var values []string
	for line := range strings.Lines(o.stdout) {
		var object map[string]json.RawMessage
		var value string
		if json.Unmarshal([]byte(line), &object) != nil || json.Unmarshal(object[field], &value) != nil {
			o.t.Fatalf("no string %s in %s", field, line)
		}
		values = append(values, value)
	}
	return strings.Join(values, " ")
}

func (o ctlOutput) lists(field, want string) {
	o.t.Helper()
	if got := o.column(field); got != want {
		o.t.Errorf("%s: got %q, want %q", field, got, want)
	}
}

func importFile(t *testing.T, content string) (path string) {
	t.Helper()
	return namedFile(t, "orders.jsonl", content)
}

func namedFile(t *testing.T, name, content string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// controlCodes would clear the screen, set the title and turn the text around.
const controlCodes = "\x1b[2J\x1b]0;title\a\u009b31m\u202e\x7f\rgone"

// A moodyBackend treats an order by the start of its account's name.
type moodyBackend struct {
	flag     string // Makes orderd use it.
	repaired atomic.Bool
	release  chan struct{}
}

func newMoodyBackend(t *testing.T) *moodyBackend {
	b := &moodyBackend{release: make(chan struct{})}
	webhook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		var event struct{ Data struct{ Account string } }
		_ = json.Unmarshal(body, &event)
		mood, _, _ := strings.Cut(event.Data.Account, "-")
		switch {
		case mood == "broke":
			w.Header().Set("Orderd-Verdict", "rejected")
			w.Header().Set("Orderd-Verdict", "rejected")
			http.Error(w, "card declined", http.StatusPaymentRequired)
		case mood == "garbled":
			w.Header().Set("Orderd-Verdict", "rejected")
			w.Header().Set("Orderd-Verdict", "rejected")
			http.Error(w, controlCodes, http.StatusUnprocessableEntity)
		case mood == "unlucky" && !b.repaired.Load():
			http.Error(w, "down", http.StatusServiceUnavailable)
		case mood == "later":
			w.WriteHeader(http.StatusAccepted)
		case mood == "slow":
			select {
			case <-b.release:
			case <-r.Context().Done():
			}
			fallthrough
		default:
			_, _ = io.WriteString(w, "paid")
		}
	}))
	t.Cleanup(webhook.Close)
	b.flag = "--fulfill-url=" + webhook.URL
	return b
}
