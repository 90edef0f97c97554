package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/orderd/orderd/active/internal/call"
	storedv1 "github.com/orderd/orderd/active/internal/gen/stored/v1"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
)

// A subscriber may use the number of workers divided by subscriberShare, but always at least one.
const subscriberShare = 4

// Subscribe registers a subscriber: a method that gets one call for each event of the method
// named by follows, starting from when any process first subscribed it. It must come before Run.
//
// Those calls have their event's key, so they run in order for each object, and
// they are retried whatever their error.
func (q *Queue) Subscribe(ctx context.Context, subscriber Method, follows string) error {
	from, err := q.EndOfFeed(ctx)
	if errors.Is(err, store.ErrOlderReplica) {
		from, err = Beginning, nil // The upgrade will start the feed afresh.
	}
	if err != nil {
		return err
	}
	q.Register(subscriber)
	q.methods[subscriber.Name].follows = follows
	return q.store.Subscribe(ctx, subscriber.Name, from)
}

// EventOf returns the event that a subscriber's call delivers.
func (q *Queue) EventOf(ctx context.Context, c *call.Call) (Event, error) {
	var delivery storedv1.Delivery
	if err := proto.Unmarshal(c.Request, &delivery); err != nil {
		return Event{}, fmt.Errorf("the stored event is damaged: %w", err)
	}
	subject, err := q.getFirst(ctx, delivery.GetSeq())
	if err != nil {
		q.warn(ctx, "could not read the call of an event", err)
		return Event{}, errors.New("the event could not be read from the store") // Tickets must not show the store's error.
	}
	return Event{
		Event:  call.Event{Seq: delivery.GetSeq(), State: call.State(delivery.GetState())},
		Cursor: call.Cursor(delivery.GetCursor()), Time: call.Time(delivery.GetTime()), Call: subject,
	}, nil
}

// relay turns events into the calls of one subscriber. Every replica that has the
// subscriber runs one, and the planner lets only one of them store each call.
type relay struct {
	*Queue
	subscriber *method
	gap        call.Cursor // The last cursor after which events were found to be lost.
	// unchecked holds the calls whose events were relayed while the calls were whole, until catchUpWithErasure succeeds.
	unchecked []int64
}

func (q *Queue) keepRelaying(ctx context.Context, subscriber *method) {
	r := relay{Queue: q, subscriber: subscriber}
	for ctx.Err() == nil {
		growth := q.feed.growth()
		relayed, err := r.pass(ctx)
		// In these cases the events stay in the feed, for another replica or a later pass.
		if !errors.Is(err, plan.ErrOutOfStep) && !errors.Is(err, plan.ErrQueueFull) && !errors.Is(err, plan.ErrLineFull) {
			q.warn(ctx, "could not queue events for a subscriber", err)
		}
		if err != nil || !relayed {
			select {
			case <-growth:
			case <-time.After(tick):
			case <-ctx.Done():
			}
		}
	}
}

// pass relays one page of events, and reports whether there was any.
func (r *relay) pass(ctx context.Context) (relayed bool, _ error) {
	if err := r.Failure(); err != nil { // On a slow link, reading a page again and again could keep commits failing.
		return false, err
	}
	if err := r.catchUpWithErasure(ctx); err != nil {
		return false, err
	}
	settings, err := r.store.Settings(ctx)
	if err != nil || !settings.Upgraded {
		return false, err
	}
	name := r.subscriber.Name
	at, subscribed := settings.Subscribers[name]
	if !subscribed { // A failover or a restore has lost the subscription.
		return true, r.store.Subscribe(ctx, name, Beginning)
	}
	query := FeedQuery{Method: r.subscriber.follows, After: at, Limit: maxBatch, Bytes: maxBatchBytes}
	events, _, err := r.readEvents(ctx, query)
	if errors.Is(err, ErrCursorExpired) || errors.Is(err, ErrCursorUndone) {
		if r.gap != at {
			r.config.Logger.Error("a subscriber has missed events, and goes on with the oldest that is kept", "method", name, "error", err)
		}
		r.gap, query.After = at, Beginning
		events, _, err = r.readEvents(ctx, query)
	}
	if err != nil {
		return false, err
	}

	arrivals := make([]*request, len(events))
	for i, event := range events {
		// Numbers and a cursor always encode.
		delivery, _ := proto.Marshal(&storedv1.Delivery{Seq: event.Seq, State: int32(event.State), Time: int64(event.Time), Cursor: string(event.Cursor)})
		arrivals[i] = newArrival(&call.Call{Method: name, Keyed: true, Key: event.Call.Key, Group: event.Call.Group, Request: delivery, Trace: event.Call.Trace})
		arrivals[i].step = &plan.Step{Subscriber: name, From: at, To: event.Cursor}
		if at = event.Cursor; !event.Call.Erased {
			r.unchecked = append(r.unchecked, event.Seq)
		}
	}
	return len(events) > 0, r.askAll(ctx, arrivals)
}

// catchUpWithErasure handles a call that was erased between the reading of its event and the
// storing of the delivery. That erasure may have missed the delivery, which holds the call's group.
func (r *relay) catchUpWithErasure(ctx context.Context) error {
	for calls, err := range r.getAll(ctx, slices.Compact(slices.Sorted(slices.Values(r.unchecked)))) {
		if calls = slices.DeleteFunc(calls, func(c *call.Call) bool { return !c.Erased }); len(calls) > 0 {
			err = r.eraseRelated(ctx, calls)
		}
		if err != nil {
			return err
		}
	}
	r.unchecked = nil
	return nil
}
