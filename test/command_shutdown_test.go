//go:build integration && unix

package test

import (
	"runtime"
	"strconv"
	"syscall"
	"testing"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/test/internal/harness"
)

// startCommand returns a server whose one order is in its only attempt, and the
// process group of the command. A later attempt would succeed at once.
func startCommand(t *testing.T, trap string) (server *harness.Server, group int) {
	script := backendScript(t, `[ "$ORDERD_ATTEMPT" = 1 ] || exit 0`+"\n"+trap+"\n"+`echo $$ >&2; while :; do sleep 0.05; done`)
	server = harness.Start(t, "--fulfill-command="+script, "--max-attempts=1", "--drain=1h")
	api := stubsOf(t, server.Conn())
	watch, err := api.WatchTicket(api.ctx, &activev1.WatchTicketRequest{Id: api.order(1)})
	noError(t, err)
	for group == 0 {
		ticket, err := watch.Recv()
		noError(t, err)
		group, _ = strconv.Atoi(ticket.GetProgress())
	}
	return server, group
}

// systemd, for one, signals every process of a service.
func TestSIGTERMThatReachesTheCommandTooCostsNoAttempt(t *testing.T) {
	for ending, trap := range map[string]string{"dies": "", "exits 1": `trap 'exit 1' TERM`} {
		for _, first := range []string{"orderd", "the command"} {
			t.Run("the command "+ending+", and "+first+" notices first", func(t *testing.T) {
				server, group := startCommand(t, trap)
				if first == "orderd" {
					server.Terminate()
					server.AwaitLog("shutting down")
					noError(t, syscall.Kill(-group, syscall.SIGTERM))
				} else {
					noError(t, syscall.Kill(-group, syscall.SIGTERM))
					// The process is gone once orderd has collected its exit status.
					for syscall.Kill(group, 0) == nil {
						runtime.Gosched()
					}
					server.Terminate()
				}
				if code := server.Wait(); code != 0 {
					t.Errorf("exit code %d", code)
				}

				server.Restart()
				api := stubsOf(t, server.Conn())
				if attempts := api.awaitSuccess(api.order(1)).GetAttempts(); attempts[0].GetOutcome() != activev1.Outcome_OUTCOME_RELEASED {
					t.Errorf("attempts: %v", attempts)
				}
			})
		}
	}
}

func TestSIGTERMThatReachesOnlyTheCommandCostsAnAttempt(t *testing.T) {
	server, group := startCommand(t, "")
	noError(t, syscall.Kill(-group, syscall.SIGTERM))
	if got := newShopper(t, server).outcome(1); got.GetStatus() != ordersv1.Status_STATUS_FAILED {
		t.Errorf("got %v", got)
	}
}

func TestARejectionDuringAShutdownStands(t *testing.T) {
	server, group := startCommand(t, `trap 'exit 65' TERM`)
	server.Terminate()
	server.AwaitLog("shutting down")
	noError(t, syscall.Kill(-group, syscall.SIGTERM))
	server.Wait()
	server.Restart()
	if got := newShopper(t, server).outcome(1); got.GetStatus() != ordersv1.Status_STATUS_REJECTED {
		t.Errorf("got %v", got)
	}
}
