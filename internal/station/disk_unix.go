//go:build unix

package station

import "golang.org/x/sys/unix"

// freeBytes is the room on a folder's disk, or 0 if it cannot be told.
func freeBytes(folder string) uint64 {
	var disk unix.Statfs_t
	if unix.Statfs(folder, &disk) != nil {
		return 0
	}
	return disk.Bavail * uint64(disk.Bsize)
}
