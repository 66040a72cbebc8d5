package spool

import (
	"math"
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"
)

// FreeBytes is the room on a folder's disk, or 0 if it cannot be told.
func FreeBytes(folder string) (free uint64) {
	name, err := windows.UTF16PtrFromString(folder)
	if err != nil || windows.GetDiskFreeSpaceEx(name, &free, nil, nil) != nil {
		return 0
	}
	return free
}

// largestSize is how far a file can grow on its disk. Without this limit, bbolt would lose its memory map when the
// file cannot grow, and no sent report could be deleted to make room.
func largestSize(path string) int {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return int(min(uint64(info.Size())+FreeBytes(filepath.Dir(path)), math.MaxInt))
}
