//go:build integration && unix

package test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/test/internal/harness"
)

func TestTheWatchdogDemoRunsAsDocumented(t *testing.T) {
	t.Chdir(harness.Root())
	orderctl := harness.Binary(t, "./cmd/orderctl")
	// The page's own store would stay in the checkout, and the next run would find the order done.
	flags := append(strings.Fields(pageBlock(t, "README.md", "go run ./cmd/orderd ")), "--store="+filepath.Join(t.TempDir(), "orderd.db"))
	server := harness.StartEnv(t, []string{"ORDERD_NODE=shop"}, flags...)
	shopper := newShopper(t, server)
	args, documented, _ := strings.Cut(pageBlock(t, "README.md", "$ go run ./cmd/orderctl "), "\n")
	cmd := exec.CommandContext(shopper.ctx, orderctl, strings.Fields(args)...)
	cmd.Env = append(os.Environ(), "ORDERCTL_SERVER="+server.Addr)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}

	// A stream may skip states that pass, but not the end of an attempt.
	lasting := func(output string) []string {
		return slices.DeleteFunc(strings.Split(maskRun(output), "\n"), func(line string) bool {
			return strings.Contains(line, " running ") || strings.Contains(line, " retrying ")
		})
	}
	if !slices.Equal(lasting(string(output)), lasting(documented)) || !strings.Contains(string(output), "attempt 1 stalled") {
		t.Errorf("got\n%s\nbut the page shows\n%s", output, documented)
	}

	ticket, err := shopper.Tickets.GetTicket(shopper.ctx, &activev1.GetTicketRequest{Id: shopper.outcome(42).GetTicketId()})
	if err != nil || len(ticket.GetAttempts()) != 2 {
		t.Fatalf("want two attempts, got %v, %v", ticket, err)
	}
	first, second := ticket.GetAttempts()[0], ticket.GetAttempts()[1]
	if first.GetOutcome() != activev1.Outcome_OUTCOME_STALLED || !strings.Contains(first.GetStack(), "command.(*Command).Run") ||
		second.GetOutcome() != activev1.Outcome_OUTCOME_SUCCEEDED || second.GetWorker() == first.GetWorker() {
		t.Errorf("want a stall in the command and then success on another worker, got %v", ticket)
	}
}

func TestTheExampleShipsOnceWhenItsCallbackIsLost(t *testing.T) {
	shop, api := startPianoShop(t, "wrong", "1s", "100ms", "--retry-min=10ms", "--retry-max=10ms", "--max-attempts=10000")
	_, err := api.Order(api.ctx, orderFor("#1", "piano"))
	noError(t, err)
	shop.AwaitLog(`ALERT: order "#1" has shipped as parcel 1, but the callback failed`)
	shop.AwaitLog(`notified of order.confirmed`)
	if order := api.numbered("#1"); order.GetReceipt() != "parcel 1" || strings.Count(shop.Log(), "handed to the warehouse") != 1 {
		t.Errorf("got %v, and the shop logged:\n%s", order, shop.Log())
	}
}

func TestACommandThatDrawsAProgressBarIsNotSilent(t *testing.T) {
	t.Parallel()
	script := backendScript(t, `for step in $(seq 30); do printf '%s of 30\r' "$step" >&2; sleep 0.1; done`)
	api := stubsOf(t, harness.Start(t, "--fulfill-command="+script, "--heartbeat-timeout=2s", "--max-attempts=1").Conn())
	api.awaitSuccess(api.order(1))
}
