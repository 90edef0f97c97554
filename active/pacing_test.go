package active

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"

	jobsv1 "github.com/orderd/orderd/active/internal/gen/jobs/v1"
	"github.com/orderd/orderd/active/internal/wake"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/fault"
)

var (
	errThrottled = fault.New(codes.Unavailable, fault.Throttled, "429")
	errDown      = fault.New(codes.Unavailable, fault.Unreachable, "connection refused")
)

// slowSuccess is what a modelled backend returns to succeed after a time.
type slowSuccess time.Duration

func (slowSuccess) Error() string { return "not yet" }

// A shop is a paced runtime with default pauses, in front of a modelled backend.
type shop struct {
	*rig
	began time.Time

	mu                  sync.Mutex
	requests, confirmed int
	log                 strings.Builder
}

func (s *shop) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.Write(line)
}

// withShop runs a test on fake time, from the moment that its waiting orders may start.
// The backend takes 10 ms, and is told an order's number and the time since then.
func withShop(t *testing.T, config Config, orders int, backend func(order int, at time.Duration) error, test func(*testing.T, *shop)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := &shop{}
		config.Store, config.Pace, config.RetryMin, config.RetryMax = sqliteFile(t), true, time.Second, 15*time.Minute
		config.Logger = slog.New(slog.NewTextHandler(s, nil))
		s.rig = start(t, config, inMemory, handledBy(func(ctx context.Context, job *jobsv1.Job) error {
			time.Sleep(10 * time.Millisecond)
			order, _ := strconv.Atoi(job.GetKey())
			s.mu.Lock()
			s.requests++
			err := backend(order, time.Since(s.began))
			s.mu.Unlock()
			if wait, slow := errors.AsType[slowSuccess](err); slow {
				if err = nil; !wake.Sleep(ctx, time.Duration(wait)) {
					return ctx.Err()
				}
			}
			s.mu.Lock()
			defer s.mu.Unlock()
			if err == nil {
				s.confirmed++
			}
			return err
		}))
		s.ctx = t.Context()
		s.pause()
		s.place(0, orders, "owner", 1)
		s.began = time.Now()
		s.resume()
		test(t, s)
	})
}

// place submits orders by the hundred, from a number on, for some accounts in turn.
func (s *shop) place(first, orders int, prefix string, accounts int) {
	for at := first; at < first+orders; at += 100 {
		s.flood(min(100, first+orders-at), func(i int) *jobsv1.Job {
			return &jobsv1.Job{Key: strconv.Itoa(at + i), Owner: prefix + strconv.Itoa((at+i)%accounts)}
		})
	}
}

func (s *shop) unfinished() int64 {
	pool := s.describe()
	return pool.GetQueued() + pool.GetRunning() + pool.GetRetrying()
}

// at waits for a time, and returns what the backend has had by then.
func (s *shop) at(elapsed time.Duration) (requests, confirmed int) {
	time.Sleep(time.Until(s.began.Add(elapsed)))
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests, s.confirmed
}

func (s *shop) logged(message string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Count(s.log.String(), message)
}

// spreads are the ways in which a test's orders are spread over accounts.
var spreads = map[string]int{"one account": 1, "three accounts": 3, "thirty accounts": 30, "an account each": 1 << 20}

func forEachSpread(t *testing.T, test func(t *testing.T, accounts int)) {
	t.Parallel()
	for name, accounts := range spreads {
		t.Run(name, func(t *testing.T) { test(t, accounts) })
	}
}

// placeAtOnce has the orders all wait, and then start together.
func (s *shop) placeAtOnce(orders, accounts int) {
	s.pause()
	s.place(0, orders, "owner", accounts)
	s.resume()
}

// wantPrompt places a good order for an account once a second, and wants each confirmed within two.
func (s *shop) wantPrompt(account string, from, until time.Duration) {
	s.t.Helper()
	for at := from; at < until; at += time.Second {
		s.at(at)
		id, began := s.runFor(account, strconv.Itoa(goodOrders+int(at.Seconds()))), time.Now()
		if s.await(id, succeeded); time.Since(began) > 2*time.Second {
			s.t.Fatalf("the order that came after %v took %v", at, time.Since(began))
		}
	}
}

// goodOrders is the lowest number of the orders that wantPrompt places.
const goodOrders = 1 << 30

func badOnly(err error) func(int, time.Duration) error {
	return func(order int, _ time.Duration) error {
		if order < goodOrders {
			return err
		}
		return nil
	}
}

