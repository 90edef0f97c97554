package test

import (
	"fmt"
	"strings"
	"testing"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/testenv"
	"github.com/orderd/orderd/test/internal/harness"
)

// trySetLimit sets a limit on orders.
func (s stubs) trySetLimit(l *activev1.Limit) error {
	l.Method = ordersv1.OrderService_Order_FullMethodName
	return onlyError(s.SetLimit(s.ctx, &activev1.SetLimitRequest{Limit: l}))
}

// importOrders imports one account's orders with the ids from 1 to count.
func (o operator) importOrders(account string, count int) {
	o.t.Helper()
	var lines strings.Builder
	for id := 1; id <= count; id++ {
		fmt.Fprintf(&lines, `{"orderId":%d,"account":%q}`+"\n", id, account)
	}
	o.run(0, "import", importFile(o.t, lines.String()))
}

func TestLimitsSurviveAKillABackupAndACopy(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, there string) {
		origin := harness.Start(t)
		ctl := operator{t, origin.Addr}
		ctl.run(0, "limit", "--rate=500/s")
		ctl.run(0, "pool", "pause", "--account=bigco")
		ctl.run(0, "order", "1", "--account=bigco")
		wantKept := func(server *harness.Server, newOrder string) {
			t.Helper()
			ctl := operator{t, server.Addr}
			ctl.run(0, "limit").showsLimits("all orders|500/s|-|-|-", `orders of account "bigco"|-|-|-|paused`)
			ctl.run(0, "order", newOrder, "--account=other", "--wait")
			ctl.run(0, "get", "1").prints(`Waiting for +the end of a pause`, `Attempts +0`)
		}
		origin.Restart()
		wantKept(origin, "2")

		backup, back := newSQLitePath(t), newSQLitePath(t)
		mustRun(t, "backup", "--store", origin.Store, backup)
		mustRun(t, "copy", "--from", backup, "--to", there)
		mustRun(t, "copy", "--from", there, "--to", back)
		for _, store := range []string{backup, there, back} {
			server := harness.Start(t, "--store", store, "--no-backend")
			stubsOf(t, server.Conn()).resume() // A backup and its copies start paused.
			wantKept(server, "3")
		}
	})
}

func TestMostRunningHoldsOverTwoReplicas(t *testing.T) {
	t.Parallel()
	const most, orders = 3, 40
	backend := newHeldWebhook(t)
	// Neither replica has the workers to reach the limit alone, and together they could pass it.
	flags := []string{"--store", testenv.Postgres(t), "--fulfill-url", backend.url, "--workers=2"}
	replicas := []stubs{stubsOf(t, harness.Start(t, flags...).Conn()), stubsOf(t, harness.Start(t, flags...).Conn())}
	noError(t, replicas[0].trySetLimit(&activev1.Limit{MaxRunning: most}))
	var tickets []string
	for i := range orders {
		tickets = append(tickets, replicas[i%2].order(int64(i+1)))
	}

	// Each round ends one attempt, and both replicas then compete for its place.
	var held []heldRequest
	for range orders {
		if held = append(held, backend.next(t)); len(held) < most {
			continue
		}
		pool, err := replicas[1].GetPool(replicas[1].ctx, nil)
		if atBackend := len(held) + len(backend.requests); err != nil || pool.GetRunning() > most || atBackend > most {
			t.Fatalf("%d orders are running and the backend holds %d, want %d (%v)", pool.GetRunning(), atBackend, most, err)
		}
		held[0].confirm()
		held = held[1:]
	}
	for _, request := range held {
		request.confirm()
	}
	for _, ticket := range tickets {
		replicas[0].awaitSuccess(ticket)
	}
}

func TestAnotherAccountOvertakesAnImport(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, store string) {
		replica := startSoloWorker(t, harness.Start, store)
		operator{t, replica.server.Addr}.importOrders("bigco", 2000)
		checkout := replica.order(9000)

		// One of the import's orders is running, and it may have one more turn.
		for ahead := 0; ; ahead++ {
			request := replica.backend.next(t)
			if request.Get("webhook-id") == checkout {
				break
			} else if ahead == 2 {
				t.Fatal("a third order of the import went ahead of the other account's")
			}
			request.confirm()
		}
	})
}
