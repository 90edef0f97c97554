package active

import (
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/orderd/orderd/active/internal/call"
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
