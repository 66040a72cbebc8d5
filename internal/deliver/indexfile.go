package deliver

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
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
	err := detectDamage(func() error {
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

// detectDamage turns each of bbolt's answers to a damaged file, a panic and a memory fault included, into errDamaged.
func detectDamage(run func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", errDamaged, cause)
		}
	}()
	err = run()
	switch {
	case errors.Is(err, bolterrors.ErrInvalid), errors.Is(err, bolterrors.ErrChecksum),
		errors.Is(err, bolterrors.ErrVersionMismatch), errors.Is(err, bolterrors.ErrIncompatibleValue),
		err != nil && strings.HasPrefix(err.Error(), "file size too small"):
		return fmt.Errorf("%w: %w", errDamaged, err)
	}
	return err
}

// checkPages finds a page that claims to run past the end of the file. bbolt would run out of memory in freeing it,
// which no recover can catch.
func checkPages(tx *bbolt.Tx) error {
	count := int(tx.Size()) / tx.DB().Info().PageSize
	for id := 0; id < count; id++ {
		page, err := tx.Page(id)
		if err != nil {
			return err
		}
		if page.Type == "free" {
			continue
		}
		if page.OverflowCount < 0 || page.OverflowCount >= count-id {
			return fmt.Errorf("%w: page %d runs past the end", errDamaged, id)
		}
		id += page.OverflowCount
	}
	return nil
}
