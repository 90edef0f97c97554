package dashboard

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/orderspec"
)

// poolOf returns a pool with one idle worker and one backend. Either argument may be nil.
func poolOf(backend *activev1.Backend, orders *activev1.MethodStatus) *activev1.Pool {
	backend, orders = cmp.Or(backend, new(activev1.Backend)), cmp.Or(orders, new(activev1.MethodStatus))
	backend.Method, backend.Name, orders.Method = cmp.Or(backend.GetMethod(), orderMethod), "till", orderMethod
	return &activev1.Pool{Workers: []*activev1.Worker{{}}, Backends: []*activev1.Backend{backend}, Methods: []*activev1.MethodStatus{orders}}
}

func TestVerdicts(t *testing.T) {
	now, anHourAgo, hour := timestamppb.Now(), timestamppb.New(time.Now().Add(-time.Hour)), durationpb.New(time.Hour)
	at := func(b *activev1.Backend) *activev1.Pool { return poolOf(b, nil) }
	after := func(totals *activev1.Totals) *activev1.Pool {
		return poolOf(nil, &activev1.MethodStatus{Totals: totals})
	}
	working := func(since *timestamppb.Timestamp) *activev1.Pool {
		pool := at(&activev1.Backend{Queued: 2})
		pool.Workers[0] = &activev1.Worker{TicketId: "t", StartTime: since, HeartbeatTime: since, Timeout: hour, HeartbeatTimeout: hour}
		return pool
	}
	failing := func(long time.Duration) *activev1.Pool {
		return &activev1.Pool{FailingJobs: []*activev1.FailingJob{{Name: "publish", Duration: durationpb.New(long)}}}
	}
	late := poolOf(&activev1.Backend{Queued: 2}, &activev1.MethodStatus{Survey: &activev1.Survey{UnheldWait: hour}})
	late.Limits = []*activev1.Limit{{Method: orderMethod, Scope: &activev1.Limit_Group{Group: "bigco"}, Paused: true}}

	for _, c := range []struct {
		pool          *activev1.Pool
		verdict, says string
	}{
		{poolOf(nil, &activev1.MethodStatus{Full: true}), "bad Needs attention", "The queue is full"},
		{after(&activev1.Totals{Refused: 300}), "bad Needs attention", "300 orders refused"},
		{after(&activev1.Totals{Expired: 2}), "bad Needs attention", "2 orders expired"},
		{after(&activev1.Totals{RejectedCalls: 5, Succeeded: 4}), "bad Needs attention", "More orders were rejected"},
		{after(&activev1.Totals{RejectedCalls: 5, Succeeded: 5}), "good Healthy", ""},
		{poolOf(&activev1.Backend{Awaiting: 9}, &activev1.MethodStatus{Totals: &activev1.Totals{RejectedCalls: 5}}), "good Healthy", ""},
		{after(&activev1.Totals{LateAnswers: 1}), "warn Needs attention", "1 cancelled order answered"},
		{at(&activev1.Backend{Retrying: 3, OldestTime: anHourAgo}), "bad Needs attention", "till has taken no order here for 1h"},
		{at(&activev1.Backend{Retrying: 3, OldestTime: anHourAgo, AnswerTime: now}), "warn Needs attention", "3 orders waiting to retry"},
		{at(&activev1.Backend{Retrying: 1, OldestTime: anHourAgo}), "warn Needs attention", "1 order waiting to retry"},
		{at(&activev1.Backend{Queued: 1, Unknown: true}), "bad Needs attention", "till is not in this replica's backends file"},
		{at(&activev1.Backend{Queued: 1, Fetches: true, OldestTime: anHourAgo}), "bad Needs attention", "till has fetched nothing"},
		{at(&activev1.Backend{Queued: 1, Fetches: true, OldestTime: anHourAgo, Running: 1}), "good Healthy", ""},
		{at(&activev1.Backend{Fetches: true, AnswerTime: anHourAgo}), "good Healthy", ""},
		{at(&activev1.Backend{Paced: true}), "good Healthy", ""},
		{at(&activev1.Backend{Method: orderspec.NotificationMethod, Queued: 1, OldestTime: now}), "good Healthy", ""},
		{at(&activev1.Backend{Method: orderspec.NotificationMethod, Queued: 1, OldestTime: anHourAgo}), "warn Needs attention", "1 notification undelivered"},
		{failing(time.Second), "good Healthy", ""},
		{failing(90 * time.Second), "bad Needs attention", "event feed or notifications: the publish job has failed for 1m 30s"},
		{working(now), "busy Working at capacity", "2 orders queued"},
		{working(anHourAgo), "warn Needs attention", "1 worker nearing a watchdog limit"},
		{late, "warn Slow", "1 account paused"},
	} {
		got := diagnose(newPoolView(c.pool, "/"), new(stuck), new(history))
		if string(got.Tone)+" "+got.Headline != c.verdict || !strings.Contains(fmt.Sprint(got.Findings), c.says) {
			t.Errorf("%v gives %v, want %s and %q", c.pool, got, c.verdict, c.says)
		}
	}
}

func TestAMishapIsForgottenWithItsAlert(t *testing.T) {
	pool, past := poolOf(nil, &activev1.MethodStatus{Totals: &activev1.Totals{Expired: 1}}), new(history)
	for elapsed := time.Duration(0); elapsed < 2*lately; elapsed += sampleEvery {
		past.add(time.Unix(0, 0).Add(elapsed), pool)
		if got := diagnose(newPoolView(pool, "/"), new(stuck), past); (got.Tone == bad) != (elapsed < lately) {
			t.Fatalf("%v after an order expired, the verdict is %v", elapsed, got)
		}
	}
}
