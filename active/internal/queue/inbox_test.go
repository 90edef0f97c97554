package queue

import (
	"context"
	"slices"
	"testing"

	"go.uber.org/goleak"

	"github.com/orderd/orderd/active/internal/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// batches takes work as the loop does, for as long as it is woken.
func batches(in *inbox) (sizes []int) {
	for len(in.wake) > 0 {
		<-in.wake
		sizes = append(sizes, in.take().size())
	}
	return sizes
}

func TestBatchesAreBoundedAndLeaveNothingBehind(t *testing.T) {
	gone, leave := context.WithCancel(t.Context())
	leave()
	arrive := func(ctx context.Context, in *inbox, count, bytes int) {
		for range count {
			in.addArrival(&arrival{ctx: ctx, call: &store.Call{Request: make([]byte, bytes)}})
		}
	}
	for name, test := range map[string]struct {
		fill func(*inbox)
		want []int
	}{
		"many calls":  {func(in *inbox) { arrive(t.Context(), in, maxBatch+1, 0) }, []int{maxBatch, 1}},
		"large calls": {func(in *inbox) { arrive(t.Context(), in, 5, maxBatchBytes/2+1) }, []int{2, 2, 1}},
		"callers who left": {func(in *inbox) {
			arrive(gone, in, 3, 0)
			arrive(t.Context(), in, 1, 0)
		}, []int{1}},
		"large results": {func(in *inbox) {
			for seq := range int64(3) {
				in.addEdits(&edit{base: &store.Call{Seq: seq}, bytes: maxBatchBytes/2 + 1})
			}
		}, []int{2, 1}},
		"two edits of one call": {func(in *inbox) {
			in.addEdits(&edit{base: &store.Call{Seq: 1}}, &edit{base: &store.Call{Seq: 1}}, &edit{base: &store.Call{Seq: 2}})
		}, []int{2, 1}},
	} {
		in := &inbox{wake: make(signal, 1)}
		test.fill(in)
		if got := batches(in); !slices.Equal(got, test.want) {
			t.Errorf("%s: the batches have %v, want %v", name, got, test.want)
		}
	}
}
