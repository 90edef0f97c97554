package postgres

import (
	"cmp"
	"hash/fnv"
	"slices"

	"github.com/orderd/orderd/active/internal/store"
)

// Advisory locks with two keys, a space apart from the objects' single keys. The
// first reads "ordd". Replicas of different releases must agree on all of this.
const (
	migrationLock = `1869767780, 1`
	pauseLock     = `1869767780, 2` // commits share it, and a pause waits for them
	foldLock      = `1869767780, 3`
)

// objectLocks returns the locks of what a batch touches, sorted against deadlock.
func objectLocks(batch *store.Batch) []int64 {
	keys := make([]int64, 0, len(batch.Changes)+len(batch.Arrivals))
	add := func(name string) {
		hash := fnv.New64a()
		hash.Write([]byte(name))
		keys = append(keys, int64(hash.Sum64()))
	}
	for _, change := range batch.Changes {
		add(cmp.Or(change.Old.Object(), change.Old.ID))
	}
	for _, call := range batch.Arrivals {
		if call.Keyed {
			add(call.Object())
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}
