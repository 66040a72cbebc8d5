package watch

import (
	"errors"
	"io/fs"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/metrelay/metrelay/internal/agent/spool"
)

const (
	// quietBeforeProbe spares a writer that opens its file again and again: an open fails if it meets a probe.
	quietBeforeProbe = 50 * time.Millisecond
	// listingHasStamp is false, since each file must be opened to learn its time of change.
	listingHasStamp = false

	shareAll = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE
)

func openHandle(path string, access, share, flags uint32) (windows.Handle, error) {
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return 0, err
	}
	return windows.CreateFile(name, access, share, nil, windows.OPEN_EXISTING, flags, 0)
}

// open lets others rename and delete the file meanwhile, which os.Open does not.
func open(path string) (*os.File, error) {
	handle, err := openHandle(path, windows.GENERIC_READ, shareAll, windows.FILE_ATTRIBUTE_NORMAL)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(handle), path), nil
}

// stampOf completes what Lstat or a listing says of a path. The time of change stays 0 if it cannot be read.
func stampOf(path string, info fs.FileInfo) spool.Stamp {
	stamp := spool.Stamp{Size: info.Size(), Modified: info.ModTime().UnixNano()}
	handle, err := openHandle(path, windows.FILE_READ_ATTRIBUTES, shareAll, windows.FILE_FLAG_OPEN_REPARSE_POINT)
	if err != nil {
		return stamp
	}
	defer func() { _ = windows.CloseHandle(handle) }()
	var basic struct { // FILE_BASIC_INFO
		created, accessed, written, changed windows.Filetime
		attributes, _                       uint32
	}
	buffer, size := (*byte)(unsafe.Pointer(&basic)), uint32(unsafe.Sizeof(basic))
	err = windows.GetFileInformationByHandleEx(handle, windows.FileBasicInfo, buffer, size)
	if err == nil && basic.changed != (windows.Filetime{}) {
		stamp.Changed = basic.changed.Nanoseconds()
	}
	return stamp
}

// probe opens the file in a way that admits no writer, and closes it at once. It sees the writers of a share too.
func probe(file *os.File) writer {
	const share = shareAll &^ windows.FILE_SHARE_WRITE
	handle, err := openHandle(file.Name(), windows.GENERIC_READ, share, windows.FILE_ATTRIBUTE_NORMAL)
	switch {
	case err == nil:
		_ = windows.CloseHandle(handle)
		return writerNone
	case errors.Is(err, windows.ERROR_SHARING_VIOLATION):
		return writerOpen
	}
	return writerHidden
}
