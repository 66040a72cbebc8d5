package deliver

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/program/disk"
)

// A file is a report at a path in the folder.
type file struct {
	name string
	entry
	content
	size int64
	// marked is true of a name that is not the template's own.
	marked bool
	// foreign is true of what deliver did not write, and so never touches.
	foreign bool
}

// A batch shows the folder as it will be once the batch's reports are written. It changes only the index.
type batch struct {
	root  *os.Root
	index index
	// written and removed are by indexKey, and share no path.
	written map[string]*file
	removed map[string]bool
	// folders hold the batch's reports, repeats included.
	folders map[string]bool
}

func newBatch(root *os.Root, x index) *batch {
	return &batch{
		root: root, index: x,
		written: map[string]*file{}, removed: map[string]bool{}, folders: map[string]bool{},
	}
}

// look returns the file at a path, or nil. One with the bytes of the arriving report is never foreign.
func (b *batch) look(name string, arriving *file) (*file, error) {
	key := indexKey(name)
	if f := b.written[key]; f != nil || b.removed[key] {
		return f, nil
	}
	info, err := b.root.Stat(name)
	if err != nil {
		return nil, ignoreAbsence(err)
	}
	f := &file{name: name}
	indexed, err := get(b.index.files, []byte(key), &f.entry)
	if err != nil {
		return nil, err
	}
	own := indexed || !info.ModTime().After(b.index.rebuilt)
	if !info.Mode().IsRegular() || !own && info.Size() != arriving.size {
		return &file{name: name, foreign: true}, nil
	}
	digest, err := b.read(f, info)
	if err != nil {
		return nil, ignoreAbsence(err)
	}
	if f.Digest != "" && f.Digest != digest { // Someone has changed the file.
		f.entry = entry{}
	}
	f.Digest = digest
	f.foreign = !own && digest != arriving.Digest
	return f, nil
}

// read gives a file of the folder its content, and returns the digest of that.
func (b *batch) read(f *file, info fs.FileInfo) (digest string, err error) {
	if info.Size() > envelope.MaxBody {
		f.path = filepath.Join(b.root.Name(), f.name)
		if info.ModTime().Before(f.Written) {
			return f.Digest, nil
		}
		return disk.DigestFile(context.Background(), f.path)
	}
	f.body, err = b.root.ReadFile(f.name)
	return envelope.Digest(f.body), err
}

func (b *batch) write(f *file) error {
	key := indexKey(f.name)
	b.written[key] = f
	delete(b.removed, key)
	return put(b.index.files, []byte(key), f.entry)
}

func (b *batch) remove(name string) error {
	key := indexKey(name)
	b.removed[key] = true
	delete(b.written, key)
	return b.index.files.Delete([]byte(key))
}

// noteFolders has the folders above a path synced with this batch.
func (b *batch) noteFolders(name string) {
	for dir := path.Dir(name); !b.folders[dir]; dir = path.Dir(dir) {
		b.folders[dir] = true
	}
}

// ignoreAbsence allows for the folder's reader, which may take any file away at any time.
func ignoreAbsence(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
