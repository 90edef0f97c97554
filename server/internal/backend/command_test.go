//go:build unix

package backend

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/orderd/orderd/active"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/text"
	"github.com/orderd/orderd/service"
)

func file(t *testing.T, content string, mode os.FileMode) string {
	t.Helper()
	// A process forked while the file is open would make it "busy" to run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	// The name is one that a shell would take apart.
	path := filepath.Join(t.TempDir(), "my $backend")
	check(t, os.WriteFile(path, []byte(content), mode))
	return path
}

func script(t *testing.T, body string) string {
	t.Helper()
	return file(t, "#!/bin/sh\n"+body+"\n", 0o700)
}

func TestACommandThatCannotRunFailsAtStartUp(t *testing.T) {
	for path, want := range map[string]string{
		filepath.Join(t.TempDir(), "gone"): "no such file",
		t.TempDir():                        "is a directory",
		file(t, "#!/bin/sh\n", 0o600):      "chmod +x",
		file(t, "#!/bin/sh\r\n", 0o700):    "CRLF",
		file(t, "#!/bin/gone -e\n", 0o700): "interpreter is missing: stat /bin/gone",
		file(t, "echo hello\n", 0o700):     "must start with a line like #!/bin/sh",
		file(t, "", 0o700):                 "must start with a line like #!/bin/sh",

		file(t, "\uFEFF#!/bin/sh\n", 0o700):  "byte order mark",
		file(t, "\xff\xfe#\x00!\x00", 0o700): "in UTF-8",
	} {
		if _, err := New(Config{FulfillCommand: path}, service.Default{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOnlyACommandThatDoesNotStartIsUnsent(t *testing.T) {
	t.Parallel()
	path := script(t, "exit 127")
	backend := newBackend(t, Config{FulfillCommand: path})
	wantUnsent(t.Context(), t, backend, false)
	r := newRig(t, Config{FulfillCommand: path}, active.Config{})
	check(t, os.Remove(path))
	wantUnsent(t.Context(), t, backend, true)
	r.expect(plain(1), retried("the command did not start: *"))
}

func TestCommandGetsTheEventAsOneLine(t *testing.T) {
	t.Parallel()
	const account = `$(echo a); "b" 'c'`
	r := newRig(t, Config{FulfillCommand: script(t, `read -r line && printf %s "$line"`), DetailsCommand: "cat"}, active.Config{})
	r.submit(&ordersv1.OrderRequest{Account: account, OrderId: 7, Metadata: map[string]string{"note": "two\nlines"}})
	order := r.find(7)
	for want, echoed := range map[string]string{"order.fulfill": order.GetReceipt(), "order.details": order.GetDetails()} {
		var got struct {
			Type string
			Data struct{ OrderID, Account string }
		}
		check(t, json.Unmarshal([]byte(echoed), &got))
		if got.Type != want || got.Data.OrderID != "7" || got.Data.Account != account {
			t.Errorf("got %s, want %s of order 7", echoed, want)
		}
	}
}

func TestCommandEnvironment(t *testing.T) {
	for _, name := range []string{
		"ORDERD_ADMIN_TOKEN", "ORDERD_ATTEMPT", "ORDERD_WORK_ID", "TRACEPARENT", "TRACESTATE", "SHOP_KEY",
		"ORDERCTL_SERVER", "ORDERCTL_TOKEN", "ORDERCTL_TOKEN_FILE",
		"OTEL_SERVICE_NAME", "OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS",
	} {
		t.Setenv(name, "inherited")
	}
	limits, traceparent := tracing(t)
	r := newRig(t, Config{FulfillCommand: script(t, `env | grep -E '^(ORDERD_|TRACE)|=inherited$'`)}, limits)
	order, ticket := r.settle(plain(1))
	got := slices.Sorted(strings.FieldsSeq(order.GetReceipt()))
	want := []string{
		"ORDERCTL_SERVER=inherited", "ORDERD_ATTEMPT=1", "ORDERD_TICKET_ID=" + ticket.GetId(), "ORDERD_WORK_ID=" + order.GetWorkId(),
		"OTEL_SERVICE_NAME=inherited", "SHOP_KEY=inherited", "TRACEPARENT=" + traceparent(),
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestPGPASSWORDIsInheritedUnlessItOpensTheStore(t *testing.T) {
	t.Setenv("PGPASSWORD", "hunter2")
	for store, want := range map[string]bool{
		"postgres://orderd@db/orderd":             false,
		"postgresql://orderd@db1,db2/orderd":      false,
		"postgres://orderd:hunter2@db/orderd":     false,
		"postgres://orderd:another@db/orderd":     true,
		"postgres://orderd@db/x?password=another": true,
		"/var/lib/orderd/orderd.db":               true,
	} {
		if got := slices.Contains(inheritedEnvironment(store), "PGPASSWORD=hunter2"); got != want {
			t.Errorf("with the store %s, PGPASSWORD is inherited: %t", store, got)
		}
	}
}

func TestWhateverACommandDoesItsOrderEndsReadably(t *testing.T) {
	t.Parallel()
	const flood = `head -c 100000000 /dev/zero`
	testCommands(t, map[string]commandCase{
		"exit 0":             {`cat >/dev/null; echo working >&2; echo parcel 7`, confirmed("parcel 7\n")},
		"exit 65":            {`echo ignored; printf 'checking\nsold out\r\n\n' >&2; exit 65`, rejected("sold out")},
		"exit 65 mid-line":   {`printf 'checking\nsold out' >&2; exit 65`, rejected("sold out")},
		"exit 65 in silence": {`exit 65`, rejected("the command ended with exit status 65")},
		"exit 1":             {`echo no database >&2; exit 1`, retried("the command ended with exit status 1: no database")},
		"exit 202":           {`exit 202`, retried("the command ended with exit status 202 (if the backend will call back, start orderd with --callback-timeout)")},
		"a signal":           {`echo parcel 7; kill -KILL $$`, retried("the command ended with signal: killed")},

		"never reads its input and exits": {`printf done`, confirmed("done")},

		"100 MB of output":         {flood, confirmed(cut("\uFFFD", text.MaxReply))},
		"100 MB of output, exit 1": {flood + `; exit 1`, retried("the command ended with exit status 1")},
		"100 MB of errors":         {flood + ` >&2; exit 65`, rejected(cut("\uFFFD", text.MaxNote))},

		"NUL and invalid UTF-8":             {`printf 'a\000b\377c'`, confirmed("a\uFFFDb\uFFFDc")},
		"NUL and invalid UTF-8 in a reason": {`printf 'a\000b\377c\n' >&2; exit 65`, rejected("a\uFFFDb\uFFFDc")},
		"a cut through a character":         {`printf ` + strings.Repeat("€", 30000), confirmed(cut("€", text.MaxReply))},
	})
}

type commandCase struct {
	script string
	want   ending
}

// testCommands runs each script for one order, between orders that succeed.
func testCommands(t *testing.T, cases map[string]commandCase) {
	for name, test := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// dd takes just enough of the input to tell whose order it is.
			path := script(t, `dd bs=200 count=1 2>/dev/null | grep -q victim || exec printf fine`+"\n"+test.script)
			newRig(t, Config{FulfillCommand: path}, test.want.limits()).expectContained(test.want)
		})
	}
}

func TestLinesOfErrorsAreHeartbeatsAndProgress(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{FulfillCommand: script(t, `echo picking >&2; echo packing >&2; while :; do echo >&2; sleep 0.1; done`)}, active.Config{})
	id := r.submit(plain(1))
	r.watch(id, func(t *activev1.Ticket) bool { return t.GetProgress() == "packing" })
	before := r.heartbeat(id)
	r.eventually("a blank line is heard", func() bool { return r.heartbeat(id).After(before) })
}

func TestAProcessLeftBehindDoesNotHoldTheOrder(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{FulfillCommand: script(t, `sleep 600 & printf $!`)}, active.Config{})
	order, _ := r.settle(plain(1))
	pid, err := strconv.Atoi(order.GetReceipt())
	check(t, err)
	check(t, syscall.Kill(pid, syscall.SIGKILL))
}
