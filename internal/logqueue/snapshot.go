package logqueue

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
)

// snapshot returns a record that shares nothing with its caller, who is free to
// change a map or a struct as soon as it has been logged.
func snapshot(record slog.Record) slog.Record {
	copied := slog.NewRecord(record.Time, record.Level, record.Message, record.PC)
	for attr := range record.Attrs {
		copied.AddAttrs(freeze(attr))
	}
	return copied
}

func freeze(attr slog.Attr) slog.Attr {
	switch attr.Value = attr.Value.Resolve(); attr.Value.Kind() {
	case slog.KindGroup:
		members := slices.Clone(attr.Value.Group())
		for i, member := range members {
			members[i] = freeze(member)
		}
		return slog.GroupAttrs(attr.Key, members...)
	case slog.KindAny:
		switch value := attr.Value.Any().(type) {
		case nil, error: // Errors do not change, and a handler may want to unwrap them.
		case []byte:
			return slog.Any(attr.Key, slices.Clone(value))
		default:
			encoded, err := json.Marshal(value)
			return slog.Any(attr.Key, frozen{fmt.Sprintf("%+v", value), encoded, err})
		}
	}
	return attr
}

// A frozen value is one that has been formatted for either kind of log.
type frozen struct {
	text    string
	json    []byte
	jsonErr error
}

func (f frozen) String() string               { return f.text }
func (f frozen) MarshalJSON() ([]byte, error) { return f.json, f.jsonErr }
