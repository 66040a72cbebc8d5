package watch

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/metrelay/metrelay/envelope"
)

var errChanged = errors.New("it is still being written")

// Read returns a file's contents as of one moment, and does not stand in its writer's way.
func Read(path string) (File, error) {
	file, err := open(path)
	if err != nil {
		return File{}, unreadable(err)
	}
	defer func() { _ = file.Close() }()
	before, err := file.Stat()
	switch {
	case err != nil:
		return File{}, unreadable(err)
	case !before.Mode().IsRegular():
		return File{}, errors.New("it is not a plain file")
	case before.Size() > envelope.MaxBody:
		return File{}, fmt.Errorf("it has %d bytes, over the limit of 15 MiB", before.Size())
	}
	body := make([]byte, before.Size())
	_, err = io.ReadFull(file, body)
	if after, statErr := file.Stat(); statErr == nil && stampOf(after) != stampOf(before) {
		return File{}, errChanged
	}
	if err != nil {
		return File{}, unreadable(err)
	}
	return File{Name: filepath.Base(path), Body: body, Modified: before.ModTime()}, nil
}

func unreadable(err error) error {
	if withPath, ok := errors.AsType[*os.PathError](err); ok {
		err = withPath.Err
	}
	return fmt.Errorf("it cannot be read: %w", err)
}

// A stamp changes when a file does, but for a change within one tick of the file system's clock.
type stamp struct{ size, modified int64 }

func stampOf(info fs.FileInfo) stamp { return stamp{info.Size(), info.ModTime().UnixNano()} }

func digest(b []byte) int64 {
	sum := sha256.Sum256(b)
	return int64(binary.BigEndian.Uint64(sum[:]))
}
