package watch

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/metrelay/metrelay/internal/agent/spool"
)

// newsFor is the age beyond which a file that a scan finds goes as backlog.
const newsFor = 10 * time.Minute

// A root is a watched folder, and what its first scan left unsent.
type root struct {
	spool.Folder
	path    string
	started time.Time
}

func (s *scanner) openRoot(ctx context.Context, path string) (*root, error) {
	record, err := s.Spool.Folder(path)
	r := &root{Folder: record, path: path, started: time.Now()}
	if r.Since.IsZero() {
		r.Since = r.started.Add(-s.Recent)
	}
	if err == nil && !r.Stored {
		err = s.persist(ctx, func() error { return s.Spool.SetFolder(path, r.Folder) })
	}
	s.countLeft(r)
	return r, err
}

func (s *scanner) countLeft(r *root) {
	s.state.Lock()
	defer s.state.Unlock()
	s.state.Left += len(r.Left)
}

// fingerprint leaves the folder out, so that old files stay left when they are moved to an archive.
func fingerprint(info fs.FileInfo) int64 {
	return spool.Digest(fmt.Appendf(nil, "%s/%d/%d", info.Name(), info.Size(), info.ModTime().UnixNano()))
}

func (r *root) left(info fs.FileInfo) bool {
	if !r.Scanned || !info.ModTime().Before(r.Since) {
		return false
	}
	_, found := slices.BinarySearch(r.Left, fingerprint(info))
	return found
}

// leave notes a file that the first scan finds too old to send.
func (r *root) leave(info fs.FileInfo) bool {
	if r.Scanned || !info.ModTime().Before(r.Since) {
		return false
	}
	r.Left = append(r.Left, fingerprint(info))
	return true
}

func (r *root) isOld(info fs.FileInfo) bool {
	// A file's date comes from a coarser clock, and may lie a little before the moment when it was written.
	return time.Since(info.ModTime()) > newsFor ||
		(!r.Scanned && info.ModTime().Before(r.started.Add(-10*time.Millisecond)))
}

// finishFirstScans records each root whose folders have all been scanned once.
func (s *scanner) finishFirstScans(ctx context.Context) error {
	for _, r := range s.roots {
		if r.Scanned || s.dirs[r.path].failed || s.hasUnscanned(r) {
			continue
		}
		slices.Sort(r.Left)
		r.Scanned, r.Left = true, slices.Compact(r.Left)
		if err := s.persist(ctx, func() error { return s.Spool.SetFolder(r.path, r.Folder) }); err != nil {
			return err
		}
		if s.countLeft(r); len(r.Left) > 0 {
			s.Log.Warn().
				Msgf(`first start: left %d files from before %s unsent; to send them: station-client send "%s"`,
					len(r.Left), r.Since.UTC().Format("2006-01-02 15:04 UTC"), r.path)
		}
	}
	return nil
}

func (s *scanner) hasUnscanned(r *root) bool {
	for _, d := range s.dirs {
		if d.root == r && d.scanned.IsZero() {
			return true
		}
	}
	return false
}
