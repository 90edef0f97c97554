package active

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"regexp"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/feed"
	"github.com/orderd/orderd/active/internal/plan"
	"github.com/orderd/orderd/active/internal/run"
	"github.com/orderd/orderd/active/internal/store"
	"github.com/orderd/orderd/active/internal/upkeep"
	"github.com/orderd/orderd/active/internal/wake"
	"github.com/orderd/orderd/internal/fault"
)

// Event says that the call of a once method has reached a final state, or was
// reopened. It is stored in the commit that makes that change.
type Event struct {
	// Cursor names the event, and resumes the feed after it.
	Cursor string
	// State is the one that the event gave the call: Queued if it was reopened.
	State State
	Time  time.Time
	// Reason is the call's at the event. It is kept for the call's last 20 events, until the call is erased.
	Reason string
	// Call is the call as it stands now, which a later event may have changed.
	Call Call
}

// EventPage says which events a request wants. A message with the fields cursor,
// page_size and wait implements it.
type EventPage interface {
	// GetCursor is empty for the oldest event that is kept, and "now" to skip all so far.
	GetCursor() string
	// GetPageSize is as in [Page].
	GetPageSize() int32
	// GetWait is how long to wait for a first event, and is capped as in GetTicket.
	GetWait() *durationpb.Duration
}

const (
	nowCursor      = "now"
	eventPageBytes = 1 << 20
	// followBytes is small because a follower that has stopped reading keeps its page.
	followBytes = 32 << 10
)

// Events returns a once method's events after a cursor, oldest first, and the
// cursor to go on from. A reader that passes it on sees every event once, whichever
// replica it asks. If events after a cursor have expired, or a restore has undone
// it, the error is OUT_OF_RANGE.
func (r *Runtime) Events(ctx context.Context, method string, page EventPage) (events []Event, next string, err error) {
	ctx = store.WithClass(ctx, store.Following)
	query := feed.Query{Method: method, After: cursorOf(page.GetCursor()), Bytes: eventPageBytes}
	if query.Limit, err = pageSize(page.GetPageSize()); err != nil {
		return nil, "", err
	}
	until, err := endOfWait(ctx, page.GetWait())
	if err == nil && query.After == nowCursor {
		query.After, err = r.feed.End(ctx)
	}
	if err != nil {
		return nil, "", r.rpcError(ctx, err)
	}
	stored, cursor, err := r.feed.Events(ctx, query, time.After(time.Until(until)))
	for _, event := range stored {
		events = append(events, r.eventOf(ctx, event))
	}
	return events, string(cursor), r.rpcError(ctx, err)
}

// Follow yields the events that Events would return, as they happen, up to an error.
// It refuses the cursor "now", from which a reader could not resume.
func (r *Runtime) Follow(ctx context.Context, method, cursor string) iter.Seq2[Event, error] {
	ctx = store.WithClass(ctx, store.Following)
	return func(yield func(Event, error) bool) {
		if cursor == nowCursor {
			yield(Event{}, fault.Field("cursor", `cannot be "now" here: list the events from "now", and follow from the cursor that comes back`))
			return
		}
		query := feed.Query{Method: method, After: cursorOf(cursor), Limit: defaultPageSize, Bytes: followBytes}
		// The first read does not wait, so that a caller soon learns that its cursor is good.
		for timeout := time.After(0); ; timeout = nil {
			stored, next, err := r.feed.Events(ctx, query, timeout)
			if err != nil {
				yield(Event{}, r.rpcError(ctx, err))
				return
			}
			if len(stored) == 0 {
				_ = grpc.SendHeader(ctx, nil) // This fails, harmlessly, outside a gRPC call.
			}
			for _, event := range stored {
				if !yield(r.eventOf(ctx, event), nil) {
					return
				}
			}
			query.After = next
		}
	}
}

var methodName = regexp.MustCompile(`^/[\w.]+/\w+$`)

// Subscribe has deliver run for each event of a once method, as a call of its own
// with the event's key and group. The name is that call's method, such as
// "/shop.Mail/Send", in a service that has no others. Call it before Run.
//
// Delivery begins with the first Subscribe of that name on the store, and then
// misses no event. It is at least once, in order for each key, and on at most a quarter of the workers.
// Any error is retried, until the call succeeds or is cancelled. [Current] gives a ticket id to deduplicate by.
//
// With a nil deliver, this process begins no delivery and runs none. It only makes the calls, if another
// has subscribed. The feed keeps an event until its call is made, or the subscriber is removed.
func (r *Runtime) Subscribe(ctx context.Context, name, method string, deliver func(context.Context, Event) error) error {
	if !methodName.MatchString(name) {
		return fmt.Errorf("the subscriber's name %q is not of the form /package.Service/Method", name)
	}
	relay := &feed.Relay{Subscriber: name, Method: method, Passive: deliver == nil,
		Feed: r.feed, Inbox: r.inbox, Settings: r.settings, CatchUp: r.eraser.CatchUp, Logger: r.config.Logger}
	if err := relay.Subscribe(ctx); err != nil {
		return err
	}
	r.addedJobs = append(r.addedJobs, upkeep.Job{Name: "relay", Pass: relay.Pass, Interval: wake.Tick, Wake: r.feed.Growth})
	if deliver == nil {
		if r.settings.Load().Subscribers[name] != "" {
			r.config.Logger.Warn("this store has a subscriber that this process does not deliver to, so its calls wait for one that does", "method", name,
				"advice", "in orderd, set --notify-url again, or end notifications with --no-notify")
		}
		return nil
	}
	terms := run.Terms{Timeout: r.config.Timeout, HeartbeatTimeout: r.config.HeartbeatTimeout, Pace: r.config.Pace, MaxWorkers: max(r.config.Workers/4, 1)}
	r.runner.Register(run.Method{
		Name: name, Subscriber: true, Backends: map[string]run.Terms{DefaultBackend: terms},
		Handle: func(ctx context.Context, attempt *run.Attempt) (*anypb.Any, error) {
			event, err := r.feed.Delivered(ctx, attempt.Call)
			if err != nil {
				return nil, r.statusOf(ctx, err) // Tickets must not show the store's own error.
			}
			ctx, _ = r.handling(ctx, attempt)
			return nil, deliver(ctx, r.eventOf(ctx, event))
		},
	})
	return nil
}

// Unsubscribe removes a subscriber from the store, so that later events make no calls for it. Those that are made stay.
func (r *Runtime) Unsubscribe(ctx context.Context, name string) error {
	return r.settings.Adjust(ctx, plan.Unsubscribe(name))
}

func cursorOf(given string) call.Cursor { return cmp.Or(call.Cursor(given), feed.Beginning) }

func (r *Runtime) eventOf(ctx context.Context, event feed.Event) Event {
	return Event{
		Cursor: string(event.Cursor), State: stateOf(event.State), Time: event.Time.Std(),
		Reason: event.Call.ReasonAt(event.Event), Call: r.callOf(ctx, event.Call),
	}
}