func TestOrdersThatAlwaysFailHoldUpNoOther(t *testing.T) {
	forEachSpread(t, func(t *testing.T, accounts int) {
		withShop(t, Config{MaxAttempts: 2}, 0, badOnly(errPassing), func(t *testing.T, s *shop) {
			s.placeAtOnce(600, accounts)
			s.wantPrompt("owner0", 0, 80*time.Second)
			wantEqual(t, "bad orders that have not used up their attempts", s.unfinished(), 0)
		})
	})
}

func TestOrdersThatAlwaysFailUseUpTheirAttemptsInAQuietShop(t *testing.T) {
	withShop(t, Config{MaxAttempts: 7}, 30, badOnly(errPassing), func(t *testing.T, s *shop) {
		for at := 5 * time.Second; at < 100*time.Second; at += 10 * time.Second {
			s.wantPrompt("owner0", at, at+time.Second)
			if at == 35*time.Second {
				wantEqual(t, "orders that are still retried, halfway through their pauses", s.unfinished(), 30)
			}
		}
		wantEqual(t, "orders that are still retried", s.unfinished(), 0)
	})
}

func TestAThrottledAccountHoldsUpNoOther(t *testing.T) {
	withShop(t, Config{}, 300, badOnly(errThrottled), func(t *testing.T, s *shop) {
		s.wantPrompt("good", 0, 12*time.Second)
		s.place(2*goodOrders, 500, "good", 1)
		if requests, confirmed := s.at(12 * time.Second); confirmed != 512 || requests-confirmed > 200 {
			t.Errorf("%d of 512 good orders are confirmed, and the throttled ones have made %d requests", confirmed, requests-confirmed)
		}
	})
}

func TestACallbackThatOvertakesItsHandlerEndsAnOutage(t *testing.T) {
	onFakeTime(t, Config{Pace: true}, func(t *testing.T, r *rig) {
		for i := range 20 {
			r.end(r.started(strconv.Itoa(i)), errPassing, retrying)
		}
		wantEqual(t, "paced", r.backend(DefaultBackend).GetPaced(), true)
		h := r.started("answered")
		r.must(r.complete("answered", receipt("")))
		receive(r, h.ctx.Done(), "the handler to be stopped")
		pass(time.Second)
		wantEqual(t, "paced", r.backend(DefaultBackend).GetPaced(), false)
	})
}

func TestADeadBackendIsSparedAndCatchesUp(t *testing.T) {
	const outage = 47 * time.Second
	forEachSpread(t, func(t *testing.T, accounts int) {
		t.Parallel()
		for name, test := range map[string]struct {
			orders int
			err    error
		}{"a few are refused": {60, errDown}, "a few get errors": {60, errPassing}, "many are refused": {500, errDown}} {
			backend := func(_ int, at time.Duration) error {
				if at < outage {
					return test.err
				}
				return nil
			}
			t.Run(name, func(t *testing.T) {
				// Two attempts run out in this outage, as a hundred would in a day.
				withShop(t, Config{MaxAttempts: 2}, 0, backend, func(t *testing.T, s *shop) {
					s.placeAtOnce(test.orders, accounts)
					if requests, _ := s.at(outage - time.Second); requests > test.orders+50 {
						t.Errorf("the backend got %d requests for %d orders", requests, test.orders)
					}
					// The few that were tried last are still in their own pauses.
					paced := func(id string) bool { return s.get(id).GetWaitingFor() == activev1.Wait_WAIT_PACING }
					wantEqual(t, "retries wait for pacing", slices.ContainsFunc(s.list(&listRequest{State: retrying, PageSize: 20}), paced), true)
					_, confirmed := s.at(outage + 10*time.Second)
					wantEqual(t, "confirmed 10 s after the backend's return", confirmed, test.orders)
					wantEqual(t, "lines that say pacing starts", s.logged("pacing starts"), 1)
					wantEqual(t, "lines that say pacing ends", s.logged("pacing ends"), 1)
					if lines := s.logged("attempt failed"); lines > 20 {
						t.Errorf("%d failures were logged", lines)
					}
				})
			})
		}
	})
}

func TestABackendThatDiesAtFullSpeedIsSparedToo(t *testing.T) {
	backend := func(_ int, at time.Duration) error {
		if at > 200*time.Millisecond {
			return errPassing
		}
		return nil
	}
	withShop(t, Config{}, 2000, backend, func(t *testing.T, s *shop) {
		if requests, confirmed := s.at(17 * time.Second); confirmed < 1000 || requests > 2000+20 {
			t.Errorf("the backend confirmed %d of 2000 orders, and got %d requests", confirmed, requests)
		}
	})
}

