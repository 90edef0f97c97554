package test

import (
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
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
