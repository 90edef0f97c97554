package store

import "fmt"

// CheckSchema refuses a store that needs a later schema than this build has.
// Migrations are additive, so a store that is merely newer is fine: it names
// the oldest schema that can still run on it.
func CheckSchema(oldest, ours int64) error {
	if oldest > ours {
		return fmt.Errorf("written by a newer orderd: it needs schema %d and this build has %d, so upgrade orderd", oldest, ours)
	}
	return nil
}
