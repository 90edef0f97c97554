package active

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"

	jobsv1 "github.com/orderd/orderd/active/internal/gen/jobs/v1"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/fault"
)

var (
	errThrottled = fault.New(codes.Unavailable, fault.Throttled, "429")
	errDown      = fault.New(codes.Unavailable, fault.Unreachable, "connection refused")
)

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
		s.rig = start(t, config, inMemory, handledBy(func(_ context.Context, job *jobsv1.Job) error {
			time.Sleep(10 * time.Millisecond)
			order, _ := strconv.Atoi(job.GetKey())
			s.mu.Lock()
			defer s.mu.Unlock()
			err := backend(order, time.Since(s.began))
			if s.requests++; err == nil {
				s.confirmed++
			}
			return err
		}))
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
		s.flood(100, func(i int) *jobsv1.Job {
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

func TestAThrottlingBackendGetsLittleMoreThanItTakes(t *testing.T) {
	t.Parallel()
	bucket := func(burst int, refusal error) func(int, time.Duration) error {
		limiter := rate.NewLimiter(50, burst)
		return func(int, time.Duration) error {
			if limiter.Allow() {
				return nil
			}
			return refusal
		}
	}
	taken := map[time.Duration]int{}
	for name, backend := range map[string]func(int, time.Duration) error{
		"with a bucket":       bucket(50, errThrottled),
		"with a small bucket": bucket(5, errThrottled),
		"with Retry-After":    bucket(50, fault.Later(codes.Unavailable, fault.Throttled, time.Second, "429")),
		"by the second": func(_ int, at time.Duration) error {
			if taken[at.Truncate(time.Second)]++; taken[at.Truncate(time.Second)] > 50 {
				return errThrottled
			}
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			withShop(t, Config{}, 1000, backend, func(t *testing.T, s *shop) {
				requests, confirmed := s.at(30 * time.Second)
				if t.Log(requests, "requests"); confirmed != 1000 || requests > 1500 {
					t.Errorf("after 30 s, %d requests have confirmed %d of 1000 orders", requests, confirmed)
				}
			})
		})
	}
}

func TestADeadBackendIsSparedAndCatchesUp(t *testing.T) {
	const outage = 47 * time.Second
	backend := func(_ int, at time.Duration) error {
		if at < outage {
			return errDown
		}
		return nil
	}
	// Two attempts run out in this outage, as a hundred would in a day.
	withShop(t, Config{MaxAttempts: 2}, 5000, backend, func(t *testing.T, s *shop) {
		early, _ := s.at(17 * time.Second)
		if late, _ := s.at(outage); early > 500 || late-early < 25 || late-early > 35 {
			t.Errorf("the backend got %d requests in 17 s, and %d in the next 30", early, late-early)
		}
		wantEqual(t, "a new call waits for", s.get(s.runFor("owner0", "late")).GetWaitingFor(), activev1.Wait_WAIT_PACING)
		_, confirmed := s.at(outage + 10*time.Second)
		wantEqual(t, "confirmed 10 s after the backend's return", confirmed, 5001)
		wantEqual(t, "lines that say pacing starts", s.logged("pacing starts"), 1)
		wantEqual(t, "lines that say pacing ends", s.logged("pacing ends"), 1)
		if lines := s.logged("attempt failed"); lines > 320 {
			t.Errorf("%d failures were logged", lines)
		}
	})
}

func TestABackendThatDiesAtFullSpeedIsSparedToo(t *testing.T) {
	backend := func(_ int, at time.Duration) error {
		if at > 200*time.Millisecond {
			return errDown
		}
		return nil
	}
	withShop(t, Config{}, 2500, backend, func(t *testing.T, s *shop) {
		if requests, confirmed := s.at(17 * time.Second); confirmed < 1000 || requests-confirmed > 500 {
			t.Errorf("the backend confirmed %d orders, and then got %d requests", confirmed, requests-confirmed)
		}
	})
}

func TestPacingEndsThePausesOfAnOutageButNotThoseAskedFor(t *testing.T) {
	failures := map[int]int{}
	backend := func(order int, at time.Duration) error {
		switch failures[order]++; {
		case order == 0:
			return fault.Later(codes.Unavailable, fault.Throttled, 10*time.Minute, "429")
		case at < 33*time.Second:
			return errDown
		}
		return nil
	}
	withShop(t, Config{}, 300, backend, func(t *testing.T, s *shop) {
		s.at(32 * time.Second) // These are too few to be paced, and now pause for half a minute.
		s.place(300, 100, "owner", 1)
		_, confirmed := s.at(43 * time.Second)
		wantEqual(t, "confirmed", confirmed, 399)
		wantEqual(t, "requests for the order that asked for a pause", failures[0], 1)
	})
}

func TestBadOrdersDoNotSlowTheOthers(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	for name, test := range map[string]struct {
		fails     func(order int) bool
		confirmed int
	}{
		"300 in a row":   {func(order int) bool { return order < 300 }, 1700},
		"a random tenth": {func(int) bool { return random.IntN(10) == 0 }, 1750},
	} {
		t.Run(name, func(t *testing.T) {
			backend := func(order int, _ time.Duration) error {
				if test.fails(order) {
					return errPassing
				}
				return nil
			}
			withShop(t, Config{}, 2000, backend, func(t *testing.T, s *shop) {
				// 64 workers need 32 rounds of 10 ms to try each order once.
				if _, confirmed := s.at(350 * time.Millisecond); confirmed < test.confirmed {
					t.Errorf("%d orders are confirmed, want %d", confirmed, test.confirmed)
				}
				s.at(20 * time.Second)
				wantEqual(t, "lines about pacing", s.logged("pacing"), 0)
			})
		})
	}
}

func TestBadAccountsDoNotSlowAGoodOne(t *testing.T) {
	t.Parallel()
	for name, bad := range map[string]struct {
		err              error
		orders, accounts int
	}{
		"one is throttled": {errThrottled, 300, 1},
		"three fail":       {errPassing, 600, 3},
	} {
		t.Run(name, func(t *testing.T) {
			backend := func(order int, _ time.Duration) error {
				if order < bad.orders {
					return bad.err
				}
				return nil
			}
			withShop(t, Config{}, 0, backend, func(t *testing.T, s *shop) {
				s.place(0, bad.orders, "bad", bad.accounts)
				before, _ := s.at(5 * time.Second)
				s.place(1000, 500, "good", 1)
				requests, confirmed := s.at(12 * time.Second)
				wantEqual(t, "good orders confirmed", confirmed, 500)
				if failed := requests - before - confirmed; failed > 10 {
					t.Errorf("the bad orders made %d requests in 7 s", failed)
				}
			})
		})
	}
}

func TestAnOutageOfManyAccountsIsProbedOnceASecondAtNoCost(t *testing.T) {
	const outage = 10 * time.Minute
	backend := func(_ int, at time.Duration) error {
		if at < outage {
			return errDown
		}
		return nil
	}
	withShop(t, Config{MaxAttempts: 3}, 0, backend, func(t *testing.T, s *shop) {
		s.ctx = t.Context()
		s.place(0, 500, "owner", 250)
		early, _ := s.at(5 * time.Second)
		if late, _ := s.at(65 * time.Second); late-early < 55 || late-early > 80 {
			t.Errorf("the backend got %d requests in a minute", late-early)
		}
		// A new process has to find out for itself, and must not find the attempts used up.
		s.at(outage - 10*time.Second)
		s.stop()
		s.rig = s.restart()
		_, confirmed := s.at(outage + 10*time.Second)
		wantEqual(t, "confirmed", confirmed, 500)
	})
}

func TestASecondOutageIsPacedToo(t *testing.T) {
	backend := func(_ int, at time.Duration) error {
		if at > 200*time.Second && at < 206*time.Second {
			return nil
		}
		return errDown
	}
	withShop(t, Config{MaxAttempts: 3}, 500, backend, func(t *testing.T, s *shop) {
		s.ctx = t.Context()
		s.at(199 * time.Second)
		s.setLimit(&activev1.Limit{Method: limited, MaxPerSecond: 10}) // So the backlog outlasts the recovery.
		s.at(206 * time.Second)
		s.setLimit(&activev1.Limit{Method: limited})
		_, confirmed := s.at(230 * time.Second)
		wantEqual(t, "lines that say pacing starts", s.logged("pacing starts"), 2)
		wantEqual(t, "orders that have not failed", s.unfinished()+int64(confirmed), 500)
	})
}
