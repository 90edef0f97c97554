package ctl

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/orderd/orderd/client"
	ordersv1 "github.com/orderd/orderd/gen/orders/v1"
)

type eventsCommand struct {
	Follow     bool   `help:"Keep waiting for further events."`
	CursorFile string `placeholder:"FILE" help:"Go on from the cursor in this file, and keep it up to date."`
	Cursor     string `placeholder:"CURSOR" help:"Start after this cursor, or \"now\", instead of at the oldest event. A cursor in --cursor-file wins."`
}

func (c *eventsCommand) Run(ctx context.Context, a app) error {
	start, save := c.Cursor, func(string) error { return nil }
	if c.CursorFile != "" {
		file, err := openCursorFile(c.CursorFile)
		if err != nil {
			return &failure{exit: exitUsage, message: "--cursor-file: " + err.Error()}
		}
		defer file.close()
		start = cmp.Or(file.cursor, c.Cursor)
		save = func(cursor string) error {
			// Otherwise a power cut could keep the cursor and lose the line before it.
			if err := syncIfRegular(a.stdout); err != nil {
				return err
			}
			return file.save(cursor)
		}
	}
	err := c.read(ctx, a, start, save)
	switch {
	case errors.Is(err, client.ErrCursorExpired), errors.Is(err, client.ErrCursorUnknown):
		return &failure{
			exitConflict, "the feed cannot go on from this cursor: " + explain(err).message,
			"Check --server. If that is right, events may be missing: compare your records with orderctl export, then start without the cursor.",
		}
	case status.Code(err) == codes.InvalidArgument:
		return advised(err, "Check --cursor, and that --cursor-file names a file that orderctl events wrote.")
	default:
		return err
	}
}

// read prints each event and only then saves its cursor. A kill between the two
// repeats that one event, where the other order would lose it.
func (c *eventsCommand) read(ctx context.Context, a app, start string, save func(cursor string) error) error {
	printed := false
	for page, err := range a.EventPages(ctx, start) {
		if err != nil {
			return err
		}
		for _, event := range page.GetEvents() {
			if err := ctx.Err(); err != nil {
				return err
			}
			if a.showEvent(event); a.writeErr != nil {
				return a.writeErr
			}
			if err := save(event.GetCursor()); err != nil {
				return err
			}
			printed = true
		}
		// A page without events still turns "now" into a place to go on from.
		if err := save(page.GetNextCursor()); err != nil {
			return err
		}
		if len(page.GetEvents()) == 0 && !c.Follow {
			if !printed && c.CursorFile == "" {
				a.note("No events. To go on from here, use --cursor %s", page.GetNextCursor())
			}
			break
		}
	}
	return nil
}

// showEvent prints one line in one write.
func (c *console) showEvent(event *ordersv1.OrderEvent) {
	if c.json {
		c.printMessage(event)
		return
	}
	what := withDetail(enumText(event.GetStatus()), gist(event.GetReason()))
	if event.GetStatus() == ordersv1.Status_STATUS_ACCEPTED {
		what = "reopened"
	}
	c.printf("%s  %s  order %s %s", localTime(event.GetTime()), event.GetCursor(), numberOf(event.GetOrder()), what)
}

func syncIfRegular(output io.Writer) error {
	if file, ok := output.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return file.Sync()
		}
	}
	return nil
}
