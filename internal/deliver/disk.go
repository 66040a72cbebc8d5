package deliver

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/metrelay/metrelay/internal/program/disk"
)

// A content is a file's bytes: in memory, or for a large file at a path.
type content struct {
	body []byte
	path string
}

// Keep writes files, given by name, into a folder that it makes if need be.
// It returns once they would outlast a power cut.
func Keep(dir string, files map[string][]byte) error {
	contents := map[string]content{}
	for name, body := range files {
		contents[name] = content{body: body}
	}
	return keep(dir, contents)
}

func keep(dir string, files map[string]content) error {
	root, err := openRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for name, c := range files {
		if err := c.writeSynced(root, name); err != nil {
			return err
		}
	}
	return syncFolder(root, ".")
}

// writeSynced gives a large file a second name where the file system can, and else copies it.
func (c content) writeSynced(root *os.Root, name string) error {
	var from io.Reader = bytes.NewReader(c.body)
	if c.path != "" {
		_ = root.Remove(name) // It may be a name of the same file already, which a copy would empty.
		if os.Link(c.path, filepath.Join(root.Name(), name)) == nil {
			return nil
		}
		source, err := os.Open(c.path)
		if err != nil {
			return err
		}
		defer source.Close()
		from = source
	}
	f, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o644)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, from)
	return errors.Join(err, f.Sync(), f.Close())
}

func syncFolder(root *os.Root, name string) error {
	return disk.SyncFolder(filepath.Join(root.Name(), name))
}

func openRoot(dir string) (*os.Root, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	return os.OpenRoot(dir)
}
