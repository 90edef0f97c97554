package active

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	jobsv1 "github.com/orderd/orderd/active/internal/gen/jobs/v1"
	"github.com/orderd/orderd/active/internal/wake"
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

// place submits orders from a number on, for some accounts in turn.
func (s *shop) place(first, orders int, prefix string, accounts int) {
	s.placeWith(onceMethod, first, orders, prefix, accounts)
}

func (s *shop) placeWith(method string, first, orders int, prefix string, accounts int) {
	s.t.Helper()
	var jobs []proto.Message
	for order := first; order < first+orders; order++ {
		jobs = append(jobs, &jobsv1.Job{Key: strconv.Itoa(order), Owner: prefix + strconv.Itoa(order%accounts)})
	}
	for _, submission := range s.runtime.Submit(s.ctx, method, jobs) {
		s.check(submission.Err)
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
		id, began := s.once(&jobsv1.Job{Owner: account, Key: strconv.Itoa(goodOrders + int(at.Seconds()))}), time.Now()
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
