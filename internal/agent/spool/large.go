package spool

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/program/disk"
)

// A large file waits at a rank of its own, as a record with no body. Its bytes are a copy in the folder copiesDir,
// named by their digest, so that the original may change or go.
const (
	largeRank = 4
	copiesDir = "large"
	// newCopy starts the name of a copy that no record has yet.
	newCopy = "new-"
	// spareRoom is what a copy leaves free on the disk, for other reports.
	spareRoom = 64 << 20
)

// A Large is a large file that waits.
type Large struct {
	Item
	// Confirmed is how many of its pieces, from the first on, the broker has stored.
	Confirmed int
}

// Sent is the bytes of those pieces.
func (l Large) Sent() int64 { return min(int64(l.Confirmed)*envelope.PieceSize, l.Report.Size()) }

// CopyPath is where a large file's bytes are.
func (s *Spool) CopyPath(file *envelope.Report) string {
	return filepath.Join(s.dir, copiesDir, file.SHA256)
}

// HasCopy reports whether a large file's bytes are still kept.
func (s *Spool) HasCopy(file *envelope.Report) bool {
	_, err := os.Stat(s.CopyPath(file))
	return err == nil
}

// CopyIn returns once all that from gives is synced to a new file, for an [Entry]. Any process may call it on the
// folder of a spool that is open, after [Spool.MakeRoom].
func CopyIn(ctx context.Context, dir string, from io.Reader) (path, digest string, _ error) {
	to, err := os.CreateTemp(filepath.Join(dir, copiesDir), newCopy)
	if err != nil {
		return "", "", err
	}
	sum := sha256.New()
	// The agent's account may be another than this one. The folder above is private.
	if err := errors.Join(to.Chmod(0o644), disk.Copy(ctx, to, io.TeeReader(from, sum))); err != nil {
		_ = os.Remove(to.Name())
		return "", "", err
	}
	return to.Name(), hex.EncodeToString(sum.Sum(nil)), nil
}

// MakeRoom returns nil if a large file of a size may be copied in. Large files have the limit to themselves, and so
// keep no other report out. Neither this one nor the largest that waits counts, so that one huge file keeps none out.
func (s *Spool) MakeRoom(size int64) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	files, err := s.WaitingLarge()
	if err != nil {
		return err
	}
	var waiting, largest int64
	for _, file := range files {
		waiting, largest = waiting+file.Report.Size(), max(largest, file.Report.Size())
	}
	if waiting-largest >= s.limit {
		return fmt.Errorf("%w: %s of large files are waiting; mend the link or raise spool_limit",
			ErrFull, humanize.IBytes(uint64(waiting)))
	}
	need := uint64(size + spareRoom)
	if FreeBytes(s.dir) < need {
		s.clearCopies(0, time.Time{})
	}
	if free := FreeBytes(s.dir); free < need && free != 0 {
		return fmt.Errorf("its copy needs %s in %s, which has %s free; make room there, or set state to a larger disk",
			humanize.IBytes(need), s.dir, humanize.IBytes(free))
	}
	return os.MkdirAll(s.path(copiesDir), 0o700)
}

// adopt gives an entry's copy its lasting name. Call it with s.writing held, until the record is stored.
func (s *Spool) adopt(e Entry) error {
	if e.Report != nil && e.Report.IsLarge() {
		s.adopted = append(s.adopted, e.Report.SHA256)
	}
	if e.Copy == "" {
		return nil
	}
	made := filepath.Join(s.dir, copiesDir, filepath.Base(e.Copy)) // Another process may spell the folder otherwise.
	// The same bytes may be there already. Windows cannot replace them while they are being sent.
	if err := os.Rename(made, s.CopyPath(e.Report)); err != nil {
		if !s.HasCopy(e.Report) {
			return err
		}
		_ = os.Remove(made)
	}
	return disk.SyncFolder(s.path(copiesDir))
}

