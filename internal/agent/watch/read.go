package watch

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/metrelay/metrelay/envelope"
)

var errChanged = errors.New("it is still being written")

// A writer is what can be told of the programs that write a file.
type writer int

const (
	writerHidden writer = iota // the file system does not tell
	writerDenied               // this account may not ask
	writerNone
	writerOpen
)

// A snapshot is a file as it was read.
type snapshot struct {
	File
	writer writer // just before the read
	torn   bool   // it changed during the read
}

// Read returns a file's contents as of one moment, or of a large file only its ends. One that a program has open for
// writing is marked incomplete.
func Read(path string) (File, error) {
	s, err := read(path)
	return s.settled(err)
}

func (s snapshot) settled(err error) (File, error) {
	if err == nil && s.torn {
		return File{}, errChanged
	}
	if s.writer == writerOpen {
		s.Incomplete = reasonOpen
	}
	return s.File, err
}

func read(path string) (snapshot, error) {
	return readThrough(path, func(*Large, io.Reader) error { return nil })
}

// readThrough passes the bytes of a large file to use.
func readThrough(path string, use func(*Large, io.Reader) error) (s snapshot, _ error) {
	file, err := open(path)
	if err != nil {
		return s, unreadable(err)
	}
	defer func() { _ = file.Close() }()
	before, err := file.Stat()
	switch {
	case err != nil:
		return s, unreadable(err)
	case !before.Mode().IsRegular():
		return s, errors.New("it is not a plain file")
	case before.Size() > envelope.MaxFile:
		return s, fmt.Errorf("it has %d bytes, over the limit of 16 GiB: split it", before.Size())
	}
	s.writer = probe(file)
	s.File = File{Name: filepath.Base(path), Modified: before.ModTime()}
	if before.Size() <= envelope.MaxBody {
		s.Body = make([]byte, before.Size())
		_, err = io.ReadFull(file, s.Body)
	} else if err = s.readSample(file, before.Size()); err == nil {
		stamp := stampOf(path, before)
		if err := use(s.Large, io.LimitReader(file, before.Size())); err != nil {
			return s, fmt.Errorf("it cannot be read or copied: %w", err)
		}
		// So long a read can span a whole rewrite that keeps the size and the date.
		now, gone := os.Lstat(path)
		s.torn = gone == nil && os.SameFile(now, before) && stampOf(path, now) != stamp
	}
	after, statErr := file.Stat()
	s.torn = s.torn || statErr == nil && !sameSizeAndDate(after, before)
	switch {
	case err != nil && s.torn:
		return s, errChanged
	case err != nil:
		return s, unreadable(err)
	}
	return s, nil
}

// writerOf is probe for a file that is not open.
func writerOf(path string) (writer, error) {
	file, err := open(path)
	if err != nil {
		return writerHidden, err
	}
	defer func() { _ = file.Close() }()
	return probe(file), nil
}

func sameSizeAndDate(a, b fs.FileInfo) bool {
	return a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

func unreadable(err error) error {
	if withPath, ok := errors.AsType[*os.PathError](err); ok {
		err = withPath.Err
	}
	return fmt.Errorf("it cannot be read: %w", err)
}
