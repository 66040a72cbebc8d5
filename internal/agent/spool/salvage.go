package spool

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/program/boltfile"
)

// A repair has three steps, and a crash between any two only repeats one: a note says that the file is damaged; the
// file is set aside and a new one made; what can be read is copied over, and the old file gets its final name.
const (
	repairNote = "spool.repair"
	asideFile  = "spool.damaged"
)

// What a repair leaves in the meta table.
const (
	repairedKey  = "repaired"  // its time, spelt as an OTime; versions of earlier observations are not known
	repairingKey = "repairing" // present until each watched folder has a record again
)

// checkFile finds damage that was met before, unless the process that met it still has the file open. It also finds
// a file that was cut to nothing, which bbolt would take for a new one.
func (s *Spool) checkFile() error {
	if info, err := os.Stat(s.path(dbFile)); err == nil && info.Size() == 0 && !s.isBeingMade() {
		return ErrDamaged
	}
	if _, err := os.Stat(s.path(repairNote)); err != nil {
		return nil //nolint:nilerr // no note, no damage
	}
	if err := readOld(s.path(dbFile), func(tables) error { return nil }); errors.Is(err, ErrBusy) {
		return err
	}
	return ErrDamaged
}

// isBeingMade reports whether another process has just made the file, and is about to write its first pages.
func (s *Spool) isBeingMade() bool {
	time.Sleep(200 * time.Millisecond)
	info, err := os.Stat(s.path(dbFile))
	return err == nil && info.Size() > 0
}

// EndRepair says that each watched folder has its record stored.
func (s *Spool) EndRepair() error {
	repairing := false
	err := s.view(func(t tables) error {
		repairing = t.meta.Get([]byte(repairingKey)) != nil
		return nil
	})
	if err != nil || !repairing {
		return err
	}
	return s.lockedWrite(func(t tables) error { return t.meta.Delete([]byte(repairingKey)) })
}

// setAside fails on Windows while this process still has the damaged file mapped.
func setAside(dir string) error {
	db, aside := filepath.Join(dir, dbFile), filepath.Join(dir, asideFile)
	_, err := os.Stat(aside)
	if err == nil { // A repair was cut short, and its new file holds nothing that the old one lacks.
		err = os.Remove(db)
	} else {
		err = os.Rename(db, aside)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w, and cannot be set aside: start station-client again: %w", ErrDamaged, err)
	}
	return os.RemoveAll(filepath.Join(dir, repairNote))
}

func (s *Spool) checkPages() error {
	return s.explain(guard(func() error { return s.db.View(boltfile.CheckPages) }))
}

// checkRoots checks the file's two meta pages. With the newer one damaged, bbolt would silently go back to the
// older, and so lose the last transaction.
func (s *Spool) checkRoots() error {
	const start, end = 16, 72 // of what a meta page's checksum covers; the checksum follows
	file, err := os.Open(s.path(dbFile))
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	for page := range 2 {
		meta, sum := make([]byte, end+8), fnv.New64a()
		if _, err := file.ReadAt(meta, int64(page*s.db.Info().PageSize)); err != nil {
			return err
		}
		if _, _ = sum.Write(meta[start:end]); sum.Sum64() != binary.NativeEndian.Uint64(meta[end:]) {
			return s.explain(fmt.Errorf("%w: a meta page fails its checksum", ErrDamaged))
		}
	}
	return nil
}

// salvage finds reports by their own marks and checksums, so it needs none of the damaged file's structure.
func (s *Spool) salvage() error {
	old := s.path(asideFile)
	if _, err := os.Stat(old); err != nil {
		return nil //nolint:nilerr // nothing was set aside
	}
	waiting := map[ID]bool{}
	var newest ID // that the old file lists
	listed := readOld(old, func(t tables) error {
		newest = ID(t.reports.Sequence())
		for _, queue := range t.waiting {
			if queue != nil { // An earlier format lacks that of large files.
				_ = queue.ForEach(func(k, _ []byte) error { waiting[idOf(k)] = true; return nil })
			}
		}
		return nil
	}) == nil
	saved := 0
	err := carve(old, func(items []Item) error {
		return s.update(func(t tables) (err error) {
			for _, it := range items {
				state, value := t.sent, numbers(it.Size, time.Now().Unix())
				if waiting[it.ID] || !listed || it.ID > newest {
					state, value = t.waiting[it.Rank], numbers(it.Size)
				}
				if t.reports.Get(it.ID.key()) == nil {
					saved++
					err = errors.Join(err, t.reports.Put(it.ID.key(), encode(it)), state.Put(it.ID.key(), value),
						t.reports.SetSequence(max(t.reports.Sequence(), uint64(it.ID))))
				}
			}
			return err
		})
	})
	if err != nil {
		return err
	}
	lost := "it cannot be told whether any are lost, so all are sent again, as is every file in the watched folders"
	if listed {
		if lost, err = s.salvageFiles(old, waiting); err != nil {
			return err
		}
	}
	err = s.update(func(t tables) error {
		// A bulletin may bear a time that lies a little ahead.
		repaired := envelope.FormatOTime(time.Now().Add(24 * time.Hour))
		return errors.Join(t.meta.Put([]byte(repairedKey), []byte(repaired)),
			t.meta.Put([]byte(repairingKey), []byte{1}))
	})
	if err != nil {
		return err
	}
	kept := old + time.Now().UTC().Format("-20060102150405")
	s.Repaired = fmt.Sprintf("%v: %d reports were saved; %s; the damaged file is kept as %s",
		ErrDamaged, saved, lost, kept)
	return os.Rename(old, kept)
}

// salvageFiles copies the record of files, but for those whose reports are lost, so that they are taken again.
func (s *Spool) salvageFiles(old string, waiting map[ID]bool) (string, error) {
	err := s.update(func(t tables) error {
		for id := range waiting {
			if t.isWaiting(id) {
				delete(waiting, id)
			}
		}
		// What cannot be read is left out, and so taken again.
		_ = readOld(old, func(from tables) error {
			return errors.Join(from.files.ForEach(func(k, v []byte) error {
				if waiting[fileOf("", v).Report] {
					return nil
				}
				return t.files.Put(k, bytes.Clone(v))
			}), from.folders.ForEach(func(k, v []byte) error { return t.folders.Put(k, bytes.Clone(v)) }))
		})
		return nil
	})
	return fmt.Sprintf("%d that were waiting are lost, and are taken again if their files are still in a "+
		"watched folder", len(waiting)), err
}

func readOld(path string, f func(tables) error) error {
	db, err := openFile(path, true)
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }()
	return guard(func() error { return db.View(func(tx *bolt.Tx) error { return f(tablesOf(tx)) }) })
}

// carve passes each sound record in a file to keep, a few at a time. Freed pages may give one more than once.
func carve(path string, keep func([]Item) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	var items []Item
	var size int64
	for in := bufio.NewReaderSize(file, maxRecord); ; {
		head, err := in.Peek(recordHead)
		if errors.Is(err, io.EOF) {
			return keep(items)
		} else if err != nil {
			return err
		}
		skip := 1
		if string(head[:len(magic)]) == magic {
			record, _ := in.Peek(int(min(binary.BigEndian.Uint32(head[len(magic):]), maxRecord)))
			if it, err := decode(record); err == nil && it.Rank < ranks {
				items, size, skip = append(items, it), size+it.Size, len(record)
			}
		}
		_, _ = in.Discard(skip) // those bytes have been peeked at
		if size > 4<<20 {
			if err := keep(items); err != nil {
				return err
			}
			items, size = nil, 0
		}
	}
}
