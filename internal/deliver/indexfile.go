package deliver

import (
	"errors"
	"fmt"
	"os"
	"time"

	"go.etcd.io/bbolt"

	"github.com/metrelay/metrelay/internal/program/boltfile"
)

// errDamaged means that the index cannot be trusted, and must be started anew.
var errDamaged = errors.New("the index is damaged")

// withIndexFile runs use while it holds the index's lock, so that several queues can share a folder.
// After errDamaged the index has been removed.
func withIndexFile(path string, use func(*bbolt.DB) error) error {
	var file *os.File
	var opened os.FileInfo
	options := &bbolt.Options{Timeout: time.Minute}
	options.OpenFile = func(name string, flag int, mode os.FileMode) (_ *os.File, err error) {
		if file, err = os.OpenFile(name, flag, mode); err != nil {
			return nil, err
		}
		opened, err = file.Stat()
		return file, err
	}
	err := boltfile.Guard(errDamaged, func() error {
		db, err := bbolt.Open(path, 0o644, options)
		if err != nil {
			return err
		}
		defer db.Close()
		return use(db)
	})
	if !errors.Is(err, errDamaged) {
		return err
	}
	_ = file.Close() // bbolt leaves it open if Open panics.
	if current, _ := os.Stat(path); !os.SameFile(opened, current) {
		return err // Another process has replaced it already.
	}
	if failure := os.Remove(path); failure != nil {
		return fmt.Errorf("%s; stop deliver and delete it: %w", err.Error(), failure)
	}
	return err
}
