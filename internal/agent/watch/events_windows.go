package watch

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/windows"
)

// A notifier holds one handle for each watched tree. A handle on each subfolder, as libraries hold, would keep other
// programs from renaming any folder above it.
type notifier struct {
	hints   *hints
	ignored func(path string) bool

	mu    sync.Mutex
	trees map[string]*tree
}

// A tree is the open handle of a watched folder.
type tree struct {
	path   string
	handle windows.Handle
	info   os.FileInfo
	stop   windows.Handle // an event
	done   chan struct{}

	// The kernel writes into these two while a read is pending. A share takes a buffer of 64 KiB at most.
	pending windows.Overlapped
	buffer  [64 << 10]byte
}

func newNotifier(h *hints, ignored func(path string) bool) (*notifier, error) {
	return &notifier{hints: h, ignored: ignored, trees: map[string]*tree{}}, nil
}

func (n *notifier) close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, t := range n.trees {
		t.close()
	}
}

// watch asks for a root's events. A scan does without them, and reports a folder that it cannot read.
func (n *notifier) watch(path string, isRoot bool) {
	if !isRoot {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if old := n.trees[path]; old != nil {
		if old.current() {
			return
		}
		old.close()
		delete(n.trees, path)
	}
	if t, err := openTree(path); err == nil {
		n.trees[path] = t
		reading := make(chan struct{})
		go n.read(t, sync.OnceFunc(func() { close(reading) }))
		<-reading
	}
}

func (*notifier) forget(string) {}

func openTree(path string) (*tree, error) {
	const flags = windows.FILE_FLAG_BACKUP_SEMANTICS | windows.FILE_FLAG_OVERLAPPED
	handle, err := openHandle(path, windows.FILE_LIST_DIRECTORY|windows.FILE_READ_ATTRIBUTES, shareAll, flags)
	if err != nil {
		return nil, err
	}
	t := &tree{path: path, handle: handle, done: make(chan struct{})}
	var errs [3]error
	t.info, errs[0] = os.Stat(path)
	t.stop, errs[1] = windows.CreateEvent(nil, 1, 0, nil)
	t.pending.HEvent, errs[2] = windows.CreateEvent(nil, 1, 0, nil)
	if err := errors.Join(errs[:]...); err != nil {
		_ = windows.CloseHandle(handle)
		close(t.done)
		t.close()
		return nil, err
	}
	os.SameFile(t.info, t.info) // This reads the folder's id now, while the path still leads to it.
	return t, nil
}

// current reports whether the tree still gives the events of the folder at its path.
func (t *tree) current() bool {
	select {
	case <-t.done:
		return false
	default:
		info, err := os.Stat(t.path)
		return err == nil && os.SameFile(info, t.info)
	}
}

func (t *tree) close() {
	_ = windows.SetEvent(t.stop)
	<-t.done
	_ = windows.CloseHandle(t.stop)
	_ = windows.CloseHandle(t.pending.HEvent)
}

// read reports events until the tree is closed or fails. It calls reading once a change would be noticed.
func (n *notifier) read(t *tree, reading func()) {
	defer close(t.done)
	defer reading()
	defer func() { _ = windows.CloseHandle(t.handle) }()
	for {
		size, err := t.next(reading)
		switch {
		case errors.Is(err, windows.ERROR_NOTIFY_ENUM_DIR), err == nil && size == 0:
			n.hints.lose()
		case err != nil:
			return
		default:
			n.reportAll(t.path, t.buffer[:size])
		}
	}
}

func (t *tree) next(reading func()) (size uint32, _ error) {
	const mask = windows.FILE_NOTIFY_CHANGE_FILE_NAME | windows.FILE_NOTIFY_CHANGE_DIR_NAME |
		windows.FILE_NOTIFY_CHANGE_SIZE | windows.FILE_NOTIFY_CHANGE_LAST_WRITE
	err := windows.ReadDirectoryChanges(t.handle, &t.buffer[0], uint32(len(t.buffer)), true, mask, nil, &t.pending, 0)
	if err != nil {
		return 0, err
	}
	reading()
	which, err := windows.WaitForMultipleObjects([]windows.Handle{t.stop, t.pending.HEvent}, false, windows.INFINITE)
	if err != nil || which == windows.WAIT_OBJECT_0 {
		_ = windows.CancelIoEx(t.handle, &t.pending)
		_ = windows.GetOverlappedResult(t.handle, &t.pending, &size, true)
		return 0, os.ErrClosed
	}
	err = windows.GetOverlappedResult(t.handle, &t.pending, &size, true)
	return size, err
}

// reportAll reads FILE_NOTIFY_INFORMATION records: the offset of the next, an action, a length and a name.
func (n *notifier) reportAll(root string, records []byte) {
	for {
		next, action := binary.LittleEndian.Uint32(records), binary.LittleEndian.Uint32(records[4:])
		name := unsafe.Slice((*uint16)(unsafe.Pointer(&records[12])), binary.LittleEndian.Uint32(records[8:])/2)
		n.report(root, action, windows.UTF16ToString(name))
		if next == 0 {
			return
		}
		records = records[next:]
	}
}

func (n *notifier) report(root string, action uint32, name string) {
	s := sighting{path: root}
	for part := range strings.SplitSeq(name, `\`) {
		s.path = filepath.Join(s.path, part)
		if n.ignored(s.path) {
			return
		}
	}
	switch action {
	case windows.FILE_ACTION_ADDED:
	case windows.FILE_ACTION_MODIFIED:
		s.events = written
	case windows.FILE_ACTION_RENAMED_NEW_NAME:
		s.events = renamed
	default:
		return
	}
	n.hints.add(s)
}
