package station

import "golang.org/x/sys/windows"

// freeBytes is the room on a folder's disk, or 0 if it cannot be told.
func freeBytes(folder string) (free uint64) {
	name, err := windows.UTF16PtrFromString(folder)
	if err != nil || windows.GetDiskFreeSpaceEx(name, &free, nil, nil) != nil {
		return 0
	}
	return free
}
