package dashboard

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/orderd/orderd/active"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

func (s *site) setLimit(l *activev1.Limit) {
	s.t.Helper()
	_, err := s.api.SetLimit(s.t.Context(), &activev1.SetLimitRequest{Limit: l})
	check(s.t, err)
}

func (s *site) wantLimits(want ...*activev1.Limit) {
	s.t.Helper()
	pool, err := s.api.GetPool(s.t.Context(), &activev1.GetPoolRequest{})
	check(s.t, err)
	if !slices.EqualFunc(pool.GetLimits(), want, func(a, b *activev1.Limit) bool { return proto.Equal(a, b) }) {
		s.t.Errorf("the limits are %v, want %v", pool.GetLimits(), want)
	}
}

func TestPausingAnAccountKeepsItsOtherSettings(t *testing.T) {
	s := newSite(t)
	bigco := &activev1.Limit_Group{Group: "bigco"}
	lookups := &activev1.Limit{Method: lookupMethod, Scope: bigco, MaxRunning: 1}
	own := &activev1.Limit{Method: orderMethod, Scope: bigco, MaxRunning: 3, MaxUnfinished: 5000}
	s.setLimit(lookups)
	s.setLimit(own)

	s.post("/accounts/pause?account=bigco", "").is(http.StatusOK, "<h1>Partly paused</h1>", "1 account paused", "3 running, 5,000 unfinished")
	s.wantLimits(lookups, &activev1.Limit{Method: orderMethod, Scope: bigco, MaxRunning: 3, MaxUnfinished: 5000, Paused: true})
	held := s.place(1, "bigco", "")
	s.await(s.place(2, "acme", ""), succeeded)
	s.get("/orders?account=bigco").is(http.StatusOK, "Waiting for a pause to end", "/accounts/resume?account=bigco")

	s.post("/accounts/resume?account=bigco", "").is(http.StatusOK)
	s.await(held, succeeded)
	s.post("/accounts/pause?account=acme", "").is(http.StatusOK)
	s.post("/accounts/resume?account=acme", "").is(http.StatusOK, "<h1>Healthy</h1>")
	s.post("/accounts/pause", "").is(http.StatusBadRequest, "must name an account")
	s.post("/accounts/pause?account=%ff", "").is(http.StatusBadRequest, "UTF-8")
	s.post("/accounts/pause?account="+strings.Repeat("x", 2000), "").is(http.StatusBadRequest, "at most 1024 bytes")
	s.wantLimits(lookups, own)
}

// rivalPool makes somebody else's edit just before each SetLimit.
type rivalPool struct {
	activev1.PoolServiceClient
	edit func()
}

func (p rivalPool) SetLimit(ctx context.Context, request *activev1.SetLimitRequest, options ...grpc.CallOption) (*activev1.Pool, error) {
	p.edit()
	return p.PoolServiceClient.SetLimit(ctx, request, options...)
}

func TestPausingAnAccountKeepsAnEditOfTheSameMoment(t *testing.T) {
	s := newSite(t)
	bigco := &activev1.Limit_Group{Group: "bigco"}
	s.api.PoolServiceClient = rivalPool{s.api.PoolServiceClient, func() {
		if _, err := s.pools.SetLimit(t.Context(), &activev1.SetLimitRequest{Limit: &activev1.Limit{Method: orderMethod, Scope: bigco, MaxRunning: 3}}); err != nil {
			t.Error(err)
		}
	}}
	s.post("/accounts/pause?account=bigco", "").is(http.StatusOK)
	s.wantLimits(&activev1.Limit{Method: orderMethod, Scope: bigco, MaxRunning: 3, Paused: true})
}

func TestOverviewNamesTheLimitAndWhoWaits(t *testing.T) {
	s := newSite(t)
	s.setLimit(&activev1.Limit{Method: orderMethod, Scope: &activev1.Limit_EachGroup{EachGroup: true}, MaxRunning: 1})
	s.setLimit(&activev1.Limit{Method: lookupMethod, MaxPerSecond: 1.0 / 60})
	s.setLimit(&activev1.Limit{Method: orderMethod, MaxPerSecond: 2000})
	s.await(s.place(1, "bigco", "hang"), packing)
	s.get("/").is(http.StatusOK, "<h1>Healthy</h1>", "Orders of each account", "1 running", "All lookups", "one every 60s", ">2,000 a second<")

	s.place(2, "bigco", "")
	s.place(3, "bigco", "")
	s.get("/").is(http.StatusOK, "<h1>Working at a limit</h1>").lacks("health good", "Most waiting")
	s.countBacklogs(t.Context())
	s.get("/").is(http.StatusOK, "A limit holds orders back", "Most waiting", `"number">2<`, ">A limit<", "/accounts/pause?account=bigco")
	for _, page := range []string{"/orders", "/tickets", "/orders/2"} {
		s.get(page).is(http.StatusOK, "Waiting for room under a limit")
	}

	s.setLimit(&activev1.Limit{Method: orderMethod, Paused: true})
	s.get("/").is(http.StatusOK, "<h1>Paused</h1>", "a limit pauses them all", ">A pause<")
}

func TestLimitIsBlamedOnlyIfAWorkerStaysIdle(t *testing.T) {
	s := newSite(t, func(c *active.Config, _ *Config) { c.Workers = 2 })
	s.setLimit(&activev1.Limit{Method: orderMethod, Scope: &activev1.Limit_EachGroup{EachGroup: true}, MaxRunning: 1})
	s.await(s.place(1, "bigco", "hang"), packing)
	other := s.await(s.place(2, "acme", "hang"), packing)
	s.place(3, "bigco", "")
	s.takeSample()
	s.post("/tickets/"+other+"/cancel", "").is(http.StatusOK)
	s.eventually("/", "1 of 2 workers busy").is(http.StatusOK, "<h1>Working at capacity</h1>")
	for range 3 {
		s.takeSample()
	}
	s.get("/").is(http.StatusOK, "<h1>Working at a limit</h1>")
}

