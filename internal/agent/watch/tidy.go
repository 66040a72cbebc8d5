package watch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/agent/spool"
)

// A file is removed in two steps, since no system can check and delete in one. First it gets a name that no writer
// uses. Then it is checked, and deleted or moved if it is still what was sent. Otherwise, and after a crash, the
// taker sends it under its old name.
const (
	removingPrefix = ".metrelay-"
	// openWait lets an open that found the old name finish before the check.
	openWait = 20 * time.Millisecond
)

func isRemoving(path string) bool { return strings.HasPrefix(filepath.Base(path), removingPrefix) }
func sentName(path string) string { return strings.TrimPrefix(filepath.Base(path), removingPrefix) }

func originalPath(path string) string { return filepath.Join(filepath.Dir(path), sentName(path)) }

func removingPath(path string) string {
	return filepath.Join(filepath.Dir(path), removingPrefix+sentName(path))
}

func (w *Watcher) tidies() bool { return w.Delete || w.MoveTo != "" }

// A tidier deletes or moves the sent files that one scan of one folder finds.
type tidier struct {
	*Watcher
	root string
	// hiddenBefore and hidden say since when each file whose writers cannot be seen has stood still.
	hiddenBefore, hidden map[spool.File]time.Time

	ready []*spool.File
	left  bool // a file stays for now
	err   error
	spent time.Duration // on removing, in the middle of the scan
}

// add notes a file that is as its record says.
func (t *tidier) add(known *spool.File) {
	may, err := t.mayGo(known)
	if !may {
		t.leave(err)
		return
	}
	t.ready = append(t.ready, known)
	if len(t.ready) == batchFiles {
		start := time.Now()
		t.removeReady()
		t.spent += time.Since(start)
	}
}

func (t *tidier) leave(err error) {
	t.left = true
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		t.err = err
	}
}

func (t *tidier) mayGo(known *spool.File) (bool, error) {
	// A writer may close its file between two messages.
	if known.Waiting || time.Since(time.Unix(0, cmp.Or(known.Changed, known.Modified))).Abs() < t.Settle {
		return false, nil
	}
	writer, err := writerOf(known.Path)
	switch {
	case err != nil:
		return false, err
	case writer == writerDenied:
		return false, fmt.Errorf("%s belongs to another account, so this one cannot tell whether it is still being "+
			`written; run "station-client service install" again, or give the agent the capability CAP_LEASE`,
			known.Path)
	case writer == writerHidden:
		since, seen := t.hiddenBefore[*known]
		if !seen {
			since = time.Now()
		}
		t.hidden[*known] = since
		return time.Since(since) >= t.Hold, nil
	}
	return writer == writerNone, nil
}

// finish removes the rest, and reports whether the folder must be scanned again.
func (t *tidier) finish(folder string) bool {
	t.removeReady()
	if t.err != nil {
		t.Alarms.Raise("tidy", folder, fmt.Sprintf("a file was sent but stays in its folder: %v", t.err))
	} else {
		t.Alarms.Clear("tidy", folder)
	}
	return t.left
}

func (t *tidier) removeReady() {
	files := t.ready
	t.ready = nil
	if len(files) == 0 {
		return
	}
	if t.MoveTo != "" {
		if err := prepareMove(filepath.Dir(t.destination(files[0].Path))); err != nil {
			t.leave(err)
			return
		}
	}
	var renamed []*spool.File
	for _, known := range files {
		if t.rename(known) {
			renamed = append(renamed, known)
		}
	}
	time.Sleep(openWait)
	for _, known := range renamed {
		if err := t.remove(known); err != nil {
			t.leave(err)
		}
	}
}

func (t *tidier) rename(known *spool.File) bool {
	if isRemoving(known.Path) {
		return true
	}
	if exists(removingPath(known.Path)) { // An earlier file of this name has yet to go.
		t.leave(nil)
		return false
	}
	info, err := os.Lstat(known.Path)
	if err == nil && stampOf(known.Path, info) != known.Stamp {
		t.sendAgain(known.Path)
		return false
	}
	if err == nil {
		err = os.Rename(known.Path, removingPath(known.Path))
	}
	if err != nil {
		t.leave(err)
	}
	return err == nil
}

func (t *tidier) remove(known *spool.File) error {
	path := removingPath(known.Path)
	destination := t.destination(path)
	if known.Size <= envelope.MaxBody {
		removed, err := t.removeSent(t.background.ctx, known, destination)
		t.left = t.left || !removed
		return err
	}
	t.left = true
	t.background.start(path, func(ctx context.Context) error {
		_, err := t.removeSent(ctx, known, destination)
		return err
	})
	_, failure := t.background.state(path)
	return failure
}

// removeSent deletes or moves a file that has been renamed, if it is still what was sent.
func (w *Watcher) removeSent(ctx context.Context, known *spool.File, destination string) (removed bool, _ error) {
	path := removingPath(known.Path)
	s, err := readDigest(ctx, path)
	if err != nil || s.torn || s.writer == writerOpen ||
		s.Modified.UnixNano() != known.Modified || s.digest() != known.Digest {
		w.hints.add(sighting{path: path})
		return false, nil //nolint:nilerr // The taker says what is wrong with it.
	}
	if w.Delete {
		return true, os.Remove(path)
	}
	return true, move(ctx, path, destination, s.File)
}

func (t *tidier) sendAgain(path string) {
	t.hints.add(sighting{path: path})
	t.leave(nil)
}

func (t *tidier) destination(path string) string {
	return filepath.Join(t.MoveTo, originalPath(path)[len(t.root):])
}
