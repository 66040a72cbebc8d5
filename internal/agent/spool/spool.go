// Package spool keeps a station's reports on disk from when they are taken until some time after the broker has
// confirmed them, together with the record of which files they came from.
package spool

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/google/uuid"
	bolt "go.etcd.io/bbolt"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/program/settings"
)

const (
	format = "3"
	dbFile = "spool.db"
)

var (
	// ErrBusy means that another process has the spool open.
	ErrBusy = errors.New("another station-client is using the spool")
	// ErrFull means that the waiting reports have reached the size limit.
	ErrFull = errors.New("the spool is full")
	// ErrDamaged means that the file is not as it was written. The next Open keeps what can be read.
	ErrDamaged = errors.New("the spool is damaged")
)

// An Item is a report and its place in the spool.
type Item struct {
	ID     ID
	Rank   int // 0 for an urgent report, largeRank for a large file, else the catalog's
	Report *envelope.Report
	Size   int64 // as stored
}

// A Spool is safe for concurrent use. One process has it open at a time.
type Spool struct {
	// Install is made with the spool, and so tells two machines on one account apart.
	Install string
	// Repaired says what Open saved from a damaged file, if it met one.
	Repaired string

	dir   string
	limit int64
	db    *bolt.DB

	writing sync.Mutex // spans a transaction and the change in memory that follows it
	// adopted names the copies whose records are being stored, under writing.
	adopted []string

	mu                     sync.Mutex
	waiting                [ranks]int
	waitingBytes, allBytes int64
	lanes
}

// Open opens or creates the spool in dir. limit bounds the bytes of the reports in it.
func Open(dir string, limit int64) (*Spool, error) {
	if err := settings.MakePrivateDir(dir); err != nil {
		return nil, fmt.Errorf("make the state folder: %w", err)
	}
	s, err := open(dir, limit)
	if errors.Is(err, ErrDamaged) {
		if err := setAside(dir); err != nil {
			return nil, err
		}
		s, err = open(dir, limit)
	}
	return s, err
}

func open(dir string, limit int64) (_ *Spool, err error) {
	s := &Spool{dir: dir, limit: limit, lanes: newLanes()}
	if err := s.checkFile(); err != nil {
		return nil, err
	}
	if s.db, err = openFile(s.path(dbFile), false); err != nil {
		return nil, s.explain(err)
	}
	for _, step := range []func() error{s.checkPages, s.checkFormat, s.checkRoots, s.salvage, s.count} {
		if err := step(); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	_ = os.Mkdir(s.path(copiesDir), 0o700) // Made now, it is the service's own, whoever copies the first file.
	s.clearNewCopies(0)
	s.keepReserve()
	return s, nil
}

// Close lets another process open the spool.
func (s *Spool) Close() error { return s.db.Close() }

// Dir is the spool's folder.
func (s *Spool) Dir() string { return s.dir }

func (s *Spool) path(name string) string { return filepath.Join(s.dir, name) }

func (s *Spool) checkFormat() error {
	var found string
	err := s.view(func(t tables) error {
		if t.meta != nil {
			found, s.Install = string(t.meta.Get([]byte("format"))), string(t.meta.Get([]byte("install")))
		}
		return nil
	})
	switch {
	case err != nil, found == format:
		return err
	case found == "1": // As 2. It also lacks the table of versions, and its files have no time of change.
	case found == "2": // It lacks the table of large files.
	case found != "":
		return fmt.Errorf("the spool %s has format %.20s, and this version reads format %s: upgrade station-client",
			s.path(dbFile), found, format)
	default:
		s.Install = uuid.NewString()
	}
	return s.explain(s.db.Update(func(tx *bolt.Tx) (err error) {
		var t tables
		t.each(func(name string, bucket **bolt.Bucket) {
			if err == nil {
				*bucket, err = tx.CreateBucketIfNotExists([]byte(name))
			}
		})
		if err != nil {
			return err
		}
		return errors.Join(t.meta.Put([]byte("format"), []byte(format)),
			t.meta.Put([]byte("install"), []byte(s.Install)))
	}))
}

func (s *Spool) count() error {
	return s.view(func(t tables) error {
		s.newest = ID(t.reports.Sequence())
		for rank, queue := range t.waiting {
			_ = queue.ForEach(func(_, v []byte) error {
				s.waiting[rank]++
				s.waitingBytes += number(v, 0)
				return nil
			})
		}
		s.allBytes = s.waitingBytes
		return t.sent.ForEach(func(_, v []byte) error {
			s.allBytes += number(v, 0)
			return nil
		})
	})
}

// Stats describe the spool's contents. Times are by the station's clock.
type Stats struct {
	Waiting      int       `json:"waiting"`
	WaitingBytes int64     `json:"waiting_bytes"`
	Oldest       time.Time `json:"oldest_waiting,omitzero"`
	LastSent     time.Time `json:"last_sent,omitzero"`
	LastFile     string    `json:"last_file,omitempty"`
	// Large are the large files among those that wait, the one with the least left first.
	Large    []envelope.Transfer `json:"large_files,omitempty"`
	LargeIDs []ID                `json:"-"`
}

// Stats returns what waits and what was sent last.
func (s *Spool) Stats() (stats Stats, err error) {
	files, err := s.WaitingLarge()
	if err != nil {
		return stats, err
	}
	for _, file := range files {
		r := file.Report
		stats.Large = append(stats.Large, envelope.Transfer{FileName: r.FileName, Size: r.Size(), Sent: file.Sent()})
		stats.LargeIDs = append(stats.LargeIDs, file.ID)
		stats.WaitingBytes += r.Size() - file.Sent()
	}
	s.mu.Lock()
	stats.WaitingBytes += s.waitingBytes
	for _, n := range s.waiting {
		stats.Waiting += n
	}
	s.mu.Unlock()
	err = s.view(func(t tables) error {
		if last := t.meta.Get([]byte("last")); last != nil {
			stats.LastSent, stats.LastFile = time.UnixMilli(number(last, 0)).UTC(), string(last[8:])
		}
		var oldest ID
		for _, queue := range t.waiting {
			if k, _ := queue.Cursor().First(); k != nil && (oldest == 0 || idOf(k) < oldest) {
				oldest = idOf(k)
			}
		}
		if oldest == 0 {
			return nil
		}
		it, err := t.item(oldest)
		if err == nil {
			stats.Oldest, err = envelope.ParseTime(it.Report.SendTime)
		}
		return err
	})
	return stats, err
}
