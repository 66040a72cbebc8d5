//go:build unix

package watch

import (
	"os"
	"syscall"
)

// open follows no link, which could lead out of an upload folder, and does not hang on a pipe.
func open(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
}
