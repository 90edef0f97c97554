package store

import "fmt"

// CheckSchema refuses a store of a later schema. A build runs only on its own
// schema, to which it migrates an earlier one.
func CheckSchema(stored, ours int64) error {
	if stored > ours {
		return fmt.Errorf("written by a newer orderd: it has schema %d and this build has %d, so upgrade orderd, or restore a backup from before the upgrade", stored, ours)
	}
	return nil
}
