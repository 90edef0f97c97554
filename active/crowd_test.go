package active

import (
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/orderd/orderd/active/internal/call"
	jobsv1 "github.com/orderd/orderd/active/internal/gen/jobs/v1"
	"github.com/orderd/orderd/active/internal/plan"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

func TestACrowdOfChangesDoesNotWaitLongBehindReadsThatHang(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := start(t, Config{Store: sqliteFile(t)}, inMemory)
		r.pause()
		id := r.run("k")
		mended := make(chan struct{})
		defer close(mended)
		hung := make(chan struct{}, 10*maxChanging)
		r.afterGet.Store(new(func(*call.Call) {
			hung <- struct{}{}
			<-mended
		}))

		answers := make(chan error, cap(hung))
		for range cap(answers) {
			go func() {
				_, err := r.tickets.CancelTicket(r.ctx, &activev1.CancelTicketRequest{Id: id})
				answers <- err
			}()
		}
		time.Sleep(10 * time.Second) // A change waits twice: for its turn, and for that of its read.
		synctest.Wait()
		wantEqual(t, "changes that were answered", len(answers), cap(answers)-len(hung))
		for range len(answers) {
			wantError(t, <-answers, codes.Unavailable, "STORE_UNAVAILABLE")
		}
	})
}

// cancelAllOnASlowStore sends a cancel for each of some waiting calls at once, while every commit takes
// a second. It returns how many cancels were refused, and the most that shared a commit.
func cancelAllOnASlowStore(t *testing.T, calls, bytes int) (refused, mostInACommit int) {
	r := start(t, Config{Store: sqliteFile(t)}, inMemory)
	r.pause()
	ids := r.flood(calls, func(i int) *jobsv1.Job {
		job := distinctKeys(i)
		job.Name = strings.Repeat("x", bytes)
		return job
	})
	var mu sync.Mutex
	r.tapCommits(func(batch *plan.Batch, commit commit) (*plan.Plan, error) {
		time.Sleep(time.Second)
		mu.Lock()
		defer mu.Unlock()
		mostInACommit = max(mostInACommit, len(batch.Edits))
		return commit()
	})
	answers := make(chan error, calls)
	for _, id := range ids {
		go func() {
			_, err := r.tickets.CancelTicket(r.ctx, &activev1.CancelTicketRequest{Id: id})
			answers <- err
		}()
	}
	for range calls {
		if <-answers != nil {
			refused++
		}
	}
	r.stop()
	return refused, mostInACommit
}

func TestChangesToSmallCallsFillACommitAsNewCallsDo(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		refused, _ := cancelAllOnASlowStore(t, 10*maxChanging, 100)
		wantEqual(t, "refused cancels", refused, 0)
	})
}

func TestFewLargeCallsAreHeldForChangesAtOnce(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		refused, most := cancelAllOnASlowStore(t, 2*maxChanging+2, 5<<10)
		if refused > 0 || most > maxChanging {
			t.Errorf("%d cancels were refused and %d shared a commit, want none and at most %d", refused, most, maxChanging)
		}
	})
}

func TestAListDoesNotWaitLongBehindListsThatHang(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := start(t, Config{Store: sqliteFile(t)}, inMemory)
		for range maxListing {
			r.runtime.listing <- struct{}{}
		}
		began := time.Now()
		_, err := r.tickets.ListTickets(r.ctx, &activev1.ListTicketsRequest{})
		wantError(t, err, codes.Unavailable, "STORE_UNAVAILABLE")
		wantEqual(t, "the wait", time.Since(began), 5*time.Second)
	})
}
