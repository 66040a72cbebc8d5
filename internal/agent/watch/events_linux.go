package watch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"
)

// A notifier reads inotify's events. It stands in place of a library, since none tells when a writer closes a file.
type notifier struct {
	hints   *hints
	ignored func(path string) bool
	fd      int
	file    *os.File // fd, for reads that Close can end

	mu      sync.Mutex
	paths   map[int]string
	watches map[string]int
}

func newNotifier(h *hints, ignored func(path string) bool) (*notifier, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, err
	}
	n := &notifier{
		hints: h, ignored: ignored, fd: fd, file: os.NewFile(uintptr(fd), "inotify"),
		paths: map[int]string{}, watches: map[string]int{},
	}
	go n.read()
	return n, nil
}

func (n *notifier) close() { _ = n.file.Close() }

// watch asks for a folder's events. A scan does without them, and reports a folder that it cannot read.
func (n *notifier) watch(path string, _ bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	const mask = unix.IN_CREATE | unix.IN_MODIFY | unix.IN_CLOSE_WRITE | unix.IN_MOVED_TO |
		unix.IN_ONLYDIR | unix.IN_EXCL_UNLINK
	id, err := unix.InotifyAddWatch(n.fd, path, mask)
	if err != nil {
		return
	}
	if n.watches[path] != id {
		n.remove(path) // Another folder had this name.
	}
	n.paths[id], n.watches[path] = path, id
}

// forget ends the events of a folder that is gone or renamed.
func (n *notifier) forget(path string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.remove(path)
}

func (n *notifier) remove(path string) {
	// A folder that was renamed within the tree has kept its id under the new path.
	if id, ok := n.watches[path]; ok && n.paths[id] == path {
		_, _ = unix.InotifyRmWatch(n.fd, uint32(id))
		delete(n.paths, id)
	}
	delete(n.watches, path)
}

func (n *notifier) read() {
	buffer := make([]byte, 64<<10)
	for {
		size, err := n.file.Read(buffer)
		if err != nil {
			if !errors.Is(err, os.ErrClosed) {
				n.hints.lose()
			}
			return
		}
		for rest := buffer[:size]; len(rest) >= unix.SizeofInotifyEvent; {
			// An event is a watch's id, a mask, a cookie, a length and a name of that length, padded with NULs.
			id, mask := int32(binary.NativeEndian.Uint32(rest)), binary.NativeEndian.Uint32(rest[4:])
			end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(rest[12:])
			n.report(int(id), mask, string(bytes.TrimRight(rest[unix.SizeofInotifyEvent:end], "\x00")))
			rest = rest[end:]
		}
	}
}

func (n *notifier) report(id int, mask uint32, name string) {
	if mask&unix.IN_Q_OVERFLOW != 0 {
		n.hints.lose()
		return
	}
	n.mu.Lock()
	folder, known := n.paths[id]
	n.mu.Unlock()
	s := sighting{path: filepath.Join(folder, name)}
	if !known || name == "" || n.ignored(s.path) {
		return
	}
	switch {
	case mask&unix.IN_MODIFY != 0:
		s.events = written
	case mask&unix.IN_CLOSE_WRITE != 0:
		s.events = closed
	case mask&unix.IN_MOVED_TO != 0:
		s.events = renamed
	}
	n.hints.add(s)
}
