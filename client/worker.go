package client

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

const (
	// maxFetch is the most that the server hands out at once.
	maxFetch = 100
	// fetchWait is shorter than the minute after which proxies tend to drop a quiet call.
	fetchWait = 30 * time.Second
	// forever is the patience of a worker with an outage.
	forever = math.MaxInt64 / 2
)

// A Worker does the work of a backend that has "fetch: true". Backend and Handle are required.
type Worker struct {
	// Backend is its name in the backends file.
	Backend string
	// Handle does or undoes one step, as the work's type says, and returns the receipt. To say no, it
	// returns a [Rejection]; any other error is retried. It can get the same work again, so it must
	// deduplicate by the work id. Its context ends if the order is cancelled or the work is taken back.
	Handle func(context.Context, *ordersv1.Work) (receipt string, err error)
	// Concurrency is how many pieces of work are handled at once. Zero means one.
	Concurrency int
	// Drain is how long handlers may go on once [Client.Work] is told to stop.
	Drain time.Duration
	// Name is what attempts show as their node. Empty means the host name.
	Name string
	// Logger gets failures and outages. It is [slog.Default] if nil.
	Logger *slog.Logger
}

// A Rejection is the error with which a handler says no for good. Its text is the reason.
type Rejection string

func (r Rejection) Error() string { return string(r) }

// ErrDeferred is what a handler returns if something else will send the heartbeats from now on, and the answer.
var ErrDeferred = errors.New("the answer comes later")

// Work fetches a backend's work, has it handled, and sends the heartbeats and the answers. It rides
// out an outage of any length. It returns nil after ctx has ended, or the error with which
// the server refuses to hand out work, but only once every handler has returned.
func (c *Client) Work(ctx context.Context, w Worker) error {
	if w.Handle == nil || w.Concurrency < 0 {
		return errors.New("a worker needs a Handle function, and a Concurrency that is not negative")
	}
	host, _ := os.Hostname() // A worker can do without a name.
	w.Name, w.Concurrency, w.Logger = cmp.Or(w.Name, host), max(w.Concurrency, 1), cmp.Or(w.Logger, slog.Default())

	handling, interrupt := context.WithCancel(context.WithoutCancel(ctx))
	defer interrupt()
	var handlers sync.WaitGroup
	idle := semaphore.NewWeighted(int64(w.Concurrency))
	var err error
	for err == nil && idle.Acquire(ctx, 1) == nil {
		// Work that waited here for a handler would be held without being done, so only what can start is fetched.
		count := 1
		for count < maxFetch && idle.TryAcquire(1) {
			count++
		}
		var fetched []*ordersv1.Work
		fetched, err = c.fetch(ctx, w, count)
		idle.Release(int64(count - len(fetched)))
		for _, work := range fetched {
			handlers.Go(func() {
				defer idle.Release(1)
				c.hold(handling, w, work)
			})
		}
	}
	defer time.AfterFunc(w.Drain, interrupt).Stop()
	handlers.Wait()
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// fetch tries until it is answered or refused. Work whose reply was lost is handed out again after its heartbeat timeout.
func (c *Client) fetch(ctx context.Context, w Worker, count int) ([]*ordersv1.Work, error) {
	request := &ordersv1.FetchWorkRequest{Backend: w.Backend, Worker: w.Name, MaxCount: int32(count), Wait: durationpb.New(fetchWait)}
	anySize := grpc.MaxCallRecvMsgSize(math.MaxInt32) // Work in a reply that was refused would be held by nobody.
	retry := retrier{patience: forever}
	for warned := false; ; warned = true {
		response, err := c.Orders.FetchWork(ctx, request, singleTry{}, anySize)
		if err == nil || refused(err) || ctx.Err() != nil {
			return response.GetWork(), err
		}
		if !warned {
			w.Logger.Warn("cannot fetch work, and will keep trying", "error", err)
		}
		if err := retry.wait(ctx, err); err != nil {
			return nil, err
		}
	}
}

// refused reports whether the server has said no, so that asking again would not help.
func refused(err error) bool {
	switch status.Code(err) {
	case codes.InvalidArgument, codes.NotFound, codes.FailedPrecondition, codes.Unauthenticated, codes.PermissionDenied, codes.Unimplemented:
		return true
	default:
		return false
	}
}
