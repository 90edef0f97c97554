package feed

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"

	"google.golang.org/protobuf/proto"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/commit"
	storedv1 "github.com/orderd/orderd/active/internal/gen/stored/v1"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/store"
)

// Relay turns the events of one method into the calls of a subscriber. Those have their
// event's key, so they run in order for each object. Every replica runs a relay, and
// the planner lets only one of them store each call.
type Relay struct {
	Subscriber, Method string
	// Passive relays only while some other process has subscribed.
	Passive bool

	Feed     *Feed
	Inbox    *commit.Inbox
	Settings *commit.Settings
	// CatchUp handles the calls that were erased between the reading of their events and the
	// storing of the deliveries. That erasure may have missed a delivery, which holds the call's group.
	CatchUp func(ctx context.Context, seqs []int64) error
	Logger  *slog.Logger

	gap       call.Cursor // The last cursor after which events were found to be lost.
	unchecked []int64     // What CatchUp has yet to be given.
}

// Subscribe has delivery begin at the end of the feed, unless some process has subscribed before.
func (r *Relay) Subscribe(ctx context.Context) error {
	if r.Passive || r.Settings.Load().Subscribers[r.Subscriber] != "" {
		return nil
	}
	end, err := r.Feed.End(ctx)
	if err != nil {
		return err
	}
	return r.Settings.Adjust(ctx, plan.Subscribe(r.Subscriber, end))
}

// Pass relays one page of events, and reports whether there was any.
func (r *Relay) Pass(ctx context.Context) (relayed bool, _ error) {
	if err := r.CatchUp(ctx, r.unchecked); err != nil {
		return false, err
	}
	if r.unchecked = nil; r.Passive && r.Settings.Load().Subscribers[r.Subscriber] == "" {
		return false, nil
	}
	settings, err := r.Feed.store.Settings(ctx)
	if err != nil {
		return false, err
	}
	at, subscribed := settings.Subscribers[r.Subscriber]
	if !subscribed && r.Passive {
		return false, nil
	} else if !subscribed { // A failover or a restore has lost the subscription.
		return true, r.Settings.Adjust(ctx, plan.Subscribe(r.Subscriber, Beginning))
	}
	query := Query{Method: r.Method, After: at, Limit: store.MaxCalls, Bytes: store.MaxBytes}
	events, _, err := r.Feed.read(ctx, query)
	if isGap(err) {
		if r.gap != at {
			r.Logger.Error("a subscriber has missed events, and goes on with the oldest that is kept", "method", r.Subscriber, "error", err)
		}
		r.gap, query.After = at, Beginning
		events, _, err = r.Feed.read(ctx, query)
	}
	if err != nil {
		return false, err
	}
	arrivals := make([]*commit.Request, len(events))
	for i, event := range events {
		arrivals[i] = commit.Arrive(r.deliveryOf(event))
		arrivals[i].Advance = &plan.Advance{Subscriber: r.Subscriber, From: at, To: event.Cursor}
		if at = event.Cursor; !event.Call.Erased {
			r.unchecked = append(r.unchecked, event.Seq)
		}
	}
	if err = r.Inbox.AskAll(ctx, arrivals); errors.Is(err, plan.ErrOutOfStep) {
		return false, nil // Another replica has relayed them.
	}
	return len(events) > 0, err
}

func isGap(err error) bool {
	return errors.Is(err, ErrCursorExpired) || errors.Is(err, ErrCursorUndone)
}

func (r *Relay) deliveryOf(event Event) *call.Call {
	request, _ := proto.Marshal(&storedv1.Delivery{ // Numbers and a cursor always encode.
		Seq: event.Seq, State: int32(event.State), Index: event.Index, Time: int64(event.Time), Cursor: string(event.Cursor),
	})
	return &call.Call{Method: r.Subscriber, Backend: call.DefaultBackend, Keyed: true, Key: event.Call.Key, Group: event.Call.Group, Request: request, Trace: event.Call.Trace}
}

// EventOf returns the event that a subscriber's call delivers, without the call that it is about.
func EventOf(c *call.Call) (event Event, _ error) {
	var delivery storedv1.Delivery
	if err := proto.Unmarshal(c.Request, &delivery); err != nil {
		return event, fmt.Errorf("the stored event is damaged: %w", err)
	}
	event.Event = call.Event{Seq: delivery.GetSeq(), State: call.State(delivery.GetState()), Index: delivery.GetIndex()}
	event.Cursor, event.Time = call.Cursor(delivery.GetCursor()), call.Time(delivery.GetTime())
	return event, nil
}

// Delivered is like EventOf, and reads that call too.
func (f *Feed) Delivered(ctx context.Context, c *call.Call) (event Event, err error) {
	if event, err = EventOf(c); err == nil {
		event.Call, err = f.store.Get(store.WithClass(ctx, store.Urgent), call.Name{Seq: event.Seq})
	}
	return event, err
}

// Relayed returns a time such that every earlier event has been made into the calls of
// all subscribers, those that this process lacks included.
func (f *Feed) Relayed(ctx context.Context) (call.Time, error) {
	until := call.Time(math.MaxInt64)
	settings, err := f.store.Settings(ctx)
	if err != nil || len(settings.Subscribers) == 0 {
		return until, err
	}
	until = f.store.Now()
	if err := f.Publish(ctx); err != nil {
		return 0, err
	}
	for _, at := range settings.Subscribers {
		next, _, err := f.readEntries(ctx, at, 1)
		if isGap(err) {
			next, _, err = f.readEntries(ctx, Beginning, 1)
		}
		if err != nil {
			return 0, err
		}
		if len(next) > 0 {
			// Commits can end in another order than they began, so a later entry may have an earlier time.
			until = min(until, next[0].Time.Add(-store.Timeout))
		}
	}
	return until, nil
}
