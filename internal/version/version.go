// Package version says which build of orderd this is.
package version

import "runtime/debug"

// release is set by the linker's -X flag in release builds.
var release string

// String returns the release's name, or else the module version that Go
// recorded, which is "(devel)" if it knows none.
func String() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
