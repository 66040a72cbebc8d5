package watch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/metrelay/metrelay/internal/program/disk"
)

// prepareMove makes a folder ready for move, and clears away a copy that a crash has left unfinished.
func prepareMove(folder string) error {
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	temporary := filepath.Join(folder, copyName)
	_ = os.Remove(temporary)
	if err := os.WriteFile(temporary, nil, 0o644); err != nil {
		return err
	}
	return os.Remove(temporary)
}

// copyName is where a file is written on its way to another disk. A large one, which others may pass, adds its digest.
const copyName = ".metrelay.tmp"

// move never replaces a file: a second of one name gets a number.
func move(ctx context.Context, from, to string, f File) error {
	free := to
	for n := 1; exists(free); n++ {
		if holds(ctx, free, f) { // A crash came between the copy and the deletion.
			return os.Remove(from)
		}
		free = fmt.Sprintf("%s.%d", to, n)
	}
	if os.Rename(from, free) == nil {
		return nil
	}
	// No rename crosses mounts.
	if err := writeCopy(ctx, from, free, f); err != nil {
		return err
	}
	return os.Remove(from)
}

func holds(ctx context.Context, path string, f File) bool {
	info, err := os.Lstat(path)
	if err != nil || !info.ModTime().Equal(f.Modified) {
		return false
	}
	there, err := readDigest(ctx, path)
	return err == nil && there.Size() == f.Size() && there.digest() == f.digest()
}

// writeCopy returns once the copy and its name are on disk.
func writeCopy(ctx context.Context, from, to string, f File) error {
	source, err := open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil {
		return err
	}
	temporary := filepath.Join(filepath.Dir(to), copyName)
	if f.Large != nil {
		temporary += f.Large.Digest
		_ = os.Remove(temporary) // A crash may have left it.
	}
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return err
	}
	err = errors.Join(disk.Copy(ctx, file, source), os.Chtimes(temporary, f.Modified, f.Modified))
	if err == nil {
		err = os.Rename(temporary, to)
	}
	if err != nil {
		_ = os.Remove(temporary)
		return err
	}
	return disk.SyncFolder(filepath.Dir(to))
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
