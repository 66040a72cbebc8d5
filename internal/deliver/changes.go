package deliver

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"

	"golang.org/x/sync/errgroup"
)

// stagingFolder holds a batch's files until they are renamed into place.
const stagingFolder = WorkFolder + "/staging"

// changes bring the folder into line with the index. They are stored in the same transaction as the batch's entries,
// so that a batch that a crash cut short is finished before the next. Paths are bytes, since JSON's strings hold
// only UTF-8.
type changes struct {
	Remove        [][]byte
	Marked, Plain []rename
	Folders       [][]byte
}

type rename struct {
	Staged string
	To     []byte
}

// stage writes the batch's files to the staging folder. They are durable when it returns.
func (b *batch) stage() (c changes, err error) {
	for name := range b.removed {
		c.Remove = append(c.Remove, []byte(name))
	}
	for dir := range b.folders {
		c.Folders = append(c.Folders, []byte(dir))
	}
	var writers errgroup.Group
	writers.SetLimit(16)
	for _, f := range b.written {
		step := rename{Staged: path.Join(stagingFolder, rand.Text()), To: []byte(f.name)}
		if f.marked {
			c.Marked = append(c.Marked, step)
		} else {
			c.Plain = append(c.Plain, step)
		}
		writers.Go(func() error { return f.writeSynced(b.root, step.Staged) })
	}
	if err := writers.Wait(); err != nil {
		return c, err
	}
	return c, syncFolder(b.root, stagingFolder)
}

// apply returns once the changes are durable. A displaced report has its marked name before its plain path is reused.
// Renames come last, so an empty staging folder shows that nothing is left to do.
func (c changes) apply(root *os.Root) error {
	for _, name := range c.Remove {
		if err := ignoreAbsence(root.Remove(string(name))); err != nil {
			return err
		}
	}
	if len(c.Marked) > 0 {
		if err := c.renameAndSync(root, c.Marked); err != nil {
			return err
		}
	}
	return c.renameAndSync(root, c.Plain)
}

func (c changes) renameAndSync(root *os.Root, steps []rename) error {
	for _, step := range steps {
		if err := root.MkdirAll(path.Dir(string(step.To)), 0o755); err != nil {
			return err
		}
		if err := root.Rename(step.Staged, string(step.To)); err != nil {
			return err
		}
	}
	for _, dir := range c.Folders {
		if err := ignoreAbsence(syncFolder(root, string(dir))); err != nil {
			return err
		}
	}
	return nil
}

// finishLastBatch applies what is left of the stored changes, and clears what was staged for a batch that was never
// stored. That batch's reports are still in their queue.
func finishLastBatch(root *os.Root, x index) error {
	files, err := fs.ReadDir(root.FS(), stagingFolder)
	if err != nil || len(files) == 0 {
		return err
	}
	staged := map[string]bool{}
	for _, f := range files {
		staged[path.Join(stagingFolder, f.Name())] = true
	}
	var c changes
	if _, err := get(x.folder, []byte(changesKey), &c); err != nil {
		return err
	}
	done := func(step rename) bool { return !staged[step.Staged] }
	c.Marked = slices.DeleteFunc(c.Marked, done)
	c.Plain = slices.DeleteFunc(c.Plain, done)
	if err := c.apply(root); err != nil {
		return err
	}
	for name := range staged {
		err = errors.Join(err, ignoreAbsence(root.Remove(name)))
	}
	return err
}
