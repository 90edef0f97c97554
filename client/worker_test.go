package client_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/orderd/orderd/client"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

// A workQueue hands out numbered orders with a heartbeat timeout of three seconds, and writes down what it is told.
type workQueue struct {
	orders int
	refuse func(method string, elapsed time.Duration) error // may be nil

	mu      sync.Mutex
	began   time.Time
	fetched int
	heard   []string
}

func (q *workQueue) serve(_ int32, stream grpc.ServerStream) error {
	method, _ := grpc.MethodFromServerStream(stream)
	if method = path.Base(method); q.refuse != nil {
		if err := q.refuse(method, time.Since(q.began)); err != nil {
			if status.Code(err) == codes.DeadlineExceeded { // It stands for a server that never answers.
				<-stream.Context().Done()
			}
			return err
		}
	}
	switch method {
	case "FetchWork":
		var request ordersv1.FetchWorkRequest
		err := stream.RecvMsg(&request)
		work := q.take(int(request.GetMaxCount()))
		if len(work) == 0 {
			<-stream.Context().Done()
		}
		return errors.Join(err, stream.SendMsg(&ordersv1.FetchWorkResponse{Work: work}))
	case "HeartbeatOrder":
		var beat ordersv1.HeartbeatOrderRequest
		err := stream.RecvMsg(&beat)
		q.note("%s/%d beats: %s", beat.GetWorkId(), beat.GetAttemptCount(), beat.GetProgress())
		return errors.Join(err, stream.SendMsg(&ordersv1.OrderDetails{}))
	default:
		var answer ordersv1.CompleteOrderRequest
		err := stream.RecvMsg(&answer)
		fields := answer.ProtoReflect()
		kind := fields.WhichOneof(fields.Descriptor().Oneofs().ByName("answer"))
		q.note("%s/%d %s: %.40s", answer.GetWorkId(), answer.GetAttemptCount(), kind.Name(), fields.Get(kind))
		return errors.Join(err, stream.SendMsg(&ordersv1.OrderDetails{}))
	}
}

func (q *workQueue) take(count int) (work []*ordersv1.Work) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for ; len(work) < count && q.fetched < q.orders; q.fetched++ {
		number := strconv.Itoa(q.fetched + 1)
		order := &ordersv1.OrderDetails{OrderNumber: number, WorkId: "w" + number, AttemptCount: 7}
		work = append(work, &ordersv1.Work{Data: order, HeartbeatTimeout: durationpb.New(3 * time.Second)})
	}
	return work
}

func (q *workQueue) note(format string, args ...any) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.heard = append(q.heard, fmt.Sprint(time.Since(q.began).Truncate(100*time.Millisecond), " ", fmt.Sprintf(format, args...)))
}

type handler = func(context.Context, *ordersv1.Work) (string, error)

func answering(receipt string, err error) handler {
	return func(context.Context, *ordersv1.Work) (string, error) { return receipt, err }
}

func taking(duration time.Duration) handler {
	return func(ctx context.Context, _ *ordersv1.Work) (string, error) {
		client.Progress(ctx, "packing")
		select {
		case <-time.After(duration):
			return "parcel", nil
		case <-ctx.Done():
			return "", errors.New("stopped")
		}
	}
}

func refusing(method string, from, to time.Duration, code codes.Code) func(string, time.Duration) error {
	return func(called string, elapsed time.Duration) error {
		if called == method && from <= elapsed && elapsed < to {
			return status.Error(code, "no")
		}
		return nil
	}
}

