//go:build unix

package spool

import "golang.org/x/sys/unix"

// FreeBytes is the room on a folder's disk, or 0 if it cannot be told.
func FreeBytes(folder string) uint64 {
	var disk unix.Statfs_t
	if unix.Statfs(folder, &disk) != nil {
		return 0
	}
	return disk.Bavail * uint64(disk.Bsize)
}

// largestSize is 0, for no limit: here the file takes room only as its pages are written.
func largestSize(string) int { return 0 }
