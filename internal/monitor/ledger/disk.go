package ledger

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/metrelay/metrelay/internal/rabbit/broker"
)

const (
	// roomPeriod is how often a full disk is tried again.
	roomPeriod = 250 * time.Millisecond
	// openingRoom is more than the database writes as it opens.
	openingRoom = 1 << 20
)

var errDiskFull = errors.New("the disk is full")

func isDiskFull(err error) bool { return vfs.IsNoSpaceError(err) || errors.Is(err, syscall.EDQUOT) }

// checkRoom returns errDiskFull if a database cannot be opened in dir for lack of room.
func checkRoom(dir string) error {
	probe := filepath.Join(dir, "ROOM")
	err := os.MkdirAll(dir, 0o700)
	if err == nil {
		err = os.WriteFile(probe, make([]byte, openingRoom), 0o600)
		_ = os.Remove(probe) // It may not have been made.
	}
	if isDiskFull(err) {
		return errDiskFull
	}
	return err
}

// A disk is the database's file system. A write that finds it full waits for room, since
// the database ends the program on some failed writes. Only its background work writes.
type disk struct {
	vfs.FS
	waiting atomic.Int32
}

func (d *disk) full() bool { return d.waiting.Load() > 0 }

// awaitRoom holds up the indexing, which would otherwise pile up in memory.
func (d *disk) awaitRoom(ctx context.Context) error {
	for d.full() {
		if !broker.Sleep(ctx, roomPeriod) {
			return ctx.Err()
		}
	}
	return nil
}

func (d *disk) retry(write func() error) error {
	err := write()
	if !isDiskFull(err) {
		return err
	}
	d.waiting.Add(1)
	defer d.waiting.Add(-1)
	for isDiskFull(err) {
		time.Sleep(roomPeriod)
		err = write()
	}
	return err
}

func (d *disk) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	var file vfs.File
	err := d.retry(func() (err error) {
		file, err = d.FS.Create(name, category)
		return err
	})
	if err != nil {
		return nil, err
	}
	return diskFile{File: file, disk: d}, nil
}

func (d *disk) Rename(from, to string) error {
	return d.retry(func() error { return d.FS.Rename(from, to) })
}

type diskFile struct {
	vfs.File
	disk *disk
}

func (f diskFile) Write(p []byte) (written int, err error) {
	err = f.disk.retry(func() error {
		n, err := f.File.Write(p[written:])
		written += n
		return err
	})
	return written, err
}

func (f diskFile) Sync() error     { return f.disk.retry(f.File.Sync) }
func (f diskFile) SyncData() error { return f.disk.retry(f.File.SyncData) }

// watchDisk keeps an alarm up while the ledger waits for room, until ctx ends.
func (l *Ledger) watchDisk(ctx context.Context) {
	for broker.Sleep(ctx, roomPeriod) {
		full := false
		_ = l.view(func(x *index) error {
			full = x.placeholder || x.disk.full()
			return nil
		})
		if !full {
			l.Alarms.Clear("ledger", l.Dir)
			continue
		}
		l.Alarms.Raise("ledger", l.Dir,
			fmt.Sprintf("the disk of %s is full. Reports go on, but counts stand still and repeats may pass: "+
				"free some space, and the ledger catches up by itself", l.Dir))
	}
}
