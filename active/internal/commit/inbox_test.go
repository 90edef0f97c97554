package commit

import (
	"context"
	"errors"
	"slices"
	"testing"

	"go.uber.org/goleak"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// batches takes work as the committer does, for as long as it is woken.
func batches(in *Inbox) (sizes []int) {
	for len(in.filled) > 0 {
		<-in.filled
		taken, _ := in.take(store.MaxCalls, store.MaxBytes)
		sizes = append(sizes, taken.size())
	}
	return sizes
}

func TestBatchesAreBoundedAndLeaveNothingBehind(t *testing.T) {
	gone := make(chan struct{})
	close(gone)
	some := func(count int, r Request) []*Request { return slices.Repeat([]*Request{&r}, count) }
	arrival, edit := &call.Call{}, plan.Edit{Known: &call.Call{}}
	for name, test := range map[string]struct {
		requests []*Request
		want     []int
	}{
		"many calls":                     {some(store.MaxCalls+1, Request{Arrival: arrival}), []int{store.MaxCalls, 1}},
		"large calls":                    {some(5, Request{Arrival: arrival, Bytes: store.MaxBytes/2 + 1}), []int{2, 2, 1}},
		"callers who left":               {append(some(3, Request{gone: gone}), &Request{}), []int{1}},
		"large results":                  {some(3, Request{Edit: edit, Bytes: store.MaxBytes/2 + 1}), []int{2, 1}},
		"large edits before a small one": {append(some(3, Request{Bytes: 2 * store.MaxBytes}), &Request{}), []int{2, 1, 1}},
		"many edits before a result":     {append(some(store.MaxCalls+1, Request{}), &Request{Edit: edit}), []int{store.MaxCalls + 1, 1}},
		"large calls before a result": {
			append(some(3, Request{Arrival: arrival, Bytes: 2 * store.MaxBytes}), &Request{Edit: edit}), []int{2, 1, 1},
		},
	} {
		in := NewInbox()
		in.Add(test.requests...)
		if got := batches(in); !slices.Equal(got, test.want) {
			t.Errorf("%s: the batches have %v, want %v", name, got, test.want)
		}
	}
}

func TestACallerThatLeavesTakesItsCallAlong(t *testing.T) {
	in := NewInbox()
	ctx, leave := context.WithCancel(t.Context())
	leave()
	if err := in.Submit(ctx, &call.Call{})[0].Err; !errors.Is(err, context.Canceled) || in.waiting() > 0 {
		t.Errorf("got %v, with %d calls left in the inbox", err, in.waiting())
	}
}
