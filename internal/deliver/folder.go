package deliver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"go.etcd.io/bbolt"
	"golang.org/x/sync/errgroup"

	"github.com/metrelay/metrelay/envelope"
)

// WorkFolder lies within the target folder, since a rename is atomic only on one file system.
const WorkFolder = ".metrelay"

// A Folder writes each report as a file, which appears whole or not at all.
type Folder struct {
	dir      string
	template template
	log      zerolog.Logger
	swept    []byte // how far the index has been searched for files that are gone
}

// NewFolder checks a path template such as {TYPE}/{yyyy}{MM}{dd}/{FileName}, and that the folder can be written.
func NewFolder(dir, pathTemplate string, log zerolog.Logger) (*Folder, error) {
	t, err := parseTemplate(pathTemplate)
	if err != nil {
		return nil, err
	}
	f := &Folder{dir: dir, template: t, log: log}
	_, err = f.Take(context.Background(), nil)
	return f, err
}

// Batch is large so that many files share each wait for the disk.
func (*Folder) Batch() int { return 256 }

// Take returns once the files and their names are synced.
func (f *Folder) Take(_ context.Context, reports []*envelope.Report) (int, error) {
	if err := f.take(reports); err != nil {
		return 0, fmt.Errorf("write to the folder %s: %w", f.dir, err)
	}
	return len(reports), nil
}

func (f *Folder) take(reports []*envelope.Report) error {
	root, err := openRoot(f.dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.MkdirAll(WorkFolder, 0o755); err != nil {
		return err
	}
	// The index's lock is held for one batch, so that several queues can share a folder.
	db, err := bbolt.Open(filepath.Join(f.dir, WorkFolder, "index"), 0o644, &bbolt.Options{Timeout: time.Minute})
	if err != nil {
		return err
	}
	defer db.Close()
	// Versions are stored first. After a crash the same reports come again, and each may replace itself.
	files := map[string]*envelope.Report{}
	err = db.Update(func(tx *bbolt.Tx) error {
		x, err := openIndex(tx, root)
		if err != nil {
			return err
		}
		if f.swept, err = x.forget(f.swept, 2*len(reports)); err != nil {
			return err
		}
		for _, r := range reports {
			if err := f.place(x, r, files); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return write(root, files)
}

// place gives a report its path in files, unless a newer one is there.
func (f *Folder) place(x index, r *envelope.Report, files map[string]*envelope.Report) error {
	name, v := f.template.path(r), versionOf(r)
	held, exists, err := x.held(name, r)
	if err == nil && exists && held.Series != v.Series {
		ext := path.Ext(name)
		name = strings.TrimSuffix(name, ext) + "~" + envelope.Digest([]byte(v.Series))[:12] + ext
		held, exists, err = x.held(name, r)
	}
	if err != nil {
		return err
	}
	if exists && v.olderThan(held) {
		f.log.Info().Msgf("%s holds a newer report than %s, which is passed over", name, r.UUID)
		return nil
	}
	files[name] = r
	return x.note(name, v)
}

func write(root *os.Root, files map[string]*envelope.Report) error {
	var writers errgroup.Group
	writers.SetLimit(16)
	folders, count := map[string]bool{}, 0
	for name, r := range files {
		for dir := path.Dir(name); !folders[dir]; dir = path.Dir(dir) {
			folders[dir] = true
		}
		count++
		temporary := path.Join(WorkFolder, strconv.Itoa(count)+".tmp") // Reused, so a crash leaves nothing to clear.
		writers.Go(func() error {
			if err := errors.Join(writeSynced(root, temporary, r.Body), root.MkdirAll(path.Dir(name), 0o755)); err != nil {
				return err
			}
			return root.Rename(temporary, name)
		})
	}
	err := writers.Wait()
	for dir := range folders {
		if err == nil {
			err = syncFolder(root, dir)
		}
	}
	return err
}
