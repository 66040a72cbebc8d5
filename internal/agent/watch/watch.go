// Package watch turns the files that appear in folders into spooled reports, each once and only when it is whole.
//
// Events are a hint and a scan is the truth. Both only name a path; the taker reads it, decides, and spools it.
// Waits are measured on the monotonic clock, never against a file's date.
package watch

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/metrelay/metrelay/internal/agent/spool"
	"github.com/metrelay/metrelay/internal/program/alarm"
	"github.com/metrelay/metrelay/internal/report/catalog"
	"github.com/metrelay/metrelay/internal/report/identify"
)

// A File is a file's contents as they are to be sent.
type File struct {
	Name       string
	Body       []byte
	Modified   time.Time
	Backlog    bool   // it is not news
	Incomplete string // what it lacks, if it was held as long as allowed
	Large      *Large // nil unless it has over 15 MiB
}

// Size is the file's length.
func (f File) Size() int64 {
	if f.Large != nil {
		return f.Large.Size
	}
	return int64(len(f.Body))
}

// Ended is [identify.Ended] for a file of any size.
func (f File) Ended(c *catalog.Catalog) (bool, error) {
	if f.Large != nil {
		return identify.EndedLarge(f.Body, f.Large.Tail)
	}
	return identify.Ended(c, f.Name, f.Body)
}

// A Watcher watches folders. Set its exported fields, then call Run once.
type Watcher struct {
	Folders []string // absolute
	Skip    []string // absolute folders within them to stay out of
	Ignore  []string // patterns for names, beside the built-in ones
	Settle  time.Duration
	Hold    time.Duration
	Recent  time.Duration
	Scan    time.Duration
	// Delete and MoveTo say what becomes of a file once it is confirmed; by default, nothing.
	Delete bool
	MoveTo string

	Spool   *spool.Spool
	Catalog *catalog.Catalog
	// Report makes a file's entry. Its error concerns that file alone.
	Report func(File) (spool.Entry, error)
	Alarms *alarm.Set
	Log    zerolog.Logger

	notifier   *notifier
	background *background
	hints      hints
	found      chan sighting
	state      state
}

// A sighting asks the taker to look at a path.
type sighting struct {
	path    string
	events  events
	backlog bool
}

// Run watches until ctx ends or the spool must be reopened. It calls ready once a new file would be noticed.
func (w *Watcher) Run(ctx context.Context, ready func()) (err error) {
	w.hints.init()
	// The events of the agent's own renames are of no use.
	w.notifier, err = newNotifier(&w.hints, func(path string) bool { return isRemoving(path) || w.ignored(path) })
	if err != nil {
		return fmt.Errorf("watch for file events: %w", err)
	}
	defer w.notifier.close()
	w.found = make(chan sighting, batchFiles)
	group, ctx := errgroup.WithContext(ctx)
	w.background = newBackground(ctx)
	defer w.background.running.Wait()
	group.Go(func() error { return (&taker{Watcher: w}).run(ctx) })
	group.Go(func() error { return (&scanner{Watcher: w, dirs: map[string]*dir{}}).run(ctx, ready) })
	if err = group.Wait(); errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

// Rescan has every folder read again, if the watcher is running.
func (w *Watcher) Rescan() { w.hints.lose() }

// Ignored reports whether a name is that of a temporary file or of clutter, or matches one of patterns.
func Ignored(name string, patterns []string) bool {
	name = strings.ToLower(name)
	switch filepath.Ext(name) {
	case ".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".swp", ".bak", ".lock", ".lnk":
		return true
	}
	switch name {
	case "thumbs.db", "desktop.ini", "$recycle.bin", "system volume information", "lost+found":
		return true
	}
	for _, pattern := range patterns {
		if ok, _ := filepath.Match(strings.ToLower(pattern), name); ok { // the settings have checked the patterns
			return true
		}
	}
	return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "~") || strings.HasSuffix(name, "~")
}

func (w *Watcher) ignored(path string) bool {
	return Ignored(sentName(path), w.Ignore) || slices.Contains(w.Skip, path)
}

// retrySpool is the wait after a write that the spool had no room for.
const retrySpool = 250 * time.Millisecond

// showSpoolAlarm shows the outcome of a write to the spool. A full spool or disk stops the taking of files, and
// loses none.
func (w *Watcher) showSpoolAlarm(err error) {
	if err == nil {
		w.Alarms.Clear("spool", "")
		return
	}
	w.Alarms.Raise("spool", "", "no files are being taken, and they stay where they are: "+err.Error())
}

// persist repeats a write to the spool until it succeeds.
func (w *Watcher) persist(ctx context.Context, write func() error) error {
	for {
		err := write()
		if spool.MustReopen(err) {
			return err
		}
		w.showSpoolAlarm(err)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(retrySpool):
		}
	}
}
