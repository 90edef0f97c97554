package active

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	jobsv1 "github.com/orderd/orderd/active/internal/gen/jobs/v1"
	activev1 "github.com/orderd/orderd/gen/active/v1"
)

const (
	shortTimeout = 3 * time.Second
	errHangs     = slowSuccess(time.Hour)
)

var impatient = Config{HeartbeatTimeout: shortTimeout}

// route gives each of some owners a backend of its name, and leaves the others with the default one.
func (r *rig) route(backend Backend, owners ...string) {
	r.t.Helper()
	routes := Routes{Backends: map[string]Backend{DefaultBackend: {}}, Steps: []Step{{Name: "only", Backend: DefaultBackend, Groups: map[string]string{}}}}
	for _, owner := range owners {
		routes.Backends[owner], routes.Steps[0].Groups[owner] = backend, owner
	}
	r.check(r.runtime.Route(onceMethod, routes))
}

func TestWorkersAreKeptInReserve(t *testing.T) {
	withShop(t, Config{}, 100, badOnly(errHangs), func(t *testing.T, s *shop) {
		s.at(time.Second)
		wantEqual(t, "workers of a lone account", s.busyWorkers(), 51)
		s.place(100, 100, "other", 100)
		s.at(2 * time.Second)
		wantEqual(t, "workers of a lone backend", s.busyWorkers(), 57)
		s.route(Backend{}, "a0", "b0", "c0")
		s.place(200, 20, "a", 1)
		s.place(220, 20, "b", 1)
		s.at(3 * time.Second)
		wantEqual(t, "workers of those who hold some already", s.busyWorkers(), 63)
		s.wantPrompt("c0", 3*time.Second, 4*time.Second)
	})
}

// troubles are the ways in which others' orders get nowhere. Each places some, from a number on.
var troubles = []struct {
	name  string
	err   error
	place func(s *shop, first int)
}{
	{"an account hangs", errHangs, func(s *shop, first int) { s.place(first, 200, "hung", 1) }},
	{"lookups hang", errHangs, func(s *shop, first int) { s.placeWith(limited, first, 200, "looker", 200) }},
	{"another backend hangs", errHangs, func(s *shop, first int) { s.place(first, 200, "merchant", 1) }},
	{"another backend throttles", errThrottled, func(s *shop, first int) { s.place(first, 200, "quota", 1) }},
	{"an account is throttled", errThrottled, func(s *shop, first int) { s.place(first, 200, "eager", 1) }},
	{"orders of the same account fail", errPassing, func(s *shop, first int) { s.place(first, 200, "good", 1) }},
}

func TestNoMixOfTroublesHoldsUpTheRest(t *testing.T) {
	t.Parallel()
	mixes, random := [][]int{{0}, {1}, {2}, {3}}, rand.New(rand.NewPCG(1, 2))
	for range 3 {
		mixes = append(mixes, random.Perm(len(troubles))[:3])
	}
	backend := func(order int, _ time.Duration) error {
		if order >= goodOrders {
			return nil
		}
		return troubles[order/1000].err
	}
	for _, mix := range mixes {
		t.Run(fmt.Sprint(troubles[mix[0]].name, mix), func(t *testing.T) {
			withShop(t, impatient, 0, backend, func(t *testing.T, s *shop) {
				s.route(Backend{}, "merchant0", "quota0")
				for _, trouble := range mix {
					troubles[trouble].place(s, 1000*trouble)
				}
				s.wantPrompt("good0", 0, 3*shortTimeout)
				s.place(2*goodOrders, 100, "good", 1)
				if _, confirmed := s.at(3*shortTimeout + time.Second); confirmed != 109 {
					t.Errorf("%d of 109 good orders are confirmed", confirmed)
				}
			})
		})
	}
}

func TestRetriesThatHangHoldUpNoNewOrderOfTheirAccount(t *testing.T) {
	withShop(t, impatient, 51, badOnly(errHangs), func(_ *testing.T, s *shop) {
		s.wantPrompt("owner0", shortTimeout+time.Second, 5*shortTimeout)
	})
}

func TestOneTimeoutDoesNotPutAnAccountBehindOneThatHangs(t *testing.T) {
	withShop(t, impatient, 200, badOnly(errHangs), func(_ *testing.T, s *shop) {
		s.place(200, 1, "unlucky", 1)
		s.wantPrompt("unlucky0", shortTimeout+time.Second, 5*shortTimeout)
	})
}

