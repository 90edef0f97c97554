package plan

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/orderd/orderd/active/internal/call"
	"github.com/orderd/orderd/active/internal/limit"
	activev1 "github.com/orderd/orderd/gen/active/v1"
	"github.com/orderd/orderd/internal/text"
)

// Settings are what a store holds besides calls. They hold for every process that uses it.
type Settings struct {
	// Identity is random. Backups and copies keep it.
	Identity string
	// Restored is set from the discovery that the store is a restored backup until the pool is resumed.
	Restored bool
	// RestoredAt, unless it is zero, is when a process last started on the store as on a restored backup.
	RestoredAt call.Time
	Paused     bool
	Limits     limit.Set
	// Facts only grow, and only an Advance moves a subscriber's cursor.
	Facts       []string
	Subscribers map[string]call.Cursor
}

// An Adjustment plans a change of the settings. It is given the stored ones, which are its own
// to change, and must have no other effects.
type Adjustment func(stored Settings, now call.Time) (Adjusted, error)

// Adjusted is what the store is to write for an Adjustment.
type Adjusted struct {
	Settings
	Audit []call.AuditEntry
	// Forget, unless it is empty, is to be replaced by Forgotten in the notes of the audit
	// entries about the pool, those in Audit included.
	Forget string
}

// Forgotten is what a limit's audit entry says in the place of a group that it no longer names.
const Forgotten = `"group":""`

// Pause stops or resumes claims by every process.
func Pause(paused bool, action call.Action) Adjustment {
	return func(stored Settings, now call.Time) (next Adjusted, _ error) {
		if stored.Paused != paused {
			next.Audit = []call.AuditEntry{{Time: now, Action: action}}
		}
		stored.Paused, stored.Restored = paused, stored.Restored && paused
		next.Settings = stored
		return next, nil
	}
}

// PauseAfterRestore is Pause for a store that may lack what has happened up to now.
func PauseAfterRestore(action call.Action) Adjustment {
	return func(stored Settings, now call.Time) (Adjusted, error) {
		stored.RestoredAt = now
		return Pause(true, action)(stored, now)
	}
}

// PauseIfRestored is PauseAfterRestore for a store that is known to be a restored backup, and changes no other.
func PauseIfRestored(action call.Action) Adjustment {
	return func(stored Settings, now call.Time) (Adjusted, error) {
		if !stored.Restored {
			return Adjusted{Settings: stored}, nil
		}
		return PauseAfterRestore(action)(stored, now)
	}
}

// Remember adds a fact.
func Remember(fact string) Adjustment {
	return func(stored Settings, _ call.Time) (Adjusted, error) {
		stored.Facts = append(stored.Facts, fact)
		return Adjusted{Settings: stored}, nil
	}
}

// Subscribe adds a subscriber that stands at a cursor, unless it is there.
func Subscribe(name string, at call.Cursor) Adjustment {
	return func(stored Settings, _ call.Time) (Adjusted, error) {
		if stored.Subscribers[name] == "" {
			stored.Subscribers[name] = at
		}
		return Adjusted{Settings: stored}, nil
	}
}

// Unsubscribe removes a subscriber.
func Unsubscribe(name string) Adjustment {
	return func(stored Settings, _ call.Time) (Adjusted, error) {
		delete(stored.Subscribers, name)
		return Adjusted{Settings: stored}, nil
	}
}

// The reasons for which a LimitChange is refused.
var (
	ErrTooManyLimits = errors.New("too many limits")
	ErrEndsPause     = errors.New("replacing the limit would end a pause")
)

// LimitChange changes the limit with one method and scope.
type LimitChange struct {
	To *activev1.Limit
	// Mask names the settings to take from To. If it is nil they all are, unless that would end a pause.
	Mask limit.Mask
	// Unused says that the store has no call of the limit's group. If the change removes the
	// limit, nothing else names the group, and then nor will the audit trail.
	Unused bool
	Action call.Action
}

// Apply is an Adjustment.
func (change LimitChange) Apply(stored Settings, now call.Time) (next Adjusted, err error) {
	old, merged := stored.Limits.Like(change.To), change.To
	if change.Mask != nil {
		merged = change.Mask.Merge(old, change.To)
	} else if old.GetPaused() && !merged.GetPaused() {
		return next, ErrEndsPause
	}
	next.Settings = stored
	if next.Limits, err = stored.Limits.With(merged); err != nil {
		return next, err
	}
	if next.Limits.Len() > limit.Max {
		return next, ErrTooManyLimits
	}
	if next.Limits.Tag() != stored.Limits.Tag() {
		change.Action.Note = text.Clip(compactJSON(merged), text.MaxNote)
		next.Audit = []call.AuditEntry{{Time: now, Action: change.Action}}
	}
	if change.Unused && !limit.Restricts(merged) {
		next.Forget = strings.Trim(compactJSON(&activev1.Limit{Scope: merged.GetScope()}), "{}")
	}
	return next, nil
}

// compactJSON drops the spaces that protojson adds at random, so that a group is always spelled the same.
func compactJSON(l *activev1.Limit) string {
	var compact bytes.Buffer
	encoded, _ := protojson.Marshal(l) // A limit that has been checked always encodes.
	_ = json.Compact(&compact, encoded)
	return compact.String()
}