// WaitingLarge returns the large files that wait, the one with the least left to send first.
func (s *Spool) WaitingLarge() (files []Large, err error) {
	err = s.view(func(t tables) error {
		return t.waiting[largeRank].ForEach(func(k, v []byte) error {
			it, err := t.item(idOf(k))
			file := Large{Item: it}
			if len(v) > 8 {
				file.Confirmed = int(number(v, 1))
			}
			files = append(files, file)
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(files, func(a, b Large) int {
		return cmp.Compare(a.Report.Size()-a.Sent(), b.Report.Size()-b.Sent())
	})
	return files, nil
}

// AwaitLarge returns once a large file waits, and reports false if ctx ends first.
func (s *Spool) AwaitLarge(ctx context.Context) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.await(ctx, func() bool { return s.waiting[largeRank] > 0 })
}

// ConfirmPieces records that the broker has stored the first so many pieces of a file. With the last, it is sent.
func (s *Spool) ConfirmPieces(file Item, count int, now time.Time) error {
	if count < file.Report.Pieces() {
		return s.lockedWrite(func(t tables) error {
			return t.waiting[largeRank].Put(file.ID.key(), numbers(file.Size, int64(count)))
		})
	}
	_ = os.Chtimes(s.CopyPath(file.Report), now, now) // Otherwise it is only cleared sooner.
	if err := s.Confirm([]Item{file}, now); err != nil {
		return err
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	s.clearCopies(s.limit, time.Time{})
	return nil
}

// Discard forgets a waiting large file whose copy is lost, and the watched file that it came from.
func (s *Spool) Discard(file Item) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	err := s.write(func(t tables) error {
		var paths []string
		err := t.files.ForEach(func(k, v []byte) error {
			if fileOf("", v).Report == file.ID {
				paths = append(paths, string(k))
			}
			return nil
		})
		for _, path := range paths {
			err = errors.Join(err, t.files.Delete([]byte(path)))
		}
		return errors.Join(err, t.waiting[largeRank].Delete(file.ID.key()), t.reports.Delete(file.ID.key()))
	})
	if err != nil {
		return err
	}
	_ = os.Remove(s.CopyPath(file.Report))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting[largeRank]--
	s.waitingBytes, s.allBytes = s.waitingBytes-file.Size, s.allBytes-file.Size
	return nil
}

// clearCopies keeps, of the sent files' copies, the newest that fit room and were sent after a time. It reports
// whether it has deleted any. Call it with s.writing held.
func (s *Spool) clearCopies(room int64, after time.Time) (deleted bool) {
	waiting, err := s.WaitingLarge()
	if err != nil {
		return false
	}
	sent := slices.DeleteFunc(s.copies(), func(kept fs.FileInfo) bool {
		return strings.HasPrefix(kept.Name(), newCopy) || slices.Contains(s.adopted, kept.Name()) ||
			slices.ContainsFunc(waiting, func(file Large) bool { return file.Report.SHA256 == kept.Name() })
	})
	slices.SortFunc(sent, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, kept := range sent {
		if kept.Size() <= room && kept.ModTime().After(after) {
			room -= kept.Size()
		} else if os.Remove(filepath.Join(s.dir, copiesDir, kept.Name())) == nil {
			deleted = true
		}
	}
	return deleted
}

// clearNewCopies deletes the copies that were cut short, and have stood still for a while.
func (s *Spool) clearNewCopies(still time.Duration) {
	for _, kept := range s.copies() {
		if strings.HasPrefix(kept.Name(), newCopy) && time.Since(kept.ModTime()).Abs() >= still {
			_ = os.Remove(filepath.Join(s.dir, copiesDir, kept.Name()))
		}
	}
}

// copies lists those that it can.
func (s *Spool) copies() (list []fs.FileInfo) {
	entries, _ := os.ReadDir(s.path(copiesDir))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			list = append(list, info)
		}
	}
	return list
}
