package test

import (
	"encoding/json"
	"net/http"
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/testenv"
	"github.com/orderd/orderd/test/internal/harness"
)

// poll waits for what no call can wait for.
func (s stubs) poll(what string, holds func() bool) {
	s.t.Helper()
	for !holds() {
		select {
		case <-time.After(50 * time.Millisecond):
		case <-s.ctx.Done():
			s.t.Fatalf("waited in vain until %s", what)
		}
	}
}

func TestTheRetentionWaitsForAnUndeliveredNotification(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, store string) {
		var mended atomic.Bool
		accounts := make(chan string, 1)
		mailer := webhookAt(t, func(w http.ResponseWriter, r *http.Request) {
			var event struct {
				Data struct{ OrderNumber, Account string }
			}
			if json.NewDecoder(r.Body).Decode(&event) != nil || event.Data.OrderNumber != "1" {
				return
			}
			if mended.Load() {
				accounts <- event.Data.Account
			} else {
				w.WriteHeader(http.StatusInternalServerError)
			}
		})
		s := stubsOf(t, harness.Start(t, "--store", store, "--no-backend", "--notify-url", mailer,
			"--order-retention=1ms", "--retry-min=200ms", "--retry-max=200ms").Conn())
		s.awaitSuccess(s.order(1))
		s.order(2)
		s.poll("the later order is erased", func() bool { return s.stored(2).GetErased() })

		mended.Store(true)
		if got := receiveFrom(t, accounts); got != "hello" {
			t.Errorf("the mailer got the account %q", got)
		}
		s.poll("the notified order is erased", func() bool { return s.stored(1).GetErased() })
	})
}

func TestAFeedThatCannotBePublishedShowsInAMetric(t *testing.T) {
	t.Parallel()
	store := testenv.Postgres(t)
	server := harness.Start(t, "--store", store, "--no-backend")
	s := stubsOf(t, server.Conn())
	failing := func() bool {
		_, page := fetchPage(t, server, "/metrics")
		seconds := regexp.MustCompile(`orderd_job_failing_seconds\{name="publish"\} (\S+)`).FindStringSubmatch(page)
		if seconds == nil {
			t.Fatal("no metric tells of the job that publishes")
		}
		return seconds[1] != "0"
	}
	testenv.Exec(t, store, `ALTER TABLE orderd_feed ADD CONSTRAINT broken CHECK (false) NOT VALID`)
	s.awaitSuccess(s.order(1))
	s.poll("the metric rises", failing)
	server.AwaitLog(`a background job failed.* job=publish .*broken`)

	testenv.Exec(t, store, `ALTER TABLE orderd_feed DROP CONSTRAINT broken`)
	s.poll("the metric is 0 again", func() bool { return !failing() })
	if page, err := s.ListOrderEvents(s.ctx, &ordersv1.ListOrderEventsRequest{}); len(page.GetEvents()) != 1 {
		t.Errorf("the feed has {%v} (%v), want the order's event", page, err)
	}
}
