// Package join puts the pieces of large files together in a folder, in any order and with repeats. All that it knows
// is in that folder, so it goes on after a restart. docs/formats.md gives the layout.
package join

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/program/disk"
)

// The endings of a file's names in the folder, after its ID.
const (
	dataEnding  = ".data"
	marksEnding = ".pieces"
	// doneEnding is that of the marks once the file is delivered. By them a late piece is known as a repeat.
	doneEnding = ".done"
)

const (
	// StillFor is how long a file may have no new piece before it is overdue.
	StillFor = time.Hour
	// doneFor is longer than a centre recognises repeats by default.
	doneFor = 8 * 24 * time.Hour
)

// ErrWrongDigest means that a file's pieces did not give its digest. They count as missing from then on.
var ErrWrongDigest = errors.New("its pieces do not give its digest")

// A Folder is safe for concurrent use.
type Folder struct {
	Dir string

	mu sync.Mutex
}

// A File is a large file that is not yet delivered.
type File struct {
	ID     string
	Report *envelope.Report
	// Path holds its bytes, once it has all its pieces.
	Path string
	// Have counts those pieces, and Moved is when the last one came.
	Have  int
	Moved time.Time
	// Repeat says that the same file was delivered before.
	Repeat bool
}

// Complete reports whether the file has all its pieces.
func (f File) Complete() bool { return f.Have == f.Report.Pieces() }

// Overdue reports whether an operator should see to the file.
func (f File) Overdue() bool { return time.Since(f.Moved) > StillFor && (f.Complete() || !f.Repeat) }

func (f *Folder) path(id, ending string) string { return filepath.Join(f.Dir, id+ending) }

// InUse reports whether a piece has ever been added.
func (f *Folder) InUse() bool {
	_, err := os.Stat(f.Dir)
	return err == nil
}

// Make makes the folder if it is missing.
func (f *Folder) Make() error {
	if f.InUse() {
		return nil
	}
	if err := os.MkdirAll(f.Dir, 0o755); err != nil {
		return err
	}
	return errors.Join(disk.SyncFolder(filepath.Dir(f.Dir)), disk.SyncFolder(filepath.Dir(filepath.Dir(f.Dir))))
}

// Add returns once valid pieces are synced. It gives the IDs of those of their files that are now complete.
func (f *Folder) Add(pieces []*envelope.Report) (complete []string, _ error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.Make(); err != nil {
		return nil, err
	}
	byFile := map[string][]*envelope.Report{}
	for _, piece := range pieces {
		identity := piece.Whole().Identity()
		id := hex.EncodeToString(identity[:])
		byFile[id] = append(byFile[id], piece)
	}
	for id, pieces := range byFile {
		m, err := f.addTo(id, pieces)
		if err != nil {
			return nil, fmt.Errorf("keep a piece of %q: %w", pieces[0].FileName, err)
		}
		if !slices.Contains(m.have, absent) {
			complete = append(complete, id)
		}
	}
	return complete, nil
}

// addTo marks a piece only after its bytes are synced.
func (f *Folder) addTo(id string, pieces []*envelope.Report) (*marks, error) {
	m, err := readMarks(f.path(id, marksEnding))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, errDamaged) {
		m, err = f.begin(id, pieces[0].Whole())
	}
	if err != nil {
		return nil, err
	}
	pieces = slices.DeleteFunc(pieces, func(p *envelope.Report) bool {
		return p.Size() != m.file.Size() || m.have[p.PieceNumber()] == present
	})
	if len(pieces) == 0 {
		return m, nil
	}
	data, err := os.OpenFile(f.path(id, dataEnding), os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return nil, err
	}
	for i := 0; i < len(pieces) && err == nil; i++ {
		var part []byte
		if part, err = pieces[i].PieceBytes(); err == nil {
			_, err = data.WriteAt(part, int64(pieces[i].PieceNumber())*envelope.PieceSize)
		}
		m.have[pieces[i].PieceNumber()] = present
	}
	if err := errors.Join(err, data.Sync(), data.Close()); err != nil {
		return nil, err
	}
	return m, m.save()
}

// begin returns once a file has its two names. The marks come last, and whole.
func (f *Folder) begin(id string, file *envelope.Report) (*marks, error) {
	// Earlier data may have a second name, as a file that was delivered, so they are not written over.
	if err := os.RemoveAll(f.path(id, dataEnding)); err != nil {
		return nil, err
	}
	if err := os.WriteFile(f.path(id, dataEnding), nil, 0o644); err != nil {
		return nil, err
	}
	m, err := writeMarks(f.path(id, marksEnding), file)
	if err != nil {
		return nil, err
	}
	return m, disk.SyncFolder(f.Dir)
}

// List returns the files that are not yet delivered, the stillest first. With an error it returns those it can read.
func (f *Folder) List() (files []File, failure error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	entries, err := os.ReadDir(f.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	failure = err
	for _, entry := range entries {
		id, unfinished := strings.CutSuffix(entry.Name(), marksEnding)
		if !unfinished {
			continue
		}
		m, err := readMarks(f.path(id, marksEnding))
		if err != nil {
			failure = errors.Join(failure, err)
			continue
		}
		_, notDone := os.Stat(f.path(id, doneEnding))
		files = append(files, File{
			ID: id, Report: m.file, Path: f.path(id, dataEnding), Have: bytes.Count(m.have, []byte{present}),
			Moved: m.moved, Repeat: notDone == nil,
		})
	}
	slices.SortFunc(files, func(a, b File) int { return a.Moved.Compare(b.Moved) })
	return files, failure
}

// Verify checks the digest of a complete file. It fails with [fs.ErrNotExist] if the bytes have been taken away.
func (f *Folder) Verify(ctx context.Context, file File) error {
	digest, err := disk.DigestFile(ctx, file.Path)
	if err != nil || digest == file.Report.SHA256 {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, err := f.begin(file.ID, file.Report); err != nil {
		return err
	}
	return ErrWrongDigest
}

// Finish notes that a file is delivered, and frees its room.
func (f *Folder) Finish(file File) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := os.RemoveAll(file.Path); err != nil {
		return err
	}
	return os.Rename(f.path(file.ID, marksEnding), f.path(file.ID, doneEnding))
}

// Remove gives up a file, with the pieces that have come.
func (f *Folder) Remove(file File) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return errors.Join(os.Remove(f.path(file.ID, marksEnding)), os.RemoveAll(file.Path))
}

// Sweep forgets the files that were delivered long ago, and the stray repeats of their pieces.
func (f *Folder) Sweep() error {
	files, _ := f.List() // What cannot be read stays.
	var err error
	for _, file := range files {
		if file.Repeat && !file.Complete() && time.Since(file.Moved) > 24*StillFor {
			err = errors.Join(err, f.Remove(file))
		}
	}
	entries, _ := os.ReadDir(f.Dir)
	for _, entry := range entries {
		id, done := strings.CutSuffix(entry.Name(), doneEnding)
		info, unknown := entry.Info()
		inUse := slices.ContainsFunc(files, func(file File) bool { return file.ID == id })
		if done && unknown == nil && time.Since(info.ModTime()) > doneFor && !inUse {
			err = errors.Join(err, os.Remove(f.path(id, doneEnding)))
		}
	}
	return err
}
