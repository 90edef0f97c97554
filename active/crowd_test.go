package active

import (
	"strings"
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
		hung := make(chan struct{}, 2*maxChanging)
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

func TestACrowdOfChangesOnASlowStore(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		name         string
		calls, bytes int
		wantRefusals bool
	}{
		{"small calls share a few commits", 500, 100, false},
		{"small calls do not pile up ahead of results", 3000, 100, true},
		{"a few large calls take turns", 66, 5 << 10, false},
		{"many large calls are not all held", 250, 5 << 10, true},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := start(t, Config{Store: sqliteFile(t)}, inMemory)
				r.pause()
				ids := r.flood(test.calls, func(i int) *jobsv1.Job {
					job := distinctKeys(i)
					job.Name = strings.Repeat("x", test.bytes)
					return job
				})
				r.tapCommits(func(_ *plan.Batch, commit commit) (*plan.Plan, error) {
					time.Sleep(time.Second) // A commit that was much slower would make the batches shrink.
					return commit()
				})

				answers := make(chan error, len(ids))
				for _, id := range ids {
					go func() {
						_, err := r.tickets.CancelTicket(r.ctx, &activev1.CancelTicketRequest{Id: id})
						answers <- err
					}()
				}
				refused := 0
				for range ids {
					if err := <-answers; err != nil {
						wantError(t, err, codes.Unavailable, "STORE_UNAVAILABLE")
						refused++
					}
				}
				if (refused > 0) != test.wantRefusals || refused == len(ids) {
					t.Errorf("%d of %d cancels were refused; want refusals of some: %t", refused, len(ids), test.wantRefusals)
				}
			})
		})
	}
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
