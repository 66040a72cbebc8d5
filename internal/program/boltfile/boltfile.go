// Package boltfile turns bbolt's answers to a damaged file into one error.
package boltfile

import (
	"errors"
	"fmt"
	"runtime/debug"
	"strings"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// Guard runs a use of bbolt. It wraps damaged in each sign of damage, a panic and a memory fault included.
func Guard(damaged error, run func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", damaged, cause)
		}
	}()
	err = run()
	switch {
	case errors.Is(err, bolterrors.ErrInvalid), errors.Is(err, bolterrors.ErrChecksum),
		errors.Is(err, bolterrors.ErrVersionMismatch), errors.Is(err, bolterrors.ErrIncompatibleValue),
		errors.Is(err, errOverrun), err != nil && strings.HasPrefix(err.Error(), "file size too small"):
		return fmt.Errorf("%w: %w", damaged, err)
	}
	return err
}

var errOverrun = errors.New("a page runs past the end of the file")

// CheckPages finds a page that claims to run past the end of the file. bbolt would run out of memory in freeing it,
// which no recover can catch. Call it within [Guard].
func CheckPages(tx *bbolt.Tx) error {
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
			return errOverrun
		}
		id += page.OverflowCount
	}
	return nil
}
