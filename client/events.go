package client

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

// Cursors for a reader that has none of its own yet.
const (
	FromOldest = ""    // Starts at the oldest event that the server keeps.
	FromNow    = "now" // Skips every event so far.
)

// The feed ends with one of these, for [errors.Is], when going on would skip or
// repeat events. Compare your records with ListOrders, and start from a fresh cursor.
var (
	// ErrCursorExpired means that events after the cursor were older than the
	// server's --event-retention, and have been deleted.
	ErrCursorExpired = errors.New("the cursor has expired, so events were missed")
	// ErrCursorUnknown means that the cursor is another store's, or that a restore
	// from a backup has undone its event.
	ErrCursorUnknown = errors.New("the cursor is unknown to the server's store")
)

const (
	eventsPerPage = 500
	// eventWait is shorter than the minute after which proxies tend to drop a quiet call.
	eventWait = 30 * time.Second
)

// Events yields the events after a cursor, oldest first, and then each one as it
// happens. It resumes by itself on any replica, and neither skips nor repeats an
// event. To go on in another process, save each event's cursor once it is handled.
//
// It ends only with an error: the context's, that of an outage longer than
// [Config.Patience], [ErrCursorExpired], [ErrCursorUnknown] or another refusal.
func (c *Client) Events(ctx context.Context, cursor string) iter.Seq2[*ordersv1.OrderEvent, error] {
	return func(yield func(*ordersv1.OrderEvent, error) bool) {
		for page, err := range c.EventPages(ctx, cursor) {
			if err != nil {
				yield(nil, err)
				return
			}
			for _, event := range page.GetEvents() {
				if !yield(event, nil) {
					return
				}
			}
		}
	}
}

// EventPages is [Client.Events] for a reader that saves its cursor once for many
// events, or stops when it has caught up. A page without events says that it has,
// and comes without delay. Every page has a NextCursor, even the first from [FromNow].
func (c *Client) EventPages(ctx context.Context, cursor string) iter.Seq2[*ordersv1.ListOrderEventsResponse, error] {
	// These are long polls rather than WatchOrderEvents, because a quiet stream
	// gives neither a cursor to resume from nor a sign that an outage is over.
	return func(yield func(*ordersv1.ListOrderEventsResponse, error) bool) {
		read, after := c.readEvents, cursor
		for {
			page, err := read(ctx, after)
			if err != nil {
				yield(nil, feedError(err))
				return
			}
			read, after = c.readEvents, page.GetNextCursor()
			if len(page.GetEvents()) == 0 {
				read = c.awaitEvents
			}
			if !yield(page, nil) {
				return
			}
		}
	}
}

func (c *Client) readEvents(ctx context.Context, cursor string) (*ordersv1.ListOrderEventsResponse, error) {
	return c.Orders.ListOrderEvents(ctx, &ordersv1.ListOrderEventsRequest{Cursor: cursor, PageSize: eventsPerPage})
}

// awaitEvents repeats a wait that breaks as a plain read, which a server that is
// back answers at once. Otherwise the time spent waiting there would count as part
// of the outage, and two restarts in a row would use up the patience.
func (c *Client) awaitEvents(ctx context.Context, cursor string) (*ordersv1.ListOrderEventsResponse, error) {
	request := &ordersv1.ListOrderEventsRequest{Cursor: cursor, PageSize: eventsPerPage, Wait: durationpb.New(eventWait)}
	page, err := c.Orders.ListOrderEvents(ctx, request, singleTry{})
	if !temporary(err) {
		return page, err
	}
	retry := retrier{patience: c.patience}
	if err := retry.wait(ctx, err); err != nil {
		return nil, err
	}
	return c.readEvents(ctx, cursor)
}

func feedError(err error) error {
	switch Reason(err) {
	case "CURSOR_EXPIRED":
		return fmt.Errorf("%w: %w", ErrCursorExpired, err)
	case "CURSOR_UNKNOWN":
		return fmt.Errorf("%w: %w", ErrCursorUnknown, err)
	default:
		return err
	}
}