func TestAWorkerHoldsItsWorkUntilItAnswers(t *testing.T) {
	const ms = time.Millisecond
	for name, test := range map[string]struct {
		orders    int
		worker    client.Worker
		refuse    func(string, time.Duration) error
		stopAfter time.Duration
		want      []string
	}{
		"a receipt that is not UTF-8": {1, client.Worker{Handle: answering("a\xff", nil)}, nil, time.Hour, []string{"0s w1/7 receipt: a\uFFFD"}},
		"a wrapped rejection":         {1, client.Worker{Handle: answering("", fmt.Errorf("x: %w", client.Rejection("sold out")))}, nil, time.Hour, []string{"0s w1/7 rejection: sold out"}},
		"another service's refusal":   {1, client.Worker{Handle: answering("", status.Error(codes.FailedPrecondition, "no"))}, nil, time.Hour, []string{"0s w1/7 failure: rpc error: code = FailedPrecondition des"}},
		"a later answer":              {1, client.Worker{Handle: answering("", client.ErrDeferred)}, nil, time.Hour, nil},
		"a panic": {
			1, client.Worker{Handle: func(context.Context, *ordersv1.Work) (string, error) { panic("oops") }}, nil, time.Hour,
			[]string{"0s w1/7 failure: panic: oops"},
		},
		"no more at once than can start": {
			3, client.Worker{Handle: taking(500 * ms), Concurrency: 2}, nil, time.Hour,
			[]string{"1s w3/7 receipt: parcel", "500ms w1/7 receipt: parcel", "500ms w2/7 receipt: parcel"},
		},
		"a heartbeat that is lost": {
			1, client.Worker{Handle: taking(3100 * ms)}, refusing("HeartbeatOrder", 1500*ms, 2400*ms, codes.Unavailable), time.Hour,
			[]string{"1s w1/7 beats: packing", "2.5s w1/7 beats: packing", "3.1s w1/7 receipt: parcel"},
		},
		"a heartbeat that hangs": {
			1, client.Worker{Handle: taking(3100 * ms)}, refusing("HeartbeatOrder", 0, 1500*ms, codes.DeadlineExceeded), time.Hour,
			[]string{"2.2s w1/7 beats: packing", "3.1s w1/7 receipt: parcel"},
		},
		"a cancel": {
			1, client.Worker{Handle: taking(time.Minute)}, refusing("HeartbeatOrder", 0, time.Hour, codes.FailedPrecondition), time.Hour,
			[]string{"1s w1/7 failure: stopped (the worker was told to stop: rp"},
		},
		"no heartbeat gets through": {
			1, client.Worker{Handle: taking(time.Minute)}, refusing("HeartbeatOrder", 0, time.Hour, codes.Unavailable), time.Hour,
			[]string{"3s w1/7 failure: stopped (the worker was told to stop: no"},
		},
		"a stop within the drain": {2, client.Worker{Handle: taking(500 * ms), Drain: time.Second}, nil, 100 * ms, []string{"500ms w1/7 receipt: parcel"}},
		"a stop past the drain": {
			2, client.Worker{Handle: taking(time.Minute), Drain: 400 * ms}, nil, 100 * ms,
			[]string{"500ms w1/7 failure: stopped (the worker was told to stop: co"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				queue := &workQueue{orders: test.orders, refuse: test.refuse, began: time.Now()}
				ctx, cancel := context.WithTimeout(t.Context(), test.stopAfter)
				defer cancel()
				test.worker.Logger = slog.New(slog.DiscardHandler)
				err := connect(t, client.Config{}, script(t, queue.serve)).Work(ctx, test.worker)
				if slices.Sort(queue.heard); err != nil || !slices.Equal(queue.heard, test.want) {
					t.Errorf("got %v after %q\nwant %q", err, queue.heard, test.want)
				}
			})
		})
	}
}

func TestAWorkerOutlastsAnOutageButNotARefusal(t *testing.T) {
	for code, want := range map[codes.Code]codes.Code{codes.Unavailable: codes.OK, codes.Internal: codes.OK, codes.PermissionDenied: codes.PermissionDenied} {
		synctest.Test(t, func(t *testing.T) {
			noWork, noAnswer := refusing("FetchWork", 0, 2*time.Minute, code), refusing("CompleteOrder", 0, 10*time.Minute, codes.Unavailable)
			queue := &workQueue{orders: 1, began: time.Now(), refuse: func(method string, elapsed time.Duration) error {
				return cmp.Or(noWork(method, elapsed), noAnswer(method, elapsed))
			}}
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			err := connect(t, client.Config{}, script(t, queue.serve)).Work(ctx, client.Worker{Handle: answering("", nil), Logger: slog.New(slog.DiscardHandler)})
			if status.Code(err) != want || (len(queue.heard) == 1) != (want == codes.OK) {
				t.Errorf("with %v: got %v after %q", code, err, queue.heard)
			}
		})
	}
}