func TestOverviewSaysThatOrdersArePaced(t *testing.T) {
	s := newSite(t, func(c *active.Config, _ *Config) { c.Pace, c.MaxAttempts = true, 100 })
	s.post("/pool/pause", "").is(http.StatusOK)
	const orders = 300 // The first of them start the pacing, and the rest then take minutes.
	for id := range int64(orders) {
		s.place(id+1, "acme", "throttle")
	}
	s.post("/pool/resume", "").is(http.StatusOK)
	s.eventually("/", "<h1>Pacing a failing backend</h1>")
	s.countBacklogs(t.Context())
	s.eventually("/", ">Pacing</td>")
	s.eventually("/orders/300", "Waiting while a failing backend is paced")
}

func TestErrorsAreToldApart(t *testing.T) {
	s := newSite(t)
	s.await(s.place(1, "acme", ""), succeeded)
	s.await(s.place(2, "acme", "reject"), failed)
	s.await(s.place(3, "acme", "defer"), retrying)
	for i, do := range []string{"throttle", "throttle", "throttle", "throttle", "unreachable", "unreachable", "unreachable"} {
		s.await(s.place(int64(10+i), "acme", do), retrying)
	}
	s.await(s.place(20, "acme", "call back"), awaiting)
	for id := range int64(9) {
		s.await(s.place(30+id, "acme", ""), succeeded)
	}
	s.takeSample()
	s.get("/").is(http.StatusOK, "<b>45</b> % of attempts", "5 rejected\n20 throttled\n15 unreachable\n0 timed out\n5 other")
}

// TestSlowBackendIsNeverGreen follows 336 orders behind 64 workers and a backend that takes 12 seconds.
func TestSlowBackendIsNeverGreen(t *testing.T) {
	const workers = 64
	h := new(history)
	for elapsed := time.Duration(0); elapsed < time.Minute; elapsed += sampleEvery {
		done := workers * int64(elapsed/(12*time.Second))
		now := counts{Queued: 336 - done, Running: workers, orders: methodCounts{
			queued: 336 - done, oldest: elapsed, attempts: attempts{count: float64(done), seconds: 12 * float64(done)},
		}}
		h.add(time.Unix(0, 0).Add(elapsed), &now)
		got := overviewView{Stuck: new(stuck), trend: h.trend(), Pool: poolView{
			Pool: &activev1.Pool{Workers: make([]*activev1.Worker, workers)}, Busy: make([]busyWorker, workers), Counts: now,
		}}.diagnose()
		says := func(text string) bool { return slices.Contains(got.Findings, finding{Text: text}) }
		latency := latencyChart(h.last(spans[0]), spans[0])
		switch {
		case got.Tone == good, (got.Headline == "Slow") != (elapsed >= slowWait):
			t.Errorf("after %v the verdict is %v", elapsed, got)
		case says("None has finished on this replica in the last 10s") != (elapsed == slowWait):
			t.Errorf("after %v, with %d done, the findings are %v", elapsed, done, got.Findings)
		case done == 0 && latency.Now != "", done > 0 && (latency.Now != "12" || !says("The backend takes 12s for an order")):
			t.Errorf("after %v the latency is %q, and the findings are %v", elapsed, latency.Now, got.Findings)
		}
	}
}

func TestOnlyALastingQueueOfOldOrdersIsSlow(t *testing.T) {
	paused := []limitRow{{Limit: &activev1.Limit{Method: orderMethod, Scope: &activev1.Limit_Group{Group: "bigco"}, Paused: true}}}
	for name, c := range map[string]struct {
		oldest, queuedFor time.Duration
		limits            []limitRow
		want              string
	}{
		"one order runs for long":       {time.Hour, 0, nil, "Healthy"},
		"a queue moves fast":            {time.Second, time.Hour, nil, "Healthy"},
		"idle workers take no orders":   {time.Hour, time.Hour, nil, "Slow"},
		"an account is paused, as told": {time.Hour, time.Hour, paused, "Partly paused"},
	} {
		got := overviewView{Stuck: new(stuck), trend: trend{queuedFor: c.queuedFor}, Pool: poolView{
			Pool: &activev1.Pool{Workers: make([]*activev1.Worker, 1)}, Limits: c.limits,
			Counts: counts{Queued: 1, orders: methodCounts{queued: 1, oldest: c.oldest}},
		}}.diagnose()
		if got.Headline != c.want {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
	}
}

func TestSlowCountHoldsUpNoPageAndRests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var started atomic.Int64
		d := New(Config{Backlogs: func(context.Context, string, int) ([]active.Backlog, error) {
			started.Add(1)
			time.Sleep(time.Second)
			return []active.Backlog{{Group: "bigco", Calls: 1e6}}, nil
		}})
		go d.keepBacklogs(t.Context())
		time.Sleep(10 * time.Minute)
		if started.Load() != 1 {
			t.Errorf("%d counts were made with nobody looking, want 1", started.Load())
		}

		began := time.Now()
		for range 100 {
			if got := d.backlogs.read(); len(got.accounts) != 1 {
				t.Fatalf("a page got %v", got)
			}
			time.Sleep(time.Second)
		}
		if took, counts := time.Since(began), started.Load()-1; took != 100*time.Second || counts != 5 {
			t.Errorf("100 pages, a second apart, took %v and caused %d counts, want 100s and 5", took, counts)
		}
	})
}
