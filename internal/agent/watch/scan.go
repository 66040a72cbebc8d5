package watch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/metrelay/metrelay/internal/agent/spool"
)

// Scans rest for a multiple of the time that they take, which bounds their share of a core.
const (
	restAfterChange = 10
	restAfterAll    = 500
	longestRest     = time.Hour
)

type dir struct {
	root     *root
	modified time.Time
	scanned  time.Time
	cost     time.Duration
	failed   bool
	hidden   map[spool.File]time.Time // the tidier's
	// scans still owed: a change earns two, since a second within the same clock tick would not show
	stale int
}

// The scanner finds what events miss. It often compares each folder's own date, which shows new files on a share
// that gives no events, and at longer intervals reads every folder.
type scanner struct {
	*Watcher
	roots []*root
	dirs  map[string]*dir
}

func (s *scanner) run(ctx context.Context, ready func()) error {
	for _, path := range s.Folders {
		r, err := s.openRoot(ctx, path)
		if err != nil {
			return err
		}
		s.roots = append(s.roots, r)
		s.discover(path, r)
	}
	if err := s.persist(ctx, s.Spool.EndRepair); err != nil {
		return err
	}
	ready()
	for {
		rest, err := s.pass(ctx)
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.hints.forScanner:
		case <-time.After(rest):
		}
	}
}

// discover asks for the events of a folder and all below it, which is much quicker than to scan them.
func (s *scanner) discover(path string, r *root) {
	if s.dirs[path] != nil {
		return
	}
	s.dirs[path] = &dir{root: r, stale: 1}
	s.notifier.watch(path, path == r.path)
	_ = list(path, func(path string, entry fs.DirEntry) bool {
		if entry.IsDir() && !s.ignored(path) {
			s.discover(path, r)
		}
		return true
	})
}

// list reads a folder in pieces, so that a huge one takes no memory, while visit returns true.
func list(path string, visit func(string, fs.DirEntry) bool) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = folder.Close() }()
	for {
		entries, err := folder.ReadDir(batchFiles)
		slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
		for _, entry := range entries {
			if !visit(filepath.Join(path, entry.Name()), entry) {
				return nil
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// pass scans the folders that need it, the latest changed first, and says how long to rest.
func (s *scanner) pass(ctx context.Context) (time.Duration, error) {
	news := s.hints.takeNews()
	for _, path := range news.dirs {
		if parent := s.dirs[filepath.Dir(path)]; parent != nil {
			s.discover(path, parent.root)
		}
	}
	start := time.Now()
	due := s.due(news)
	rest := min(max(s.Scan, time.Since(start)*restAfterAll), max(s.Scan, time.Minute))
	slices.SortFunc(due, func(a, b string) int { return s.dirs[b].modified.Compare(s.dirs[a].modified) })
	for _, path := range due {
		if err := s.scan(ctx, path, s.dirs[path]); err != nil {
			return 0, err
		}
	}
	return rest, s.finishFirstScans(ctx)
}

func (s *scanner) due(news news) (due []string) {
	var total time.Duration
	for d := range maps.Values(s.dirs) {
		total += d.cost
	}
	for path, d := range s.dirs {
		info, err := os.Stat(path)
		switch {
		case errors.Is(err, fs.ErrNotExist) && path != d.root.path:
			delete(s.dirs, path)
			s.Alarms.Clear("folder", path)
			s.Alarms.Clear("tidy", path)
			s.notifier.forget(path)
			continue
		case err != nil, news.lost, slices.Contains(news.dirs, path):
			d.stale = 2
		case !info.ModTime().Equal(d.modified) && (!news.heard[path] || s.tidies()):
			d.stale = 2
		}
		if err == nil {
			d.modified = info.ModTime()
		}
		rested := time.Since(d.scanned)
		if (d.stale > 0 && rested >= d.cost*restAfterChange) || rested >= min(total*restAfterAll, longestRest) {
			due = append(due, path)
		}
	}
	return due
}

// scan fails only if the spool does, or ctx ends.
func (s *scanner) scan(ctx context.Context, path string, d *dir) (err error) {
	start := time.Now()
	var waited time.Duration
	d.stale = max(d.stale-1, 0)
	s.notifier.watch(path, path == d.root.path) // the folder may have been made anew
	tidy := &tidier{Watcher: s.Watcher, root: d.root.path, hiddenBefore: d.hidden, hidden: map[spool.File]time.Time{}}
	unread := list(path, func(path string, entry fs.DirEntry) bool {
		var fresh *sighting
		switch {
		case s.ignored(path):
		case entry.IsDir() && s.dirs[path] == nil:
			s.discover(path, d.root)
			poke(s.hints.forScanner)
		case !entry.IsDir():
			fresh, err = s.compare(path, entry, d, tidy)
		}
		if fresh != nil {
			before := time.Now()
			select {
			case s.found <- *fresh:
			case <-ctx.Done():
			}
			waited += time.Since(before)
		}
		err = cmp.Or(err, ctx.Err())
		return err == nil
	})
	d.scanned, d.cost = time.Now(), time.Since(start)-waited-tidy.spent
	if tidy.finish(path) {
		d.stale = max(d.stale, 1)
	}
	d.hidden = tidy.hidden
	if d.failed = unread != nil; d.failed {
		d.stale = 1
		s.Alarms.Raise("folder", path,
			fmt.Sprintf("cannot read a watched folder; check its name, drive and permissions: %v", unread))
	} else {
		s.Alarms.Clear("folder", path)
	}
	return err
}

// compare returns a sighting unless the file is as it was when it was taken or left.
func (s *scanner) compare(path string, entry fs.DirEntry, d *dir, tidy *tidier) (*sighting, error) {
	info, err := entry.Info()
	if err != nil {
		return &sighting{path: path}, nil //nolint:nilerr // the taker says what is wrong with it
	}
	if d.root.left(info) {
		return nil, nil
	}
	known, err := s.Spool.File(path)
	switch {
	case err != nil:
		return nil, err
	case known == nil && d.root.leave(info):
		return nil, nil
	case known == nil || s.mayDiffer(known, info, d):
		if s.tidies() {
			tidy.leave(nil)
		}
		return &sighting{path: path, backlog: d.root.isOld(info)}, nil
	case s.tidies():
		tidy.add(known)
	}
	return nil, nil
}

// mayDiffer reports whether a file must be read to tell if it is still as its record says.
func (s *scanner) mayDiffer(known *spool.File, info fs.FileInfo, d *dir) bool {
	first := d.scanned.IsZero()
	switch {
	case first && time.Since(info.ModTime()) < s.Recent:
		// The agent may have stopped within a tick of the file's last change, and FAT keeps no time of change.
		return true
	case first, listingHasStamp:
		return stampOf(known.Path, info) != known.Stamp
	}
	return info.Size() != known.Size || info.ModTime().UnixNano() != known.Modified
}
