package test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/text"
	"github.com/orderd/orderd/test/internal/harness"
)

func TestACommandDiesWithAKilledServer(t *testing.T) {
	server := harness.Start(t, "--fulfill-command="+backendScript(t, `trap '' TERM HUP; echo $$ >&2; exec sleep 600`))
	shopper := newShopper(t, server)
	future, err := shopper.Order(shopper.ctx, &ordersv1.OrderRequest{Account: "hello", OrderId: 1})
	if err != nil {
		t.Fatal(err)
	}
	var pid int
	for update, err := range future.Updates(shopper.ctx) {
		if err != nil {
			t.Fatal(err)
		}
		if pid, err = strconv.Atoi(update.Ticket.GetProgress()); err == nil {
			break
		}
	}

	server.Kill()
	// An orphan stays a zombie where nothing reaps it, but loses its command line.
	for {
		line, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		if err != nil || len(line) == 0 {
			return
		}
		select {
		case <-shopper.ctx.Done():
			t.Fatalf("%q outlived the server", line)
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// peakResident returns the most memory that a process has ever held, in bytes.
func peakResident(t *testing.T, pid int) int {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		t.Fatal(err)
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int
	if _, err := fmt.Sscan(rest, &kibibytes); err != nil {
		t.Fatal(err)
	}
	return kibibytes << 10
}

func TestFloodingBackendsCostLittleMemory(t *testing.T) {
	const floods, size = 4, 100_000_000
	webhook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		chunk := strings.Repeat("x", size/1000)
		for range 1000 {
			_, _ = io.WriteString(w, chunk)
		}
	}))
	t.Cleanup(webhook.Close)
	flood := fmt.Sprintf("head -c %d /dev/zero", size)
	for name, flag := range map[string]string{
		"webhook": "--fulfill-url=" + webhook.URL,
		"command": "--fulfill-command=" + backendScript(t, flood+"; "+flood+" >&2"),
	} {
		t.Run(name, func(t *testing.T) {
			server := harness.Start(t, flag)
			shopper := newShopper(t, server)
			before := peakResident(t, server.PID())
			for id := range int64(floods) {
				shopper.buy(id+1, "tea")
			}
			for id := range int64(floods) {
				if got := shopper.outcome(id + 1); !strings.HasSuffix(got.GetReceipt(), text.CutMark) {
					t.Errorf("want a cut receipt, got %v: %s", got.GetStatus(), got.GetReason())
				}
			}
			grown := peakResident(t, server.PID()) - before
			t.Logf("memory grew by %d MB", grown/1e6)
			if grown > size/2 {
				t.Error("that is more than half of one flood")
			}
		})
	}
}
