//go:build unix

package settings

import "os"

func protectFile(file *os.File) error { return file.Chmod(0o600) }

// MakePrivateDir makes a folder that other users cannot enter. One that exists stays as it is.
func MakePrivateDir(path string) error { return os.MkdirAll(path, 0o700) }
