package spool

import (
	"errors"
	"os"
	"time"
)

const (
	// A deletion writes a few new pages before it frees any. The reserve file holds the room for them.
	reserveFile = "spool.reserve"
	reserveSize = 1 << 20
	// firstGiveWay is how many sent reports are deleted at the first try to make room.
	firstGiveWay = 16
)

// write is update for a disk that may be full: sent reports give way until the change fits. bbolt does not always
// keep the cause of a failed write, but after any other cause the deletion fails too. Call it with s.writing held.
func (s *Spool) write(change func(tables) error) error {
	for count := firstGiveWay; ; count = min(2*count, step) {
		s.db.MaxSize = largestSize(s.path(dbFile))
		err := s.update(change)
		if err == nil || errors.Is(err, ErrFull) || MustReopen(err) {
			return err
		}
		if s.clearCopies(0, time.Time{}) {
			continue
		}
		if s.allBytes == s.waitingBytes {
			return err
		}
		_ = os.Remove(s.path(reserveFile))
		s.db.MaxSize = largestSize(s.path(dbFile))
		left := count
		_, failed := s.deleteSent(func(_, _ int64) bool {
			left--
			return left >= 0
		})
		// A larger deletion may still fit, since it leaves fewer half-empty pages to write.
		if failed != nil && count == step {
			return err
		}
	}
}

// keepReserve makes the reserve file if it is missing and the disk has room.
func (s *Spool) keepReserve() {
	info, err := os.Stat(s.path(reserveFile))
	if (err != nil || info.Size() < reserveSize) && FreeBytes(s.dir) > 4*reserveSize {
		_ = os.WriteFile(s.path(reserveFile), make([]byte, reserveSize), 0o600)
	}
}
