package limit

import (
	"fmt"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	activev1 "github.com/orderd/orderd/gen/active/v1"
)

// settings are the fields of a limit that a mask may name. The others say which limit it is.
var settings = []protoreflect.Name{"paused", "max_running", "max_per_second", "max_unfinished"}

// A Mask holds the settings of a limit that are to change.
type Mask map[protoreflect.Name]bool

// ParseMask returns nil if there are no paths. It takes a setting's JSON name too, and "*" for all.
func ParseMask(paths []string) (Mask, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	mask, fields := Mask{}, new(activev1.Limit).ProtoReflect().Descriptor().Fields()
	for _, path := range paths {
		known := false
		for _, name := range settings {
			if path == "*" || path == string(name) || path == fields.ByName(name).JSONName() {
				mask[name], known = true, true
			}
		}
		if !known {
			return nil, fmt.Errorf(`has %q, and may have only "*" or any of %v`, path, settings)
		}
	}
	return mask, nil
}

// All reports whether the mask names every setting.
func (m Mask) All() bool { return len(m) == len(settings) }

// Merge returns a copy of to, with the settings of old that the mask does not name. Old may be nil.
func (m Mask) Merge(old, to *activev1.Limit) *activev1.Limit {
	merged := proto.CloneOf(to)
	for _, name := range settings {
		if field := merged.ProtoReflect().Descriptor().Fields().ByName(name); !m[name] {
			merged.ProtoReflect().Set(field, old.ProtoReflect().Get(field))
		}
	}
	return merged
}
