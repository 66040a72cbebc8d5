package watch

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/metrelay/metrelay/internal/spool"
)

func (w *Watcher) tidies() bool { return w.Delete || w.MoveTo != "" }

// tidy deletes or moves a file whose report is confirmed, and reports false if it must be tried again. The scanner
// calls it, so a crash or a refusal only puts it off.
func (w *Watcher) tidy(known *spool.File, r *root) bool {
	// A writer that has paused between two messages would write the rest into a deleted file.
	if known.Waiting || time.Since(time.Unix(0, known.Modified)).Abs() < w.Settle {
		return false
	}
	if f, err := Read(known.Path); err != nil || digest(f.Body) != known.Digest {
		w.hints.add(sighting{path: known.Path})
		return false
	}
	var err error
	if w.Delete {
		err = os.Remove(known.Path)
	} else {
		err = move(known.Path, filepath.Join(w.MoveTo, known.Path[len(r.path):]))
	}
	if err != nil {
		w.Alarms.Raise("tidy", r.path, fmt.Sprintf("a file was sent but stays in its folder: %v", err))
		return false
	}
	w.Alarms.Clear("tidy", r.path)
	return true
}

// move never replaces a file: a second of one name gets a number.
func move(from, to string) error {
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	free := to
	for n := 1; exists(free); n++ {
		free = fmt.Sprintf("%s.%d", to, n)
	}
	return os.Rename(from, free)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
