// Package disk writes files so that they outlast a power cut, and reads large ones without holding them.
package disk

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"runtime"
)

// step is how much is copied between two syncs. One long sync would hold up the small ones of other files.
const step = 8 << 20

// SyncFolder makes the names in a folder durable. Windows has no such call.
func SyncFolder(path string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// Copy returns once all that from gives is synced to a file, which it closes.
func Copy(ctx context.Context, to *os.File, from io.Reader) error {
	err := inSteps(ctx, to, from, to.Sync)
	return errors.Join(err, to.Close())
}

// Digest returns the SHA-256 of all that from gives, in hex.
func Digest(ctx context.Context, from io.Reader) (string, error) {
	digest := sha256.New()
	err := inSteps(ctx, digest, from, func() error { return nil })
	return hex.EncodeToString(digest.Sum(nil)), err
}

// DigestFile is Digest for the file at a path.
func DigestFile(ctx context.Context, path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return Digest(ctx, file)
}

func inSteps(ctx context.Context, to io.Writer, from io.Reader, afterStep func() error) error {
	for ctx.Err() == nil {
		_, err := io.CopyN(to, from, step)
		if errors.Is(err, io.EOF) {
			return afterStep()
		}
		if err == nil {
			err = afterStep()
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}
