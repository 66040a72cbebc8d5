package spool

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/metrelay/metrelay/internal/program/boltfile"
)

// ranks are 0 for urgent reports, the catalog's 1 to 3, and largeRank.
const ranks = 5

// tables are a transaction's buckets.
type tables struct {
	meta     *bolt.Bucket        // format, install, last sent, the last repair
	reports  *bolt.Bucket        // id: record
	waiting  [ranks]*bolt.Bucket // id: size, and for a large file its confirmed pieces
	sent     *bolt.Bucket        // id: size, when
	files    *bolt.Bucket        // path: File
	folders  *bolt.Bucket        // path: Folder
	versions *bolt.Bucket        // versionKey: version
}

func (t *tables) each(f func(name string, bucket **bolt.Bucket)) {
	f("meta", &t.meta)
	f("reports", &t.reports)
	f("urgent", &t.waiting[0])
	f("rank1", &t.waiting[1])
	f("rank2", &t.waiting[2])
	f("rank3", &t.waiting[3])
	f("large", &t.waiting[largeRank])
	f("sent", &t.sent)
	f("files", &t.files)
	f("folders", &t.folders)
	f("versions", &t.versions)
}

func tablesOf(tx *bolt.Tx) (t tables) {
	t.each(func(name string, bucket **bolt.Bucket) {
		if *bucket = tx.Bucket([]byte(name)); *bucket != nil {
			(*bucket).FillPercent = 0.9 // keys come in order
		}
	})
	return t
}

func (t *tables) isWaiting(id ID) bool {
	for _, queue := range t.waiting {
		if queue.Get(id.key()) != nil {
			return true
		}
	}
	return false
}

func (t *tables) item(id ID) (Item, error) { return decode(t.reports.Get(id.key())) }

func guard(f func() error) error { return boltfile.Guard(ErrDamaged, f) }

func openFile(path string, readOnly bool) (db *bolt.DB, err error) {
	var file *os.File
	options := &bolt.Options{Timeout: time.Nanosecond, ReadOnly: readOnly}
	options.OpenFile = func(name string, flag int, mode os.FileMode) (_ *os.File, err error) {
		file, err = os.OpenFile(name, flag, mode)
		return file, err
	}
	err = guard(func() (err error) {
		db, err = bolt.Open(path, 0o600, options)
		return err
	})
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, ErrBusy
	case errors.Is(err, ErrDamaged):
		_ = file.Close() // bbolt leaves it open if Open panics.
	}
	return db, err
}

func (s *Spool) view(f func(tables) error) error {
	return s.explain(guard(func() error { return s.db.View(func(tx *bolt.Tx) error { return f(tablesOf(tx)) }) }))
}

// update has synced its changes to disk when it returns nil, and has made none otherwise.
func (s *Spool) update(f func(tables) error) error {
	return s.explain(guard(func() error { return s.db.Update(func(tx *bolt.Tx) error { return f(tablesOf(tx)) }) }))
}

func (s *Spool) lockedWrite(f func(tables) error) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.write(f)
}

// explain also leaves the note that makes the next Open repair a damaged spool.
func (s *Spool) explain(err error) error {
	switch {
	case err == nil, errors.Is(err, ErrFull), errors.Is(err, ErrBusy):
		return err
	case errors.Is(err, ErrDamaged):
		_ = os.WriteFile(s.path(repairNote), []byte(err.Error()), 0o600) // without it, the damage is only met again
		return fmt.Errorf("%s: %w", s.path(dbFile), err)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w; run this as root or an administrator", err)
	}
	return fmt.Errorf("cannot use the spool in %s; if its disk is full, make room there: %w", s.dir, err)
}

// MustReopen reports whether a spool is of no use after an error until it is opened again: it is damaged, or bbolt
// has lost its memory map, as it does under Windows when the disk fills while the file grows.
func MustReopen(err error) bool {
	return errors.Is(err, ErrDamaged) || errors.Is(err, bolterrors.ErrInvalidMapping)
}
