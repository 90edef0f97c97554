//go:build unix

package sqlite

import "golang.org/x/sys/unix"

// freeBytes returns the room that is left on the disk of a folder.
func freeBytes(folder string) (int64, error) {
	var disk unix.Statfs_t
	err := unix.Statfs(folder, &disk)
	return int64(disk.Bavail) * int64(disk.Bsize), err //nolint:unconvert // The types differ between systems.
}
