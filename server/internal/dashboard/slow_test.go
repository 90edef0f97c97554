package dashboard

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"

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
	s.post("/accounts/pause", "").is(http.StatusBadRequest, "must name the account")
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
	s.get("/").is(http.StatusOK, "<h1>Working at a limit</h1>").lacks("health good")
	s.eventually("/", `"number">2<`).is(http.StatusOK, "A limit may be holding orders back", "Most waiting", "/accounts/pause?account=bigco")
	for _, page := range []string{"/orders", "/tickets", "/orders/2"} {
		s.get(page).is(http.StatusOK, "Waiting for room under a limit")
	}

	s.setLimit(&activev1.Limit{Method: orderMethod, Paused: true})
	s.get("/").is(http.StatusOK, "<h1>Paused</h1>", "a limit pauses them all")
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
	s.get("/pool").is(http.StatusOK, ">Paced<")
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
	s.takeSample(t.Context())
	s.get("/").is(http.StatusOK, "<b>45</b> % of attempts", "5 rejected\n20 throttled\n15 unreachable\n0 timed out\n5 other")
}
