package feed

import (
	"errors"
	"fmt"

	"github.com/orderd/orderd/active/internal/call"
)

// Why the feed cannot be read from a cursor.
var (
	ErrBadCursor     = errors.New("not a cursor of the feed")
	ErrCursorExpired = errors.New("events after the cursor have been deleted, as they were older than the retention")
	ErrCursorUndone  = errors.New("this store has no such cursor: it is another store's, or a restore has undone it")
)

// Beginning is the cursor just before the oldest event that the feed still has.
const Beginning call.Cursor = "beginning"

// place is a decoded cursor. It names an entry of the feed, and how many of that entry's
// events have been passed. The tag is the entry's random tag, which differs if a restore
// has given the same number to another entry.
type place struct {
	entry, tag int64
	passed     int
}

const cursorFormat = "e%x-%x-%x"

func (p place) cursor() call.Cursor {
	return call.Cursor(fmt.Sprintf(cursorFormat, p.entry, p.passed, uint64(p.tag)))
}

// placeOf returns the zero place for Beginning.
func placeOf(cursor call.Cursor) (p place, _ error) {
	if cursor == Beginning {
		return p, nil
	}
	var tag uint64
	_, err := fmt.Sscanf(string(cursor), cursorFormat, &p.entry, &p.passed, &tag)
	if p.tag = int64(tag); err != nil || p.entry <= 0 || p.passed < 0 || p.cursor() != cursor {
		return p, ErrBadCursor
	}
	return p, nil
}
