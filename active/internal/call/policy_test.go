package call

import (
	"math"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	activev1 "github.com/orderd/orderd/gen/active/v1"
)

func TestWhatFollowsAFailure(t *testing.T) {
	usual := Policy{MinPause: time.Second, MaxPause: time.Minute, MaxAttempts: 3}
	subscriber := Policy{MinPause: time.Second, MaxPause: time.Minute, NeverReject: true}
	passing, final := Failure{Code: codes.Unavailable}, Failure{Code: codes.FailedPrecondition}
	for name, test := range map[string]struct {
		policy  Policy
		spent   int32
		failure Failure
		next    State
		free    bool
	}{
		"a passing failure":              {usual, 2, passing, Retrying, false},
		"a plain error":                  {usual, 1, Failure{Code: codes.Unknown}, Retrying, false},
		"the last attempt":               {usual, 3, passing, Exhausted, false},
		"a final failure":                {usual, 1, final, Rejected, false},
		"a final failure, as the last":   {usual, 3, final, Rejected, false},
		"the last attempt, in an outage": {usual, 3, Failure{Code: codes.Unavailable, BackendDown: true}, Retrying, true},
		"a crash, in an outage":          {usual, 3, Failure{Outcome: activev1.Outcome_OUTCOME_LOST, Code: codes.Unavailable, BackendDown: true}, Exhausted, false},
		"a subscriber's final failure":   {subscriber, 1000, final, Retrying, false},
	} {
		if end := test.policy.After(&Call{Spent: test.spent}, test.failure); end.Next != test.next || end.Free != test.free {
			t.Errorf("%s leads to %+v, want state %d and free %t", name, end, test.next, test.free)
		}
	}
}

func TestThePauseBeforeARetry(t *testing.T) {
	const s, unlimited = time.Second, time.Duration(math.MaxInt64)
	for _, test := range []struct {
		spent           int32
		asked, maxPause time.Duration
		least, most     time.Duration
	}{
		{1, 0, 900 * s, 800 * time.Millisecond, 1200 * time.Millisecond},
		{2, 0, 900 * s, 1600 * time.Millisecond, 2400 * time.Millisecond},
		{11, 0, 900 * s, 720 * s, 900 * s},
		{35, 0, 900 * s, 720 * s, 900 * s},   // A shift would overflow.
		{2000, 0, 900 * s, 720 * s, 900 * s}, // A float does.
		{500, 0, unlimited, unlimited / 10 * 4, unlimited / 10 * 6},
		{1, 60 * s, 110 * s, 60 * s, 72 * s},
		{1, 100 * s, 110 * s, 100 * s, 110 * s},
		{1, unlimited, 110 * s, 110 * s, 110 * s},
		{11, s, 900 * s, 720 * s, 900 * s}, // A handler cannot shorten it.
	} {
		for jitter, want := range []time.Duration{test.least, test.most} {
			failure := Failure{Code: codes.Unavailable, Asked: test.asked, Jitter: float64(jitter)}
			got := Policy{MinPause: s, MaxPause: test.maxPause}.After(&Call{Spent: test.spent}, failure).Pause
			if math.Abs(float64(got)/float64(want)-1) > 1e-6 {
				t.Errorf("%+v: with a jitter of %d the pause is %v, want %v", test, jitter, got, want)
			}
		}
	}
}

func TestAPauseIsCutShortOnlyAsFarAsItsHandlerAllows(t *testing.T) {
	for name, test := range map[string]struct{ due, notBefore, want Time }{
		"a pause":                 {noon + 9, 0, noon},
		"a pause, part asked for": {noon + 9, noon + 5, noon + 5},
		"a pause that is over":    {noon - 1, 0, noon - 1},
	} {
		if c, _ := Hasten(&Call{State: Retrying, Due: test.due, Detail: Detail{NotBefore: test.notBefore}}, noon); c.Due != test.want {
			t.Errorf("%s: due at noon%+d, want noon%+d", name, c.Due-noon, test.want-noon)
		}
	}
}