func TestOneAccountsDeliveriesThatHangHoldUpNoOthers(t *testing.T) {
	onFakeTime(t, Config{}, func(t *testing.T, r *rig) {
		for i := range 20 {
			r.once(&jobsv1.Job{Key: strconv.Itoa(i), Owner: "hung", ExpireTime: in(-time.Hour)})
		}
		pass(time.Second)
		wantEqual(t, "deliveries to one account", len(r.handlers), 15)
		r.expire("a", "b")
		pass(time.Second)
		wantEqual(t, "deliveries in all", len(r.handlers), 16)
	}, subscribed(nil))
}

func TestABackendThatQueuesSettlesNearWhatItCanDo(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		accounts, inTime int  // It answers inTime requests before the next one times out.
		dropsLate        bool // It skips a request whose caller has given up.
	}{
		"one account":                   {1, 20, false},
		"one account, a short queue":    {1, 9, false},
		"three accounts":                {3, 20, true},
		"seven accounts":                {7, 20, false},
		"five accounts, a short queue":  {5, 9, false},
		"thirty accounts, a long queue": {30, 40, false},
		"an account each":               {1 << 20, 20, false},
	} {
		each, free := shortTimeout/time.Duration(test.inTime), time.Duration(0)
		backend := func(_ int, at time.Duration) error {
			if test.dropsLate && free > at+shortTimeout {
				return errHangs
			}
			free = max(free, at) + each
			return slowSuccess(free - at)
		}
		t.Run(name, func(t *testing.T) {
			withShop(t, impatient, 0, backend, func(t *testing.T, s *shop) {
				const rounds = 25
				s.placeAtOnce(rounds*test.inTime, test.accounts)
				requests, confirmed := s.at(rounds * shortTimeout)
				if t.Log(requests, "requests confirm", confirmed, "of", rounds*test.inTime); confirmed < rounds*test.inTime/3 {
					t.Errorf("%d orders are confirmed, where the backend could do %d", confirmed, rounds*test.inTime)
				}
			})
		})
	}
}

func TestWaitingCallsFollowTheRouteAndBegunOnesKeepTheirs(t *testing.T) {
	acrossReplicas(t, Config{}, func(t *testing.T, front, back *rig) {
		route := func(owners ...string) {
			front.route(Backend{MaxAttempts: 7}, owners...)
			back.route(Backend{MaxAttempts: 7}, owners...)
		}
		route("till")
		begun := front.once(&jobsv1.Job{Key: "begun", Owner: "till"})
		h := back.nextIs(begun)
		wantEqual(t, "backend", h.Backend, "till")
		back.end(h, errPassing, retrying)
		front.setLimit(&activev1.Limit{Method: onceMethod, Backend: "till", Paused: true})
		waiting := front.once(&jobsv1.Job{Key: "waiting", Owner: "till"})
		wantEqual(t, "it waits for", front.get(waiting).GetWaitingFor(), activev1.Wait_WAIT_PAUSE)
		back.eventually("the error is counted", func() bool { return back.backend("till").GetErrors() == 1 })
		if till := back.backend("till"); till.GetQueued() != 1 || till.GetRetrying() != 1 || !till.GetOldestTime().AsTime().Equal(front.get(begun).GetCreateTime().AsTime()) {
			t.Errorf("the backend is described as {%v}", till)
		}

		route()
		wantEqual(t, "backend, once the paused one is gone", back.nextIs(waiting).Backend, DefaultBackend)
		front.setLimit(&activev1.Limit{Method: onceMethod, Backend: "till"})
		wantEqual(t, "the begun call waits for", front.retry(begun).GetWaitingFor(), activev1.Wait_WAIT_BACKEND)
		wantEqual(t, "unknown", front.backend("till").GetUnknown(), true)
		_, err := front.changeLimit(&activev1.Limit{Method: onceMethod, Backend: "till", Paused: true}, "*")
		wantBadField(t, err, "limit.backend")
		wantMention(t, err.Error(), `"till"`)
		route("till")
		wantEqual(t, "backend, once it is back", back.nextIs(begun).Backend, "till")
	})
}
