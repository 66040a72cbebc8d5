package watch

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/metrelay/metrelay/internal/agent/spool"
)

const (
	// quietBeforeProbe is 0, since a probe never makes an ordinary writer fail here.
	quietBeforeProbe = 0
	// listingHasStamp says that a file's whole stamp costs no more than its size and date.
	listingHasStamp = true
)

// open follows no link, which could lead out of an upload folder, and does not hang on a pipe.
func open(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
}

// stampOf completes what Lstat or a listing says of a path.
func stampOf(_ string, info fs.FileInfo) spool.Stamp {
	changed := info.Sys().(*syscall.Stat_t).Ctim
	return spool.Stamp{Size: info.Size(), Modified: info.ModTime().UnixNano(), Changed: changed.Nano()}
}

// probe asks for a read lease, which the kernel refuses while the file is open for writing, and gives it back.
func probe(file *os.File) writer {
	fd := file.Fd()
	if isShare(fd) {
		return writerHidden
	}
	_, err := unix.FcntlInt(fd, unix.F_SETLEASE, unix.F_RDLCK)
	switch {
	case err == nil:
		_, _ = unix.FcntlInt(fd, unix.F_SETLEASE, unix.F_UNLCK) // Closing the file ends it too.
		return writerNone
	case errors.Is(err, unix.EAGAIN):
		return writerOpen
	case errors.Is(err, unix.EACCES):
		return writerDenied
	}
	return writerHidden
}

// isShare reports whether a file's writers may be on another machine.
func isShare(fd uintptr) bool {
	var disk unix.Statfs_t
	if unix.Fstatfs(int(fd), &disk) != nil {
		return true
	}
	switch uint32(disk.Type) {
	case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.SMB_SUPER_MAGIC,
		unix.FUSE_SUPER_MAGIC, unix.V9FS_MAGIC, unix.CEPH_SUPER_MAGIC:
		return true
	}
	return false
}
