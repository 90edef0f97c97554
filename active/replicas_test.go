//go:build integration

package active

import (
	"context"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	jobsv1 "github.com/orderd/orderd/active/internal/gen/jobs/v1"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/testenv"
)

// shortLease leaves a busy test machine time enough to renew it.
const shortLease = 3 * time.Second

// startFront starts a replica that answers calls and runs none.
func startFront(t *testing.T, url string) *rig {
	front := start(t, Config{Store: url, Node: "front"})
	front.runtime.StopClaiming()
	return front
}

func TestAnyReplicaSteersAnyCall(t *testing.T) {
	t.Parallel()
	for name, route := range map[string]func(testing.TB, string) string{
		"directly":          func(_ testing.TB, url string) string { return url },
		"through PgBouncer": testenv.PgBouncer,
		"with a listener that goes silent": func(t testing.TB, url string) string {
			relay := testenv.NewRelay(t, url)
			relay.Silence(func(sent []byte) bool { return len(sent) > 0 && sent[0] == 'A' }) // any notification
			return relay.URL
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := route(t, testenv.Postgres(t))
			front, back := startFront(t, url), start(t, Config{Store: url, Node: "back"})

			id := front.run("k")
			h := back.nextIs(id)
			Heartbeat(h.ctx, "half")
			front.awaitThat(id, "half done", func(ticket *activev1.Ticket) bool { return ticket.GetProgress() == "half" })
			h.fail(errPassing)
			front.await(id, retrying)
			front.retry(id)
			h = back.nextIs(id)
			front.cancel(id)
			receive(back, h.ctx.Done(), "the cancel")
			wantOutcomes(t, front.await(id, cancelled), "error cancelled")

			front.pause()
			id = back.run("k") // with free workers, it would be stored as running
			wantEqual(t, "state while paused", back.get(id).GetState(), queued)
			front.resume()
			back.nextIs(id).succeed("done")
			done := front.await(id, succeeded)
			wantEqual(t, "result", resultOf(done), "done")
			wantEqual(t, "node", done.GetAttempts()[0].GetNode(), "back")
		})
	}
}

func TestAReplicaThatIsCutOffStopsBeforeAnotherTakesOver(t *testing.T) {
	t.Parallel()
	url := testenv.Postgres(t)
	relay := testenv.NewRelay(t, url)
	config := Config{Store: relay.URL, Node: "cut", Lease: shortLease, RetryMin: time.Millisecond}
	cut := start(t, config)
	id := submit(cut, cut.jobs.Run, &jobsv1.Job{Key: "k", Name: deaf})
	old := cut.nextIs(id)
	config.Store, config.Node = url, "heir"
	heir := start(t, config)

	relay.Silence(func([]byte) bool { return true })
	next := heir.nextIs(id)
	if old.ctx.Err() == nil {
		t.Error("the second attempt started before the first was told to stop")
	}
	_, err := cut.jobs.Run(cut.ctx, &jobsv1.Job{Key: "other"})
	wantError(t, err, codes.Unavailable, "STORE_UNAVAILABLE")

	// It comes back with a result that is no longer wanted, and serves again.
	old.succeed("stale")
	relay.Silence(nil)
	heir.runtime.StopClaiming()
	cut.eventually("the replica is back", func() bool { return cut.runtime.Ready() == nil })
	cut.nextIs(heir.run("after")).succeed("")
	wantEqual(t, "state after the stale result", heir.get(id).GetState(), running)
	next.succeed("fresh")
	done := heir.await(id, succeeded)
	wantOutcomes(t, done, "lost succeeded")
	wantEqual(t, "result", resultOf(done), "fresh")
}

func TestAHealthyCallOutlastsManyLeases(t *testing.T) {
	t.Parallel()
	config := Config{Store: testenv.Postgres(t), Lease: shortLease, RetryMin: time.Millisecond}
	slow := handledBy(func(ctx context.Context, _ *jobsv1.Job) error {
		select {
		case <-time.After(3 * shortLease):
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	})
	a, b := start(t, config, slow), start(t, config, slow)
	wantOutcomes(t, b.await(a.run("k"), succeeded), "succeeded")
}

func TestAReplicaThatShutsDownHandsOverAtOnce(t *testing.T) {
	t.Parallel()
	config := Config{Store: testenv.Postgres(t), Lease: time.Hour}
	leaving := start(t, config)
	id := leaving.run("k")
	leaving.nextIs(id)
	staying := start(t, config)
	leaving.stop()
	staying.nextIs(id).succeed("")
	wantOutcomes(t, staying.await(id, succeeded), "released succeeded")
}
