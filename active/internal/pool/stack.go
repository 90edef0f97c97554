package pool

import (
	"regexp"
	"runtime/pprof"
	"strings"
)

const (
	labelKey  = "active.worker"
	rootFrame = "pool.(*worker).perform"
)

var (
	labelPattern = regexp.MustCompile(`(?m)^# labels: .*"` + labelKey + `":"([^"]+)"`)
	framePattern = regexp.MustCompile(`(?m)^#\t0x[0-9a-f]+\t+(\S+)\+0x[0-9a-f]+\t+(.+)$`)
)

// workerStacks returns the stack of each worker by its label. It reads the
// goroutine profile, which unlike runtime.Stack does not stop the world for
// the length of the dump.
func workerStacks() map[string]string {
	var profile strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a Builder takes every write

	stacks := map[string]string{}
	for record := range strings.SplitSeq(profile.String(), "\n\n") {
		label := labelPattern.FindStringSubmatch(record)
		if label == nil {
			continue
		}
		// Goroutines that a task started carry its worker's label too, and must be skipped.
		// The worker's own goroutine has rootFrame, unless its stack is so deep that the profile cut it.
		frames := framePattern.FindAllStringSubmatch(record, -1)
		if !strings.Contains(record, rootFrame) && len(frames) < deepStack {
			continue
		}
		var stack strings.Builder
		for _, frame := range frames {
			stack.WriteString(frame[1] + "\n\t" + frame[2] + "\n")
		}
		stacks[label[1]] = stack.String()
	}
	return stacks
}

// deepStack is a little under the 128 frames at which the profile cuts a stack.
const deepStack = 100
