package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
	"github.com/orderd/orderd/internal/text"
)

// Heartbeats come three times within their timeout, so that one may be lost. A long
// timeout does not slow them further than this, since they also bring news of a cancel.
const longestBeat = 5 * time.Second

var errOutOfTouch = errors.New("no heartbeat got through in time, so the work may be another's by now")

type progressKey struct{}

// Progress sets the note that the next heartbeat carries. Call it with the context of [Worker.Handle].
func Progress(ctx context.Context, note string) {
	if latest, ok := ctx.Value(progressKey{}).(*atomic.Pointer[string]); ok {
		latest.Store(new(text.Clip(note, text.MaxNote)))
	}
}

// hold sees one piece of work through to its answer.
func (c *Client) hold(ctx context.Context, w Worker, work *ordersv1.Work) {
	order := work.GetData()
	log := w.Logger.With("order", order.GetOrderNumber(), "type", work.GetType(), "attempt", order.GetAttemptCount())
	// The answer is put together first, since the handler may change its work.
	answer := answerTo(order)
	answer.AttemptCount = order.GetAttemptCount()
	beat := &ordersv1.HeartbeatOrderRequest{OrderNumber: answer.GetOrderNumber(), WorkId: answer.GetWorkId(), AttemptCount: answer.GetAttemptCount()}
	timeout := work.GetHeartbeatTimeout().AsDuration()

	var progress atomic.Pointer[string]
	handling, stopHandler := context.WithCancelCause(context.WithValue(ctx, progressKey{}, &progress))
	defer stopHandler(nil)
	// A handler that is slow to stop at a shutdown still holds its work.
	beating, stopBeating := context.WithCancel(context.WithoutCancel(ctx))
	var heart sync.WaitGroup
	heart.Go(func() { stopHandler(c.keepBeating(beating, beat, &progress, timeout)) })
	receipt, err := w.handle(handling, work)
	stopped := context.Cause(handling)
	stopBeating()
	heart.Wait()

	switch rejection, rejected := errors.AsType[Rejection](err); {
	case err == nil:
		answer.Answer = &ordersv1.CompleteOrderRequest_Receipt{Receipt: text.Clip(receipt, text.MaxReply)}
	case rejected:
		answer.Answer = &ordersv1.CompleteOrderRequest_Rejection{Rejection: text.Clip(string(rejection), text.MaxNote)}
	case errors.Is(err, ErrDeferred):
		return
	default:
		if stopped != nil {
			err = fmt.Errorf("%w (the worker was told to stop: %w)", err, stopped)
		}
		log.Warn("the work failed", "error", err)
		answer.Answer = &ordersv1.CompleteOrderRequest_Failure{Failure: cmp.Or(text.Clip(err.Error(), text.MaxNote), "the handler failed")}
	}
	if lost := c.deliver(ctx, answer); lost != nil && answer.GetFailure() == "" {
		log.Error("the work was done, but orderd did not take the answer", "error", lost)
	}
}

// deliver tries until ctx ends, and for up to the client's patience after that, since even the answer
// of a holder that was told to stop counts. If it is lost, the work is handed out again.
func (c *Client) deliver(ctx context.Context, answer *ordersv1.CompleteOrderRequest) error {
	retry := retrier{patience: forever}
	for {
		_, err := c.Orders.CompleteOrder(context.WithoutCancel(ctx), answer)
		if !temporary(err) || retry.wait(ctx, err) != nil {
			return err
		}
	}
}

// handle keeps one bad order from ending every worker that fetches it.
func (w Worker) handle(ctx context.Context, work *ordersv1.Work) (receipt string, err error) {
	defer func() {
		if value := recover(); value != nil {
			w.Logger.Error("the handler panicked", "panic", value, "stack", string(debug.Stack()))
			err = fmt.Errorf("panic: %v", value)
		}
	}()
	return w.Handle(ctx, work)
}

// keepBeating returns why the work is no longer this holder's, unless ctx ends first.
func (c *Client) keepBeating(ctx context.Context, beat *ordersv1.HeartbeatOrderRequest, progress *atomic.Pointer[string], timeout time.Duration) error {
	interval := min(timeout/3, longestBeat)
	for heard, pause := time.Now(), interval; ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
		if note := progress.Load(); note != nil {
			beat.Progress = *note
		}
		sent := time.Now()
		// One that hangs, as at a frozen replica, must leave time for another.
		try, cancel := context.WithTimeout(ctx, min(timeout/3, timeout-time.Since(heard)))
		_, err := c.Orders.HeartbeatOrder(try, beat, singleTry{})
		cancel()
		switch {
		case err == nil:
			heard, pause = sent, interval
		case refused(err):
			return err
		case time.Since(heard) >= timeout:
			return errOutOfTouch
		default:
			pause = min(interval/4, longestPause)
		}
	}
}
