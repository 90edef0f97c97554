package queue

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// batches takes work as the committer does, for as long as it is woken.
func batches(in *inbox) (sizes []int) {
	for len(in.wake) > 0 {
		<-in.wake
		taken, _ := in.take(maxBatch, maxBatchBytes)
		sizes = append(sizes, taken.size())
	}
	return sizes
}

func TestBatchesAreBoundedAndLeaveNothingBehind(t *testing.T) {
	gone := make(chan struct{})
	close(gone)
	some := func(count int, r request) []*request { return slices.Repeat([]*request{&r}, count) }
	edit := plan.Edit{Transition: unchanged}
	for name, test := range map[string]struct {
		requests []*request
		want     []int
	}{
		"many calls":       {some(maxBatch+1, request{}), []int{maxBatch, 1}},
		"large calls":      {some(5, request{bytes: maxBatchBytes/2 + 1}), []int{2, 2, 1}},
		"callers who left": {append(some(3, request{gone: gone}), &request{}), []int{1}},
		"large results":    {some(3, request{Edit: edit, bytes: maxBatchBytes/2 + 1}), []int{2, 1}},
		"large calls before a result": {
			append(some(3, request{bytes: 2 * maxBatchBytes}), &request{Edit: edit}), []int{2, 1, 1},
		},
	} {
		in := &inbox{wake: make(signal, 1)}
		in.add(test.requests...)
		if got := batches(in); !slices.Equal(got, test.want) {
			t.Errorf("%s: the batches have %v, want %v", name, got, test.want)
		}
	}
}

func TestACallerThatLeavesTakesItsCallAlong(t *testing.T) {
	q := &Queue{inbox: inbox{wake: make(signal, 1)}}
	ctx, leave := context.WithCancel(t.Context())
	leave()
	if err := q.Submit(ctx, &call.Call{})[0].Err; !errors.Is(err, context.Canceled) || q.inbox.waiting() > 0 {
		t.Errorf("got %v, with %d calls left in the inbox", err, q.inbox.waiting())
	}
}

// The link takes a fixed time for each byte, and a commit that needs too long fails.
func TestTheBudgetSettlesOnWhatTheLinkCarries(t *testing.T) {
	var b budget
	for _, bytesPerSecond := range []int{10 << 10, 100 << 20, 1 << 10, 500 << 10} {
		failures := 0
		var took time.Duration
		for range 50 {
			var err error
			if took = time.Duration(b.bytes()) * time.Second / time.Duration(bytesPerSecond); took > storeTimeout {
				took, err, failures = storeTimeout, context.DeadlineExceeded, failures+1
			}
			b.adapt(took, true, err)
		}
		if failures > 4 || took > slowTransfer || (took < quickTransfer && b.bytes() < maxBatchBytes) {
			t.Errorf("at %d bytes a second: %d failures, and in the end %d bytes in %v", bytesPerSecond, failures, b.bytes(), took)
		}
	}
}
