package active

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"

	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/fault"
)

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

func TestRunsOfBadOrdersBetweenGoodOnesAreOneSpellOfPacing(t *testing.T) {
	withShop(t, Config{}, 0, badOnly(errPassing), func(t *testing.T, s *shop) {
		for run := range 5 {
			at := time.Duration(run) * time.Second
			s.at(at)
			s.place(30*run, 30, "owner", 1)
			s.at(at + 400*time.Millisecond)
			s.place(goodOrders+run, 1, "good", 1)
		}
		wantEqual(t, "lines that say pacing starts", s.logged("pacing starts"), 1)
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
		pass(2 * time.Second)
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
		s.setLimit(&activev1.Limit{Method: onceMethod, MaxPerSecond: 10}) // So the backlog outlasts the recovery.
		s.at(66 * time.Second)
		s.setLimit(&activev1.Limit{Method: onceMethod})
		_, confirmed := s.at(90 * time.Second)
		wantEqual(t, "lines that say pacing starts", s.logged("pacing starts"), 2)
		wantEqual(t, "orders that have not failed", s.unfinished()+int64(confirmed), 500)
	})
}
