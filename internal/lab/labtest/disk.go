package labtest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

// SmallDisk mounts a file system of so many MiB, and returns its folder. It needs root.
func SmallDisk(t testing.TB, mebibytes int) string {
	t.Helper()
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprintf("size=%dm", mebibytes)); err != nil {
		SkipOutsideCI(t, "cannot mount a small disk: "+err.Error())
	}
	t.Cleanup(func() { Must(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return dir
}

// FillDisk takes all the room on a [SmallDisk], until free is called.
func FillDisk(t testing.TB, dir string) (free func()) {
	t.Helper()
	file, err := os.Create(filepath.Join(dir, "filler"))
	Must(t, err)
	defer file.Close()
	for block := make([]byte, 1<<20); err == nil; {
		_, err = file.Write(block)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		t.Fatal(err)
	}
	return func() { Must(t, os.Remove(file.Name())) }
}

// FreeBytes is the room that is left on a folder's disk.
func FreeBytes(t testing.TB, dir string) int64 {
	t.Helper()
	var disk syscall.Statfs_t
	Must(t, syscall.Statfs(dir, &disk))
	return int64(disk.Bavail) * disk.Bsize
}
