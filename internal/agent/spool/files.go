package spool

import (
	"crypto/sha256"
	"slices"
	"time"
)

// goneFor is for how many sweeps in a row a file must be missing before it is forgotten. A share that is only
// unmounted must not have all its files sent again.
const goneFor = 30

// A Stamp changes when a file does, but for a change within one tick of the file system's clock.
type Stamp struct {
	Size     int64
	Modified int64 // in nanoseconds
	// Changed is when the file system saw the last change. A program that sets a file's date cannot set this.
	Changed int64
}

// Digest is the start of a file's SHA-256.
func Digest(contents []byte) int64 {
	sum := sha256.Sum256(contents)
	return ShortDigest(sum[:])
}

// ShortDigest is [Digest], given the SHA-256.
func ShortDigest(sum []byte) int64 { return number(sum, 0) }

// A File is a watched file as it was when it was taken.
type File struct {
	Path string
	Stamp
	Digest int64
	Report ID // set by Add when the entry has a report
	// Waiting says that the report is not yet confirmed.
	Waiting bool
	missed  int64
}

func (t *tables) remember(f *File, report ID) error {
	if f == nil {
		return nil
	}
	value := numbers(f.Size, f.Modified, f.Digest, int64(max(report, f.Report)), f.missed, f.Changed)
	return t.files.Put([]byte(f.Path), value)
}

func fileOf(path string, v []byte) *File {
	f := &File{Path: path, Digest: number(v, 2), Report: ID(number(v, 3)), missed: number(v, 4)}
	f.Size, f.Modified = number(v, 0), number(v, 1)
	if len(v) > 5*8 { // Format 1 ends before it.
		f.Changed = number(v, 5)
	}
	return f
}

// File returns what is remembered of a path, or nil.
func (s *Spool) File(path string) (f *File, err error) {
	err = s.view(func(t tables) error {
		if v := t.files.Get([]byte(path)); v != nil {
			f = fileOf(path, v)
			f.Waiting = t.isWaiting(f.Report)
		}
		return nil
	})
	return f, err
}

// Sweep forgets files that have long been gone, so that the spool does not grow for ever. Call it about once a day.
func (s *Spool) Sweep(gone func(path string) bool) error {
	for from := ""; ; {
		var files []*File
		err := s.view(func(t tables) error {
			c := t.files.Cursor()
			for k, v := c.Seek([]byte(from)); k != nil && len(files) < step; k, v = c.Next() {
				files = append(files, fileOf(string(k), v))
			}
			return nil
		})
		if err != nil || len(files) == 0 {
			return err
		}
		from = files[len(files)-1].Path + "\x00"
		missed := map[string]int64{}
		for _, f := range files {
			if gone(f.Path) {
				missed[f.Path] = f.missed + 1
			} else if f.missed > 0 {
				missed[f.Path] = 0
			}
		}
		if err := s.noteMissed(missed); err != nil {
			return err
		}
	}
}

func (s *Spool) noteMissed(missed map[string]int64) error {
	if len(missed) == 0 {
		return nil
	}
	return s.lockedWrite(func(t tables) (err error) {
		for path, times := range missed {
			f := fileOf(path, t.files.Get([]byte(path))) // it may have been taken again meanwhile
			if f.missed = times; times < goneFor {
				err = t.remember(f, 0)
			} else {
				err = t.files.Delete([]byte(path))
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// A Folder is what the first scan of a watched folder settled.
type Folder struct {
	Stored  bool      // set by [Spool.Folder] if it had this record
	Since   time.Time // files older than this were left
	Scanned bool      // the first scan has finished
	// Left holds a hash of the path, size and time of each of those files, in order. Listing them, where a date
	// would be shorter, lets a file with an old date be sent when it comes later.
	Left []int64
}

// Folder returns a watched folder's record, which is zero for a new one. Between a repair and [Spool.EndRepair], a
// folder with no record may have lost it, and none of its files counts as too old.
func (s *Spool) Folder(path string) (f Folder, err error) {
	err = s.view(func(t tables) error {
		v := t.folders.Get([]byte(path))
		if v == nil {
			if t.meta.Get([]byte(repairingKey)) != nil {
				f = Folder{Since: time.Unix(0, 0), Scanned: true}
			}
			return nil
		}
		f = Folder{
			Stored:  true,
			Since:   time.Unix(number(v, 0), 0),
			Scanned: number(v, 1) == 1,
			Left:    make([]int64, len(v)/8-2),
		}
		for i := range f.Left {
			f.Left[i] = number(v, 2+i)
		}
		return nil
	})
	return f, err
}

// SetFolder stores a watched folder's record.
func (s *Spool) SetFolder(path string, f Folder) error {
	head := []int64{f.Since.Unix(), 0}
	if f.Scanned {
		head[1] = 1
	}
	return s.lockedWrite(func(t tables) error {
		return t.folders.Put([]byte(path), numbers(slices.Concat(head, f.Left)...))
	})
}