func TestARecoveryEndsThePausesOfAnOutageButNotThoseAskedFor(t *testing.T) {
	failures := map[int]int{}
	backend := func(order int, at time.Duration) error {
		switch failures[order]++; {
		case order == 0:
			return fault.Later(codes.Unavailable, fault.Throttled, 10*time.Minute, "429")
		case at < 80*time.Second:
			return errPassing
		}
		return nil
	}
	withShop(t, Config{}, 15, backend, func(t *testing.T, s *shop) {
		s.at(77 * time.Second) // These are too few for an outage, and now pause for a minute.
		s.place(15, 30, "owner", 1)
		_, confirmed := s.at(84 * time.Second)
		wantEqual(t, "confirmed", confirmed, 44)
		wantEqual(t, "requests for the order that asked for a pause", failures[0], 1)
	})
}

func TestAThrottlingBackendGetsLittleMoreThanItTakes(t *testing.T) {
	bucket := func(burst int, refusal error) func(int, time.Duration) error {
		limiter := rate.NewLimiter(50, burst)
		return func(int, time.Duration) error {
			if limiter.Allow() {
				return nil
			}
			return refusal
		}
	}
	bySecond := func() func(int, time.Duration) error {
		taken := map[time.Duration]int{}
		return func(_ int, at time.Duration) error {
			if taken[at.Truncate(time.Second)]++; taken[at.Truncate(time.Second)] > 50 {
				return errThrottled
			}
			return nil
		}
	}
	retryAfter := fault.Later(codes.Unavailable, fault.Throttled, time.Second, "429")
	t.Parallel()
	for name, test := range map[string]struct {
		backend  func(int, time.Duration) error
		accounts int
	}{
		"a small bucket, one account":    {bucket(5, errThrottled), 1},
		"a small bucket, thirty":         {bucket(5, errThrottled), 30},
		"Retry-After, three accounts":    {bucket(50, retryAfter), 3},
		"Retry-After, an account each":   {bucket(50, retryAfter), 1000},
		"by the second, one account":     {bySecond(), 1},
		"by the second, an account each": {bySecond(), 1000},
	} {
		t.Run(name, func(t *testing.T) {
			withShop(t, Config{}, 0, test.backend, func(t *testing.T, s *shop) {
				s.placeAtOnce(1000, test.accounts)
				requests, confirmed := s.at(35 * time.Second)
				if t.Log(requests, "requests"); confirmed < 995 || requests > 1500 {
					t.Errorf("after 35 s, %d requests have confirmed %d of 1000 orders", requests, confirmed)
				}
			})
		})
	}
}

func TestABackendThatFailsAtRandomIsNotSlowed(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		err   error
		takes time.Duration
	}{"errors": {errPassing, 0}, "errors, slowly": {errPassing, time.Second}, "throttling": {errThrottled, 0}} {
		random := rand.New(rand.NewPCG(1, 2))
		backend := func(int, time.Duration) error {
			if random.IntN(3) > 0 {
				return test.err
			}
			return slowSuccess(test.takes)
		}
		t.Run(name, func(t *testing.T) {
			withShop(t, Config{}, 500, backend, func(t *testing.T, s *shop) {
				if _, confirmed := s.at(20 * time.Second); confirmed <= 15*20 {
					t.Errorf("%d orders were confirmed in 20 s", confirmed)
				}
			})
		})
	}
}

func TestARestartDuringAnOutageFindsTheAttemptsUnspent(t *testing.T) {
	const outage = 3 * time.Minute
	backend := func(_ int, at time.Duration) error {
		if at < outage {
			return errDown
		}
		return nil
	}
	withShop(t, Config{MaxAttempts: 3}, 0, backend, func(t *testing.T, s *shop) {
		s.place(0, 100, "owner", 50)
		s.at(outage - 10*time.Second)
		s.stop()
		s.rig = s.restart()
		_, confirmed := s.at(outage + 10*time.Second)
		wantEqual(t, "confirmed", confirmed, 100)
	})
}

func TestASecondOutageIsPacedToo(t *testing.T) {
	backend := func(_ int, at time.Duration) error {
		if at > 60*time.Second && at < 66*time.Second {
			return nil
		}
		return errPassing
	}
	withShop(t, Config{MaxAttempts: 3}, 500, backend, func(t *testing.T, s *shop) {
		s.at(59 * time.Second)
		s.setLimit(&activev1.Limit{Method: limited, MaxPerSecond: 10}) // So the backlog outlasts the recovery.
		s.at(66 * time.Second)
		s.setLimit(&activev1.Limit{Method: limited})
		_, confirmed := s.at(90 * time.Second)
		wantEqual(t, "lines that say pacing starts", s.logged("pacing starts"), 2)
		wantEqual(t, "orders that have not failed", s.unfinished()+int64(confirmed), 500)
	})
}
