package active

import (
	"cmp"
	"context"
	"errors"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/run"
	"github.com/orderd/orderd/internal/fault"
	"github.com/orderd/orderd/internal/text"
)

// FetchRequest asks for work. A message with the fields backend, max_count, wait and worker implements it.
type FetchRequest interface {
	// GetBackend names a backend that has Fetch set.
	GetBackend() string
	// GetMaxCount counts as 1 if it is zero, and as 100 if it is more.
	GetMaxCount() int32
	// GetWait is how long to wait for work, and is capped as in GetTicket.
	GetWait() *durationpb.Duration
	// GetWorker is what the attempts show as their node.
	GetWorker() string
}

// Work is a call whose attempt a fetcher holds.
type Work struct {
	Call
	// HeartbeatTimeout is how long the attempt lasts without a [Runtime.Beat].
	HeartbeatTimeout time.Duration
}

// Fetch starts attempts at a once method's calls for somebody outside, in the usual turns and under the usual
// limits. Each is the caller's alone until [Runtime.Complete], [Runtime.Fail] or one of the backend's timeouts ends it.
// The attempts are stored before they are returned, and any replica takes their heartbeats and answers.
func (r *Runtime) Fetch(ctx context.Context, method string, request FetchRequest) ([]Work, error) {
	const maxCount, maxName = 100, 256
	if request.GetMaxCount() < 0 {
		return nil, fault.Field("max_count", "must not be negative")
	}
	until, err := endOfWait(ctx, request.GetWait())
	if err != nil {
		return nil, err
	}
	at, count := call.Backend{Method: method, Name: request.GetBackend()}, min(cmp.Or(int(request.GetMaxCount()), 1), maxCount)
	held, err := r.runner.Fetch(ctx, at, text.Clip(cmp.Or(request.GetWorker(), at.Name), maxName), count, until)
	switch {
	case at.Name == "":
		return nil, fault.Field("backend", "is required")
	case errors.Is(err, run.ErrNoFetching):
		return nil, fault.New(codes.NotFound, "BACKEND_NOT_FOUND", "this server has no backend %q that fetches its work", text.Clip(at.Name, maxName))
	case len(held) == 0:
		err = cmp.Or(err, r.Ready()) // Otherwise a fetcher would take a replica that is cut off for an idle one.
	}
	if err != nil {
		return nil, r.rpcError(ctx, err)
	}
	work := make([]Work, len(held))
	for i, c := range held {
		work[i] = Work{r.callOf(ctx, c), c.CallbackTimeout}
	}
	return work, nil
}

// Failure fails one attempt from outside its handler.
type Failure struct {
	// Attempt is its number. WorkID, unless it is empty, must be the call's.
	Attempt int32
	WorkID  string
	Reason  string
}

// Fail ends an attempt at a once method's call, which is then retried as usual. A repeat changes
// nothing, and the failure of any other attempt than the current one gets FAILED_PRECONDITION.
func (r *Runtime) Fail(ctx context.Context, method, key string, failure Failure) (Call, error) {
	if failure.Attempt <= 0 {
		return Call{}, fault.Field("attempt_count", "is required with a failure")
	}
	reason := text.Clip(failure.Reason, text.MaxNote)
	work := call.Work{ID: failure.WorkID, Identity: r.identity(), Attempt: failure.Attempt}
	c, err := r.changeWork(ctx, call.Name{Method: method, Key: key}, work, r.runner.Failure(work, reason), nil, len(reason))
	return r.reply(ctx, c, err)
}
