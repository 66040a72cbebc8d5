package ledger

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/rs/zerolog"
)

const (
	format    = 1
	flushWait = 5 * time.Second
)

// The first byte of a key says what it holds. Numbers are big-endian, and times are Unix seconds.
const (
	keyAgent    = 'a' // sender: an Agent
	keyCells    = 'c' // code, 0, slot, chunk: a Cell for each of chunkCells series
	keyPostings = 'f' // run, bucket, serial: where in the journal a term occurs
	keyIdentity = 'i' // observation time, identity: nothing; the one key that each report costs
	keyProgress = 'p' // how much of the journal is indexed
	keySeries   = 's' // code, 0, number: a Series
	keyTick     = 't' // time: a Tick
)

var errDamaged = errors.New("the ledger is damaged")

// store is the database. It has no log of its own: after a crash it is as it was
// after some whole batch, and the journal supplies the rest.
type store struct {
	*pebble.DB
	dir     string
	lock    *pebble.Lock
	damaged atomic.Bool
	disk    *disk
	// placeholder marks an empty database in memory, which answers questions while the disk is too full to open one.
	placeholder bool
}

// openStore opens the database in dir, emptied first if fresh is set.
func openStore(dir string, fresh bool, log zerolog.Logger) (*store, error) {
	err := checkRoom(dir)
	if errors.Is(err, errDiskFull) {
		return openPlaceholder(log)
	}
	if err != nil {
		return nil, err
	}
	s := &store{dir: dir, disk: &disk{FS: vfs.Default}}
	text, _ := os.ReadFile(s.formatFile()) // Without it there is no ledger to keep.
	found, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	if found > format {
		return nil, fmt.Errorf("it has format %d and this program reads format %d: upgrade the program, "+
			"or delete the folder", found, format)
	}
	if s.lock, err = pebble.LockDirectory(dir, vfs.Default); err != nil {
		return nil, fmt.Errorf("another server is using it; give each its own state folder: %w", err)
	}
	if fresh || found != format {
		err = s.empty()
	}
	if err == nil {
		if s.DB, err = pebble.Open(dir, s.options(log)); err != nil {
			err = fmt.Errorf("%w: %w", errDamaged, err)
		}
	}
	if err != nil {
		return nil, errors.Join(err, s.lock.Close())
	}
	return s, nil
}

func openPlaceholder(log zerolog.Logger) (*store, error) {
	s := &store{disk: &disk{FS: vfs.NewMem()}, placeholder: true}
	var err error
	s.DB, err = pebble.Open("", s.options(log))
	return s, err
}

func (s *store) formatFile() string { return filepath.Join(s.dir, "FORMAT") }

// empty keeps the lock file, which is held.
func (s *store) empty() error {
	files, err := os.ReadDir(s.dir)
	for _, file := range files {
		if file.Name() != "LOCK" {
			err = errors.Join(err, os.Remove(filepath.Join(s.dir, file.Name())))
		}
	}
	return errors.Join(err, os.WriteFile(s.formatFile(), fmt.Appendln(nil, format), 0o600))
}

func (s *store) options(log zerolog.Logger) *pebble.Options {
	o := &pebble.Options{
		FS: s.disk, Lock: s.lock, Logger: quiet{log}, DisableWAL: true, FormatMajorVersion: pebble.FormatNewest,
		CacheSize: 28 << 20, MemTableSize: 8 << 20, // The two memtables come out of the cache.
		// A commit must not wait for a full disk, since questions wait for the commit. The indexing waits instead.
		MemTableStopWritesThreshold: 64,
		L0CompactionThreshold:       4, L0StopWritesThreshold: 100, MaxOpenFiles: 400,
		EventListener: &pebble.EventListener{
			DataCorruption:  func(pebble.DataCorruptionInfo) { s.damaged.Store(true) },
			BackgroundError: s.failed,
		},
	}
	o.Levels[0] = pebble.LevelOptions{FilterPolicy: bloom.FilterPolicy(10), BlockSize: 16 << 10}
	// Nearly all is hashes.
	o.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	// Each kind of key grows at its end. Kept in files apart, new files overlap few old ones, and little is rewritten.
	o.Experimental.SpanPolicyFunc = func(start []byte) (pebble.SpanPolicy, []byte, error) {
		return pebble.SpanPolicy{}, []byte{start[0] + 1}, nil
	}
	return o
}

// failed slows the database's retries, which have no pause of their own.
func (s *store) failed(error) {
	s.damaged.Store(true)
	time.Sleep(10 * time.Millisecond)
}

// check notices damage, and a folder that was deleted under the running server.
func (s *store) check() error {
	if _, err := os.Stat(s.formatFile()); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: its folder was deleted", errDamaged)
	}
	if s.damaged.Load() {
		return fmt.Errorf("%w: a file cannot be read or written; see that its disk has room", errDamaged)
	}
	return nil
}

// close gives up on a full disk, for which the database would wait. The folder then stays locked until there is room.
func (s *store) close() error {
	if s.placeholder {
		return s.Close()
	}
	closed := make(chan error, 1)
	go func() { closed <- s.flushAndClose() }()
	for {
		select {
		case err := <-closed:
			return err
		case <-time.After(roomPeriod):
			if s.disk.full() {
				return errDiskFull
			}
		}
	}
}

func (s *store) flushAndClose() error {
	if s.check() == nil {
		if flushed, err := s.AsyncFlush(); err == nil {
			select {
			case <-flushed:
			case <-time.After(flushWait):
			}
		}
	}
	return errors.Join(s.Close(), s.lock.Close())
}

// get calls use with a key's value, if there is one.
func (s *store) get(key []byte, use func(value []byte) error) error {
	value, closer, err := s.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(use(value), closer.Close())
}

// scan calls use for the keys from lower up to upper, in order.
func (s *store) scan(lower, upper []byte, use func(key, value []byte) error) error {
	it, err := s.NewIter(&pebble.IterOptions{LowerBound: lower, UpperBound: upper})
	if err != nil {
		return err
	}
	for ok := it.First(); ok && err == nil; ok = it.Next() {
		err = use(it.Key(), it.Value())
	}
	return errors.Join(err, it.Close())
}

// timeKey appends a time so that keys sort by it, before 1970 too.
func timeKey(key []byte, unix int64) []byte {
	return binary.BigEndian.AppendUint64(key, uint64(unix)^1<<63)
}

func keyTime(key []byte) int64 { return int64(binary.BigEndian.Uint64(key) ^ 1<<63) }

func codeKey(kind byte, code string) []byte { return append(append([]byte{kind}, code...), 0) }

// quiet keeps the database's routine messages out of the server's log.
type quiet struct{ log zerolog.Logger }

func (quiet) Infof(string, ...any)                {}
func (q quiet) Errorf(format string, args ...any) { q.log.Debug().Msgf(format, args...) }
func (q quiet) Fatalf(format string, args ...any) { q.log.Fatal().Msgf("ledger: "+format, args...) }
